//! Makes the calls of the direct route: signals, a program's own commands, and its own requests.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::job::RemedyJob;
use super::{editing, outcome};
use crate::model::plan::{Call, CallError, CommandCall, Effect, SignalCall, Step};
use crate::model::{Id, Report, Run};
use crate::monitor;
use crate::present::plan_text;
use crate::source::{LocalSource, OwnRecords, processes};
use crate::support::clock::{self, Clock, Millis};
use crate::support::platform::process_tree;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// An error quotes this much of the end of what a command printed.
const QUOTED_BYTES: u64 = 400;
/// A process whose turn has had its effect gets this long to exit.
const EXIT_WAIT: Duration = Duration::from_secs(5);

/// `before` journals each call, which is made only if that succeeds. A command is waited for until
/// the step's effect is seen, or until `keep_waiting` returns false.
pub fn perform(
    job: &mut RemedyJob,
    step: &Step,
    report: &Report,
    before: &mut dyn FnMut(&mut RemedyJob, &str) -> Result<()>,
    keep_waiting: &dyn Fn() -> bool,
) -> Result<()> {
    let source = job.source;
    let began_at = clock::now();
    for call in &step.calls {
        if let Call::Command(command) = call {
            ensure_startable(command).map_err(declined)?;
        }
    }
    // The mark comes first, so that no watcher takes the kill for a crash.
    if let Some(records) = source
        .store()
        .own_records()
        .filter(|_| step.stops_runs_directly())
    {
        records.mark_killed(step.killed_ids()).map_err(declined)?;
    }
    for call in &step.calls {
        let what = plan_text::direct_call(call);
        before(
            job,
            &what.context("this call needs a gateway or the engine")?,
        )?;
        let sent = sent_results(source, step).filter(|_| call.message().is_some());
        match call {
            Call::Signal(signal) => terminate(signal)?,
            Call::Command(command) => {
                let started = StartedCommand::start(command)?;
                if let Some((records, ids)) = sent.filter(|_| command.runs_turn)
                    && let Some(process) = processes::identify(started.pid)
                {
                    records.mark_sent_by(ids, process)?;
                }
                let outcome = started.wait(keep_waiting, &|| has_effect(source, step, began_at));
                if let Some((records, ids)) = sent.filter(|_| !command.runs_turn)
                    && !matches!(outcome, Err(CallError::Failed(_)))
                    && let Some(index) = report.index_of(&step.intent.id)
                    && let Some(session) = report.session_of(index)
                {
                    records.mark_sent_to(ids, report.run(session))?;
                }
                outcome?;
            }
            Call::Native(native) => {
                let outcome = source.operator()?.make_native_call(native);
                let error = outcome
                    .as_ref()
                    .err()
                    .and_then(|error| error.downcast_ref());
                let mut runs = report.rows.iter().map(|row| &*row.run);
                if let Some((records, ids)) = sent
                    && !matches!(error, Some(CallError::Declined(_)))
                    && let Some(session) = runs.find(|run| run.session == native.session)
                {
                    records.mark_sent_to(ids, session)?;
                }
                outcome?;
            }
            Call::Dismiss { runs } => {
                let records = source.store().own_records();
                let records = records.context("this runtime's findings cannot be dismissed")?;
                records.dismiss(runs).map_err(declined)?;
            }
            Call::Edit { edits } => {
                editing::edit_before_calls(job, step, report, edits).map_err(declined)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Takes back the mark of each run that the step was to kill, and that still runs.
pub fn unmark_survivors(source: &LocalSource, step: &Step) -> Result<()> {
    let Some(records) = source.store().own_records() else {
        return Ok(());
    };
    let report = monitor::read(source, Clock::System)?;
    let survivors: Vec<&Id> = step
        .killed_ids()
        .filter(|id| report.find(id).is_some_and(Run::is_live))
        .collect();
    records.unmark_killed(&survivors)
}

/// The runs whose results the step sends, and the records that keep those from being sent twice.
fn sent_results<'a>(source: &'a LocalSource, step: &'a Step) -> Option<(&'a OwnRecords, &'a [Id])> {
    match &step.effect {
        Effect::ParentHasResults { ids } => Some((source.store().own_records()?, ids)),
        _ => None,
    }
}

fn declined(error: anyhow::Error) -> CallError {
    CallError::Declined(format!("nothing was done: {error:#}"))
}

fn has_effect(source: &LocalSource, step: &Step, since: Millis) -> bool {
    let report = monitor::read(source, Clock::System);
    report.is_ok_and(|report| outcome::look_for(source, &step.effect, &report, since).is_some())
}

/// This is checked before a step's first call, so that no step stops halfway for such a cause.
fn ensure_startable(command: &CommandCall) -> Result<()> {
    if let Some(folder) = &command.folder {
        ensure!(
            Path::new(folder).is_dir(),
            "the session's folder {folder} is gone; resume the session yourself from its new folder, and paste what `unstrand show --result` prints"
        );
    }
    let program = command.argv.first().context("the command is empty")?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    ensure!(
        std::env::split_paths(&path).any(|folder| folder.join(program).is_file()),
        "`{program}` is not in PATH"
    );
    Ok(())
}

/// A process that has ended meanwhile needs no signal.
fn terminate(signal: &SignalCall) -> Result<(), CallError> {
    let pid = signal.process.pid;
    if !processes::is_running(signal.process) {
        return Ok(());
    }
    let sent = if signal.whole_tree {
        process_tree::terminate_tree(pid)
    } else {
        process_tree::terminate(pid)
    };
    match sent {
        // An earlier call of the same step can end the process at any moment.
        Err(error) if processes::is_running(signal.process) => Err(CallError::Declined(format!(
            "cannot signal process {pid}: {error}"
        ))),
        _ => Ok(()),
    }
}

struct StartedCommand<'a> {
    call: &'a CommandCall,
    pid: u32,
    exit: Receiver<ExitStatus>,
    /// A file with no name, because a pipe would break when unstrand exits before the command.
    output: File,
}

impl<'a> StartedCommand<'a> {
    fn start(call: &'a CommandCall) -> Result<Self> {
        let (program, arguments) = call.argv.split_first().context("the command is empty")?;
        let folder = call
            .folder
            .as_ref()
            .map(PathBuf::from)
            .or(std::env::home_dir());
        let folder = folder.context("cannot find the home directory")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("PWD", &folder)
            .current_dir(folder);
        for (name, value) in &call.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut input = tempfile::tempfile()?;
        match &call.message {
            Some(message) if call.reads_stdin => input.write_all(message.as_str().as_bytes())?,
            Some(message) => _ = command.arg(message.as_str()),
            None => {}
        }
        input.rewind()?;
        let output = tempfile::tempfile()?;
        command.stdin(input);
        command
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let (pid, exit) =
            process_tree::detach(command).with_context(|| format!("cannot start `{program}`"))?;
        Ok(Self {
            call,
            pid,
            exit,
            output,
        })
    }

    fn wait(
        &self,
        keep_waiting: &dyn Fn() -> bool,
        is_done: &dyn Fn() -> bool,
    ) -> Result<(), CallError> {
        let command = self.call.describe();
        loop {
            let exit = self.exit.recv_timeout(POLL_INTERVAL);
            match exit {
                Ok(status) if status.success() && !self.call.runs_turn => return Ok(()),
                _ if is_done() => {
                    // While the turn's process ends, it would block the next remedy on its home.
                    if exit.is_err() && self.call.runs_turn {
                        _ = self.exit.recv_timeout(EXIT_WAIT);
                    }
                    return Ok(());
                }
                Ok(status) => {
                    let printed = self.last_output();
                    let why = format!("`{command}` ended without the effect ({status}): {printed}");
                    return Err(CallError::Failed(why));
                }
                Err(RecvTimeoutError::Timeout) if keep_waiting() => {}
                Err(_) => {
                    let why = format!("`{command}` is still at work, and goes on without unstrand");
                    return Err(CallError::Unfinished(why));
                }
            }
        }
    }

    fn last_output(&self) -> String {
        let length = self.output.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; length.min(QUOTED_BYTES) as usize];
        let start = length.saturating_sub(QUOTED_BYTES);
        match self.output.read_exact_at(&mut bytes, start) {
            Ok(()) if length > 0 => String::from_utf8_lossy(&bytes).trim().into(),
            _ => "it printed nothing".into(),
        }
    }
}
