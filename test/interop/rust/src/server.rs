use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rmcp::handler::server::tool::InputResponses;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{RoleServer, ServerHandler, ServiceExt, prompt, prompt_handler, prompt_router};
use rmcp::{tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};
use tokio::sync::Notify;

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

static CANCELLED: AtomicU32 = AtomicU32::new(0);
static GROWN: Mutex<Vec<Tool>> = Mutex::new(Vec::new());
static CHANGED: Notify = Notify::const_new();

#[derive(Deserialize, JsonSchema)]
struct Terms {
    a: i32,
    b: i32,
}

#[derive(Serialize, JsonSchema)]
struct Total {
    sum: i32,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}
rmcp::elicit_safe!(Named);

async fn report(context: &Context, step: u8) {
    if let Some(token) = context.meta.get_progress_token() {
        let progress = ProgressNotificationParam::new(token, step.into());
        context.peer.notify_progress(progress).await.ok();
    }
}

#[derive(Clone)]
struct Server;

#[tool_router]
impl Server {
    #[tool]
    fn add(Parameters(Terms { a, b }): Parameters<Terms>) -> Json<Total> {
        Json(Total { sum: a + b })
    }

    #[tool]
    fn digits() -> Json<Vec<u8>> {
        Json(vec![1, 2, 3])
    }

    #[tool]
    fn fail() -> Result<String, String> {
        Err("out of order".into())
    }

    #[tool]
    fn state() -> CallToolResult {
        CallToolResult::structured(json!({ "pid": std::process::id(), "cancelled": CANCELLED.load(SeqCst) }))
    }

    #[tool]
    async fn count(context: Context) -> String {
        for step in 1..=3 {
            report(&context, step).await;
        }
        let message = LoggingMessageNotificationParam::new(LoggingLevel::Warning, json!("counted"));
        context.peer.notify_logging_message(message).await.ok();
        "done".into()
    }

    #[tool]
    async fn wait(context: Context) {
        report(&context, 1).await;
        context.ct.cancelled().await;
        CANCELLED.fetch_add(1, SeqCst);
    }

    #[tool]
    async fn ask(context: Context) -> Result<String, String> {
        let answer = context.peer.elicit::<Named>("Who?").await;
        Ok(answer.map_err(|error| error.to_string())?.ok_or("no answer")?.name)
    }

    #[tool]
    fn ask_first(InputResponses(answers): InputResponses) -> Reply<CallToolResponse> {
        if let Some(answers) = answers {
            let name = answers["who"]["content"]["name"].as_str().unwrap_or_default();
            return Ok(CallToolResult::success(vec![ContentBlock::text(name)]).into());
        }
        let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
        let who = json!({ "method": "elicitation/create", "params": { "message": "Who?", "requestedSchema": schema } });
        Ok(InputRequiredResult::from_input_requests(from_value(json!({ "who": who })).unwrap()).into())
    }

    #[tool]
    async fn sample(context: Context) -> Result<String, String> {
        let request = CreateMessageRequestParams::new(vec![SamplingMessage::user_text("Hi")], 9);
        let reply = context.peer.create_message(request).await.map_err(|error| error.to_string())?;
        Ok(json!(reply)["content"]["text"].as_str().unwrap_or_default().into())
    }

    #[tool]
    async fn grow(Parameters(Named { name }): Parameters<Named>, context: Context) -> String {
        let mut tool = Self::fail_tool_attr();
        tool.name = name.into();
        GROWN.lock().unwrap().push(tool);
        // The SDK has one way for each era.
        CHANGED.notify_waiters();
        context.peer.notify_tool_list_changed().await.ok();
        "done".into()
    }
}

#[prompt_router]
impl Server {
    #[prompt]
    async fn greet(&self, Parameters(Named { name }): Parameters<Named>) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, format!("Hello, {name}"))]
    }
}

#[tool_handler]
#[prompt_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let offered = ServerCapabilities::builder().enable_logging().enable_prompts().enable_resources();
        ServerConfig::new(offered.enable_tools().enable_tool_list_changed().build())
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListToolsResult> {
        let tools = [Self::tool_router().list_all(), GROWN.lock().unwrap().clone()].concat();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn list_resources(&self, _: Option<PaginatedRequestParams>, _: Context) -> Reply<ListResourcesResult> {
        Ok(ListResourcesResult::with_all_items(vec![Resource::new("note://hello", "hello")]))
    }

    async fn read_resource(&self, request: ReadResourceRequestParams, _: Context) -> Reply<ReadResourceResponse> {
        Ok(ReadResourceResult::new(vec![ResourceContents::text("A note", request.uri)]).into())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.supported_by(&self.get_info().capabilities))
    }

    async fn listen(&self, context: SubscriptionContext) -> Reply<()> {
        loop {
            tokio::select! {
                _ = context.cancelled() => return Ok(()),
                _ = CHANGED.notified() => context.sink().notify_tool_list_changed().await.ok(),
            };
        }
    }
}

pub async fn run(port: Option<String>) -> anyhow::Result<()> {
    let Some(port) = port else {
        Server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Server), sessions, Default::default());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?)
}
