use anyhow::{Context, Result};
use rmcp::model::*;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions};
use rmcp::service::{RequestContext, RunningService};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ClientHandler, RoleClient};
use serde::Deserialize;
use serde_json::{Value, from_value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Notify;

type Session = RunningService<RoleClient, Client>;
type Asked = RequestContext<RoleClient>;
type Told = NotificationContext<RoleClient>;

/// One line of input, as ../../peers.mjs describes it.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Command {
    action: String,
    mode: String,
    url: Option<String>,
    command: String,
    args: Vec<String>,
    name: String,
    arguments: Value,
}

fn emit(message: Value) {
    println!("{message}");
}

#[derive(Default)]
struct Client {
    progressed: Notify,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let capabilities = ClientCapabilities::builder().enable_elicitation().enable_sampling().build();
        ClientConfig::new(capabilities, Implementation::new("rust", "1"))
    }

    async fn on_progress(&self, report: ProgressNotificationParam, _: Told) {
        emit(json!({ "event": "progress", "value": report.progress }));
        self.progressed.notify_waiters();
    }

    async fn on_logging_message(&self, message: LoggingMessageNotificationParam, _: Told) {
        emit(json!({ "event": "log", "value": message.data }));
    }

    async fn on_tool_list_changed(&self, _: Told) {
        emit(json!({ "event": "tools" }));
    }

    async fn create_elicitation(&self, _: ElicitRequestParams, _: Asked) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(json!({ "name": "Ada" })))
    }

    async fn create_message(&self, _: CreateMessageRequestParams, _: Asked) -> Result<CreateMessageResult, ErrorData> {
        Ok(CreateMessageResult::new(SamplingMessage::assistant_text("Hello"), "none".into()))
    }
}

async fn connect(opening: &Command) -> Result<Session> {
    let lifecycle = match opening.mode.as_str() {
        "legacy" => ClientLifecycleMode::Initialize,
        _ => {
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::V_2026_07_28], legacy_version: None }
        }
    };
    if let Some(url) = &opening.url {
        let transport = StreamableHttpClientTransport::from_uri(url.as_str());
        return Ok(Client::default().serve_with_lifecycle(transport, lifecycle).await?);
    }
    let mut process = tokio::process::Command::new(&opening.command);
    process.args(&opening.args);
    Ok(Client::default().serve_with_lifecycle(TokioChildProcess::new(process)?, lifecycle).await?)
}

async fn listen(session: &Session) -> Result<()> {
    let mut changes = session.listen(SubscriptionFilter::builder().tools_list_changed().build()).await?;
    tokio::spawn(async move {
        while let Ok(Some(_)) = changes.next().await {
            emit(json!({ "event": "tools" }));
        }
    });
    Ok(())
}

async fn perform(session: &Session, next: &Command, meta: &Value) -> Result<Value> {
    let params = json!({ "name": next.name, "arguments": next.arguments, "_meta": meta });
    Ok(match next.action.as_str() {
        "tools" => json!(session.list_tools(None).await?),
        "prompts" => json!(session.list_prompts(None).await?),
        "resources" => json!(session.list_resources(None).await?),
        "prompt" => json!(session.get_prompt(from_value(params)?).await?),
        "read" => json!(session.read_resource(ReadResourceRequestParams::new(&next.name)).await?),
        "call" => json!(session.call_tool(from_value(params)?).await?),
        _ => {
            let progressed = session.service().progressed.notified();
            let request = ClientRequest::CallToolRequest(Request::new(from_value(params)?));
            let call = session.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            progressed.await;
            json!(call.cancel(None).await?)
        }
    })
}

pub async fn run() -> Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let mut read = async || serde_json::from_str::<Command>(&lines.next_line().await.ok()??).ok();
    while let Some(opening) = read().await {
        let session = connect(&opening).await?;
        let version = session.peer_info().context("no handshake")?.protocol_version.to_string();
        let mut meta = json!({});
        if opening.mode == "modern" && version.as_str() >= "2026" {
            meta["io.modelcontextprotocol/logLevel"] = json!("info");
            listen(&session).await?;
        }
        emit(json!({ "result": version }));
        while let Some(next) = read().await.filter(|next| next.action != "close") {
            match perform(&session, &next, &meta).await {
                Ok(result) => emit(json!({ "result": result })),
                Err(error) => emit(json!({ "error": error.to_string() })),
            }
        }
        session.cancel().await?;
        emit(json!({ "result": null }));
    }
    Ok(())
}
