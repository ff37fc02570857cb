//! The `[watch]` section of the config.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::{Code, Verdict};
use crate::support::clock::{MINUTE, SECOND, Span};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(alias = "webhook", deserialize_with = "webhooks")]
    pub webhooks: Vec<Webhook>,
    /// A shell command that gets each alert on stdin.
    #[serde(deserialize_with = "shell_command")]
    pub exec: Option<String>,
    pub metrics: Option<PathBuf>,
    /// Findings milder than this are printed, and not sent.
    pub alert_on: Verdict,
    /// Adds the run's task and result to its alert.
    pub include_text: bool,
    /// How long a gateway may be down, or a store unreadable, before it is reported.
    pub grace: Span,
    pub auto: Auto,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            webhooks: Vec::new(),
            exec: None,
            metrics: None,
            alert_on: Verdict::Suspect,
            include_text: false,
            grace: Span(3 * SECOND),
            auto: Auto::default(),
        }
    }
}

impl Settings {
    /// Whether it alerts or repairs, and does not only print.
    pub fn acts(&self) -> bool {
        !self.webhooks.is_empty() || self.exec.is_some() || self.auto.is_on()
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// Left out, it is told from the URL's host.
    pub format: Option<Format>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// One or a list, each a URL or a table. Serde's own complaint of a wrong type would quote a secret.
fn webhooks<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Webhook>, D::Error> {
    let webhook = |given| match given {
        Value::String(url) => Ok(Webhook {
            url,
            ..Webhook::default()
        }),
        table => serde_json::from_value(table).map_err(|error| match error.to_string() {
            quoting if quoting.starts_with("invalid type") => D::Error::custom(
                "a webhook is a URL, or a table with url, format and a table of headers, all text",
            ),
            other => D::Error::custom(other),
        }),
    };
    match Value::deserialize(from)? {
        Value::Array(all) => all.into_iter().map(webhook).collect(),
        one => Ok(vec![webhook(one)?]),
    }
}

/// A line of shell, or a program and its arguments.
fn shell_command<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "exec is a line of shell, or a list of a program and its arguments"
    )]
    enum Given {
        Line(String),
        Words(Vec<String>),
    }
    match Given::deserialize(from)? {
        Given::Line(line) => Ok(Some(line)),
        Given::Words(words) => shlex::try_join(words.iter().map(String::as_str))
            .map(Some)
            .map_err(D::Error::custom),
    }
}

/// The URL and the headers are secrets.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[serde(alias = "generic")]
    #[value(alias = "generic")]
    Json,
    Slack,
    Discord,
    Ntfy,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    /// The findings to remedy with no operator. None by default.
    pub codes: Vec<Code>,
    pub min_age: Span,
    /// The most tries in any hour, over all sources.
    pub per_hour: usize,
    /// Admits text that the run never offered as its result.
    pub admit_guesses: bool,
}

impl Default for Auto {
    fn default() -> Self {
        Self {
            codes: Vec::new(),
            min_age: Span(MINUTE),
            per_hour: 5,
            admit_guesses: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Settings, String> {
        toml::from_str(text).map_err(|error| error.message().to_owned())
    }

    #[test]
    fn the_short_ways_to_write_a_setting_read_like_the_long_ones() {
        let long =
            read("exec = \"page 'on call'\"\ngrace = '1m'\n[[webhooks]]\nurl = 'https://a/b'")
                .unwrap();
        for webhook in [
            "webhook = 'https://a/b'",
            "webhooks = ['https://a/b']",
            "webhook.url = 'https://a/b'",
        ] {
            let short = read(&format!(
                "exec = ['page', 'on call']\ngrace = 60\n{webhook}"
            ));
            assert_eq!(short.as_ref(), Ok(&long));
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_quoted() {
        let mistake = |line| read(&format!("[[webhooks]]\nurl = 'SECRET'\n{line}")).unwrap_err();
        assert!(mistake("fromat = 'slack'").contains("fromat"));
        let wrong_type = mistake("headers = 'Authorization: SECRET'");
        assert!(wrong_type.contains("headers") && !wrong_type.contains("SECRET"));
    }
}
