//! Serves the engine's tools over MCP on stdin and stdout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientNotification, ContentBlock,
    CustomRequest, CustomResult, ErrorCode, Implementation, JsonRpcMessage, ListToolsResult,
    MetaObject, PaginatedRequestParams, ProgressNotificationParam, RequestId, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::{RequestContext, RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::Semaphore;

use super::Engine;
use super::exact_json::{self, WithExactNumbers};
use super::tools::{
    CLAUDE_MAX_REPLY_CHARS, PartsRead, ReplyLimit, ReplyReceipt, ToolClient, ToolName, ToolReply,
    keep_digits, limit_of_client,
};
use crate::support::text::clip;

/// Each blocked call holds a thread and a connection to the store.
const MAX_BLOCKED_CALLS: usize = 128;
/// The limit is higher than that of blocked calls, to leave room for calls that do not block.
const MAX_CALLS: usize = MAX_BLOCKED_CALLS + 16;
/// A client may abort a call that stays silent, so a blocked call reports progress this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const PIPE_BYTES: usize = 64 << 10;
/// The method of the request that stands for one that cannot be read.
const UNREADABLE: &str = "unstrand/unreadable";

static BLOCKED_CALLS: Semaphore = Semaphore::const_new(MAX_BLOCKED_CALLS);
static CALLS: Semaphore = Semaphore::const_new(MAX_CALLS);

struct McpState {
    client: ToolClient,
    /// The connections that no call is using. The first is never lent, and serves to open others.
    idle_engines: Mutex<Vec<Engine>>,
    /// The receipts of the replies that have not been written yet.
    unwritten: Mutex<HashMap<RequestId, ReplyReceipt>>,
    /// The operator's limit, which replaces the one that we know for the client.
    max_reply_bytes: Option<usize>,
    parts_read: PartsRead,
    client_has_left: AtomicBool,
}

#[derive(Clone)]
struct McpServer(Arc<McpState>);

pub fn serve(engine: Engine, client: ToolClient, max_reply_bytes: Option<usize>) -> Result<()> {
    let server = McpServer(Arc::new(McpState {
        client,
        idle_engines: Mutex::new(vec![engine]),
        unwritten: Mutex::default(),
        max_reply_bytes,
        parts_read: PartsRead::default(),
        client_has_left: AtomicBool::new(false),
    }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        // Stdin and stdout need blocking threads too.
        .max_blocking_threads(MAX_CALLS + 8)
        .build()?;
    let served = runtime.block_on(async {
        let (requests, request_writer) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(pass_on_requests(request_writer));
        let transport = AcknowledgingTransport {
            inner: AsyncRwTransport::new_server(requests, tokio::io::stdout()),
            server: server.clone(),
        };
        match server.serve(transport).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    served
}

/// Copies stdin to the MCP library, which would round the long numbers of a structured result.
async fn pass_on_requests(mut library: DuplexStream) -> std::io::Result<()> {
    let mut stdin = BufReader::with_capacity(PIPE_BYTES, tokio::io::stdin());
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64);
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let replaced = in_place_of_unreadable(&line).or_else(|| with_kept_digits(&line));
        library.write_all(&replaced.unwrap_or(line)).await?;
    }
}

/// The library never answers a request with a value that it cannot hold, such as half of a surrogate
/// pair. So it gets a request with the same id, which is answered with the cause.
fn in_place_of_unreadable(line: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct WithId {
        id: RequestId,
    }
    let cause = serde_json::from_slice::<Value>(line).err()?.to_string();
    let WithId { id } = serde_json::from_slice(line).ok()?;
    let params = json!({"cause": cause});
    let request = json!({"jsonrpc": "2.0", "id": id, "method": UNREADABLE, "params": params});
    Some(format!("{request}\n").into_bytes())
}

/// The request after [`keep_digits`], if the line is a call of `structured_output`.
fn with_kept_digits(line: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct RawRequest<'a> {
        #[serde(borrow)]
        params: RawParams<'a>,
    }
    #[derive(Deserialize)]
    struct RawParams<'a> {
        name: String,
        #[serde(borrow)]
        arguments: &'a RawValue,
    }
    let RawRequest { params } = serde_json::from_slice(line).ok()?;
    if !matches!(ToolName::find(&params.name)?, ToolName::StructuredOutput) {
        return None;
    }
    let mut request: Value = serde_json::from_slice(line).ok()?;
    keep_digits(
        request.pointer_mut("/params/arguments")?,
        params.arguments.get().as_bytes(),
    );
    Some(format!("{request}\n").into_bytes())
}

impl McpState {
    fn take_engine(&self) -> Result<Engine> {
        let mut idle = self.idle_engines.lock();
        match idle.len() {
            1 => idle[0].reopen(),
            count => Ok(idle.remove(count - 1)),
        }
    }
}

impl McpServer {
    /// Does blocking work on another thread, with a connection of its own.
    async fn with_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine, &McpState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = CALLS.acquire().await?;
        let state = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let engine = state.take_engine()?;
            let result = work(&engine, &state);
            state.idle_engines.lock().push(engine);
            result
        });
        task.await?
    }

    async fn call_engine(
        &self,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<ToolReply> {
        let can_block = ToolName::find(&request.name).is_some_and(ToolName::can_block);
        let permit = can_block.then(|| BLOCKED_CALLS.try_acquire()).transpose();
        let permit = permit.with_context(|| {
            format!("{MAX_BLOCKED_CALLS} calls are waiting already, which is the limit")
        })?;
        let known_limit = context
            .client_info()
            .and_then(|info| limit_of_client(&info.name));
        let limit = self
            .0
            .max_reply_bytes
            .or(known_limit)
            .map(|bytes| ReplyLimit {
                bytes,
                parts_read: self.0.parts_read.clone(),
            });
        let cancellation = context.ct.clone();
        self.with_engine(move |engine, state| {
            let _permit = permit;
            let is_cancelled =
                || cancellation.is_cancelled() || state.client_has_left.load(Ordering::Relaxed);
            Ok(engine.call_with_limit(
                &state.client,
                &request.name,
                request.arguments.map_or(Value::Null, Value::Object),
                &is_cancelled,
                limit.as_ref(),
            ))
        })
        .await
    }
}

/// Awaits a call. Meanwhile it sends progress notifications, if the client asked for them.
async fn with_progress<T>(
    context: &RequestContext<RoleServer>,
    call: impl Future<Output = T>,
) -> T {
    let Some(token) = context.meta.get_progress_token() else {
        return call.await;
    };
    let mut call = std::pin::pin!(call);
    let mut waited = Duration::ZERO;
    loop {
        if let Ok(value) = tokio::time::timeout(PROGRESS_INTERVAL, &mut call).await {
            return value;
        }
        waited += PROGRESS_INTERVAL;
        let progress = ProgressNotificationParam::new(token.clone(), waited.as_secs_f64());
        // If the client has left, the call notices that by itself.
        _ = context.peer.notify_progress(progress).await;
    }
}

fn meta(key: &str, value: Value) -> Option<MetaObject> {
    let mut meta = MetaObject::default();
    meta.insert(key.into(), value);
    Some(meta)
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("unstrand", env!("CARGO_PKG_VERSION")))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let params = request.params.filter(|_| request.method == UNREADABLE);
        let Some(cause) = params.as_ref().and_then(|params| params["cause"].as_str()) else {
            return Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                request.method,
                None,
            ));
        };
        let message = format!("the request cannot be read: {cause}");
        Err(ErrorData::parse_error(message, None))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let definitions = self
            .with_engine(|engine, state| engine.tools(&state.client))
            .await
            .map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        let tools = definitions.into_iter().map(|definition| {
            let name: &str = definition.name.into();
            let schema = rmcp::model::object(definition.input_schema());
            let mut tool = Tool::new(name, definition.description, schema);
            // Without this, Claude Code cuts a reply at 50,000 characters.
            tool.meta = meta(
                "anthropic/maxResultSizeChars",
                CLAUDE_MAX_REPLY_CHARS.into(),
            );
            tool
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if ToolName::find(&request.name).is_none() {
            let message = format!("there is no tool {:?}", clip(&request.name, 100));
            return Err(ErrorData::invalid_params(message, None));
        }
        let reply = with_progress(&context, self.call_engine(request, &context)).await;
        let reply = reply.unwrap_or_else(|error| ToolReply::error(&error));
        // A client discards the reply to a call that it cancelled, so the events must stay.
        if let Some(receipt) = reply.receipt
            && !context.ct.is_cancelled()
        {
            self.0.unwritten.lock().insert(context.id, receipt);
        }
        let text = serde_json::to_string(&WithExactNumbers(&reply.body))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let content = vec![ContentBlock::text(text)];
        let mut result = if reply.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.structured_content = Some(exact_json::without_rounded(reply.body));
        if reply.ends_turn {
            result.meta = meta("claude/endTurn", true.into());
        }
        Ok(result.into())
    }
}

/// Counts results and events as read only after the reply that holds them has been written.
struct AcknowledgingTransport<T> {
    inner: T,
    server: McpServer,
}

impl<T> AcknowledgingTransport<T> {
    fn take_receipt(&self, id: &RequestId) -> Option<ReplyReceipt> {
        self.server.0.unwritten.lock().remove(id)
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for AcknowledgingTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let receipt = match &message {
            JsonRpcMessage::Response(response) => self.take_receipt(&response.id),
            _ => None,
        };
        let sent = self.inner.send(message);
        let server = self.server.clone();
        async move {
            sent.await?;
            if let Some(receipt) = receipt {
                let acknowledged = server.with_engine(|engine, _| engine.acknowledge(receipt));
                if let Err(error) = acknowledged.await {
                    tracing::warn!("an inbox will be given again: {error:#}");
                }
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let Some(message) = self.inner.receive().await else {
            self.server.0.client_has_left.store(true, Ordering::Relaxed);
            return None;
        };
        if let JsonRpcMessage::Notification(envelope) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &envelope.notification
            && let Some(id) = &cancelled.params.request_id
        {
            drop(self.take_receipt(id));
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
