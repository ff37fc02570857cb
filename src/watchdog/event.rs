//! What the watchdog reports. Scripts read this JSON, so a field may be added and never removed.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::model::{Code, Finding, Id, Report, Verdict};
use crate::monitor::privacy;
use crate::present::json::{self, SCHEMA};
use crate::source::Address;
use crate::support::clock::Millis;
use crate::support::secrets::SecretMask;
use crate::support::{shell, text};

const SHORT_MESSAGE_CHARS: usize = 200;
const MAX_ERROR_CHARS: usize = 300;
const SHORT_LABEL_CHARS: usize = 60;
/// These fields hold ids and paths, which a script needs as they are.
const NEVER_MASKED: [&str; 6] = ["argv", "blocks", "cutOff", "dir", "name", "runId"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AlertKind {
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
    /// A receiver will not take an alert, so that alert is no longer tried.
    SetAside,
    Test,
}

impl AlertKind {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn is_bad_news(self) -> bool {
        use AlertKind::*;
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
    /// full disk, keeps its id in a later report.
    pub fn from_facts(kind: AlertKind, facts: &impl Serialize) -> Self {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub schema: u32,
    #[serde(rename = "event")]
    pub kind: AlertKind,
    /// The id is the same in every attempt to send the event.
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
    /// These are only passed on, in the form that `audit --json` gives.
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
    /// Whether the event also goes to the webhooks and the command.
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

/// A finding as it was when an event was made, in the form that `audit --json` gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventFinding {
    pub code: Code,
    pub verdict: Verdict,
    pub id: Id,
    pub source: String,
    pub label: Option<Box<str>>,
    /// The run's text is added only as an alert is sent, so that the text is never stored.
    #[serde(flatten, skip_deserializing)]
    pub text: Option<RunText>,
    /// The remaining fields, which are only passed on.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunText {
    pub task: String,
    pub result: Option<String>,
}

impl Event {
    pub fn new(kind: AlertKind, id: EventId, at: Millis, message: &str) -> Self {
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
        Self::new(AlertKind::Test, EventId::random(), at, &message)
    }

    pub fn of_finding(
        kind: AlertKind,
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
            lines.extend(
                finding
                    .command()
                    .map(|command| format!("To fix: {command}")),
            );
            if let Some(RunText { task, result }) = &finding.text {
                lines.push(format!("Its task: {task}"));
                lines.extend(result.iter().map(|result| format!("Its result: {result}")));
            }
        }
        lines
    }

    /// The form for a receiver that has refused the whole event.
    pub fn shortened(&self) -> Self {
        let message = shorten(&self.message, SHORT_MESSAGE_CHARS);
        Self {
            source: self.source.clone(),
            finding: self.finding.as_ref().map(EventFinding::shortened),
            entry: self.entry.clone(),
            set_aside: self.set_aside.clone(),
            shortened: true,
            ..Self::new(self.kind, self.id.clone(), self.at, &message)
        }
    }

    /// The ids of the runs whose errors or commands the event can quote.
    pub fn quoted_runs(&self) -> impl Iterator<Item = &Id> {
        let findings = self.findings.iter().flatten().chain(&self.finding);
        let failed = self.runs.iter().flatten().filter(|run| run.error.is_some());
        (findings.map(|finding| &finding.id)).chain(failed.map(|run| &run.id))
    }

    /// Gives the findings of these runs the fixed sentence of their code, which quotes nothing.
    pub fn replace_summaries(&mut self, is_private: impl Fn(&Id) -> bool) {
        for finding in self.findings.iter_mut().flatten().chain(&mut self.finding) {
            if is_private(&finding.id)
                && let Some(Value::String(summary)) = finding.rest.get_mut("summary")
                && !summary.is_empty()
            {
                self.message = self
                    .message
                    .replace(&*text::line(summary), finding.code.meaning());
                *summary = finding.code.meaning().into();
            }
        }
    }

    pub fn mask_secrets(&mut self, mask: &SecretMask) {
        self.message = mask.apply(&self.message);
        let findings = self.findings.iter_mut().flatten();
        for finding in findings.chain(&mut self.finding) {
            finding.label = finding.label.as_deref().map(|text| mask.apply(text).into());
            mask_fields(&mut finding.rest, mask);
        }
        for source in self.sources.iter_mut().flatten() {
            mask_value(source, mask);
        }
        for run in self.runs.iter_mut().flatten() {
            run.label = run.label.as_deref().map(|text| mask.apply(text).into());
            run.error = run.error.as_deref().map(|text| mask.apply(text));
        }
    }
}

impl EventRun {
    pub fn new(report: &Report, index: usize, may_quote: bool) -> Self {
        let run = report.run(index);
        Self {
            id: run.id.clone(),
            label: run.public_label().map(Into::into),
            error: run.error().filter(|_| may_quote).map(quote_error),
            cost_usd: report.usage(index).and_then(|usage| usage.cost_usd),
        }
    }
}

impl EventFinding {
    pub fn new(source: &Address, report: &Report, finding: &Finding, may_quote: bool) -> Self {
        let mut json = json::finding(source, report, finding);
        json["summary"] = privacy::summary_of(finding, may_quote).into();
        if !may_quote && finding.needs.is_err() {
            json["recovery"]["why"] = "`unstrand audit` gives the reason".into();
        }
        let mut rest = match json {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        rest.retain(|name, _| !matches!(&**name, "code" | "verdict" | "id" | "source" | "label"));
        Self {
            code: finding.code,
            verdict: finding.verdict,
            id: finding.id.clone(),
            source: source.to_string(),
            label: report.run(finding.index).public_label().map(Into::into),
            text: None,
            rest,
        }
    }

    fn title(&self) -> String {
        let name = text::clip(self.label.as_deref().unwrap_or(&self.id), SHORT_LABEL_CHARS);
        format!("{name} ({}, {})", self.code.name(), self.verdict.word())
    }

    /// The command of the remedy, if any remedy can work.
    fn command(&self) -> Option<String> {
        let words = Vec::<String>::deserialize(&self.rest.get("recovery")?["argv"]).ok()?;
        (!words.is_empty()).then(|| shell::join(&words))
    }

    fn shortened(&self) -> Self {
        let label = self.label.as_deref();
        Self {
            label: label.map(|label| shorten(label, SHORT_LABEL_CHARS).into()),
            text: None,
            rest: Map::new(),
            ..self.clone()
        }
    }
}

fn mask_fields(fields: &mut Map<String, Value>, mask: &SecretMask) {
    for (name, value) in fields {
        if !NEVER_MASKED.contains(&name.as_str()) {
            mask_value(value, mask);
        }
    }
}

fn mask_value(value: &mut Value, mask: &SecretMask) {
    match value {
        Value::String(text) => *text = mask.apply(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_value(item, mask)),
        Value::Object(fields) => mask_fields(fields, mask),
        _ => {}
    }
}

/// Whether an event may quote the commands and errors of a report's runs.
pub fn may_quote(report: &Report, include_text: bool) -> bool {
    include_text || !privacy::is_personal(report)
}

/// Says that a run failed, with the error if that may be quoted.
pub fn describe_failure(error: &str, may_quote: bool) -> String {
    if may_quote {
        format!("failed: {}", quote_error(error))
    } else {
        "failed.".into()
    }
}

/// The mask comes first, because a secret that was cut would no longer be recognised.
fn quote_error(error: &str) -> String {
    shorten(&SecretMask::default().apply(error), MAX_ERROR_CHARS)
}

/// Characters are counted, because text of zero width has no limit in columns.
pub fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
