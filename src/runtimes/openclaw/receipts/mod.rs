//! Reads from parents' transcripts whether they have had their children's results.
//!
//! A row that says `failed` may have reached its parent, and one that says `delivered` may not.

mod spawns;
mod turns;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::files::{SessionOwner, StateFiles};
use super::transcript::Transcript;
use crate::model::native::openclaw::ClosedSession;
use crate::model::{Context, DeliveryStatus, Id, Receipt, Role, Run};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::source::recent_since;
use crate::support::clock::{self, Millis, SECOND};
use turns::ParentTurns;

/// The first read of a transcript covers this many of its last events.
const TAIL_EVENTS: usize = 2000;
/// The runs are read before the transcripts, so the record of a very new spawn can be missing.
const NEW_SPAWN: Millis = 10 * SECOND;

/// Follows the transcripts of the parents that were recently active or are owed something, grouped by the agent that has them.
#[derive(Default)]
pub struct ReceiptReader {
    owners: BTreeMap<SessionOwner, OwnerParents>,
    /// Spawns before this time are settled history.
    recent_since: Millis,
    /// The sessions of the recent runs that have a record.
    recorded: HashSet<Id>,
}

#[derive(Default)]
struct OwnerParents {
    /// The version of the owner's sessions when they were last read.
    version: Option<u64>,
    parents: BTreeMap<Id, FollowedParent>,
}

#[derive(Default)]
struct FollowedParent {
    children: Vec<Arc<Run>>,
    /// The last moment of the session and its children, now and when the transcript was last read.
    changed_at: Millis,
    read_after: Option<Millis>,
    /// The transcript's id, and the position to go on from.
    cursor: Option<(String, u64)>,
    turns: ParentTurns,
    receipts: Vec<(Id, Receipt)>,
    closed: Option<ClosedSession>,
}

impl ReceiptReader {
    /// Chooses the runs whose receipts a rule could ask for. What was read of a transcript is kept.
    pub fn follow<'a>(&mut self, rows: impl Iterator<Item = &'a Arc<Run>> + Clone) {
        let since = recent_since(rows.clone());
        self.recent_since = since;
        self.recorded.clear();
        let mut earlier = std::mem::take(&mut self.owners);
        for run in rows {
            let is_recent = run.last_moment() >= since;
            if is_recent {
                self.recorded.insert(run.session.clone());
            } else if !run.has_undelivered_result() {
                continue;
            }
            let session = if run.is_session() {
                &run.session
            } else {
                &run.requester
            };
            let Some(parent) = self.parent(session, &mut earlier) else {
                continue;
            };
            parent.changed_at = parent.changed_at.max(run.last_moment());
            let is_delivered =
                run.role == Role::Announce && run.delivery.status == DeliveryStatus::Delivered;
            if run.has_undelivered_result() || is_delivered || run.completion.record.is_some() {
                parent.children.push(Arc::clone(run));
            }
        }
    }

    /// Follows the session, and goes on from what `earlier` has read of it.
    fn parent(
        &mut self,
        session: &Id,
        earlier: &mut BTreeMap<SessionOwner, OwnerParents>,
    ) -> Option<&mut FollowedParent> {
        let owner = SessionOwner::of(session)?;
        let known = earlier
            .get_mut(&owner)
            .and_then(|owner| owner.parents.remove(session));
        let parents = &mut self.owners.entry(owner).or_default().parents;
        Some(
            parents
                .entry(session.clone())
                .or_insert_with(|| FollowedParent {
                    children: Vec::new(),
                    ..known.unwrap_or_default()
                }),
        )
    }

    /// A row for each recent spawn that has no record, and of which its parent has heard nothing more.
    pub fn spawns_without_record(&self) -> Vec<Run> {
        let period = self.recent_since..clock::now() - NEW_SPAWN;
        let mut rows = Vec::new();
        for (session, parent) in self.owners.values().flat_map(|owner| &owner.parents) {
            let spawns = parent.turns.unheard_spawns();
            let lost = spawns.filter(|run| {
                period.contains(&run.created_at) && !self.recorded.contains(&run.session)
            });
            rows.extend(lost.map(|run| Run {
                requester: session.clone(),
                ..run.clone()
            }));
        }
        rows
    }

    /// A transcript that cannot be read leaves its receipts unknown.
    pub fn fill(&mut self, files: &StateFiles, context: &mut Context) {
        for (owner, followed) in &mut self.owners {
            let version = files.sessions_version(owner).ok();
            let has_changed = version.is_none() || version != followed.version;
            followed.version = version;
            for (session, parent) in &mut followed.parents {
                if has_changed && !parent.is_settled() && parent.refresh(files, session).is_err() {
                    parent.read_after = None;
                    parent.cursor = None;
                    parent.turns = ParentTurns::default();
                    parent.receipts.clear();
                }
                context.receipts.extend(parent.receipts.iter().cloned());
                let closed = parent.closed.map(|closed| (session.clone(), closed));
                context.native.openclaw.closed_sessions.extend(closed);
            }
        }
    }
}

impl FollowedParent {
    /// Whether the session has read every result, and nothing has happened to it since.
    fn is_settled(&self) -> bool {
        self.read_after == Some(self.changed_at)
            && self.closed != Some(ClosedSession::Archived)
            && self.receipts.len() == self.children.len()
            && self.receipts.iter().all(|(_, receipt)| receipt.is_read())
            && !self.children.iter().any(|run| run.has_undelivered_result())
            && self.turns.unheard_spawns().next().is_none()
    }

    fn refresh(&mut self, files: &StateFiles, session: &str) -> Result<()> {
        self.read_after = Some(self.changed_at);
        let entry = files.session(session)?;
        let transcript = Transcript::of_session(files, session, entry.as_ref())?;
        self.closed = match entry {
            Some(entry) => entry.is_archived.then_some(ClosedSession::Archived),
            None => transcript.is_some().then_some(ClosedSession::Deleted),
        };
        let Some(transcript) = transcript else {
            // OpenClaw archives the transcript of a session that it deletes, so this one never ran.
            let never_given = |run: &Arc<Run>| (run.run_id.clone(), Receipt::NotGiven);
            let owed = self
                .children
                .iter()
                .filter(|run| run.has_undelivered_result());
            self.receipts = owed.map(never_given).collect();
            self.turns = ParentTurns::default();
            self.cursor = None;
            return Ok(());
        };
        let from = match self.cursor.take() {
            Some((id, position)) if id == transcript.id && position <= transcript.end => position,
            _ => {
                self.turns = ParentTurns::default();
                transcript.tail_start(TAIL_EVENTS)?
            }
        };
        let position = transcript.read(from, &mut |_, event| {
            match event {
                Ok(event) => self.turns.add(&event),
                Err(_) => self.turns.note_unreadable_event(),
            }
            ControlFlow::Continue(())
        })?;
        self.cursor = Some((transcript.id, position));
        let receipt_of = |run: &Arc<Run>| Some((run.run_id.clone(), self.turns.receipt(run)?));
        self.receipts = self.children.iter().filter_map(receipt_of).collect();
        Ok(())
    }
}
