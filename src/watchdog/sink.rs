//! Where alerts go: a webhook or a command, and never OpenClaw.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::event::Event;
use super::ledger::short_hash;
use super::{Format, Settings, Webhook, shapes};
use crate::support::clock::{Millis, SECOND};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Sink {
    /// Safe to show: a webhook's path and a command's arguments may be secrets.
    pub name: String,
    /// Tells it from other sinks in the outbox.
    pub key: String,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Webhook(Uri, Format, HeaderMap),
    Command(String),
}

/// The receiver asked us to wait this long.
#[derive(Debug, thiserror::Error)]
#[error("it asks for a pause")]
pub struct RetryAfter(pub Millis);

impl Sink {
    pub fn all(settings: &Settings) -> Result<Vec<Self>> {
        let webhooks = settings.webhooks.iter().map(Self::webhook);
        let command = settings.exec.iter().map(|command| {
            ensure!(!command.trim().is_empty(), "the alert command is empty");
            Ok(Self {
                name: "the exec command".into(),
                key: short_hash(command),
                target: Target::Command(command.clone()),
            })
        });
        let mut sinks = webhooks.chain(command).collect::<Result<Vec<_>>>()?;
        let mut keys = foldhash::HashSet::default();
        sinks.retain(|sink| keys.insert(sink.key.clone()));
        Ok(sinks)
    }

    fn webhook(webhook: &Webhook) -> Result<Self> {
        let url = webhook.url.trim().parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url =
            url.context("a webhook's URL must start with https:// or http://, and hold no spaces")?;
        let host = url.host().unwrap_or_default();
        let format = webhook.format.unwrap_or(match host {
            "hooks.slack.com" => Format::Slack,
            "discord.com" | "discordapp.com" => Format::Discord,
            _ if host.starts_with("ntfy.") => Format::Ntfy,
            _ => Format::Json,
        });
        let name = format!("the webhook at {host}");
        let header = |(key, value): (&String, &String)| {
            let header = HeaderName::try_from(key)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            header.with_context(|| format!("{name} has a header that HTTP does not allow"))
        };
        let headers = webhook.headers.iter().map(header).collect::<Result<_>>()?;
        Ok(Self {
            name,
            key: short_hash(&url.to_string()),
            target: Target::Webhook(url, format, headers),
        })
    }

    /// Sends the events as one message.
    pub fn send(&self, events: &[Event]) -> Result<()> {
        match &self.target {
            Target::Webhook(url, format, headers) => {
                post(url, headers, shapes::message(*format, events))
            }
            Target::Command(command) => run(command, &shapes::message(Format::Json, events).body),
        }
    }
}

fn post(url: &Uri, headers: &HeaderMap, message: shapes::Message) -> Result<()> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but its successor is a far larger C build"
    )]
    let tls = ureq::tls::TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(WEBHOOK_TIMEOUT))
        .http_status_as_error(false)
        // A redirect would turn the POST into a GET, whose success delivers nothing.
        .max_redirects(0)
        .user_agent(concat!("unstrand/", env!("CARGO_PKG_VERSION")));
    let mut request = agent.build().new_agent().post(url);
    for (name, value) in message.headers {
        if !headers.contains_key(name) {
            request = request.header(name, value);
        }
    }
    for (name, value) in headers {
        request = request.header(name, value);
    }
    let response = match request.send(message.body) {
        Err(ureq::Error::BadUri(_)) => bail!("its URL is not valid"),
        response => response?,
    };
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = response.headers().get("retry-after");
    let seconds = asked.and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
    match seconds.map(|seconds| RetryAfter((seconds * SECOND as f64) as Millis)) {
        Some(pause) => Err(pause).context(format!("it answered {status}")),
        None => bail!("it answered {status}"),
    }
}

fn run(command: &str, input: &str) -> Result<()> {
    // A file, unlike a pipe, cannot block us when the command does not read it.
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).process_group(0);
    // Our stdout is for events alone.
    let mut child = shell.stdin(stdin).stdout(std::io::stderr()).spawn()?;
    let deadline = Instant::now() + COMMAND_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "it ended with {status}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait()?;
    bail!("it was stopped after {}s", COMMAND_TIMEOUT.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sink(url: &str) -> Result<Sink> {
        Sink::webhook(&Webhook {
            url: url.into(),
            ..Webhook::default()
        })
    }

    #[test]
    fn a_service_is_known_by_its_host_and_the_rest_of_its_url_is_never_shown() {
        for (url, expected) in [
            ("https://hooks.slack.com/services/SECRET", Format::Slack),
            ("https://discord.com/api/webhooks/1/SECRET", Format::Discord),
            (" https://me:SECRET@ntfy.sh/SECRET ", Format::Ntfy),
            ("http://127.0.0.1:9/?key=SECRET", Format::Json),
        ] {
            let Sink { name, target, .. } = sink(url).unwrap();
            assert!(matches!(target, Target::Webhook(_, format, _) if format == expected));
            assert!(!name.contains("SECRET"), "{name}");
        }
        for bad in [
            "hooks.slack.com/SECRET",
            "file:///SECRET",
            "http://a b/SECRET",
        ] {
            assert!(!format!("{:#}", sink(bad).err().unwrap()).contains("SECRET"));
        }
    }
}
