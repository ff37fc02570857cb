//! What every tool needs to know about the call that it answers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::{Caller, ToolClient};
use super::parts::ReplyLimit;
use crate::model::Id;
use crate::runtimes::engine::state::run::{EngineRun, run_id_of_token};
use crate::runtimes::engine::{Engine, store};

/// How often a blocked call checks for a commit.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How often a blocked call checks for supervisors that have died.
const RECOVERY_INTERVAL: Duration = Duration::from_millis(250);

pub struct ToolRequest<'a> {
    pub engine: &'a Engine,
    pub client: &'a ToolClient,
    /// The calling run, as it was when the call began. It is `None` for an outside parent.
    pub run: Option<EngineRun>,
    /// The caller's own session.
    pub session: Id,
    /// The session of the outside parent at the top of the caller's tree.
    pub root: Id,
    /// A blocked call returns soon after this becomes true.
    pub is_cancelled: &'a dyn Fn() -> bool,
    /// The limit is present if the client cannot take a long reply, and must be given parts.
    pub limit: Option<&'a ReplyLimit>,
}

impl<'a> ToolRequest<'a> {
    /// Recovers lost runs first, so that no tool reports a run whose supervisor has died as running.
    pub fn begin(
        engine: &'a Engine,
        client: &'a ToolClient,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Result<Self> {
        engine.recover_runs(RECOVERY_INTERVAL);
        if client.caller.token().is_none()
            && let Err(error) = engine.erase_old_environments(&client.settings)
        {
            tracing::warn!("cannot erase old environments: {error:#}");
        }
        let (run, session) = match &client.caller {
            Caller::Outside(session) => (None, session.clone()),
            Caller::Turn(token) => {
                let id = run_id_of_token(token);
                let run = store::run(&engine.db, id)?;
                let run = run.with_context(|| format!("there is no run {id}"))?;
                let session = run.session();
                (Some(run), session)
            }
        };
        let root = run.as_ref().map_or(session.clone(), EngineRun::root);
        Ok(Self {
            engine,
            client,
            run,
            session,
            root,
            is_cancelled,
            limit: None,
        })
    }

    /// Calls `check` now and after each commit, until it returns a value or the timeout passes.
    /// It also recovers lost runs meanwhile, because no other process may be left to do that.
    pub fn block_until<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let started = Instant::now();
        let mut last_recovery = started;
        let mut checked_version = None;
        loop {
            let version = Some(store::data_version(&self.engine.db)?);
            let time_left = timeout.saturating_sub(started.elapsed());
            if version != checked_version {
                checked_version = version;
                if let Some(value) = check()? {
                    return Ok(Some(value));
                }
            }
            if time_left.is_zero() || (self.is_cancelled)() {
                return Ok(None);
            }
            std::thread::sleep(time_left.min(POLL_INTERVAL));
            if last_recovery.elapsed() >= RECOVERY_INTERVAL {
                self.engine.recover_runs(time_left.min(RECOVERY_INTERVAL));
                last_recovery = Instant::now();
                // A connection's own commits do not change the version that it sees.
                checked_version = None;
            }
        }
    }
}
