//! What the watchdog has to say. The JSON is read by scripts: fields may be added, never removed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::present::json::SCHEMA;
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::text::{self, count};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// What was there when a source was first watched.
    Summary,
    Opened,
    /// A suspect finding is now stranded.
    Escalated,
    /// A snooze has ended, and its finding has not.
    Reminder,
    Resolved,
    Acknowledged,
    Snoozed,
    GatewayDown,
    GatewayUnknown,
    GatewayUp,
    Unreadable,
    Readable,
    Remedied,
    RemedyFailed,
    RemedySkipped,
    Test,
}

impl Kind {
    pub fn word(self) -> String {
        let word = serde_json::to_value(self).unwrap_or_default();
        word.as_str().unwrap_or_default().to_owned()
    }

    pub fn is_bad_news(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Resolved | Acknowledged | Snoozed | GatewayUp | Readable | Remedied | Test
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub schema: u32,
    pub event: Kind,
    /// The same in every attempt to send it.
    pub event_id: String,
    pub at: Millis,
    pub source: Option<String>,
    /// One line that stands alone.
    pub message: String,
    /// As `audit --json` gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<Vec<Value>>,
    /// The journal's entry for an automatic remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// Whether it also goes to the webhooks and the command.
    pub alert: bool,
}

impl Event {
    pub fn new(kind: Kind, at: Millis, message: &str) -> Self {
        Self {
            schema: SCHEMA,
            event: kind,
            event_id: uuid::Uuid::new_v4().to_string(),
            at,
            source: None,
            message: text::line(message).into_owned(),
            finding: None,
            findings: None,
            sources: None,
            entry: None,
            alert: true,
        }
    }

    pub fn of_source(kind: Kind, at: Millis, source: &Address, news: &str) -> Self {
        Self {
            source: Some(source.to_string()),
            ..Self::new(kind, at, &format!("{}: {news}", source.short()))
        }
    }

    pub fn of_finding(
        kind: Kind,
        at: Millis,
        source: &Address,
        finding: Value,
        news: &str,
    ) -> Self {
        let message = format!("{} on {}: {news}", title(&finding), source.short());
        Self {
            source: Some(source.to_string()),
            finding: Some(finding),
            ..Self::new(kind, at, &message)
        }
    }

    /// `sources` and `findings` are as `audit --json` gives them.
    pub fn summary(at: Millis, sources: Vec<Value>, findings: Vec<Value>) -> Self {
        let mut by_code = BTreeMap::<&str, usize>::new();
        for finding in &findings {
            *by_code.entry(field(finding, "code")).or_default() += 1;
        }
        let by_code = by_code.iter().map(|(code, all)| format!("{all} {code}"));
        let mut message = format!(
            "Now watching {}: {}",
            count(sources.len(), "source"),
            count(findings.len(), "finding")
        );
        if !findings.is_empty() {
            message += &format!(" already open ({})", by_code.collect::<Vec<_>>().join(", "));
        }
        for source in &sources {
            if let state @ ("down" | "unknown") = field(source, "gateway") {
                message += &format!("; the gateway of {} is {state}", field(source, "name"));
            }
        }
        message.push('.');
        for source in &sources {
            let warnings = source["warnings"].as_array().into_iter().flatten();
            for warning in warnings.filter_map(Value::as_str) {
                message += &format!(" Warning for {}: {warning}.", field(source, "name"));
            }
        }
        Self {
            sources: Some(sources),
            findings: Some(findings),
            ..Self::new(Kind::Summary, at, &message)
        }
    }

    /// Two summaries as one.
    pub fn joined(self, other: Self) -> Self {
        let both = |lists: [Option<Vec<Value>>; 2]| lists.into_iter().flatten().flatten().collect();
        let (sources, findings) = (
            both([self.sources, other.sources]),
            both([self.findings, other.findings]),
        );
        Self {
            alert: self.alert || other.alert,
            ..Self::summary(self.at, sources, findings)
        }
    }

    /// What follows the message in a chat: the way out, or a summary's findings.
    pub fn particulars(&self) -> Vec<String> {
        let listed = self.findings.iter().flatten();
        let mut lines: Vec<String> = listed
            .map(|finding| format!("{} on {}", title(finding), field(finding, "source")))
            .collect();
        if let Some(finding) = self.finding.as_ref().filter(|_| self.event.is_bad_news()) {
            let argv = finding["recovery"]["argv"].as_array().into_iter().flatten();
            let command = shlex::try_join(argv.filter_map(Value::as_str));
            lines.extend(command.map(|command| format!("To fix: {command}")));
            for name in ["task", "result"] {
                lines.extend(
                    finding[name]
                        .as_str()
                        .map(|text| format!("Its {name}: {text}")),
                );
            }
        }
        lines
    }
}

pub fn field<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap_or_default()
}

fn title(finding: &Value) -> String {
    let name = finding["label"].as_str().unwrap_or(field(finding, "id"));
    format!(
        "{} ({}, {})",
        text::clip(name, 60),
        field(finding, "code"),
        field(finding, "verdict")
    )
}
