//! Where alerts go: to a webhook or a command, and never through an agent.

use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::console::Console;
use super::event::Event;
use super::http::Endpoint;
use super::send_error::{SendError, SendErrorKind};
use super::settings::{WatchSettings, Webhook, WebhookFormat};
use super::{command, formats};

#[derive(Clone)]
pub struct Sink {
    /// The name is safe to show, unlike a webhook's path or a command's arguments.
    pub name: String,
    /// Identifies the sink in the outbox.
    pub key: String,
    target: SinkTarget,
}

#[derive(Clone)]
enum SinkTarget {
    Webhook(Box<Endpoint>, WebhookFormat),
    Command(String),
}

impl Sink {
    pub fn all(settings: &WatchSettings) -> Result<Vec<Self>> {
        let webhooks = settings.webhooks.iter().map(Self::webhook);
        let command = settings.exec.as_deref().map(Self::command);
        let mut sinks = webhooks.chain(command).collect::<Result<Vec<_>>>()?;
        let mut keys = foldhash::HashSet::default();
        sinks.retain(|sink| keys.insert(sink.key.clone()));
        Ok(sinks)
    }

    fn command(command: &str) -> Result<Self> {
        ensure!(!command.trim().is_empty(), "the alert command is empty");
        Ok(Self {
            name: "the exec command".into(),
            key: key_of(command),
            target: SinkTarget::Command(command.into()),
        })
    }

    fn webhook(webhook: &Webhook) -> Result<Self> {
        let mut endpoint = Endpoint::new(&webhook.url, &webhook.headers, "a webhook's URL")?;
        let url = endpoint.url.to_string();
        let format = webhook.format.unwrap_or(format_of_host(endpoint.host()));
        // Without this parameter, Discord reports success before the message is saved.
        if format == WebhookFormat::Discord && !url.contains("wait=") {
            let separator = if url.contains('?') { '&' } else { '?' };
            endpoint.url = format!("{url}{separator}wait=true").parse()?;
        }
        Ok(Self {
            name: format!("the webhook at {}", endpoint.host()),
            key: key_of(&url),
            target: SinkTarget::Webhook(Box::new(endpoint), format),
        })
    }

    /// Sends the events as one message. Setting `is_cancelled` ends a command that is running.
    pub fn send(
        &self,
        events: &[Event],
        console: &Console,
        is_cancelled: &AtomicBool,
    ) -> Result<(), SendError> {
        let encode = |format| {
            formats::encode(format, events).map_err(|error| SendErrorKind::Rejected.because(error))
        };
        match &self.target {
            SinkTarget::Webhook(endpoint, format) => {
                let message = encode(*format)?;
                endpoint.post(&message.headers, &message.body)
            }
            SinkTarget::Command(command) => {
                let input = encode(WebhookFormat::Json)?.body;
                command::run(command, input, console, is_cancelled)
            }
        }
    }
}

fn format_of_host(host: &str) -> WebhookFormat {
    match host
        .trim_start_matches("ptb.")
        .trim_start_matches("canary.")
    {
        "hooks.slack.com" => WebhookFormat::Slack,
        "discord.com" | "discordapp.com" => WebhookFormat::Discord,
        "chat.googleapis.com" => WebhookFormat::Text,
        _ if host.starts_with("ntfy.") => WebhookFormat::Ntfy,
        _ => WebhookFormat::Json,
    }
}

/// The key is a hash, because keys are stored and the text is a secret.
fn key_of(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..10])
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
            (
                "https://hooks.slack.com/services/SECRET",
                WebhookFormat::Slack,
            ),
            (
                "https://discord.com/api/webhooks/1/SECRET",
                WebhookFormat::Discord,
            ),
            ("https://ptb.discord.com/SECRET", WebhookFormat::Discord),
            ("https://chat.googleapis.com/SECRET", WebhookFormat::Text),
            (" https://me:SECRET@ntfy.sh/SECRET ", WebhookFormat::Ntfy),
            ("http://127.0.0.1:9/?key=SECRET", WebhookFormat::Json),
        ] {
            let Sink { name, target, .. } = sink(url).unwrap();
            assert!(matches!(target, SinkTarget::Webhook(_, format) if format == expected));
            assert!(!name.contains("SECRET"), "{name}");
        }
        for invalid in [
            "hooks.slack.com/SECRET",
            "file:///SECRET",
            "http://a b/SECRET",
        ] {
            let error = sink(invalid).err().unwrap();
            assert!(!format!("{error:#}").contains("SECRET"));
        }
    }
}
