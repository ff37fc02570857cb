//! Makes a request on the socket of Codex's daemon, which speaks JSON-RPC in WebSocket frames.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::model::plan::{CallError, NativeCall};

/// This is a link, because the path of a socket must be short.
const SOCKET: &str = "app-server-control/app-server-control.sock";
const TIMEOUT: Duration = Duration::from_secs(30);

struct DaemonClient {
    socket: WebSocket<UnixStream>,
    last_id: u32,
}

/// The call's arguments are its `method` and `params`. Its message becomes the parameter `input`.
pub fn make_call(home: &Path, call: &NativeCall) -> Result<()> {
    let method = call.arguments["method"].as_str().unwrap_or_default();
    let mut params = call.arguments["params"].clone();
    if let (Some(message), Some(params)) = (&call.message, params.as_object_mut()) {
        let input = json!([{"type": "text", "text": message.as_str()}]);
        params.insert("input".into(), input);
    }
    let mut client = DaemonClient::connect(home)
        .map_err(|error| CallError::Declined(format!("cannot reach Codex's daemon: {error:#}")))?;
    client.request(method, params)
}

impl DaemonClient {
    fn connect(home: &Path) -> Result<Self> {
        let link = home.join(SOCKET);
        let stream = link
            .canonicalize()
            .and_then(UnixStream::connect)
            .with_context(|| link.display().to_string())?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let (socket, _) =
            tungstenite::client("ws://localhost/", stream).map_err(|error| anyhow!("{error}"))?;
        let mut client = Self { socket, last_id: 0 };
        let hello = json!({
            "clientInfo": {"name": "unstrand", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {"experimentalApi": true},
        });
        client.request("initialize", hello)?;
        client.send(&json!({"method": "initialized"}))?;
        Ok(client)
    }

    fn send(&mut self, frame: &Value) -> Result<()> {
        Ok(self.socket.send(Message::text(frame.to_string()))?)
    }

    /// The daemon's notifications, and its requests for approvals, are left unanswered.
    fn request(&mut self, method: &str, params: Value) -> Result<()> {
        self.last_id += 1;
        self.send(&json!({"id": self.last_id, "method": method, "params": params}))?;
        let deadline = Instant::now() + TIMEOUT;
        let no_answer = || format!("Codex's daemon did not answer {method}");
        loop {
            ensure!(Instant::now() < deadline, no_answer());
            let Message::Text(text) = self.socket.read().with_context(no_answer)? else {
                continue;
            };
            let reply: Value = serde_json::from_str(&text).with_context(no_answer)?;
            if reply["id"] != self.last_id || reply.get("method").is_some() {
                continue;
            }
            let Some(error) = reply.get("error") else {
                return Ok(());
            };
            let why = error["message"].as_str().unwrap_or("it gave no reason");
            let refusal = format!("Codex's daemon refused {method}: {why}");
            return Err(CallError::Declined(refusal).into());
        }
    }
}
