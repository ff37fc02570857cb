//! Remembers the runs that have just lost their process. A program closes a session in several
//! steps, as for `/clear`, and between those steps its runs look stranded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Id, Liveness, Run};

/// The program has made its last step within this time.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct LostProcesses {
    with_process: BTreeSet<Id>,
    lost_at: BTreeMap<Id, Instant>,
}

impl LostProcesses {
    pub fn follow(&mut self, runs: &[Arc<Run>], now: Instant) {
        let has_process = |run: &&Arc<Run>| matches!(run.process, Liveness::Alive { .. });
        let with_process = runs.iter().filter(has_process).map(|run| run.id.clone());
        let earlier = std::mem::replace(&mut self.with_process, with_process.collect());
        let lost = earlier.difference(&self.with_process);
        self.lost_at.extend(lost.map(|id| (id.clone(), now)));
    }

    pub fn recent(&mut self, now: Instant) -> BTreeSet<Id> {
        self.lost_at.retain(|_, at| now < *at + SETTLING_TIME);
        self.lost_at.keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::announce;

    #[test]
    fn only_a_loss_that_was_seen_counts_and_only_for_a_moment() {
        let run = |name, process| {
            Arc::new(Run {
                process,
                ..announce(name)
            })
        };
        let now = Instant::now();
        let mut lost = LostProcesses::default();
        let old = run("old", Liveness::Gone);
        lost.follow(
            &[run("new", Liveness::Alive { pid: None }), old.clone()],
            now,
        );
        assert!(lost.recent(now).is_empty());
        lost.follow(&[run("new", Liveness::Gone), old], now);
        assert_eq!(lost.recent(now), [announce("new").id].into());
        assert!(lost.recent(now + SETTLING_TIME).is_empty());
    }
}
