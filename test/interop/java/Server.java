import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.server.McpServer;
import io.modelcontextprotocol.server.McpServerFeatures.*;
import io.modelcontextprotocol.server.McpSyncServer;
import io.modelcontextprotocol.server.McpSyncServerExchange;
import io.modelcontextprotocol.server.transport.HttpServletStreamableServerTransportProvider;
import io.modelcontextprotocol.server.transport.StdioServerTransportProvider;
import io.modelcontextprotocol.spec.McpSchema.*;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.apache.catalina.startup.Tomcat;

/** The test server on the official Java SDK. It serves HTTP if it is given a port. */
public class Server {
  interface Handler extends BiFunction<McpSyncServerExchange, CallToolRequest, CallToolResult> {}

  static McpSyncServer server;

  static Map<String, Object> schema(Map<String, Object> properties) {
    return Map.of("type", "object", "properties", properties);
  }

  static SyncToolSpecification tool(String name, Handler handler) {
    return new SyncToolSpecification(Tool.builder(name, schema(Map.of())).build(), handler);
  }

  static CallToolResult text(Object text) {
    return CallToolResult.builder().addTextContent(text.toString()).build();
  }

  static CallToolResult structured(Object value) {
    return CallToolResult.builder().structuredContent(value).build();
  }

  static CallToolResult add(McpSyncServerExchange client, CallToolRequest call) {
    return structured(Map.of("sum", (int) call.arguments().get("a") + (int) call.arguments().get("b")));
  }

  static CallToolResult count(McpSyncServerExchange client, CallToolRequest call) {
    for (int step = 1; step <= 3; step++) {
      client.progressNotification(ProgressNotification.builder(call.progressToken(), step).build());
    }
    client.loggingNotification(LoggingMessageNotification.builder(LoggingLevel.WARNING, "counted").build());
    return text("done");
  }

  static CallToolResult ask(McpSyncServerExchange client, CallToolRequest call) {
    var form = ElicitFormRequest.builder("Who?", schema(Map.of("name", Map.of("type", "string"))));
    return text(client.createElicitation(form.build()).content().get("name"));
  }

  static CallToolResult sample(McpSyncServerExchange client, CallToolRequest call) {
    var message = new SamplingMessage(Role.USER, new TextContent("Hi"));
    var reply = client.createMessage(CreateMessageRequest.builder(List.of(message), 9).build());
    return text(((TextContent) reply.content()).text());
  }

  static CallToolResult grow(McpSyncServerExchange client, CallToolRequest call) {
    server.addTool(tool((String) call.arguments().get("name"), Server::count));
    return text("done");
  }

  static GetPromptResult greet(McpSyncServerExchange client, GetPromptRequest request) {
    var content = new TextContent("Hello, " + request.arguments().get("name"));
    return GetPromptResult.builder(List.of(new PromptMessage(Role.USER, content))).build();
  }

  static ReadResourceResult hello(McpSyncServerExchange client, ReadResourceRequest request) {
    return new ReadResourceResult(List.of(new TextResourceContents(request.uri(), "text/plain", "A note")));
  }

  static void build(McpServer.SyncSpecification<?> builder) {
    var integer = Map.of("type", "integer");
    var add = Tool.builder("add", schema(Map.of("a", integer, "b", integer)));
    var state = Map.of("pid", ProcessHandle.current().pid());
    var failure = CallToolResult.builder().addTextContent("out of order").isError(true).build();
    server =
        builder
            .serverInfo("java", "1")
            .capabilities(ServerCapabilities.builder().tools(true).prompts(false).resources(false, false).build())
            .tools(
                new SyncToolSpecification(add.outputSchema(schema(Map.of("sum", integer))).build(), Server::add),
                tool("digits", (client, call) -> structured(Map.of("result", List.of(1, 2, 3)))),
                tool("fail", (client, call) -> failure),
                tool("state", (client, call) -> structured(state)),
                tool("count", Server::count),
                tool("ask", Server::ask),
                tool("sample", Server::sample),
                tool("grow", Server::grow))
            .prompts(new SyncPromptSpecification(Prompt.builder("greet").build(), Server::greet))
            .resources(new SyncResourceSpecification(Resource.builder("note://hello", "hello").build(), Server::hello))
            .build();
  }

  public static void main(String[] port) throws Exception {
    if (port.length == 0) {
      build(McpServer.sync(new StdioServerTransportProvider(McpJsonDefaults.getMapper())));
      return;
    }
    var servlet = HttpServletStreamableServerTransportProvider.builder().build();
    build(McpServer.sync(servlet));
    var tomcat = new Tomcat();
    tomcat.setPort(Integer.parseInt(port[0]));
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    var context = tomcat.addContext("", null);
    Tomcat.addServlet(context, "mcp", servlet).setAsyncSupported(true);
    context.addServletMappingDecoded("/*", "mcp");
    tomcat.start();
    tomcat.getServer().await();
  }
}
