//! The spawns in one parent's transcript, and what later messages there say of them.

use foldhash::{HashMap, HashSet};

use crate::model::{Flaw, Id, Role, Run};
use crate::runtimes::openclaw::transcript::TranscriptMessage;
use crate::storage::decode::field::Field;
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;

/// Run ids and session keys end in a UUID.
const UUID_LENGTH: usize = 36;

json_objects! {
    SpawnReply { status run_id child_session_key session_key expects_completion_message }
    WaitReply { completed }
    FetchedResult { run_id }
}

#[derive(Default)]
pub struct ParentSpawns {
    /// The accepted spawns of which a result is expected, as runs with no record.
    spawns: Vec<Run>,
    /// When a message or a tool's result last had each UUID in it.
    mentioned_at: HashMap<Box<str>, Millis>,
    /// The collectors whose results `agents_wait` has given, by the id that the parent waits for.
    fetched: HashSet<Id>,
}

impl ParentSpawns {
    pub fn add_tool_result(&mut self, result: &TranscriptMessage, at: Millis) {
        match result.tool_details() {
            Some((tool, details)) if tool == "sessions_spawn" => {
                self.spawns.extend(spawned_run(details, at));
            }
            Some((tool, details)) if tool == "agents_wait" => {
                let reply: WaitReply = details.part().unwrap_or_default();
                for fetched in reply
                    .completed
                    .items()
                    .into_iter()
                    .filter_map(Field::part::<FetchedResult>)
                {
                    let id = fetched.run_id.text().unwrap_or_default();
                    self.add_text(&id, at);
                    self.fetched.insert(id.into());
                }
            }
            // A parent can list its children, or stop one, and learn their ends in that way.
            Some((tool, details)) if tool == "subagents" || tool.starts_with("sessions_") => {
                self.add_text(details.json(), at);
            }
            _ => {}
        }
    }

    pub fn add_text(&mut self, text: &str, at: Millis) {
        let words = text.split(|letter: char| !letter.is_ascii_hexdigit() && letter != '-');
        for uuid in words.filter(|word| word.len() == UUID_LENGTH) {
            self.mentioned_at.insert(uuid.into(), at);
        }
    }

    /// An event that cannot be read may have told the parent of any earlier spawn.
    pub fn forget_spawns(&mut self) {
        self.spawns.clear();
    }

    pub fn was_fetched(&self, wait_id: &str) -> bool {
        self.fetched.contains(wait_id)
    }

    /// Whether a message has named the run, or its session, at or after `since`.
    pub fn was_mentioned(&self, run: &Run, since: Millis) -> bool {
        [&run.run_id, &run.session]
            .into_iter()
            .filter_map(|id| id.get(id.len().checked_sub(UUID_LENGTH)?..))
            .any(|uuid| self.mentioned_at.get(uuid).is_some_and(|&at| at >= since))
    }

    /// The spawns that no later message names.
    pub fn never_mentioned(&self) -> impl Iterator<Item = &Run> {
        self.spawns
            .iter()
            .filter(|run| !self.was_mentioned(run, run.created_at))
    }
}

fn spawned_run(details: Field, at: Millis) -> Option<Run> {
    let reply: SpawnReply = details.part()?;
    let id = Id::from(reply.run_id.text()?);
    let session = reply.child_session_key.text()?;
    // Only the reply for a collector has a `sessionKey`.
    let has_result =
        reply.expects_completion_message.flag() == Some(true) || reply.session_key.is_set();
    (reply.status.is("accepted") && has_result && session.contains(":subagent:")).then(|| Run {
        run_id: id.clone(),
        id,
        session: session.into(),
        created_at: at,
        role: Role::Announce,
        flaw: Some(Box::new(Flaw::TaskOnly)),
        ..Run::default()
    })
}
