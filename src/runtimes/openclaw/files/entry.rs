//! What an agent's store says about one session.

use std::path::{Path, PathBuf};

use super::chat::decode_chat;
use crate::model::Session;
use crate::model::detail::Chat;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;

/// The name of the backend that runs turns through Claude Code.
pub const CLAUDE_BACKEND: &str = "claude-cli";

json_objects! {
    StoredEntry {
        status updated_at last_activity_at started_at ended_at subagent_recovery
        session_id session_file model_provider claude_cli_session_id cli_session_bindings
        delivery delivery_context created_at session_started_at context_tokens
        fork_source forked_from_parent system_sent last_interaction_at archived_at
    }
    StoredSessionDelivery { context }
    StoredRecovery { wedged_at }
    StoredBindings { #[serde(rename = "claude-cli")] claude }
    StoredBinding { session_id }
}

#[derive(Clone, Debug)]
pub struct SessionEntry {
    pub state: Session,
    /// `None` if the entry names no transcript that we may read.
    pub transcript: Option<TranscriptPlace>,
    /// The id of its session in Claude Code. It is written when its first turn there ends.
    pub claude_session: Option<String>,
    pub uses_claude: bool,
    pub created_at: Option<Millis>,
    pub turn_started_at: Option<Millis>,
    /// A first turn on a CLI backend leaves the status unset.
    pub has_status: bool,
    /// A blank chat has no status either, and nor has one that was just reset, rewound or forked.
    pub was_prompted: bool,
    /// A fork's messages before this time are copies from another session.
    pub forked_at: Option<Millis>,
    pub is_archived: bool,
    /// The chat in which the session last talked.
    pub chat: Option<Chat>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TranscriptPlace {
    Table {
        database: AgentDatabaseId,
        session_id: String,
    },
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AgentDatabaseId {
    pub agent: String,
    pub path: PathBuf,
}

impl SessionEntry {
    /// Decodes a row of `session_nodes`. `None` if its entry is not a JSON object.
    pub(super) fn of_row(json: &str, transcript: TranscriptPlace) -> Option<Self> {
        Some(Self::new(&field::object(json).ok()?, Some(transcript)))
    }

    /// Decodes an entry of the `sessions.json` in `folder`.
    pub(super) fn of_index(entry: Field, folder: &Path) -> Option<Self> {
        let entry: StoredEntry = entry.part()?;
        let by_id = || Some(format!("{}.jsonl", entry.session_id.text()?).into());
        let path = entry.session_file.text().or_else(by_id);
        // Only the name is used, because the path is the gateway's, which may run in a container.
        let name = path.as_deref().and_then(|path| Path::new(path).file_name());
        let transcript = name.map(|name| TranscriptPlace::File(folder.join(name)));
        Some(Self::new(&entry, transcript))
    }

    fn new(entry: &StoredEntry, transcript: Option<TranscriptPlace>) -> Self {
        let bindings: StoredBindings = entry.cli_session_bindings.part().unwrap_or_default();
        let binding: StoredBinding = bindings.claude.part().unwrap_or_default();
        let claude_session = binding.session_id.or(entry.claude_cli_session_id).text();
        let delivery: StoredSessionDelivery = entry.delivery.part().unwrap_or_default();
        let created_at = entry.created_at.or(entry.session_started_at).time();
        let is_fork = entry.fork_source.is_set() || entry.forked_from_parent.flag() == Some(true);
        Self {
            state: state(entry),
            chat: decode_chat(delivery.context.or(entry.delivery_context)),
            transcript,
            created_at,
            forked_at: created_at.filter(|_| is_fork),
            was_prompted: entry.last_interaction_at.is_set()
                && entry.system_sent.flag() != Some(false),
            turn_started_at: entry.started_at.time(),
            is_archived: entry.archived_at.time().is_some(),
            has_status: entry.status.is_set(),
            uses_claude: claude_session.is_some() || entry.model_provider.is(CLAUDE_BACKEND),
            claude_session: claude_session.map(Into::into),
        }
    }
}

/// A yield leaves the status at `running`, and a first turn on a CLI backend leaves it unset.
fn state(entry: &StoredEntry) -> Session {
    let ended_at = entry.ended_at.time();
    let last_turn_ended_at = ended_at.filter(|&ended| Some(ended) >= entry.started_at.time());
    let has_final_status = ["done", "failed", "killed", "timeout"]
        .into_iter()
        .any(|status| entry.status.is(status));
    let updated_at = entry.updated_at.time().max(entry.last_activity_at.time());
    let recovery: StoredRecovery = entry.subagent_recovery.part().unwrap_or_default();
    Session {
        running: !has_final_status && last_turn_ended_at.is_none(),
        active_at: last_turn_ended_at.or(updated_at),
        wedged: recovery.wedged_at.is_set(),
        // OpenClaw's `contextTokens` is the size of the window, and not the part that is in use.
        context_window: entry.context_tokens.json().parse().ok(),
    }
}
