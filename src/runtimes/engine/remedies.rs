//! Carries out an operator's remedy as one transition.

use anyhow::{Context, Result, bail};

use super::state::lifecycle::Swarm;
use super::state::run::EngineRun;
use super::swarm_rows::LoadScope;
use super::{Engine, store, turn_file};
use crate::model::Outcome;
use crate::model::plan::{Action, Intent};

impl Engine {
    pub(super) fn carry_out(&self, intent: &Intent) -> Result<()> {
        let run = store::run(&self.db, &intent.id)?.context("the run is gone")?;
        let scope = LoadScope {
            whole_queues: intent.action == Action::Kill,
            ..LoadScope::with_run(&run.id)
        };
        self.change(&run.root(), scope, |swarm| self.apply(intent, &run, swarm))
    }

    fn apply(&self, intent: &Intent, run: &EngineRun, swarm: &mut Swarm) -> Result<()> {
        match intent.action {
            Action::Kill => {
                let read_turn = |token: &str| turn_file::read_end(&self.dir, token);
                swarm.stop(&run.id, Outcome::Killed, &read_turn);
            }
            Action::Admit => {
                let answer = intent.answer.as_ref().context("there is no answer")?;
                (swarm.force_admit(&run.id, &answer.text)).map_err(anyhow::Error::msg)?;
            }
            Action::Resume => {
                if let Some(token) = run.token() {
                    self.end_turn_if_lost(swarm, &token);
                }
            }
            Action::Retry => swarm.retry(&run.id).map_err(anyhow::Error::msg)?,
            Action::Send => {
                let message = intent.message.as_ref().context("there is no message")?;
                let sent = swarm.send(&"operator".into(), &run.session(), message);
                sent.map_err(anyhow::Error::msg)?;
            }
            Action::Redeliver | Action::Dismiss => bail!("the engine has no such remedy"),
        }
        Ok(())
    }
}
