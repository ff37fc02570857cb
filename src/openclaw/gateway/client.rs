//! The gateway's protocol: a signed login, then requests whose replies come in any order among events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::config::Secret;
use super::device::Device;
use super::wire::{MAX_FRAME_BYTES, TimedOut, Wire};
use crate::support::text;

const PROTOCOL: u64 = 4;
/// The gateway takes a client's id and mode from a closed list; our name goes beside them.
const CLIENT_KIND: &str = "cli";
const MAX_QUOTED_COLUMNS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Read,
    Write,
    /// Needed only to abort a turn that another device started.
    Admin,
}

impl Scope {
    pub fn names(self) -> &'static [&'static str] {
        &["operator.read", "operator.write", "operator.admin"][..=self as usize]
    }
}

/// Everything needed to log in.
#[derive(Clone)]
pub struct Login {
    pub port: u16,
    pub secret: Secret,
    pub device: Arc<Device>,
    /// How long a login, or one call, may take.
    pub patience: Duration,
}

/// The gateway heard a request and turned it down, so it had no effect.
#[derive(Debug, thiserror::Error)]
#[error("the gateway refused {method}: {message}{advice}")]
pub struct Refused {
    method: String,
    pub message: String,
    advice: String,
    retry_after: Option<Duration>,
}

pub struct Client {
    wire: Wire,
    login: Login,
    hello: Value,
    requests: u64,
    /// The turn whose start we wait for, until its event has come.
    awaited_turn: Option<String>,
}

impl Client {
    pub fn connect(login: &Login, scope: Scope) -> Result<Self> {
        retrying(login.patience, || {
            let wire = Wire::open(login.port, login.patience)?;
            let mut client = Self {
                wire,
                login: login.clone(),
                hello: Value::Null,
                requests: 0,
                awaited_turn: None,
            };
            client.log_in(scope)?;
            Ok(client)
        })
    }

    /// Another connection of the same device.
    pub fn with_scope(&self, scope: Scope) -> Result<Self> {
        Self::connect(&self.login, scope)
    }

    pub fn release(&self) -> Option<&str> {
        self.hello["server"]["version"].as_str()
    }

    pub fn session_defaults(&self) -> &Value {
        &self.hello["snapshot"]["sessionDefaults"]
    }

    /// An unknown method is refused as if a scope were missing, so this is the way to tell.
    pub fn offers(&self, method: &str) -> bool {
        self.hello["features"]["methods"]
            .as_array()
            .is_none_or(|methods| methods.iter().any(|offered| offered == method))
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        retrying(self.login.patience, || self.exchange(method, &params))
    }

    /// To be called before the request that starts the turn: its event can overtake the reply.
    pub fn expect_turn(&mut self, run_id: &str) {
        self.awaited_turn = Some(run_id.to_owned());
    }

    /// Returns when the expected turn has begun, or when we have waited long enough for it.
    pub fn await_turn(&mut self) -> Result<()> {
        self.wire.allow(self.login.patience);
        while self.awaited_turn.is_some() {
            match self.receive() {
                Err(error) if error.is::<TimedOut>() => break,
                frame => drop(frame?),
            }
        }
        Ok(())
    }

    /// The gateway's own words, fit to show.
    pub fn quote(&self, words: &Value) -> String {
        let words = words.as_str().unwrap_or("no reason given");
        let words = match &self.login.secret {
            Secret::Token(secret) | Secret::Password(secret) => words.replace(secret, "…"),
            Secret::NotNeeded => words.to_owned(),
        };
        text::clip(&text::line(&words), MAX_QUOTED_COLUMNS).into_owned()
    }

    fn log_in(&mut self, scope: Scope) -> Result<()> {
        let challenge = self.receive().context("no login challenge came")?;
        // Nothing secret goes to a program that does not open as a gateway does.
        let (true, Some(nonce)) = (
            challenge["event"] == "connect.challenge",
            challenge["payload"]["nonce"].as_str(),
        ) else {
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
        let (device, platform) = (&self.login.device, std::env::consts::OS);
        let (id, scopes) = (device.id(), scope.names().join(","));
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
        let enough = granted.is_none_or(|granted| {
            granted
                .iter()
                .any(|name| name == needed || name == "operator.admin")
        });
        ensure!(
            enough,
            "the gateway did not grant the scope {needed}. {}",
            self.scope_advice()
        );
        Ok(())
    }

    fn exchange(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.requests += 1;
        let id = self.requests.to_string();
        let request = json!({"type": "req", "id": id, "method": method, "params": params});
        let limit = self.hello["policy"]["maxPayload"]
            .as_u64()
            .unwrap_or(MAX_FRAME_BYTES as u64);
        ensure!(
            request.to_string().len() as u64 <= limit,
            "{method} is larger than the gateway's limit of {limit} bytes"
        );
        self.wire.allow(self.login.patience);
        let mut reply = self
            .wire
            .send(&request)
            .and_then(|()| self.reply_to(&id))
            .with_context(|| match method {
                "connect" => "cannot log in to the gateway".to_owned(),
                _ => format!("{method} got no reply, and may still take effect"),
            })?;
        if reply["ok"] == true {
            Ok(reply["payload"].take())
        } else {
            Err(self.refusal(method, &reply["error"]).into())
        }
    }

    fn reply_to(&mut self, id: &str) -> Result<Value> {
        loop {
            let frame = self.receive()?;
            if frame["type"] == "res" && frame["id"] == id {
                return Ok(frame);
            }
        }
    }

    fn receive(&mut self) -> Result<Value> {
        let frame = self.wire.receive()?;
        let event = &frame["payload"];
        // Any phase will do: a turn that has already ended will not start.
        if frame["event"] == "agent" && event["stream"] == "lifecycle" {
            self.awaited_turn
                .take_if(|run_id| event["runId"] == *run_id);
        }
        Ok(frame)
    }

    fn refusal(&self, method: &str, error: &Value) -> Refused {
        let (details, message) = (&error["details"], self.quote(&error["message"]));
        let advice = match details["code"]
            .as_str()
            .or(error["code"].as_str())
            .unwrap_or_default()
        {
            "PAIRING_REQUIRED" | "NOT_PAIRED" => {
                let request = details["requestId"]
                    .is_string()
                    .then(|| self.quote(&details["requestId"]));
                format!(
                    "Run `openclaw devices approve {}`, then try again",
                    request.as_deref().unwrap_or("--latest")
                )
            }
            "MISSING_SCOPE" | "AUTH_SCOPE_MISMATCH" => self.scope_advice(),
            _ if message.starts_with("missing scope") => self.scope_advice(),
            "AUTH_RATE_LIMITED" => "Wait five minutes, then try again".into(),
            "PROTOCOL_MISMATCH" => {
                format!("This unstrand speaks protocol {PROTOCOL}; upgrade it, or use --stage")
            }
            code if code.starts_with("AUTH_") => {
                let kind = if code.contains("PASSWORD") {
                    "password"
                } else {
                    "token"
                };
                let variable = kind.to_uppercase();
                format!(
                    "Put the {kind} that it was started with in gateway.auth.{kind}, or else in OPENCLAW_GATEWAY_{variable}"
                )
            }
            _ => String::new(),
        };
        let advice = if advice.is_empty() {
            advice
        } else {
            format!(". {advice}")
        };
        let passing = error["code"] == "UNAVAILABLE" && error["retryable"] == true;
        let retry_after = passing.then(|| {
            Duration::from_millis(
                error["retryAfterMs"]
                    .as_u64()
                    .unwrap_or(1000)
                    .clamp(50, 60_000),
            )
        });
        let method = if method == "connect" {
            "our login"
        } else {
            method
        }
        .to_owned();
        Refused {
            method,
            message,
            advice,
            retry_after,
        }
    }

    fn scope_advice(&self) -> String {
        let device = &self.login.device.id()[..12];
        format!(
            "Approve it for the device {device} with `openclaw devices list` and `openclaw devices approve`"
        )
    }
}

/// A gateway that is starting or busy refuses with a time to come back.
fn retrying<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        let outcome = attempt();
        match outcome
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<Refused>()?.retry_after)
        {
            Some(pause) if Instant::now() + pause < deadline => std::thread::sleep(pause),
            _ => return outcome,
        }
    }
}
