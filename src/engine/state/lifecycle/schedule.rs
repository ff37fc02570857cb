//! Wakes the paused runs that have something to wake for, and gives out the free slots.

use foldhash::HashMap;
use serde_json::json;

use super::Swarm;
use crate::engine::state::inbox::{Kind, Letter};
use crate::engine::state::run::{Phase, Turn};

const SETTLED: &str = "Your children have settled. Read any collectors' results with agents_wait, and finish your task.";

impl Swarm {
    /// Ends a transition. Gives the tokens of the turns that must now be started.
    pub fn advance(&mut self) -> Vec<String> {
        for index in 0..self.jobs.len() {
            if matches!(self.jobs[index].phase, Phase::Paused { .. }) {
                self.wake(index);
            }
        }
        self.fill_slots()
    }

    fn wake(&mut self, index: usize) {
        let session = self.jobs[index].session();
        if self.awaits(&session, true) && !self.has_message(&session) {
            return;
        }
        self.jobs[index].phase = Phase::Queued;
        if self.mailbox.of(&session).next().is_none() {
            self.post(Letter {
                session: session.clone(),
                kind: Kind::Notice,
                from: None,
                text: json!({"kind": Kind::Notice, "message": SETTLED}).to_string(),
                context_key: "settled".into(),
                delivery_context: session,
            });
        }
    }

    /// A lane is first in, first out. Between lanes, the one with the fewest running goes first.
    /// Slots are counted per requester, so a parent that waits never holds one that its child needs.
    fn fill_slots(&mut self) -> Vec<String> {
        let (mut in_lane, mut under) = (HashMap::default(), HashMap::default());
        let mut queued = Vec::new();
        for (index, job) in self.jobs.iter().enumerate() {
            let running = u32::from(job.turn().is_some());
            *under.entry(job.requester().to_owned()).or_insert(0) += running;
            *in_lane.entry(job.lane()).or_insert(0) += running;
            if job.phase == Phase::Queued {
                queued.push((index, job.lane()));
            }
        }
        // Each queued run's rank is how many of its lane would be running when its turn came.
        let mut ranked = Vec::new();
        for (index, lane) in queued {
            let ahead = in_lane.entry(lane).or_insert(0);
            if *ahead < self.jobs[index].limits.concurrent {
                ranked.push((*ahead, index));
                *ahead += 1;
            }
        }
        ranked.sort_unstable();

        let mut started = Vec::new();
        for (_, index) in ranked {
            let job = &mut self.jobs[index];
            let running = under.entry(job.requester().to_owned()).or_insert(0);
            if *running >= job.limits.running {
                continue;
            }
            *running += 1;
            job.starts += 1;
            job.started_at.get_or_insert(self.now);
            job.phase = Phase::Running(Turn::default());
            if job.turns > 0 {
                self.mailbox.drain(&job.session());
            }
            started.extend(job.token());
        }
        started
    }
}
