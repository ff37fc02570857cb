//! Keeps a killed lead stopped until nothing can wake it. See [`KilledTree`].

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::calls::{self, Before};
use super::client::GatewayClient;
use crate::model::{self, Id, Snapshot};
use crate::runtimes::openclaw::CANCEL_REASON;
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::killed_tree::KilledTree;
use crate::runtimes::openclaw::read::RunReader;
use crate::runtimes::openclaw::relayed;
use crate::runtimes::openclaw::runtime::OpenClawRuntime;
use crate::support::clock;

/// The gateway prepares a turn for longer than this, so an abort usually comes before the model is asked.
const ABORT_INTERVAL: Duration = Duration::from_millis(200);

pub struct KillWatch<'a> {
    pub files: &'a StateFiles,
    pub own_dir: &'a Path,
    pub lead_session: &'a Id,
}

impl KillWatch<'_> {
    pub fn abort_until_at_rest(
        &self,
        client: &mut GatewayClient,
        before: Before,
        keep_waiting: &dyn Fn() -> bool,
    ) -> Result<()> {
        before(&format!(
            "sessions.abort or tasks.cancel all that starts in or under {}",
            self.lead_session
        ))?;
        let mut reader = RunReader::default();
        let mut snapshot = Arc::default();
        let mut marked: Vec<Id> = Vec::new();
        loop {
            if let Some(contents) = reader.read(self.files)? {
                snapshot = Arc::new(Snapshot {
                    runs: contents.runs,
                    context: contents.context,
                });
            }
            let report = model::judge(Arc::clone(&snapshot), &OpenClawRuntime, clock::now());
            let tree = KilledTree::of(&report, self.lead_session);
            // A woken lead has a new run id, whose end must not look like a failure either.
            for run in tree.unclosed_runs() {
                if !marked.contains(&run.run_id) {
                    marked.push(run.run_id.clone());
                    relayed::add(self.own_dir, &[], std::slice::from_ref(&run.run_id))?;
                }
            }
            for session in tree.sessions_to_abort() {
                calls::abort_own_turn(client, session)?;
            }
            // Such a turn can belong to another device, and a relaunched one is found only by its id.
            for run in tree.restarted_runs() {
                calls::abort(
                    client,
                    before,
                    json!({"key": run.session, "runId": run.run_id}),
                )?;
            }
            for task_id in tree.tasks_to_cancel() {
                client.call(
                    "tasks.cancel",
                    json!({"taskId": task_id, "reason": CANCEL_REASON}),
                )?;
            }
            if tree.is_at_rest() {
                return Ok(());
            }
            ensure!(keep_waiting(), "the wait has ended");
            std::thread::sleep(ABORT_INTERVAL);
        }
    }
}
