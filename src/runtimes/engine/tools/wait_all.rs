//! Waits until all of a set of runs have finished. The `wait` command uses it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use serde_json::Value;

use super::client::{OUTSIDE_SESSION_PREFIX, ToolClient};
use super::request::ToolRequest;
use crate::model::Id;
use crate::model::admission::CollectedStatus;
use crate::runtimes::engine::retention::{self, ReportedResult};
use crate::runtimes::engine::state::run::{EngineRun, ResultText};
use crate::runtimes::engine::{Engine, output_file, store};
use crate::support::shell;

/// Reading every run costs much more than reading one, so it is done at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

pub enum RunSelection<'a> {
    Group(&'a str),
    /// Each name is an id, a unique prefix of an id, or a unique label.
    Named(&'a [String]),
}

pub struct WaitedRun {
    pub id: Id,
    pub label: Option<Box<str>>,
    /// The status is `None` while the run is unfinished.
    pub status: Option<CollectedStatus>,
    pub error: Option<String>,
}

impl From<&EngineRun> for WaitedRun {
    fn from(run: &EngineRun) -> Self {
        let mut waited = Self {
            id: run.id.clone(),
            label: run.label.clone(),
            status: run.end().map(|end| end.status),
            error: run.end().and_then(|end| end.error()).map(Into::into),
        };
        let has_lost_output = run.result.truncated && run.result.stdout.is_none();
        if has_lost_output && run.has_succeeded() {
            waited.status = Some(CollectedStatus::Failed);
            waited.error = Some("the release that ran it kept only 1 MiB of its output".into());
        }
        waited
    }
}

impl Engine {
    /// Returns the runs in the order of spawning. Some are unfinished if the timeout passed, or if
    /// the wait was cancelled.
    pub fn wait_for_all(
        &self,
        client: &ToolClient,
        selection: RunSelection,
        timeout: Duration,
        is_cancelled: &dyn Fn() -> bool,
        on_progress: &mut dyn FnMut(&[WaitedRun]),
    ) -> Result<Vec<WaitedRun>> {
        let request = ToolRequest::begin(self, client, is_cancelled)?;
        let mut runs = select(&request, selection)?;
        on_progress(&runs);
        let mut last_progress = Instant::now();
        request.block_until(timeout, || {
            let _read_transaction = self.db.unchecked_transaction()?;
            if last_progress.elapsed() >= PROGRESS_INTERVAL {
                self.update_changed(&mut runs)?;
                on_progress(&runs);
                last_progress = Instant::now();
            }
            // The newest run usually finishes last, so checking it first usually takes only one
            // query.
            for run in runs.iter().rev() {
                if !store::has_ended(&self.db, &run.id)? {
                    return Ok(None);
                }
            }
            self.update_all(&mut runs).map(Some)
        })?;
        if runs.iter().any(|run| run.status.is_none()) {
            self.update_all(&mut runs)?;
        }
        Ok(runs)
    }

    fn update_changed(&self, runs: &mut [WaitedRun]) -> Result<()> {
        for run in runs {
            if store::has_ended(&self.db, &run.id)? != run.status.is_some() {
                self.update_all(std::slice::from_mut(run))?;
            }
        }
        Ok(())
    }

    fn update_all(&self, runs: &mut [WaitedRun]) -> Result<()> {
        for run in runs {
            let summary = store::summary(&self.db, &run.id)?;
            let summary = summary.context("a run was pruned during the wait")?;
            *run = WaitedRun::from(&summary.run);
        }
        Ok(())
    }

    /// The JSON that `agents_wait` gives for a finished run.
    pub fn completion(&self, id: &str) -> Result<(Value, ReportedResult)> {
        let run = self.finished_run(id)?;
        let reported = ReportedResult::new(&run, !run.result.truncated);
        Ok((run.completion().unwrap_or_default(), reported))
    }

    /// With `text_only`, the caller will not read the file of a long output.
    pub fn result(&self, id: &str, text_only: bool) -> Result<(ResultText, ReportedResult)> {
        let run = self.finished_run(id)?;
        let result = output_file::result_of(&self.dir, &run);
        let is_whole = !(text_only && result.truncated);
        Ok((result, ReportedResult::new(&run, is_whole)))
    }

    fn finished_run(&self, id: &str) -> Result<EngineRun> {
        let run = store::run(&self.db, id)?.filter(EngineRun::is_finished);
        run.with_context(|| format!("run {id} was retried or pruned before its result was read"))
    }
}

fn select(request: &ToolRequest, selection: RunSelection) -> Result<Vec<WaitedRun>> {
    let _read_transaction = request.engine.db.unchecked_transaction()?;
    let summaries = store::summaries_after(&request.engine.db, 0)?;
    let all_runs: Vec<&EngineRun> = summaries.iter().map(|summary| &summary.run).collect();
    let mut selected = Vec::new();
    match selection {
        RunSelection::Group(group) => {
            let in_group = all_runs
                .into_iter()
                .filter(|run| run.group() == Some(group));
            let is_ours = |run: &EngineRun| run.parent() == &*request.session;
            selected = only_ours(in_group, is_ours, &format!("group {group:?}"))?;
            let earlier = retention::runs_of_earlier_jobs(&request.engine.db, selected[0])?;
            selected.retain(|run| !earlier.contains(&run.number));
        }
        RunSelection::Named(names) => {
            let by_id: HashMap<&str, &EngineRun> =
                all_runs.iter().map(|run| (&*run.id, *run)).collect();
            for name in names {
                let matches = match by_id.get(name.as_str()) {
                    Some(run) => vec![*run],
                    None => runs_with_label_or_prefix(&all_runs, name),
                };
                let is_ours = |run: &EngineRun| run.is_under(&request.session);
                let ours = only_ours(matches.into_iter(), is_ours, &format!("run {name:?}"))?;
                let count = ours.len();
                ensure!(count == 1, "{name:?} names {count} runs; give a whole id");
                selected.extend(ours);
            }
        }
    }
    selected.sort_by_key(|run| run.number);
    selected.dedup_by_key(|run| run.number);
    Ok(selected.into_iter().map(WaitedRun::from).collect())
}

fn runs_with_label_or_prefix<'a>(runs: &[&'a EngineRun], name: &str) -> Vec<&'a EngineRun> {
    let mut found = runs.to_vec();
    if runs.iter().any(|run| run.label.as_deref() == Some(name)) {
        found.retain(|run| run.label.as_deref() == Some(name));
    } else {
        found.retain(|run| !name.is_empty() && run.id.starts_with(name));
    }
    found
}

/// Fails if none of the runs is the caller's. The error then says which session has them.
fn only_ours<'a>(
    runs: impl Iterator<Item = &'a EngineRun>,
    is_ours: impl Fn(&EngineRun) -> bool,
    what: &str,
) -> Result<Vec<&'a EngineRun>> {
    let (ours, others): (Vec<&EngineRun>, Vec<&EngineRun>) = runs.partition(|run| is_ours(run));
    if !ours.is_empty() {
        return Ok(ours);
    }
    let Some(other) = others.last() else {
        bail!("there is no {what}");
    };
    match other.parent().strip_prefix(OUTSIDE_SESSION_PREFIX) {
        Some(name) => bail!(
            "{what} belongs to another session; add --session {}",
            shell::quote(name)
        ),
        None => bail!("{what} belongs to the session {}", other.parent()),
    }
}
