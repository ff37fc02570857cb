//! The tools over MCP stdio.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use foldhash::HashMap;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonRpcMessage, ListToolsResult, MetaObject, PaginatedRequestParams, RequestId,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Engine;
use super::tools::{Client, Receipt, Reply};

/// Blocked waits each hold a thread and a connection.
const MAX_WAITS: usize = 128;
/// The rest are kept for calls that do not block.
const MAX_CALLS_AT_ONCE: usize = MAX_WAITS + 16;

struct Shared {
    client: Client,
    /// The first is kept to open others from.
    idle: Mutex<Vec<Engine>>,
    /// Inbox events in replies that have not been written yet.
    unwritten: Mutex<HashMap<RequestId, Receipt>>,
    hung_up: AtomicBool,
}

#[derive(Clone)]
struct Server(Arc<Shared>);

pub fn serve(engine: Engine, client: Client) -> Result<()> {
    let server = Server(Arc::new(Shared {
        client,
        idle: Mutex::new(vec![engine]),
        unwritten: Mutex::default(),
        hung_up: AtomicBool::new(false),
    }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        // Stdin and stdout each need one too.
        .max_blocking_threads(MAX_CALLS_AT_ONCE + 8)
        .build()?;
    let served = runtime.block_on(async {
        let transport = Acknowledging {
            inner: AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()),
            server: server.clone(),
        };
        match server.serve(transport).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    served
}

impl Server {
    async fn with_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine, &Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        static PLACES: Semaphore = Semaphore::const_new(MAX_CALLS_AT_ONCE);
        let place = PLACES.acquire().await?;
        let shared = Arc::clone(&self.0);
        let worked = tokio::task::spawn_blocking(move || {
            let _place = place;
            let engine = {
                let mut idle = shared.idle.lock();
                match idle.len() {
                    1 => idle[0].reopen()?,
                    more => idle.remove(more - 1),
                }
            };
            let result = work(&engine, &shared);
            shared.idle.lock().push(engine);
            result
        });
        worked.await?
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("unstrand", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self
            .with_engine(|engine, shared| engine.tools(&shared.client))
            .await;
        let tools = tools.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        let tools = tools.into_iter().map(|tool| {
            Tool::new(
                tool.name,
                tool.description,
                rmcp::model::object(tool.input_schema),
            )
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.map_or(Value::Null, Value::Object);
        let cancel = context.ct.clone();
        static WAITS: Semaphore = Semaphore::const_new(MAX_WAITS);
        let blocks = matches!(
            &*request.name,
            "agents_wait" | "sessions_yield" | "sessions_send"
        );
        let place = blocks.then(|| WAITS.try_acquire()).transpose();
        let reply = self.with_engine(move |engine, shared| {
            let _place = place.with_context(|| {
                format!("{MAX_WAITS} calls are waiting already, which is the limit")
            })?;
            let cancelled = || cancel.is_cancelled() || shared.hung_up.load(Ordering::Relaxed);
            Ok(engine.call(&shared.client, &request.name, arguments, &cancelled))
        });
        let reply = reply.await.unwrap_or_else(|error| Reply::error(&error));
        // The client discards the reply to a call that it cancelled.
        if let Some(receipt) = reply.receipt.filter(|_| !context.ct.is_cancelled()) {
            self.0.unwritten.lock().insert(context.id, receipt);
        }
        let content = vec![ContentBlock::text(reply.body.to_string())];
        let mut result = match reply.is_error {
            true => CallToolResult::error(content),
            false => CallToolResult::success(content),
        };
        result.structured_content = Some(reply.body);
        if reply.ends_turn {
            let meta = result.meta.insert(MetaObject::default());
            meta.insert("claude/endTurn".into(), true.into());
        }
        Ok(result.into())
    }
}

/// Lets events leave an inbox only once the reply that holds them has been written.
struct Acknowledging<T> {
    inner: T,
    server: Server,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Acknowledging<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let receipt = match &item {
            JsonRpcMessage::Response(response) => {
                self.server.0.unwritten.lock().remove(&response.id)
            }
            _ => None,
        };
        let (sent, server) = (self.inner.send(item), self.server.clone());
        async move {
            sent.await?;
            if let Some(receipt) = receipt
                && let Err(error) = server
                    .with_engine(|engine, _| engine.acknowledge(receipt))
                    .await
            {
                tracing::warn!("an inbox will be given again: {error:#}");
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.inner.receive().await;
        match &message {
            None => self.server.0.hung_up.store(true, Ordering::Relaxed),
            Some(JsonRpcMessage::Notification(note)) => {
                if let rmcp::model::ClientNotification::CancelledNotification(cancel) =
                    &note.notification
                {
                    let id = cancel.params.request_id.as_ref();
                    id.and_then(|id| self.server.0.unwritten.lock().remove(id));
                }
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
