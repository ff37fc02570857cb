//! Wakes the paused runs that have something to read, and starts queued runs in the free slots.

use foldhash::HashMap;
use serde_json::json;

use super::Swarm;
use crate::runtimes::engine::state::inbox::{InboxEventKind, NewEvent};
use crate::runtimes::engine::state::run::{RunPhase, TurnState};

const CHILDREN_FINISHED: &str = "Your children have settled. Read any collectors' results with agents_wait, and finish your task.";

impl Swarm {
    /// Ends a transition. Returns the tokens of the turns that the caller must now start.
    pub fn advance(&mut self) -> Vec<String> {
        for index in 0..self.runs.len() {
            if matches!(self.runs[index].phase, RunPhase::Paused { .. }) {
                self.wake_if_ready(index);
            }
        }
        self.fill_slots()
    }

    fn wake_if_ready(&mut self, index: usize) {
        let session = self.runs[index].session();
        let is_waiting =
            self.expects_announcement(&session) || self.has_unfinished_collector(&session);
        if is_waiting && !self.has_message(&session) {
            return;
        }
        self.runs[index].phase = RunPhase::Queued;
        if self.inboxes.of(&session).next().is_none() {
            let kind = InboxEventKind::Notice;
            self.post(NewEvent {
                session: session.clone(),
                kind,
                from: None,
                text: json!({"kind": kind, "message": CHILDREN_FINISHED}).to_string(),
                context_key: "settled".into(),
                sender: session,
            });
        }
    }

    /// Slots are counted for each parent, so a waiting parent never holds a slot that its child needs.
    fn fill_slots(&mut self) -> Vec<String> {
        let mut running_under: HashMap<String, u32> = HashMap::default();
        for run in self.runs.iter().filter(|run| run.turn().is_some()) {
            *running_under.entry(run.parent().into()).or_default() += 1;
        }
        let mut started = Vec::new();
        for index in self.runs_with_a_slot_in_their_queue() {
            let run = &mut self.runs[index];
            let running = running_under.entry(run.parent().into()).or_default();
            if *running >= run.limits.running {
                continue;
            }
            *running += 1;
            run.starts += 1;
            run.started_at.get_or_insert(self.now);
            run.started_uptime.get_or_insert(self.uptime);
            run.phase = RunPhase::Running(TurnState::default());
            if run.turns > 0 {
                self.inboxes.start_reading(&run.session());
            }
            started.extend(run.token());
        }
        started
    }

    /// Each queue is first in, first out. The queue with the fewest running runs goes first.
    fn runs_with_a_slot_in_their_queue(&self) -> Vec<usize> {
        let mut used_slots: HashMap<String, u32> = HashMap::default();
        for run in self.runs.iter().filter(|run| run.turn().is_some()) {
            *used_slots.entry(run.queue_key()).or_default() += 1;
        }
        let mut by_slot = Vec::new();
        for (index, run) in self.runs.iter().enumerate() {
            if run.phase != RunPhase::Queued {
                continue;
            }
            let used = used_slots.entry(run.queue_key()).or_default();
            if *used < run.limits.concurrent {
                by_slot.push((*used, index));
                *used += 1;
            }
        }
        by_slot.sort_unstable();
        by_slot.into_iter().map(|(_, index)| index).collect()
    }
}
