//! Requests to a webhook or a heartbeat URL. No error quotes the URL, which is a secret.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use ureq::http::header::{AUTHORIZATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::event::shorten;
use super::proxy;
use super::send_error::{SendError, SendErrorKind};
use crate::support::clock::{self, Millis, SECOND};
use crate::support::secrets::SecretMask;
use crate::support::text;
use crate::support::tls::crypto_provider;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 4096;
const QUOTED_ANSWER_CHARS: usize = 200;
/// A shorter part of a URL is no secret, and masking such a part would damage ordinary words.
const SHORTEST_SECRET_BYTES: usize = 4;

/// Mozilla's roots, and the system's or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let system = rustls_native_certs::load_native_certs();
    for error in &system.errors {
        tracing::warn!("cannot read the system's certificates: {error}");
    }
    webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .chain(&system.certs)
        .map(|root| Certificate::from_der(root).to_owned())
        .into()
});

#[derive(Clone)]
pub struct Endpoint {
    pub url: Uri,
    headers: HeaderMap,
    agent: Agent,
}

impl Endpoint {
    /// `what` names the URL in an error.
    pub fn new(url: &str, headers: &HashMap<String, String>, what: &str) -> Result<Self> {
        let invalid = || format!("{what} must start with https:// or http://, and hold no spaces");
        let url: Uri = url.trim().parse().ok().with_context(invalid)?;
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            invalid()
        );
        let mut headers = HeaderMap::try_from(headers)
            .ok()
            .with_context(|| format!("{what} has a header that HTTP does not allow"))?;
        if let Some(login) = basic_login(&url) {
            headers.entry(AUTHORIZATION).or_insert(login.try_into()?);
        }
        let tls = TlsConfig::builder()
            .root_certs(ROOTS.clone())
            .unversioned_rustls_crypto_provider(crypto_provider());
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
            headers,
            agent: config.build().new_agent(),
        })
    }

    pub fn host(&self) -> &str {
        self.url.host().unwrap_or_default()
    }

    /// Returns the start of the answer's body.
    pub fn get(&self) -> Result<String, SendError> {
        let mut request = self.agent.get(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        self.check(request.call()).map(start_of_body)
    }

    /// The endpoint's own headers replace those of `default_headers`.
    pub fn post(
        &self,
        default_headers: &[(&'static str, &'static str)],
        body: &[u8],
    ) -> Result<(), SendError> {
        let mut headers = self.headers.clone();
        for &(name, value) in default_headers {
            headers
                .entry(name)
                .or_insert(HeaderValue::from_static(value));
        }
        let mut request = self.agent.post(&self.url);
        for (name, value) in &headers {
            request = request.header(name, value);
        }
        self.check(request.send(body)).map(drop)
    }

    fn check(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<Response<Body>, SendError> {
        let response = response.map_err(classify_error)?;
        let status = response.status();
        let retry_after = retry_after(response.headers());
        let kind = match status.as_u16() {
            200..=299 => return Ok(response),
            300..=399 | 407 | 408 | 425 | 429 | 502..=504 => {
                SendErrorKind::Unavailable { retry_after }
            }
            // A wrong URL or login can be corrected, and then the alerts should still be there.
            401 | 403 | 404 | 405 | 410 => SendErrorKind::Unclear,
            400..=499 => SendErrorKind::Rejected,
            _ if retry_after.is_some() => SendErrorKind::Unavailable { retry_after },
            _ => SendErrorKind::Unclear,
        };
        let answer = self.mask().apply(start_of_body(response).trim());
        Err(SendError {
            answer: shorten(&text::line(&answer), QUOTED_ANSWER_CHARS),
            ..kind.because(format_args!("the answer was {status}"))
        })
    }

    /// A receiver may repeat the URL or a header in its answer.
    fn mask(&self) -> SecretMask {
        let mut request = self.url.to_string().replacen(self.host(), "", 1);
        request += &format!(" {}", percent_decode_str(&request).decode_utf8_lossy());
        for value in self.headers.values() {
            request += &format!(" {}", String::from_utf8_lossy(value.as_bytes()));
        }
        let parts = request
            .split(['/', '?', '&', '=', ':', '@', ' '])
            .filter(|part| part.len() >= SHORTEST_SECRET_BYTES);
        SecretMask::new(parts.map(str::to_owned).collect())
    }
}

/// The `Authorization` header for the user and the password in a URL.
fn basic_login(url: &Uri) -> Option<String> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
    Some(format!("Basic {}", BASE64_STANDARD.encode(decoded)))
}

fn start_of_body(response: Response<Body>) -> String {
    let mut bytes = Vec::new();
    let mut body = response.into_body().into_reader().take(MAX_ANSWER_BYTES);
    // The status has decided the outcome, so a body that breaks off is taken as far as it came.
    let _ = body.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A receiver that hangs up or stalls in the middle of a request may object to that message.
fn classify_error(error: ureq::Error) -> SendError {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let kind = match &error {
        ureq::Error::BadUri(_) => {
            return SendErrorKind::UNAVAILABLE.because("the URL is not valid");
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

/// The header holds a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Millis> {
    let header = headers.get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = header.parse::<f64>() {
        return Some((seconds * SECOND as f64) as Millis);
    }
    let date = DateTimeParser::new().parse_timestamp(header).ok()?;
    Some(date.as_millisecond() - clock::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |value| {
            let header = (RETRY_AFTER, HeaderValue::from_static(value));
            retry_after(&HeaderMap::from_iter([header]))
        };
        assert_eq!(wait("120"), Some(120 * SECOND));
        let before = clock::now();
        let until_2100 = wait("Fri, 01 Jan 2100 00:00:00 GMT").unwrap();
        assert!((before..=clock::now()).contains(&(4_102_444_800_000 - until_2100)));
        assert_eq!(wait("soon"), None);
    }
}
