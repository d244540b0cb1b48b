package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type (
	request = *mcp.CallToolRequest
	result  = *mcp.CallToolResult
	object  = map[string]any
	terms   struct {
		A int `json:"a"`
		B int `json:"b"`
	}
	total struct {
		Sum int `json:"sum"`
	}
)

var (
	server    = mcp.NewServer(&mcp.Implementation{Name: "go", Version: "1"}, nil)
	cancelled atomic.Int32
	who       = &mcp.ElicitParams{
		Message:         "Who?",
		RequestedSchema: object{"type": "object", "properties": object{"name": object{"type": "string"}}},
	}
)

func text(value any) (result, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: value.(string)}}}, nil, nil
}

func report(ctx context.Context, req request, step float64) {
	progress := &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: step}
	req.Session.NotifyProgress(ctx, progress)
}

func add(_ context.Context, _ request, in terms) (result, total, error) {
	return nil, total{in.A + in.B}, nil
}

func digits(context.Context, request, object) (result, []int, error) {
	return nil, []int{1, 2, 3}, nil
}

func fail(context.Context, request, object) (result, any, error) {
	return nil, nil, errors.New("out of order")
}

func state(context.Context, request, object) (result, any, error) {
	return nil, object{"pid": os.Getpid(), "cancelled": cancelled.Load()}, nil
}

func count(ctx context.Context, req request, _ object) (result, any, error) {
	for _, step := range []float64{1, 2, 3} {
		report(ctx, req, step)
	}
	req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "warning", Data: "counted"})
	return text("done")
}

func wait(ctx context.Context, req request, _ object) (result, any, error) {
	report(ctx, req, 1)
	<-ctx.Done()
	cancelled.Add(1)
	return nil, nil, ctx.Err()
}

func ask(ctx context.Context, req request, _ object) (result, any, error) {
	answer, err := req.Session.Elicit(ctx, who)
	if err != nil {
		return nil, nil, err
	}
	return text(answer.Content["name"])
}

func askFirst(_ context.Context, req request, _ object) (result, any, error) {
	if answer, ok := req.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
		return text(answer.Content["name"])
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"who": who}}, nil, nil
}

func sample(_ context.Context, req request, _ object) (result, any, error) {
	if reply, ok := req.Params.InputResponses["hi"].(*mcp.CreateMessageWithToolsResult); ok {
		return &mcp.CallToolResult{Content: reply.Content}, nil, nil
	}
	messages := []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hi"}}}
	question := &mcp.CreateMessageParams{Messages: messages, MaxTokens: 9}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"hi": question}}, nil, nil
}

func grow(_ context.Context, _ request, in object) (result, any, error) {
	mcp.AddTool(server, &mcp.Tool{Name: in["name"].(string)}, state)
	return text("done")
}

func greet(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	content := &mcp.TextContent{Text: "Hello, " + req.Params.Arguments["name"]}
	return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: content}}}, nil
}

func hello(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "A note"}}}, nil
}

func runServer(port []string) error {
	mcp.AddTool(server, &mcp.Tool{Name: "add"}, add)
	mcp.AddTool(server, &mcp.Tool{Name: "digits"}, digits)
	for name, handler := range map[string]mcp.ToolHandlerFor[object, any]{
		"fail": fail, "state": state, "count": count, "wait": wait,
		"ask": ask, "ask_first": askFirst, "sample": sample, "grow": grow,
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, handler)
	}
	server.AddPrompt(&mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "name"}}}, greet)
	server.AddResource(&mcp.Resource{Name: "hello", URI: "note://hello"}, hello)
	if len(port) == 0 {
		return server.Run(context.Background(), &mcp.StdioTransport{})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	return http.ListenAndServe("127.0.0.1:"+port[0], handler)
}
