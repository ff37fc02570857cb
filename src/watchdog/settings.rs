//! The `[watch]` section of the config.

use std::collections::HashMap;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::brake::{StopLimit, parse_dollars};
use crate::model::{Code, Verdict};
use crate::runtimes;
use crate::support::clock::{MINUTE, SECOND, Span};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WatchSettings {
    #[serde(alias = "webhook", deserialize_with = "webhooks")]
    pub webhooks: Vec<Webhook>,
    /// A shell command that gets each alert on stdin.
    #[serde(deserialize_with = "shell_command")]
    pub exec: Option<String>,
    pub metrics: Option<PathBuf>,
    #[serde(deserialize_with = "alert_topics")]
    pub alert_on: AlertOn,
    /// A URL that is requested regularly while the watchdog is healthy.
    pub heartbeat: Option<SecretUrl>,
    pub heartbeat_interval: Span,
    /// The runtimes with people's own sessions that the webhooks and the command may hear of.
    #[serde(deserialize_with = "runtimes::deserialize_names")]
    pub runtimes: Vec<String>,
    /// Adds the run's task and result to its alert.
    pub include_text: bool,
    /// How long a gateway may be down, or a store unreadable, before that is reported.
    pub grace: Span,
    pub auto: AutoSettings,
    /// A running run that passes one of these is killed.
    #[serde(deserialize_with = "word_list")]
    pub stop_on: Vec<StopLimit>,
    /// Automatic remedies and kills are planned and reported, and not made.
    #[serde(skip)]
    pub dry_run: bool,
}

impl Default for WatchSettings {
    fn default() -> Self {
        Self {
            webhooks: Vec::new(),
            exec: None,
            metrics: None,
            alert_on: AlertOn::default(),
            heartbeat: None,
            heartbeat_interval: Span(MINUTE),
            runtimes: Vec::new(),
            include_text: false,
            grace: Span(3 * SECOND),
            auto: AutoSettings::default(),
            stop_on: Vec::new(),
            dry_run: false,
        }
    }
}

impl WatchSettings {
    /// Whether the watchdog alerts or applies remedies, and does not only print.
    pub fn acts(&self) -> bool {
        self.has_sinks() || self.changes_runs()
    }

    pub fn changes_runs(&self) -> bool {
        (self.auto.is_on() || !self.stop_on.is_empty()) && !self.dry_run
    }

    pub fn needs_usage(&self) -> bool {
        self.metrics.is_some() || self.alert_on.has_budget() || !self.stop_on.is_empty()
    }

    pub fn has_sinks(&self) -> bool {
        !self.webhooks.is_empty() || self.exec.is_some()
    }

    /// Whether the alerts about a runtime are kept from the webhooks and the command.
    pub fn withholds(&self, runtime: &str) -> bool {
        self.has_sinks() && !is_allowed(runtime, &self.runtimes)
    }
}

/// A runtime with people's own sessions must be named.
fn is_allowed(runtime: &str, named: &[String]) -> bool {
    !runtimes::is_personal(runtime) || named.iter().any(|name| name == runtime)
}

/// What is an alert.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AlertOn {
    /// A finding that is milder than this is printed, and not sent.
    pub verdict: Verdict,
    pub failures: bool,
    /// The budget of each run.
    pub run_cost_usd: Option<f64>,
    /// The budget of all runs that one source holds.
    pub total_cost_usd: Option<f64>,
}

/// One word of `alert_on`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertTopic {
    Findings(Verdict),
    Failures,
    RunCost(f64),
    TotalCost(f64),
}

impl Default for AlertOn {
    fn default() -> Self {
        Self {
            verdict: Verdict::Suspect,
            failures: false,
            run_cost_usd: None,
            total_cost_usd: None,
        }
    }
}

impl AlertOn {
    pub fn new(topics: &[AlertTopic]) -> Self {
        let mut alert_on = Self::default();
        let mut mildest: Option<Verdict> = None;
        for &topic in topics {
            match topic {
                AlertTopic::Findings(verdict) => {
                    mildest = Some(mildest.unwrap_or(verdict).min(verdict))
                }
                AlertTopic::Failures => alert_on.failures = true,
                AlertTopic::RunCost(budget) => alert_on.run_cost_usd = Some(budget),
                AlertTopic::TotalCost(budget) => alert_on.total_cost_usd = Some(budget),
            }
        }
        alert_on.verdict = mildest.unwrap_or(alert_on.verdict);
        alert_on
    }

    fn has_budget(&self) -> bool {
        self.run_cost_usd.is_some() || self.total_cost_usd.is_some()
    }
}

impl FromStr for AlertTopic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').unwrap_or((text, "")) {
            ("suspect" | "ok", "") => Ok(Self::Findings(Verdict::Suspect)),
            ("stranded", "") => Ok(Self::Findings(Verdict::Stranded)),
            ("failed", "") => Ok(Self::Failures),
            ("cost", amount) => parse_dollars(amount).map(Self::RunCost),
            ("total-cost", amount) => parse_dollars(amount).map(Self::TotalCost),
            _ => Err("expected suspect, stranded, failed, cost=USD or total-cost=USD".into()),
        }
    }
}

/// Reads a list, or one text with commas between its words.
fn word_list<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a word, or a list of words")]
    enum WrittenWords {
        One(String),
        List(Vec<String>),
    }
    let words = match WrittenWords::deserialize(from)? {
        WrittenWords::One(text) => text.split(',').map(String::from).collect(),
        WrittenWords::List(words) => words,
    };
    let parsed = words
        .iter()
        .map(|word| word.trim().parse().map_err(D::Error::custom));
    parsed.collect()
}

fn alert_topics<'de, D: Deserializer<'de>>(from: D) -> Result<AlertOn, D::Error> {
    Ok(AlertOn::new(&word_list(from)?))
}

/// Debug output does not show the URL.
#[derive(Clone, PartialEq, Deserialize)]
pub struct SecretUrl(pub String);

impl std::fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("SecretUrl").finish_non_exhaustive()
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// If this is left out, the URL's host decides.
    pub format: Option<WebhookFormat>,
    #[serde(default)]
    pub headers: HashMap<String, String>,
}

/// Reads one webhook or a list, each a URL or a table. Serde's own error for a wrong type would quote
/// a secret, so that error is replaced.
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

/// Reads a line of shell, or a program and its arguments.
fn shell_command<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "exec is a line of shell, or a list of a program and its arguments"
    )]
    enum WrittenCommand {
        Line(String),
        Words(Vec<String>),
    }
    match WrittenCommand::deserialize(from)? {
        WrittenCommand::Line(line) => Ok(Some(line)),
        WrittenCommand::Words(words) => shlex::try_join(words.iter().map(String::as_str))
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
pub enum WebhookFormat {
    #[serde(alias = "generic")]
    #[value(alias = "generic")]
    Json,
    Slack,
    Discord,
    Ntfy,
    Text,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AutoSettings {
    /// The findings whose remedy is applied without an operator.
    pub codes: Vec<Code>,
    /// The runtimes with people's own sessions whose findings may be remedied.
    #[serde(deserialize_with = "runtimes::deserialize_names")]
    pub runtimes: Vec<String>,
    pub min_age: Span,
    /// The most attempts in any hour, over all sources.
    pub per_hour: usize,
    /// Admits text that the run never offered as its result.
    pub admit_guesses: bool,
}

impl Default for AutoSettings {
    fn default() -> Self {
        Self {
            codes: Vec::new(),
            runtimes: Vec::new(),
            min_age: Span(MINUTE),
            per_hour: 5,
            admit_guesses: false,
        }
    }
}

impl AutoSettings {
    pub fn is_on(&self) -> bool {
        !self.codes.is_empty()
    }

    pub fn reaches(&self, runtime: &str) -> bool {
        is_allowed(runtime, &self.runtimes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<WatchSettings, String> {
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
    fn alert_on_is_one_word_or_a_list() {
        let alert_on = |value: &str| read(&format!("alert_on = {value}")).map(|all| all.alert_on);
        assert_eq!(alert_on("'stranded'").unwrap().verdict, Verdict::Stranded);
        let expected = AlertOn {
            verdict: Verdict::Suspect,
            failures: true,
            run_cost_usd: Some(2.5),
            total_cost_usd: Some(40.0),
        };
        assert_eq!(
            alert_on("['failed', 'cost=$2.50', 'total-cost=40']"),
            Ok(expected)
        );
        assert!(alert_on("'cost=-1'").unwrap_err().contains("dollars"));
        assert!(alert_on("'broken'").unwrap_err().contains("stranded"));
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_quoted() {
        let mistake = |line| read(&format!("[[webhooks]]\nurl = 'SECRET'\n{line}")).unwrap_err();
        assert!(mistake("fromat = 'slack'").contains("fromat"));
        let wrong_type = mistake("headers = 'Authorization: SECRET'");
        assert!(wrong_type.contains("headers") && !wrong_type.contains("SECRET"));
    }
}
