package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A command is one line of input, as ../peers.mjs describes it.
type command struct {
	Action, Mode, URL, Command, Name string
	Args                             []string
	Arguments                        object
}

// abandon cancels the call that is to be given up at its first progress.
var abandon atomic.Pointer[context.CancelFunc]

func emit(message object) {
	json.NewEncoder(os.Stdout).Encode(message)
}

var handlers = &mcp.ClientOptions{
	ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
		emit(object{"event": "tools"})
	},
	LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) {
		emit(object{"event": "log", "value": req.Params.Data})
	},
	ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
		emit(object{"event": "progress", "value": req.Params.Progress})
		if req.Params.ProgressToken == "wait" {
			(*abandon.Load())()
		}
	},
	ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: object{"name": "Ada"}}, nil
	},
	CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
		return &mcp.CreateMessageResult{Role: "assistant", Content: &mcp.TextContent{Text: "Hello"}, Model: "none"}, nil
	},
}

func connect(ctx context.Context, opening command) (*mcp.ClientSession, error) {
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: opening.URL}
	if opening.URL == "" {
		process := exec.Command(opening.Command, opening.Args...)
		transport = &mcp.CommandTransport{Command: process, TerminateDuration: time.Minute}
	}
	options := &mcp.ClientSessionOptions{}
	if opening.Mode == "legacy" {
		options.ProtocolVersion = "2025-11-25"
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "go", Version: "1"}, handlers).Connect(ctx, transport, options)
	if err == nil && session.InitializeResult().ProtocolVersion < "2026" {
		// Some servers log without offering this method.
		session.SetLoggingLevel(ctx, &mcp.SetLoggingLevelParams{Level: "info"})
	}
	return session, err
}

func perform(ctx context.Context, session *mcp.ClientSession, mode string, next command) (any, error) {
	switch next.Action {
	case "tools":
		return session.ListTools(ctx, nil)
	case "prompts":
		return session.ListPrompts(ctx, nil)
	case "resources":
		return session.ListResources(ctx, nil)
	case "prompt":
		arguments := map[string]string{"name": next.Arguments["name"].(string)}
		return session.GetPrompt(ctx, &mcp.GetPromptParams{Name: next.Name, Arguments: arguments})
	case "read":
		return session.ReadResource(ctx, &mcp.ReadResourceParams{URI: next.Name})
	case "close":
		return nil, session.Close()
	}
	meta := mcp.Meta{"progressToken": next.Name}
	if mode == "modern" && session.InitializeResult().ProtocolVersion >= "2026" {
		meta["io.modelcontextprotocol/logLevel"] = "info"
	}
	if next.Action == "abandon" {
		cancellable, cancel := context.WithCancel(ctx)
		ctx, meta["progressToken"] = cancellable, "wait"
		abandon.Store(&cancel)
	}
	return session.CallTool(ctx, &mcp.CallToolParams{Meta: meta, Name: next.Name, Arguments: next.Arguments})
}

func runClient() (err error) {
	ctx, input := context.Background(), json.NewDecoder(os.Stdin)
	var session *mcp.ClientSession
	var mode string
	for input.More() {
		var next command
		if err = input.Decode(&next); err != nil {
			return err
		}
		if next.Action == "connect" {
			if session, err = connect(ctx, next); err != nil {
				return err
			}
			mode = next.Mode
			emit(object{"result": session.InitializeResult().ProtocolVersion})
		} else if value, err := perform(ctx, session, mode, next); err != nil {
			emit(object{"error": err.Error()})
		} else {
			emit(object{"result": value})
		}
	}
	return nil
}
