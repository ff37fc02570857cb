//! The table `sessions`, which has top-level sessions and children alike.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rusqlite::Row;
use serde::Deserialize;

use super::columns::{Table, count, text, time};
use super::usage::ModelSum;
use crate::model::Id;
use crate::support::clock::{Millis, SECOND};

pub const SESSIONS: Table = Table {
    name: "sessions",
    required: &[
        "id",
        "source",
        "parent_session_id",
        "started_at",
        "ended_at",
    ],
    optional: &[
        "end_reason",
        "session_key",
        "title",
        "model",
        "model_config",
        "cwd",
        "git_branch",
        "message_count",
        "input_tokens",
        "output_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
        "estimated_cost_usd",
        "actual_cost_usd",
        "cost_status",
    ],
};

#[derive(Clone, Debug, PartialEq)]
pub struct SessionRow {
    pub id: Id,
    /// `cli`, `tui`, `subagent`, `cron`, or the name of a chat service.
    pub source: String,
    pub parent: Option<Id>,
    origin: SessionOrigin,
    pub started_at: Option<Millis>,
    /// This stays empty after a crash, and after `hermes chat -q`.
    pub ended_at: Option<Millis>,
    pub end_reason: Option<String>,
    /// The session is a chat of the gateway.
    pub is_chat: bool,
    pub title: Option<String>,
    pub model: Option<String>,
    pub folder: Option<String>,
    pub branch: Option<String>,
    pub message_count: u64,
    /// `None` if this schema does not count tokens.
    pub usage: Option<ModelSum>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct SessionOrigin {
    #[serde(rename = "_delegate_from")]
    delegated_by: Option<Id>,
    #[serde(rename = "_branched_from")]
    branched_from: Option<Id>,
}

impl SessionRow {
    pub fn read(row: &Row) -> Option<Self> {
        let source = text(row, "source").unwrap_or_default();
        let config = text(row, "model_config").unwrap_or_default();
        Some(Self {
            id: text(row, "id")?.into(),
            is_chat: text(row, "session_key").is_some() && !is_terminal(&source),
            source,
            parent: text(row, "parent_session_id").map(Into::into),
            origin: serde_json::from_str(&config).unwrap_or_default(),
            started_at: time(row, "started_at"),
            ended_at: time(row, "ended_at"),
            end_reason: text(row, "end_reason"),
            title: text(row, "title"),
            model: text(row, "model"),
            folder: text(row, "cwd"),
            branch: text(row, "git_branch"),
            message_count: count(row, "message_count"),
            usage: ModelSum::read(row),
        })
    }

    /// The session that delegated to this one. Hermes empties `parent` when it deletes that session.
    pub fn delegated_by(&self) -> Option<&Id> {
        let parent = self.parent.as_ref().filter(|_| self.source == "subagent");
        self.origin.delegated_by.as_ref().or(parent)
    }

    pub fn is_branch(&self) -> bool {
        self.origin.branched_from.is_some() && self.delegated_by().is_none()
    }

    /// Whether the terminal of `earlier` went on in this session, after `/branch` or `/new`.
    pub fn follows(&self, earlier: &Self) -> bool {
        let pause = self
            .started_at
            .zip(earlier.ended_at)
            .map(|(start, end)| start - end);
        self.origin.branched_from.as_ref() == Some(&earlier.id)
            || (earlier.end_reason.as_deref() == Some("new_session")
                && earlier.source == self.source
                && pause.is_some_and(|pause| (0..SECOND).contains(&pause)))
    }

    /// When the session's terminal made its id, to the second. A row is stored only with the first prompt.
    pub fn opened_at(&self) -> Option<Millis> {
        let (time, _) = self.id.rsplit_once('_')?;
        let time = DateTime::strptime("%Y%m%d_%H%M%S", time).ok()?;
        Some(TimeZone::system().to_timestamp(time).ok()?.as_millisecond())
    }

    /// Compression can end a session and go on in a new one. That is not a child.
    pub fn continues(&self, parent: &Self) -> bool {
        parent.end_reason.as_deref() == Some("compression")
            && self.started_at >= parent.ended_at
            && self.origin.delegated_by.as_ref() != Some(&parent.id)
            && self.origin.branched_from.as_ref() != Some(&parent.id)
    }

    /// Whether `hermes --resume` continues it with the tools that it had.
    pub fn is_in_terminal(&self) -> bool {
        is_terminal(&self.source)
    }
}

fn is_terminal(source: &str) -> bool {
    matches!(source, "cli" | "tui")
}
