//! Sends and receives JSON frames over a WebSocket on loopback. Each exchange has one deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustls::ClientConnection;
use serde_json::Value;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use super::tls;
use crate::support::{js, text};

/// The gateway has the same limit.
pub const MAX_FRAME_BYTES: usize = 25 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the gateway did not answer in time")]
pub struct TimedOut;

/// A socket's own timeout starts again with each byte, so a slow peer could block us forever.
struct DeadlineStream {
    stream: TcpStream,
    deadline: Instant,
}

impl DeadlineStream {
    fn time_left(&self) -> io::Result<Option<Duration>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            Err(ErrorKind::TimedOut.into())
        } else {
            Ok(Some(left))
        }
    }
}

impl Read for DeadlineStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.time_left()?)?;
        self.stream.read(buffer)
    }
}

impl Write for DeadlineStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.time_left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

struct Transport {
    socket: DeadlineStream,
    tls: Option<ClientConnection>,
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).read(buffer),
            None => self.socket.read(buffer),
        }
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.socket).flush(),
            None => self.socket.flush(),
        }
    }
}

pub struct Wire(WebSocket<Transport>);

impl Wire {
    /// With a certificate, the connection uses TLS.
    pub fn open(port: u16, certificate: Option<&Path>, timeout: Duration) -> Result<Self> {
        let tls = certificate.map(tls::client).transpose()?;
        let address = (Ipv4Addr::LOCALHOST, port).into();
        let stream = TcpStream::connect_timeout(&address, timeout)
            .with_context(|| format!("cannot reach the gateway at {address}; it may be starting, or not listen on loopback"))?;
        stream.set_nodelay(true)?;
        let socket = DeadlineStream {
            stream,
            deadline: Instant::now() + timeout,
        };
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_FRAME_BYTES))
            .max_frame_size(Some(MAX_FRAME_BYTES));
        let socket = match tungstenite::client::client_with_config(
            format!("ws://{address}/"),
            Transport { socket, tls },
            Some(limits),
        ) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Interrupted(_)) => Err(TimedOut.into()),
            Err(HandshakeError::Failure(error)) => Err(describe_error(error)),
        };
        socket
            .map(Self)
            .with_context(|| format!("{address} does not answer as an OpenClaw gateway"))
    }

    /// Whatever is sent and received from now on must be done within this time.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.0.get_mut().socket.deadline = Instant::now() + timeout;
    }

    pub fn send(&mut self, frame: &Value) -> Result<()> {
        self.0
            .send(Message::text(frame.to_string()))
            .map_err(describe_error)
    }

    /// The next frame that is JSON. Other frames are skipped, because the reply may still come.
    pub fn receive(&mut self) -> Result<Value> {
        loop {
            match self.0.read() {
                Ok(Message::Text(frame)) => {
                    match serde_json::from_str(&js::replace_lone_surrogates(&frame)) {
                        Ok(frame) => return Ok(frame),
                        Err(_) => {
                            tracing::warn!(
                                "the gateway sent {} bytes that are not JSON",
                                frame.len()
                            )
                        }
                    }
                }
                Ok(Message::Close(frame)) => {
                    let code = frame.map_or(1005, |frame| frame.code.into());
                    return Err(anyhow!("the gateway closed the connection (code {code})"));
                }
                Ok(_) => {}
                // A signal must not stop a remedy in the middle of a step.
                Err(Error::Io(error)) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(describe_error(error)),
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // The gateway logs a warning if a connection ends without a close frame.
        self.set_timeout(Duration::from_millis(100));
        let _ = self.0.close(None);
    }
}

fn describe_error(error: Error) -> anyhow::Error {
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
