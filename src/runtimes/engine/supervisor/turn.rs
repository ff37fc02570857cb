//! Starts a turn's child, and serves its pipes until its output ends or it must be killed.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;

use super::Supervisor;
use crate::runtimes::engine::backend::{self, ChildProtocol, ChildStatus, EventText, TurnInput};
use crate::runtimes::engine::child::ChildProcess;
use crate::runtimes::engine::environment::Environment;
use crate::runtimes::engine::output_file::OutputFile;
use crate::runtimes::engine::spec::RunSpec;
use crate::runtimes::engine::state::inbox::InboxEventState;
use crate::runtimes::engine::state::lifecycle::{TurnEnd, TurnExit};
use crate::runtimes::engine::state::run::{EngineRun, MAX_RESULT_BYTES};
use crate::runtimes::engine::turn_file::{OutputKind, SAMPLE_BYTES, TurnFile, TurnLine};
use crate::runtimes::engine::{
    CONFIG_VARIABLE, DIR_VARIABLE, Engine, RUN_VARIABLE, TOKEN_VARIABLE, has_store, store,
};
use crate::support::platform;
use crate::support::platform::process_mark::ProcessMark;
use crate::support::platform::process_tree::Leader;

/// How often the supervisor checks its run for a kill, a yield or an event to steer.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a child has to exit after its turn is over.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a `structured_output` call that is still running when the child exits.
const LATE_CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// After a command has exited, a filter such as `tee` may still be writing its result. If stdout
/// stays open and silent for this long, the result may be incomplete, and the turn fails.
const OPEN_STDOUT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait after the exit for output that is not the result.
const OTHER_OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
/// An error quotes this many bytes from the end of stderr.
const STDERR_TAIL_BYTES: usize = 2000;

struct RunningTurn<'a> {
    supervisor: &'a Supervisor,
    token: &'a str,
    file: &'a mut TurnFile,
    run: EngineRun,
    child: ChildProcess,
    protocol: Box<dyn ChildProtocol>,
    /// The numbers of the events that were steered into this turn.
    steered: Vec<i64>,
    output: OutputFile,
    stderr_tail: String,
    exited_at: Option<Instant>,
    last_stdout_at: Instant,
    /// The version of the store when the run was last read.
    data_version: Option<i64>,
}

pub(super) fn run_child(
    supervisor: &Supervisor,
    run: EngineRun,
    token: &str,
    file: &mut TurnFile,
) -> Result<TurnEnd> {
    let inbox = if run.turns == 0 {
        Vec::new()
    } else {
        read_events(&supervisor.engine, &run, InboxEventState::Reading, &[])?
    };
    let (mut command, protocol) = prepare(&supervisor.engine, &run, &inbox, token)?;
    ProcessMark::new(&run.id, Some(token)).apply();
    let child = ChildProcess::start(&mut command)
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let leader = Leader::of(child.id());
    _ = file.append(&TurnLine::Child(leader));
    for event in inbox {
        file.record_event(&event.text);
    }

    let mut turn = RunningTurn {
        supervisor,
        token,
        file,
        run,
        child,
        protocol,
        steered: Vec::new(),
        output: OutputFile::new(&supervisor.engine.dir, token),
        stderr_tail: String::new(),
        exited_at: None,
        last_stdout_at: Instant::now(),
        data_version: None,
    };
    let exit = turn.serve_child();
    let was_stopped = matches!(exit, Err(_) | Ok(TurnExit::SupervisorLost))
        || matches!(supervisor.run_of_turn(token), Ok(None));
    if was_stopped || turn.child.exit_status().is_none() || turn.waits_for_stdout() {
        supervisor.engine.kill_processes(&[token.into()], &[]);
    } else {
        turn.wait_for_late_call(leader);
    }
    leader.kill_group();
    turn.child.wait()?;
    turn.finish(exit?)
}

fn prepare(
    engine: &Engine,
    run: &EngineRun,
    inbox: &[EventText],
    token: &str,
) -> Result<(Command, Box<dyn ChildProtocol>)> {
    let spec = store::spec(&engine.db, run)?;
    ensure!(
        spec.directory.is_dir(),
        "its directory {} is gone",
        spec.directory.display()
    );
    let mut environment = Environment::load(&engine.dir, &run.id, &spec)?;
    if let Some(folder) = engine.program.parent() {
        environment.add_to_path(folder);
    }
    // The supervisor's own files get their modes explicitly, so only the child feels this.
    if let Some(umask) = spec.umask {
        rustix::process::umask(Mode::from_bits_truncate(umask as _));
    }
    let (mut command, protocol) = backend::prepare(&TurnInput {
        environment: &environment,
        dir: &engine.dir,
        run,
        spec: &spec,
        inbox,
        program: &engine.program,
    })?;
    command.current_dir(&spec.directory);
    // The spawner's `PWD` is wrong if the spawn has named another directory.
    let inherited = command.get_envs().find(|(name, _)| *name == "PWD");
    let inherited = inherited.and_then(|(_, value)| std::fs::canonicalize(value?).ok());
    if inherited.is_some() && inherited != std::fs::canonicalize(&spec.directory).ok() {
        command.env("PWD", &spec.directory);
    }
    set_environment(&mut command, engine, run, &spec, token);
    Ok((command, protocol))
}

/// Sets the variables that make `unstrand` commands in the child act as its run.
fn set_environment(
    command: &mut Command,
    engine: &Engine,
    run: &EngineRun,
    spec: &RunSpec,
    token: &str,
) {
    command
        .env(DIR_VARIABLE, &engine.dir)
        .env(TOKEN_VARIABLE, token)
        .env(RUN_VARIABLE, &*run.id)
        .env("UNSTRAND_TURN", (run.turns + 1).to_string())
        .env("UNSTRAND_BIN", &engine.program);
    match &spec.config {
        Some(file) => command.env(CONFIG_VARIABLE, file),
        None => command.env_remove(CONFIG_VARIABLE),
    };
}

/// Reads the run's events that are in this state, except those with a number in `except`.
fn read_events(
    engine: &Engine,
    run: &EngineRun,
    state: InboxEventState,
    except: &[i64],
) -> Result<Vec<EventText>> {
    let mut texts = Vec::new();
    for event in store::events_for(&engine.db, &run.root(), &run.session())? {
        let number = event.number;
        if event.state == state
            && !except.contains(&number)
            && let Some(text) = store::event_text(&engine.db, number)?
        {
            texts.push(EventText { number, text });
        }
    }
    Ok(texts)
}

impl RunningTurn<'_> {
    /// Returns when the child has exited and its output has ended, or when it must be killed.
    fn serve_child(&mut self) -> Result<TurnExit> {
        let mut last_check = Instant::now();
        let mut over_since: Option<Instant> = None;
        loop {
            let input = self.protocol.take_input();
            self.child.write(input, self.protocol.accepts_input());
            self.child
                .wait_for_io(&self.supervisor.child_exited, CHECK_INTERVAL)?;

            // The status is taken before the read, so that the read gets the last output too.
            let status = self.child.exit_status();
            self.read_output()?;
            if let Some(exit) = status.and_then(|status| self.exit_once_output_has_ended(status)) {
                return Ok(exit);
            }
            if self.supervisor.is_told_to_stop() {
                return Ok(TurnExit::SupervisorLost);
            }
            if last_check.elapsed() >= CHECK_INTERVAL {
                last_check = Instant::now();
                if !self.is_still_wanted()? {
                    return Ok(TurnExit::SupervisorLost);
                }
            }
            if self.protocol.status() == ChildStatus::MustBeKilled {
                return Ok(TurnExit::Success);
            }
            if !self.is_over() {
                over_since = None;
            } else if over_since.get_or_insert_with(Instant::now).elapsed() >= EXIT_TIMEOUT {
                return Ok(TurnExit::Success);
            }
        }
    }

    /// A command's turn is over when it yields. Claude Code itself says when its turn is over.
    fn is_over(&self) -> bool {
        let has_yielded = self.run.turn().is_some_and(|turn| turn.yielded.is_some());
        self.protocol.status() == ChildStatus::Done || (has_yielded && !self.run.is_claude)
    }

    /// Claude Code's result is one event, which it has written before it exits.
    fn waits_for_stdout(&self) -> bool {
        !self.run.is_claude && self.child.stdout.is_open()
    }

    fn exit_once_output_has_ended(&mut self, status: ExitStatus) -> Option<TurnExit> {
        let exited_at = *self.exited_at.get_or_insert_with(Instant::now);
        if self.waits_for_stdout() && status.success() && self.run.structured.is_none() {
            let silent_for = exited_at.max(self.last_stdout_at).elapsed();
            return (silent_for >= OPEN_STDOUT_TIMEOUT).then(|| {
                TurnExit::Failed(format!(
                    "exited, but a process that it left kept stdout open and silent for {} s; \
                 wait for that process, or redirect its output",
                    OPEN_STDOUT_TIMEOUT.as_secs()
                ))
            });
        }
        let may_write_more =
            self.waits_for_stdout() || (!self.run.is_claude && self.child.stderr.is_open());
        if may_write_more && exited_at.elapsed() < OTHER_OUTPUT_TIMEOUT {
            return None;
        }
        Some(exit_from_status(status, &self.stderr_tail))
    }

    fn finish(mut self, exit: TurnExit) -> Result<TurnEnd> {
        self.file.record_end_of_stderr(&self.stderr_tail);
        let mut end = self.protocol.finish(exit);
        if !self.run.is_claude || end.result.text.len() > MAX_RESULT_BYTES {
            self.output.write(end.result.text.as_bytes())?;
            end.result = self.output.finish()?;
        }
        Ok(end)
    }

    fn read_output(&mut self) -> Result<()> {
        let bytes = self.child.stdout.read();
        // The log has only samples of a long output, and decoding all of a binary one is slow.
        let logged_bytes = if self.output.is_long() {
            bytes.len().min(SAMPLE_BYTES)
        } else {
            bytes.len()
        };
        let stdout = self.child.stdout.decode(&bytes[..logged_bytes]);
        if !self.run.is_claude && !bytes.is_empty() {
            self.last_stdout_at = Instant::now();
            self.output.write(&bytes)?;
        }
        self.protocol.read_stdout(&stdout, self.file);
        let bytes = self.child.stderr.read();
        let stderr = self.child.stderr.decode(&bytes);
        self.file.record_printed(OutputKind::Stderr, &stderr);
        self.stderr_tail += &stderr;
        let excess = self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES);
        self.stderr_tail
            .drain(..self.stderr_tail.ceil_char_boundary(excess));
        Ok(())
    }

    /// Returns false if the turn has ended in the store, as it has after a kill or a timeout.
    fn is_still_wanted(&mut self) -> Result<bool> {
        let engine = &self.supervisor.engine;
        if self.run.is_overdue(platform::uptime()) || self.supervisor.recovery_is_due() {
            ensure!(has_store(&engine.dir), "the swarm's store was deleted");
            self.supervisor.recover_runs(CHECK_INTERVAL);
            // A connection's own commits do not change the version that it sees.
            self.data_version = None;
        }
        let version = store::data_version(&engine.db).ok();
        if version == self.data_version {
            return Ok(true);
        }
        self.data_version = version;
        match self.supervisor.run_of_turn(self.token) {
            Ok(Some(run)) => {
                self.run = run;
                self.steer_new_events();
                Ok(true)
            }
            Ok(None) => Ok(false),
            // The store may be readable again soon, so the child goes on.
            Err(_) => Ok(true),
        }
    }

    fn steer_new_events(&mut self) {
        if !self.run.accepts_steering() || !self.protocol.accepts_input() {
            return;
        }
        let engine = &self.supervisor.engine;
        let events = read_events(engine, &self.run, InboxEventState::Queued, &self.steered);
        // After an error the events stay in the inbox, and a later check or turn gets them.
        for event in events.unwrap_or_default() {
            self.protocol.steer(&event);
            self.file.record_event(&event.text);
            self.steered.push(event.number);
        }
    }

    fn wait_for_late_call(&self, leader: Leader) {
        let deadline = Instant::now() + LATE_CALL_TIMEOUT;
        let lacks_result = || {
            let run = self.supervisor.run_of_turn(self.token).ok().flatten();
            run.is_some_and(|run| run.structured.is_none())
        };
        while self.run.schema().is_some()
            && leader.group_is_alive()
            && Instant::now() < deadline
            && lacks_result()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn exit_from_status(status: ExitStatus, stderr: &str) -> TurnExit {
    let details = match stderr.trim() {
        "" => String::new(),
        stderr => format!(": {stderr}"),
    };
    match status.code() {
        Some(0) => TurnExit::Success,
        Some(code) => TurnExit::Failed(format!("exited with status {code}{details}")),
        None => {
            let signal = status.signal().unwrap_or_default();
            let name = signal_hook::low_level::signal_name(signal).unwrap_or("unnamed");
            TurnExit::Crashed(format!("was killed by signal {signal} ({name}){details}"))
        }
    }
}
