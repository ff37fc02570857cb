//! Speaks the gateway's protocol: a signed login, then requests. Replies come in any order, mixed
//! with events.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::config::Secret;
use super::device::Device;
use super::wire::{MAX_FRAME_BYTES, TimedOut, Wire};
use crate::support::{shell, text};

const PROTOCOL: u64 = 4;
/// The gateway accepts only known client ids and modes, so our own name goes in `displayName`.
const CLIENT_KIND: &str = "cli";
const MAX_QUOTED_COLUMNS: usize = 300;
/// The interval at which `second_reply` calls `keep_waiting`.
const WAIT_SLICE: Duration = Duration::from_millis(250);

/// Each scope includes those before it, so the order of the variants matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Read,
    Write,
    /// This is needed only to write an answer into a transcript, and to abort another device's turn.
    Admin,
}

impl Scope {
    pub fn names(self) -> &'static [&'static str] {
        &["operator.read", "operator.write", "operator.admin"][..=self as usize]
    }
}

#[derive(Clone)]
pub struct Login {
    pub port: u16,
    /// The file with the gateway's certificate, if the gateway uses TLS.
    pub certificate: Option<PathBuf>,
    pub secret: Secret,
    pub device: Arc<Device>,
    /// How long a login, or one call, may take.
    pub timeout: Duration,
}

/// The gateway received a request and refused it, so the request had no effect.
#[derive(Debug, thiserror::Error)]
#[error("the gateway refused {request}: {message}{advice}")]
pub struct GatewayRefusal {
    request: String,
    code: String,
    pub message: String,
    advice: String,
    retry_after: Option<Duration>,
}

impl GatewayRefusal {
    pub fn is_wrong_secret(&self) -> bool {
        self.code.starts_with("AUTH_TOKEN_") || self.code.starts_with("AUTH_PASSWORD_")
    }
}

pub struct GatewayClient {
    wire: Wire,
    login: Login,
    hello: Value,
    request_count: u64,
}

impl GatewayClient {
    pub fn connect(login: &Login, scope: Scope) -> Result<Self> {
        retrying(login.timeout, || {
            let wire = Wire::open(login.port, login.certificate.as_deref(), login.timeout)?;
            let mut client = Self {
                wire,
                login: login.clone(),
                hello: Value::Null,
                request_count: 0,
            };
            client.log_in(scope)?;
            tracing::info!(
                "logged in to the gateway on port {} with {}",
                login.port,
                scope.names().join(" and ")
            );
            Ok(client)
        })
    }

    /// Opens another connection as the same device.
    pub fn with_scope(&self, scope: Scope) -> Result<Self> {
        Self::connect(&self.login, scope)
    }

    pub fn release(&self) -> Option<&str> {
        self.hello["server"]["version"].as_str()
    }

    pub fn session_defaults(&self) -> &Value {
        &self.hello["snapshot"]["sessionDefaults"]
    }

    pub fn lists_methods(&self) -> bool {
        self.hello["features"]["methods"].is_array()
    }

    /// Whether the gateway lists the method, or sends no list. A trial call cannot tell, because an
    /// unknown method is refused as if a scope were missing.
    pub fn offers(&self, method: &str) -> bool {
        self.hello["features"]["methods"]
            .as_array()
            .is_none_or(|methods| methods.iter().any(|offered| offered == method))
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        retrying(self.login.timeout, || self.exchange(method, &params))
    }

    /// Waits for the final reply to the last request, for a method that first replies `accepted`.
    /// Returns `None` if `keep_waiting` returned false first.
    pub fn second_reply(
        &mut self,
        method: &str,
        keep_waiting: &dyn Fn() -> bool,
    ) -> Result<Option<Value>> {
        loop {
            self.wire.set_timeout(WAIT_SLICE);
            match self.reply_to(&self.request_count.to_string()) {
                Err(error) if error.is::<TimedOut>() => {}
                reply => return self.payload_of(method, reply?).map(Some),
            }
            if !keep_waiting() {
                return Ok(None);
            }
        }
    }

    /// Makes a text from the gateway safe to show: one short line, without the secret.
    pub fn safe_text(&self, words: &Value) -> String {
        let words = words.as_str().unwrap_or("no reason given");
        let words = match &self.login.secret {
            Secret::Token(secret) | Secret::Password(secret) => words.replace(secret, "…"),
            Secret::NotNeeded => words.to_owned(),
        };
        text::clip(&text::line(&words), MAX_QUOTED_COLUMNS).into_owned()
    }

    fn log_in(&mut self, scope: Scope) -> Result<()> {
        let challenge = self.wire.receive().context("no login challenge came")?;
        // The secret is sent only to a program that greets us as a gateway does.
        let is_challenge = challenge["event"] == "connect.challenge";
        let (true, Some(nonce)) = (is_challenge, challenge["payload"]["nonce"].as_str()) else {
            bail!(
                "the program on port {} is not an OpenClaw gateway",
                self.login.port
            );
        };
        let signed_at = challenge["payload"]["ts"]
            .as_i64()
            .unwrap_or_else(crate::support::clock::now);
        let (auth, token) = match &self.login.secret {
            Secret::Token(token) => (json!({"token": token}), token.as_str()),
            Secret::Password(password) => (json!({"password": password}), ""),
            Secret::NotNeeded => (json!({}), ""),
        };
        let device = &self.login.device;
        let platform = std::env::consts::OS;
        let id = device.id();
        let scopes = scope.names().join(",");
        let claim = format!(
            "v3|{id}|{CLIENT_KIND}|{CLIENT_KIND}|operator|{scopes}|{signed_at}|{token}|{nonce}|{platform}|"
        );
        let params = json!({
            "minProtocol": PROTOCOL,
            "maxProtocol": PROTOCOL,
            "client": {
                "id": CLIENT_KIND,
                "mode": CLIENT_KIND,
                "displayName": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "platform": platform,
            },
            "role": "operator",
            "scopes": scope.names(),
            "auth": auth,
            "device": {
                "id": id,
                "publicKey": device.public_key(),
                "signature": device.sign(&claim),
                "signedAt": signed_at,
                "nonce": nonce,
            },
        });
        self.hello = self.exchange("connect", &params)?;
        let needed = scope.names()[scope as usize];
        let granted = self.hello["auth"]["scopes"].as_array();
        let is_granted = granted.is_none_or(|granted| {
            granted
                .iter()
                .any(|name| name == needed || name == "operator.admin")
        });
        ensure!(
            is_granted,
            "the gateway did not grant the scope {needed}. {}",
            self.scope_advice()
        );
        Ok(())
    }

    fn exchange(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.request_count += 1;
        let id = self.request_count.to_string();
        let request = json!({"type": "req", "id": id, "method": method, "params": params});
        let limit = self.hello["policy"]["maxPayload"]
            .as_u64()
            .unwrap_or(MAX_FRAME_BYTES as u64);
        ensure!(
            request.to_string().len() as u64 <= limit,
            "{method} is larger than the gateway's limit of {limit} bytes"
        );
        self.wire.set_timeout(self.login.timeout);
        let reply = self
            .wire
            .send(&request)
            .and_then(|()| self.reply_to(&id))
            .with_context(|| match method {
                "connect" => "cannot log in to the gateway".to_owned(),
                _ => format!("{method} got no reply, and may still take effect"),
            })?;
        self.payload_of(method, reply)
    }

    fn payload_of(&self, method: &str, mut reply: Value) -> Result<Value> {
        if reply["ok"] == true {
            Ok(reply["payload"].take())
        } else {
            Err(self.refusal(method, &reply["error"]).into())
        }
    }

    fn reply_to(&mut self, id: &str) -> Result<Value> {
        loop {
            let frame = self.wire.receive()?;
            if frame["type"] == "res" && frame["id"] == id {
                return Ok(frame);
            }
        }
    }

    fn refusal(&self, method: &str, error: &Value) -> GatewayRefusal {
        let message = self.safe_text(&error["message"]);
        let code = error["details"]["code"].as_str().or(error["code"].as_str());
        let code = code.unwrap_or_default();
        let advice = self.advice(code, &message, &error["details"]);
        let is_login = method == "connect";
        GatewayRefusal {
            request: if is_login { "our login" } else { method }.to_owned(),
            code: code.to_owned(),
            message,
            advice: advice.map_or_else(String::new, |advice| format!(". {advice}")),
            retry_after: retry_delay(error),
        }
    }

    /// What the operator can do about a refusal.
    fn advice(&self, code: &str, message: &str, details: &Value) -> Option<String> {
        let advice = match code {
            "PAIRING_REQUIRED" | "NOT_PAIRED" => {
                let pairing_id = match &details["requestId"] {
                    id @ Value::String(_) => self.safe_text(id),
                    _ => "--latest".into(),
                };
                let pairing_id = shell::quote(&pairing_id);
                format!("Run `openclaw devices approve {pairing_id}`, then try again")
            }
            "MISSING_SCOPE" | "AUTH_SCOPE_MISMATCH" => self.scope_advice(),
            _ if message.starts_with("missing scope") => self.scope_advice(),
            "AUTH_RATE_LIMITED" => "Wait five minutes, then try again".into(),
            "PROTOCOL_MISMATCH" => {
                format!("This unstrand speaks protocol {PROTOCOL}; upgrade it, or use --stage")
            }
            _ if code.starts_with("AUTH_") => {
                let key = if code.contains("PASSWORD") {
                    "password"
                } else {
                    "token"
                };
                let variable = key.to_uppercase();
                format!(
                    "Put the {key} that the gateway was started with in gateway.auth.{key}, or else in OPENCLAW_GATEWAY_{variable}"
                )
            }
            _ => return None,
        };
        Some(advice)
    }

    fn scope_advice(&self) -> String {
        let device = &self.login.device.id()[..12];
        format!(
            "Approve the scope for the device {device} with `openclaw devices list` and `openclaw devices approve`"
        )
    }
}

/// A gateway that is starting or busy refuses a request, and says when to send it again.
fn retry_delay(error: &Value) -> Option<Duration> {
    let named_delay = error["retryAfterMs"].as_u64();
    let named_delay = named_delay.or(error["details"]["retryAfterMs"].as_u64());
    let is_retryable = error["retryable"].as_bool();
    if error["code"] != "UNAVAILABLE" || !is_retryable.unwrap_or(named_delay.is_some()) {
        return None;
    }
    let millis = named_delay.unwrap_or(1000).clamp(50, 60_000);
    Some(Duration::from_millis(millis))
}

/// Repeats `attempt` for as long as the gateway asks for that, but not past `timeout`.
fn retrying<T>(timeout: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + timeout;
    loop {
        let outcome = attempt();
        let error = outcome.as_ref().err();
        let refusal = error.and_then(|error| error.downcast_ref::<GatewayRefusal>());
        match refusal.and_then(|refusal| refusal.retry_after) {
            Some(delay) if Instant::now() + delay < deadline => std::thread::sleep(delay),
            _ => return outcome,
        }
    }
}
