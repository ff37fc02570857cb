//! Ends the turns whose supervisor died, and the runs whose timeout has passed.
//!
//! There is no daemon to do this, so every tool call, blocked wait and supervisor does it.

use std::time::Duration;

use super::state::lifecycle::Swarm;
use super::store::{self, LiveRun};
use super::swarm_rows::LoadScope;
use super::{Engine, turn_file};

impl Engine {
    /// Writes only if there is something to recover. After an error, the next call tries again.
    pub(super) fn recover_runs(&self, busy_timeout: Duration) {
        let needs_recovery = |run: &LiveRun| {
            let is_lost = |token: &String| !turn_file::is_supervised(&self.dir, token);
            run.is_overdue || run.token.as_ref().is_some_and(is_lost)
        };
        let live = store::live_runs(&self.db).unwrap_or_default().into_iter();
        let mut roots: Vec<String> = live.filter(needs_recovery).map(|run| run.root).collect();
        roots.dedup();
        for root in roots {
            let scope = LoadScope::default().and_whole_queues();
            let committed = self.commit(&root, scope, busy_timeout, |swarm| {
                self.recover_swarm(swarm);
                Ok(())
            });
            match committed {
                Ok(((), turns)) => self.start_supervisors(turns),
                Err(error) => tracing::warn!("cannot recover the runs of {root}: {error:#}"),
            }
        }
    }

    fn recover_swarm(&self, swarm: &mut Swarm) {
        let read_turn = |token: &str| turn_file::read_end(&self.dir, token);
        let running: Vec<(String, bool)> = swarm
            .runs
            .iter()
            .filter_map(|run| Some((run.token()?, run.is_overdue(swarm.uptime))))
            .collect();
        for (token, is_overdue) in running {
            self.end_turn_if_lost(swarm, &token);
            // The child finished in time, and only its supervisor's commit is late.
            if is_overdue && turn_file::has_end_line(&self.dir, &token) {
                swarm.end_turn(&token, read_turn(&token));
            }
        }
        swarm.stop_overdue_runs(&read_turn);
    }

    /// If a turn's supervisor has died, this ends the turn with what its file holds.
    pub(super) fn end_turn_if_lost(&self, swarm: &mut Swarm, token: &str) {
        if !turn_file::is_supervised(&self.dir, token) {
            tracing::warn!("the supervisor of turn {token} has died");
            swarm.turns_to_kill.push(token.into());
            swarm.end_turn(token, turn_file::read_end(&self.dir, token));
        }
    }
}
