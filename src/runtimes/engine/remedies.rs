//! Carries out an operator's remedies, all in one transaction.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashSet;

use super::format::BUSY_TIMEOUT;
use super::state::lifecycle::Swarm;
use super::state::run::EngineRun;
use super::swarm_rows::LoadScope;
use super::{Engine, environment, store, turn_file};
use crate::model::plan::{Action, Intent, KillScope};
use crate::model::{Id, Outcome};

impl Engine {
    /// Returns the outcome of each intent. Queued runs start only after the last intent, so a kill
    /// starts none of the runs that it is to end.
    pub(super) fn carry_out(&self, intents: &[&Intent]) -> Result<Vec<Result<()>>> {
        let transaction = self.begin(BUSY_TIMEOUT)?;
        let mut outcomes = Vec::new();
        let mut positions_by_root: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
        for (position, intent) in intents.iter().enumerate() {
            outcomes.push(Err(anyhow!("the run is gone")));
            if let Some(summary) = store::summary(&self.db, &intent.id)? {
                let positions = positions_by_root.entry(summary.run.root()).or_default();
                positions.push(position);
            }
        }

        let mut to_start = Vec::new();
        let mut killed = Vec::new();
        for (root, positions) in positions_by_root {
            let own: Vec<&Intent> = positions.iter().map(|&at| intents[at]).collect();
            let ids: Vec<&str> = own.iter().map(|intent| &*intent.id).collect();
            let scope = LoadScope::with_runs(&ids).and_whole_queues();
            let ((), turns) = self.transition(&root, scope, |swarm| {
                for position in positions {
                    outcomes[position] = self.apply(intents[position], swarm);
                }
                for id in unfinished_runs_in_scope(&own, swarm) {
                    self.kill(&id, swarm);
                }
                // A member that has finished can have left a process in the background.
                for queue in killed_groups(&own, swarm) {
                    let members = store::ids_in_group(&self.db, &queue)?;
                    swarm.runs_to_kill.extend(members);
                }
                killed.extend_from_slice(&swarm.turns_to_kill);
                Ok(())
            })?;
            to_start.extend(turns);
        }
        transaction.commit()?;
        self.start_supervisors(to_start);
        self.await_supervisors_of(&killed);
        Ok(outcomes)
    }

    fn apply(&self, intent: &Intent, swarm: &mut Swarm) -> Result<()> {
        let id = &intent.id;
        let run = swarm.run(id).context("the run is gone")?;
        match intent.action {
            Action::Kill => self.kill(id, swarm),
            Action::Admit => {
                let answer = intent.answer.as_ref().context("there is no answer")?;
                let read_turn = |token: &str| turn_file::read_end(&self.dir, token);
                swarm
                    .force_admit(id, &answer.text, &read_turn)
                    .map_err(anyhow::Error::msg)?;
            }
            Action::Resume => {
                if let Some(token) = run.token() {
                    self.end_turn_if_lost(swarm, &token);
                }
            }
            Action::Retry => {
                environment::ensure_kept(&self.dir, id, &store::spec(&self.db, run)?)?;
                swarm.retry(id).map_err(anyhow::Error::msg)?;
            }
            Action::Send => {
                // Another turn would replace the result.
                ensure!(!run.is_finished(), "it has ended just now");
                let message = intent.message.as_ref().context("there is no message")?;
                let session = run.session();
                swarm
                    .send(&"operator".into(), &session, message)
                    .map_err(anyhow::Error::msg)?;
            }
            Action::Redeliver | Action::Dismiss => bail!("the engine has no such remedy"),
        }
        Ok(())
    }

    fn kill(&self, id: &str, swarm: &mut Swarm) {
        swarm.stop(id, Outcome::Killed, &|token| {
            turn_file::read_end(&self.dir, token)
        });
    }
}

/// The keys of the queues whose whole groups are to be killed.
fn killed_groups(intents: &[&Intent], swarm: &Swarm) -> HashSet<String> {
    let members = in_scope(intents, swarm, KillScope::Group);
    members.map(EngineRun::queue_key).collect()
}

fn in_scope<'a>(
    intents: &[&Intent],
    swarm: &'a Swarm,
    scope: KillScope,
) -> impl Iterator<Item = &'a EngineRun> {
    let scoped = intents
        .iter()
        .filter(move |intent| intent.scope == Some(scope));
    scoped.filter_map(|intent| swarm.run(&intent.id))
}

/// A run can join a group or a session at any time before the transaction.
fn unfinished_runs_in_scope(intents: &[&Intent], swarm: &Swarm) -> Vec<Id> {
    let of_sessions = in_scope(intents, swarm, KillScope::Session);
    let parents: HashSet<_> = of_sessions.map(EngineRun::parent).collect();
    let queues = killed_groups(intents, swarm);
    swarm
        .runs
        .iter()
        .filter(|run| !run.is_finished())
        .filter(|run| parents.contains(run.parent()) || queues.contains(&run.queue_key()))
        .map(|run| run.id.clone())
        .collect()
}
