//! Requests to a webhook or a heartbeat URL. No error quotes the URL, which is a secret.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::http::{HeaderMap, Response, Uri};
use ureq::{Agent, Body};

use super::proxy;
use super::send_error::{SendError, SendErrorKind};
use crate::support::clock::{Millis, SECOND};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Some receivers answer 400, not 413, to a body that is too large. Below this size, a 400 is taken
/// to have another cause.
const LARGE_BODY_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Endpoint {
    pub url: Uri,
    agent: Agent,
}

impl Endpoint {
    /// `what` names the URL in an error.
    pub fn new(url: &str, what: &str) -> Result<Self> {
        let invalid = || format!("{what} must start with https:// or http://, and hold no spaces");
        let url: Uri = url.trim().parse().ok().with_context(invalid)?;
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            invalid()
        );
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but its successor is a far larger C build"
        )]
        let tls = ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy::choose(&url, |name| std::env::var(name).ok())?)
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // A redirect would turn the POST into a GET, whose success delivers nothing.
            .max_redirects(0)
            // Alerts are rare, and a connection that has been idle may be dead.
            .max_idle_connections(0)
            .user_agent(concat!("unstrand/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            url,
            agent: config.build().new_agent(),
        })
    }

    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default()
    }

    pub fn get(&self) -> Result<(), SendError> {
        check(self.agent.get(&self.url).call(), 0)
    }

    pub fn post(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), SendError> {
        let mut request = self.agent.post(&self.url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        check(request.send(body), body.len())
    }
}

fn check(
    response: Result<Response<Body>, ureq::Error>,
    body_bytes: usize,
) -> Result<(), SendError> {
    let response = response.map_err(classify_error)?;
    let status = response.status();
    let kind = match status.as_u16() {
        200..=299 => return Ok(()),
        300..=399 | 407 | 408 | 425 | 429 | 502..=504 => SendErrorKind::Unavailable {
            retry_after: retry_after(&response),
        },
        413 => SendErrorKind::TooLarge,
        // A wrong URL or login can be corrected, and then the alerts should still be there.
        401 | 403 | 404 | 405 | 410 => SendErrorKind::Unclear,
        400..=499 if body_bytes > LARGE_BODY_BYTES => SendErrorKind::TooLarge,
        400..=499 => SendErrorKind::Rejected,
        _ => match retry_after(&response) {
            None => SendErrorKind::Unclear,
            retry_after => SendErrorKind::Unavailable { retry_after },
        },
    };
    Err(kind.because(format_args!("it answered {status}")))
}

/// A receiver that hangs up or stalls in the middle of a request may object to that message.
fn classify_error(error: ureq::Error) -> SendError {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let kind = match &error {
        ureq::Error::BadUri(_) => {
            return SendErrorKind::UNAVAILABLE.because("its URL is not valid");
        }
        ureq::Error::Timeout(_) => SendErrorKind::Unclear,
        ureq::Error::Io(error) => match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                SendErrorKind::Unclear
            }
            _ => SendErrorKind::UNAVAILABLE,
        },
        _ => SendErrorKind::UNAVAILABLE,
    };
    kind.because(error)
}

fn retry_after(response: &Response<Body>) -> Option<Millis> {
    let header = response.headers().get("retry-after")?;
    let seconds: f64 = header.to_str().ok()?.parse().ok()?;
    Some((seconds * SECOND as f64) as Millis)
}
