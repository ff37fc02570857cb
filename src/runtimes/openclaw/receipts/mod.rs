//! Reads from parents' transcripts whether they have had their children's results.
//!
//! A row that says `failed` may have reached its parent, and one that says `delivered` may not.

mod turns;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;

use super::files::{SessionOwner, StateFiles};
use super::release::Feature;
use super::transcript::Transcript;
use crate::model::{Context, DeliveryStatus, Id, Receipt, Role, Run};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::clock::{DAY, Millis};
use turns::ParentTurns;

/// The first read of a transcript covers this many of its last events.
const TAIL_EVENTS: usize = 2000;
/// A delivered result is checked only if it ended within this time of the newest run.
const RECENT: Millis = DAY;

/// Follows the transcripts of the parents that are owed something, grouped by the agent that has them.
#[derive(Default)]
pub struct ReceiptReader {
    owners: BTreeMap<SessionOwner, OwnerParents>,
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
    /// The transcript's id, and the position to go on from.
    cursor: Option<(String, u64)>,
    turns: ParentTurns,
    receipts: Vec<(Id, Receipt)>,
}

impl ReceiptReader {
    /// Chooses the runs whose receipts a rule could ask for. What was read of a transcript is kept.
    pub fn follow(&mut self, runs: &[Arc<Run>], context: &Context) {
        let checks_delivered = context.has(Feature::ResultsInHistory);
        let newest = runs.iter().map(|run| run.last_moment()).max().unwrap_or(0);
        let is_recently_delivered = |run: &Run| {
            run.role == Role::Announce
                && run.delivery.status == DeliveryStatus::Delivered
                && run.last_moment() >= newest - RECENT
        };
        let mut earlier = std::mem::take(&mut self.owners);
        for run in runs {
            let is_wanted =
                run.has_undelivered_result() || (checks_delivered && is_recently_delivered(run));
            if !is_wanted {
                continue;
            }
            let Some(owner) = SessionOwner::of(&run.requester) else {
                continue;
            };
            let known = earlier
                .get_mut(&owner)
                .and_then(|owner| owner.parents.remove(&run.requester));
            let parents = &mut self.owners.entry(owner).or_default().parents;
            let parent = parents
                .entry(run.requester.clone())
                .or_insert_with(|| FollowedParent {
                    children: Vec::new(),
                    ..known.unwrap_or_default()
                });
            parent.children.push(Arc::clone(run));
        }
    }

    /// A transcript that cannot be read leaves its receipts unknown.
    pub fn fill(&mut self, files: &StateFiles, context: &mut Context) {
        for (owner, followed) in &mut self.owners {
            let version = files.sessions_version(owner).ok();
            let has_changed = version.is_none() || version != followed.version;
            followed.version = version;
            for (session, parent) in &mut followed.parents {
                if has_changed && parent.refresh(files, session).is_err() {
                    parent.cursor = None;
                    parent.receipts.clear();
                }
                context.receipts.extend(parent.receipts.iter().cloned());
            }
        }
    }
}

impl FollowedParent {
    fn refresh(&mut self, files: &StateFiles, session: &str) -> Result<()> {
        let entry = files.session(session)?;
        let Some(transcript) = Transcript::of_session(files, session, entry.as_ref())? else {
            // OpenClaw archives the transcript of a session that it deletes, so this one never ran.
            let never_given = |run: &Arc<Run>| (run.run_id.clone(), Receipt::NotGiven);
            self.receipts = self.children.iter().map(never_given).collect();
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
