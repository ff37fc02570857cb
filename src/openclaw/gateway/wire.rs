//! JSON frames over a WebSocket on loopback, each exchange under one deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use crate::support::{js, text};

/// The gateway's own limit.
pub const MAX_FRAME_BYTES: usize = 25 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the gateway did not answer in time")]
pub struct TimedOut;

/// A socket's own timeout starts again with each byte, so a slow peer could hold us for ever.
struct Timed {
    stream: TcpStream,
    deadline: Instant,
}

impl Timed {
    fn time_left(&self) -> io::Result<Option<Duration>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            Err(ErrorKind::TimedOut.into())
        } else {
            Ok(Some(left))
        }
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left()?)?;
        self.stream.read(buffer)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub struct Wire(WebSocket<Timed>);

impl Wire {
    pub fn open(port: u16, patience: Duration) -> Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, port).into();
        let stream = TcpStream::connect_timeout(&address, patience)
            .with_context(|| format!("cannot reach the gateway at {address}; it may be starting, or not listen on loopback"))?;
        stream.set_nodelay(true)?;
        let stream = Timed {
            stream,
            deadline: Instant::now() + patience,
        };
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_FRAME_BYTES))
            .max_frame_size(Some(MAX_FRAME_BYTES));
        let socket = match tungstenite::client::client_with_config(
            format!("ws://{address}/"),
            stream,
            Some(limits),
        ) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Interrupted(_)) => Err(TimedOut.into()),
            Err(HandshakeError::Failure(error)) => Err(explain(error)),
        };
        socket
            .map(Self)
            .with_context(|| format!("{address} does not answer as an OpenClaw gateway"))
    }

    /// Whatever is sent and received from now on must be done within this time.
    pub fn allow(&mut self, patience: Duration) {
        self.0.get_mut().deadline = Instant::now() + patience;
    }

    pub fn send(&mut self, frame: &Value) -> Result<()> {
        self.0
            .send(Message::text(frame.to_string()))
            .map_err(explain)
    }

    /// The next frame that is JSON. One that is not says nothing about the reply that we wait for.
    pub fn receive(&mut self) -> Result<Value> {
        loop {
            match self.0.read() {
                Ok(Message::Text(frame)) => match serde_json::from_str(&js::mend(&frame)) {
                    Ok(frame) => return Ok(frame),
                    Err(_) => {
                        tracing::warn!("the gateway sent {} bytes that are not JSON", frame.len())
                    }
                },
                Ok(Message::Close(frame)) => {
                    let code = frame.map_or(1005, |frame| frame.code.into());
                    return Err(anyhow!("the gateway closed the connection (code {code})"));
                }
                Ok(_) => {}
                // A remedy goes on through a signal.
                Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(explain(error)),
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // A courtesy: the gateway logs a warning for a connection that just ends.
        self.allow(Duration::from_millis(100));
        let _ = self.0.close(None);
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Io(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            TimedOut.into()
        }
        Error::Capacity(_) => anyhow!(
            "the gateway sent more than the limit of {} MiB at once",
            MAX_FRAME_BYTES >> 20
        ),
        error => anyhow!(
            "the connection to the gateway failed: {}",
            text::line(&error.to_string())
        ),
    }
}
