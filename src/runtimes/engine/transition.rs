//! Makes one transition of the state machine in one transaction, and starts and kills processes.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Transaction, TransactionBehavior};

use super::format::{self, BUSY_TIMEOUT};
use super::state::lifecycle::{Swarm, TurnEnd, TurnExit};
use super::state::run::run_id_of_token;
use super::swarm_rows::{self, LoadScope};
use super::turn_file::{self, TurnFile};
use super::{Engine, RUN_VARIABLE, SUPERVISE_COMMAND, TOKEN_VARIABLE, environment, store};
use crate::model::Id;
use crate::support::platform::inspect::command_line;
use crate::support::platform::process_mark::ProcessMark;
use crate::support::platform::process_tree::{self, ProcessTree};
use crate::support::{clock, platform};

/// A committed turn that has no supervisor yet. If it is dropped, recovery queues the turn again.
pub struct PendingTurn {
    pub token: String,
    pub file: TurnFile,
}

impl Engine {
    /// Makes a transition under the outside parent `root`, and starts the turns that it allows.
    pub(super) fn change<T>(
        &self,
        root: &str,
        scope: LoadScope,
        apply: impl FnOnce(&mut Swarm) -> Result<T>,
    ) -> Result<T> {
        let (value, turns) = self.commit(root, scope, BUSY_TIMEOUT, apply)?;
        self.start_supervisors(turns);
        Ok(value)
    }

    /// Makes a transition. The caller must start the turns that are returned.
    pub(super) fn commit<T>(
        &self,
        root: &str,
        scope: LoadScope,
        busy_timeout: Duration,
        apply: impl FnOnce(&mut Swarm) -> Result<T>,
    ) -> Result<(T, Vec<PendingTurn>)> {
        let transaction = self.begin(busy_timeout)?;
        let outcome = self.transition(root, scope, apply)?;
        transaction.commit()?;
        Ok(outcome)
    }

    pub(super) fn begin(&self, busy_timeout: Duration) -> Result<Transaction<'_>> {
        self.db.busy_timeout(busy_timeout)?;
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate);
        self.db.busy_timeout(BUSY_TIMEOUT)?;
        let transaction = transaction.context("cannot write to the swarm's store")?;
        format::check_version(&self.db)?;
        Ok(transaction)
    }

    /// Makes a transition inside the caller's transaction.
    pub(super) fn transition<T>(
        &self,
        root: &str,
        scope: LoadScope,
        apply: impl FnOnce(&mut Swarm) -> Result<T>,
    ) -> Result<(T, Vec<PendingTurn>)> {
        let before = swarm_rows::load(&self.db, root, scope, clock::now(), platform::uptime())?;
        let mut swarm = before.clone();
        let value = apply(&mut swarm)?;
        let mut turns = Vec::new();
        for token in swarm.advance() {
            let file = TurnFile::create(&self.dir, &token)?;
            turns.push(PendingTurn { token, file });
        }
        swarm_rows::save(&self.db, root, &before, &swarm)?;
        // The kill comes first, so that no run is stored as ended while its processes are alive.
        self.kill_processes(&swarm.turns_to_kill, &swarm.runs_to_kill);
        for (earlier, run) in before.runs.iter().zip(&swarm.runs) {
            if run.has_succeeded() && !earlier.has_succeeded() {
                environment::erase(&self.dir, &run.id);
            }
        }
        Ok((value, turns))
    }

    /// Commits the end of a turn. The caller must start the turns that are returned.
    pub(super) fn end_turn(
        &self,
        token: &str,
        end: TurnEnd,
        busy_timeout: Duration,
    ) -> Result<Vec<PendingTurn>> {
        let Some(summary) = store::summary(&self.db, run_id_of_token(token))? else {
            return Ok(Vec::new());
        };
        // The signal may have come from a process that enforced the timeout, and then died before
        // it could commit. Such a run must end as `timeout`.
        let may_be_timeout = matches!(end.exit, TurnExit::Crashed(_));
        let scope = LoadScope {
            whole_queues: may_be_timeout,
            ..LoadScope::default()
        };
        let ((), turns) = self.commit(&summary.run.root(), scope, busy_timeout, |swarm| {
            if may_be_timeout {
                swarm.stop_overdue_runs(&|token| turn_file::read_end(&self.dir, token));
            }
            swarm.end_turn(token, end);
            Ok(())
        })?;
        Ok(turns)
    }

    /// Kills everything that these turns started, and what any turn of these runs has left.
    pub(super) fn kill_processes(&self, tokens: &[String], runs: &[Id]) {
        let of_turns = tokens.iter().map(|token| ProcessTree {
            variable: format!("{TOKEN_VARIABLE}={token}"),
            mark: Some(ProcessMark::new(run_id_of_token(token), Some(token))),
            ..turn_file::processes(&self.dir, token)
        });
        let of_runs = runs.iter().map(|id| ProcessTree {
            variable: format!("{RUN_VARIABLE}={id}"),
            mark: Some(ProcessMark::new(id, None)),
            ..ProcessTree::default()
        });
        let trees: Vec<ProcessTree> = of_turns.chain(of_runs).collect();
        // A child that spawns runs also starts their supervisors, and those must stay alive.
        let is_supervisor = |pid| match command_line(pid).as_slice() {
            [_, subcommand, _, _] => subcommand == SUPERVISE_COMMAND,
            _ => false,
        };
        process_tree::kill_trees(&trees, is_supervisor);
    }

    pub(super) fn start_supervisors(&self, turns: impl IntoIterator<Item = PendingTurn>) {
        let mut turns: VecDeque<PendingTurn> = turns.into_iter().collect();
        while let Some(turn) = turns.pop_front() {
            let Err(error) = self.start_supervisor(&turn) else {
                continue;
            };
            let cause = format!("cannot start {}: {error}", self.program.display());
            tracing::warn!("turn {} has no supervisor: {cause}", turn.token);
            // Other errors, such as a lack of memory, are temporary. Recovery then queues the turn
            // again.
            let is_permanent = matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            );
            if is_permanent {
                let next = self.end_turn(&turn.token, TurnEnd::failed(cause), BUSY_TIMEOUT);
                turns.extend(next.unwrap_or_default());
            }
        }
    }

    fn start_supervisor(&self, turn: &PendingTurn) -> std::io::Result<()> {
        let mut command = Command::new(&self.program);
        command
            .arg(SUPERVISE_COMMAND)
            .arg(&self.dir)
            .arg(&turn.token)
            .env_remove(TOKEN_VARIABLE)
            .current_dir("/")
            .stdin(turn.file.share_lock()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        process_tree::detach(command).map(drop)
    }
}
