//! What the watchdog reports. Scripts read this JSON, so a field may be added and never removed.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::model::{Code, Finding, Id, Report, Verdict};
use crate::present::command;
use crate::present::json::{self, SCHEMA};
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::{shell, text};

const SHORT_MESSAGE_CHARS: usize = 300;
const SHORT_LABEL_CHARS: usize = 60;
const SHORT_LIST_LENGTH: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    /// What was already there when a source was first watched.
    Summary,
    Opened,
    /// A suspect finding is now stranded.
    Escalated,
    /// A snooze has ended, and its finding is still open.
    Reminder,
    Resolved,
    Acknowledged,
    Snoozed,
    GatewayDown,
    GatewayUnknown,
    GatewayUp,
    /// A restart of the gateway has interrupted runs.
    CutOff,
    Failed,
    OverBudget,
    Unreadable,
    Readable,
    Remedied,
    RemedyFailed,
    RemedySkipped,
    /// A receiver will not take an alert, so it is no longer tried.
    SetAside,
    Test,
}

impl EventKind {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn is_bad_news(self) -> bool {
        use EventKind::*;
        !matches!(
            self,
            Resolved | Acknowledged | Snoozed | GatewayUp | Readable | Remedied | Test
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId(String);

impl EventId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    /// The same facts give the same id on one machine. So an event that could not be saved, as on a
    /// full disk, keeps its id when it is reported again.
    pub fn from_facts(kind: EventKind, facts: &impl Serialize) -> Self {
        let machine = rustix::system::uname();
        let facts = json!([machine.nodename().to_string_lossy(), kind, facts]);
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&Sha256::digest(facts.to_string())[..16]);
        Self(
            uuid::Builder::from_random_bytes(bytes)
                .into_uuid()
                .to_string(),
        )
    }
}

/// How much of an alert is sent. A receiver that finds one form too large gets the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AlertForm {
    #[default]
    Full,
    Short,
    TextOnly,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub schema: u32,
    #[serde(rename = "event")]
    pub kind: EventKind,
    /// It is the same in every attempt to send the event.
    #[serde(rename = "eventId")]
    pub id: EventId,
    pub at: Millis,
    pub source: Option<String>,
    /// One line that can be understood without the other fields.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<EventFinding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<EventFinding>>,
    /// These are only passed on, in the form that `audit --json` gives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<EventRun>>,
    /// The journal's entry for an automatic remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// The id of the alert that was set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<EventId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shortened: bool,
    /// Whether it also goes to the webhooks and the command.
    pub alert: bool,
}

/// A run that an event is about, if the event has no finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventRun {
    pub id: Id,
    pub label: Option<Box<str>>,
    pub error: Option<String>,
    pub cost_usd: Option<f64>,
}

/// A finding as it was when an event was made.
#[derive(Clone, Debug, PartialEq)]
pub struct EventFinding {
    pub id: Id,
    pub label: Option<Box<str>>,
    pub code: Code,
    pub verdict: Verdict,
    pub source: String,
    /// The command of its remedy. It is empty if no remedy can work.
    pub command: Vec<String>,
    /// It is added only as an alert is sent, so that it is never stored.
    pub text: Option<RunText>,
    /// The finding in the form that `audit --json` gives it. It is only passed on.
    json: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunText {
    pub task: String,
    pub result: Option<String>,
}

impl Event {
    pub fn new(kind: EventKind, id: EventId, at: Millis, message: &str) -> Self {
        Self {
            schema: SCHEMA,
            kind,
            id,
            at,
            source: None,
            message: text::line(message).into_owned(),
            finding: None,
            findings: None,
            sources: None,
            runs: None,
            entry: None,
            set_aside: None,
            shortened: false,
            alert: true,
        }
    }

    pub fn test(at: Millis, who: &str) -> Self {
        let message = format!("A test alert from {who}.");
        Self::new(EventKind::Test, EventId::random(), at, &message)
    }

    pub fn of_source(
        kind: EventKind,
        id: EventId,
        at: Millis,
        source: &Address,
        news: &str,
    ) -> Self {
        Self {
            source: Some(source.to_string()),
            ..Self::new(kind, id, at, &format!("{}: {news}", source.short()))
        }
    }

    pub fn of_finding(
        kind: EventKind,
        id: EventId,
        at: Millis,
        source: &Address,
        finding: &EventFinding,
        news: &str,
    ) -> Self {
        let message = format!("{} on {}: {news}", finding.title(), source.short());
        Self {
            source: Some(source.to_string()),
            finding: Some(finding.clone()),
            ..Self::new(kind, id, at, &message)
        }
    }

    /// The lines that follow the message in a chat: a summary's findings, or the remedy.
    pub fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.findings.iter().flatten() {
            lines.push(format!("{} on {}", finding.title(), finding.source));
        }
        if let Some(finding) = &self.finding
            && self.kind.is_bad_news()
        {
            if !finding.command.is_empty() {
                lines.push(format!("To fix: {}", shell::join(&finding.command)));
            }
            if let Some(RunText { task, result }) = &finding.text {
                lines.push(format!("Its task: {task}"));
                lines.extend(result.iter().map(|result| format!("Its result: {result}")));
            }
        }
        lines
    }

    pub fn in_form(&self, form: AlertForm) -> Self {
        if form == AlertForm::Full {
            return self.clone();
        }
        let text_only = Self {
            source: self.source.clone(),
            entry: self.entry.clone(),
            set_aside: self.set_aside.clone(),
            shortened: true,
            ..Self::new(
                self.kind,
                self.id.clone(),
                self.at,
                &shorten(&self.message, SHORT_MESSAGE_CHARS),
            )
        };
        if form == AlertForm::TextOnly {
            return text_only;
        }
        let first_findings = |findings: &Vec<EventFinding>| {
            let first = findings.iter().take(SHORT_LIST_LENGTH);
            first.map(EventFinding::shortened).collect()
        };
        let first_runs = |runs: &Vec<EventRun>| runs[..runs.len().min(SHORT_LIST_LENGTH)].to_vec();
        Self {
            finding: self.finding.as_ref().map(EventFinding::shortened),
            findings: self.findings.as_ref().map(first_findings),
            runs: self.runs.as_ref().map(first_runs),
            ..text_only
        }
    }
}

impl EventFinding {
    pub fn new(source: &Address, report: &Report, finding: &Finding) -> Self {
        Self {
            id: finding.id.clone(),
            label: report.run(finding.index).label.clone(),
            code: finding.code,
            verdict: finding.verdict,
            source: source.to_string(),
            command: command::recovery_argv(finding, report.context(), source),
            text: None,
            json: json::finding(source, report, finding),
        }
    }

    fn title(&self) -> String {
        let name = text::clip(self.label.as_deref().unwrap_or(&self.id), SHORT_LABEL_CHARS);
        format!("{name} ({}, {})", self.code.name(), self.verdict.word())
    }

    fn shortened(&self) -> Self {
        let label = self.label.as_deref();
        let json = json!({
            "code": self.code,
            "verdict": self.verdict,
            "id": self.id,
            "source": self.source,
            "label": label.map(|label| shorten(label, SHORT_LABEL_CHARS)),
        });
        Self {
            text: None,
            json,
            ..self.clone()
        }
    }
}

impl Serialize for EventFinding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct FindingWithText<'a> {
            #[serde(flatten)]
            finding: &'a Value,
            #[serde(flatten)]
            text: &'a Option<RunText>,
        }
        let with_text = FindingWithText {
            finding: &self.json,
            text: &self.text,
        };
        with_text.serialize(serializer)
    }
}

/// Reads a finding from the watchdog's saved state.
impl<'de> Deserialize<'de> for EventFinding {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct StoredFinding {
            id: Id,
            label: Option<Box<str>>,
            code: Code,
            verdict: Verdict,
            source: String,
            recovery: StoredRecovery,
        }
        #[derive(Deserialize)]
        struct StoredRecovery {
            argv: Vec<String>,
        }
        let json = Value::deserialize(from)?;
        let stored = StoredFinding::deserialize(&json).map_err(serde::de::Error::custom)?;
        Ok(Self {
            id: stored.id,
            label: stored.label,
            code: stored.code,
            verdict: stored.verdict,
            source: stored.source,
            command: stored.recovery.argv,
            text: None,
            json,
        })
    }
}

/// It counts characters, because text of zero width has no limit in columns.
pub fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
