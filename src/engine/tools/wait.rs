//! `agents_wait`: returns at the first completion among the given collectors, or at its timeout.

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use serde_json::json;

use super::{Call, Fields, Reply};
use crate::engine::state::run::Job;
use crate::engine::store;

pub const MAX_IDS: usize = 1000;

impl Call<'_> {
    pub(super) fn wait(&self, mut fields: Fields) -> Result<Reply> {
        let ids: Vec<String> = fields
            .take("ids", "a list of run ids")?
            .context("ids is required")?;
        ensure!(
            (1..=MAX_IDS).contains(&ids.len()),
            "ids must hold 1 to {MAX_IDS} run ids"
        );
        let timeout = fields.timeout()?;
        fields.finish()?;

        let db = &self.engine.db;
        let (mut owned, mut errors, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        for id in ids.iter().map(|id| id.trim()).filter(|id| seen.insert(*id)) {
            match store::job(db, id)? {
                Some(job) if job.is_collector() && job.is_under(&self.session) => owned.push(job),
                Some(job) if job.is_collector() => {
                    errors.push(json!({"runId": id, "error": "not_owner"}))
                }
                Some(job) if job.is_under(&self.session) => errors.push(json!({
                    "runId": id,
                    "error": "not_found",
                    "hint": "this run is not a collector; sessions_yield gives its result",
                })),
                _ => errors.push(json!({"runId": id, "error": "not_found"})),
            }
        }
        if !owned.is_empty() {
            self.block(timeout, || {
                let _one_read = db.unchecked_transaction()?;
                for job in owned.iter_mut().filter(|job| job.finish().is_none()) {
                    if store::has_ended(db, &job.id)? {
                        *job = store::job(db, &job.id)?
                            .context("a run was forgotten during the wait")?;
                    }
                }
                Ok(owned.iter().any(|job| job.finish().is_some()).then_some(()))
            })?;
        }

        let (mut completed, pending): (Vec<_>, Vec<_>) =
            owned.iter().partition(|job| job.finish().is_some());
        completed.sort_by_key(|job| job.finish().map(|finish| finish.at));
        let mut reply = json!({
            "completed": completed.into_iter().filter_map(Job::completion).collect::<Vec<_>>(),
            "pending": pending.iter().map(|job| &job.id).collect::<Vec<_>>(),
            "errors": errors,
        });
        if owned.is_empty() {
            reply["success"] = false.into();
        }
        Ok(reply.into())
    }
}
