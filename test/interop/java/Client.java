import io.modelcontextprotocol.client.McpClient;
import io.modelcontextprotocol.client.McpSyncClient;
import io.modelcontextprotocol.client.transport.HttpClientStreamableHttpTransport;
import io.modelcontextprotocol.client.transport.ServerParameters;
import io.modelcontextprotocol.client.transport.StdioClientTransport;
import io.modelcontextprotocol.json.McpJsonDefaults;
import io.modelcontextprotocol.json.McpJsonMapper;
import io.modelcontextprotocol.spec.McpClientTransport;
import io.modelcontextprotocol.spec.McpSchema.*;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Scanner;

/** The test client on the official Java SDK. */
public class Client {
  /** One line of input, as ../peers.mjs describes it. */
  public record Command(
      String action,
      String mode,
      String url,
      String command,
      List<String> args,
      String name,
      Map<String, Object> arguments) {}

  static final McpJsonMapper JSON = McpJsonDefaults.getMapper();
  static final Duration PATIENCE = Duration.ofMinutes(1);
  static McpSyncClient client;

  static void emit(Map<String, Object> message) {
    try {
      System.out.println(JSON.writeValueAsString(message));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static String connect(Command opening) {
    McpClientTransport transport =
        opening.url() != null
            ? HttpClientStreamableHttpTransport.builder(opening.url()).build()
            : new StdioClientTransport(ServerParameters.builder(opening.command()).args(opening.args()).build(), JSON);
    client =
        McpClient.sync(transport)
            .initializationTimeout(PATIENCE)
            .requestTimeout(PATIENCE)
            .capabilities(ClientCapabilities.builder().elicitation().sampling().build())
            .toolsChangeConsumer(tools -> emit(Map.of("event", "tools")))
            .loggingConsumer(log -> emit(Map.of("event", "log", "value", log.data())))
            .progressConsumer(report -> emit(Map.of("event", "progress", "value", report.progress())))
            .elicitation(form -> new ElicitResult(ElicitResult.Action.ACCEPT, Map.of("name", "Ada")))
            .sampling(request -> CreateMessageResult.builder(Role.ASSISTANT, "Hello", "none").build())
            .build();
    return client.initialize().protocolVersion();
  }

  static Object perform(Command next) {
    return switch (next.action()) {
      case "connect" -> connect(next);
      case "tools" -> client.listTools();
      case "prompts" -> client.listPrompts();
      case "resources" -> client.listResources();
      case "prompt" -> client.getPrompt(new GetPromptRequest(next.name(), next.arguments()));
      case "read" -> client.readResource(new ReadResourceRequest(next.name()));
      case "close" -> client.closeGracefully();
      default -> client.callTool(new CallToolRequest(next.name(), next.arguments(), Map.of("progressToken", "call")));
    };
  }

  public static void main(String[] none) throws IOException {
    for (var input = new Scanner(System.in); input.hasNextLine(); ) {
      var next = JSON.readValue(input.nextLine(), Command.class);
      try {
        emit(Map.of("result", perform(next)));
      } catch (RuntimeException error) {
        emit(Map.of("error", error.toString()));
      }
    }
  }
}
