//! Starts a turn's child, and serves its pipes until it exits or must be killed.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Supervisor;
use crate::runtimes::engine::backend::{self, ChildProtocol, ChildStatus, EventText, TurnInput};
use crate::runtimes::engine::child::ChildProcess;
use crate::runtimes::engine::spec::RunSpec;
use crate::runtimes::engine::state::inbox::InboxEventState;
use crate::runtimes::engine::state::lifecycle::{TurnEnd, TurnExit};
use crate::runtimes::engine::state::run::EngineRun;
use crate::runtimes::engine::turn_file::{OutputKind, TurnFile, TurnLine};
use crate::runtimes::engine::{
    CONFIG_VARIABLE, DIR_VARIABLE, Engine, TOKEN_VARIABLE, has_store, store,
};
use crate::support::clock;
use crate::support::platform::process_tree::Leader;

/// How often the supervisor checks its run for a kill, a yield or an event to steer.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a child has to exit after its turn is over.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a `structured_output` call that is still running when the child exits.
const LATE_CALL_TIMEOUT: Duration = Duration::from_secs(2);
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
    stderr_tail: String,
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
    let child = ChildProcess::start(&mut command)
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let leader = Leader::of(child.process.id());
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
        stderr_tail: String::new(),
        data_version: None,
    };
    let exit = turn.serve_child();
    if turn.child.process.try_wait()?.is_none() {
        supervisor.engine.kill_processes(&[token.into()]);
    } else {
        turn.wait_for_late_call(leader);
    }
    leader.kill_group();
    turn.child.process.wait()?;
    Ok(turn.protocol.finish(exit?))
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
    let (mut command, protocol) = backend::prepare(&TurnInput {
        run,
        spec: &spec,
        inbox,
        program: &engine.program,
    })?;
    command.current_dir(&spec.directory);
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
        .env("UNSTRAND_RUN_ID", &*run.id)
        .env("UNSTRAND_TURN", (run.turns + 1).to_string())
        .env("UNSTRAND_BIN", &engine.program);
    match &spec.config {
        Some(file) => command.env(CONFIG_VARIABLE, file),
        None => command.env_remove(CONFIG_VARIABLE),
    };
    engine.add_program_to_path(command);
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
    /// Returns when the child has exited, or when it must be killed.
    fn serve_child(&mut self) -> Result<TurnExit> {
        let mut last_check = Instant::now();
        let mut over_since: Option<Instant> = None;
        loop {
            let input = self.protocol.take_input();
            self.child.write(input, self.protocol.accepts_input());
            (self.child).wait_for_io(&self.supervisor.child_exited, CHECK_INTERVAL)?;

            // The status is taken before the read, so that the read gets the last output too.
            let status = self.child.process.try_wait()?;
            self.read_output();
            if let Some(status) = status {
                return Ok(exit_from_status(status, &self.stderr_tail));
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
        self.protocol.status() == ChildStatus::Done || (has_yielded && !self.run.can_be_steered)
    }

    fn read_output(&mut self) {
        let stdout = self.child.stdout.read();
        self.protocol.read_stdout(&stdout, self.file);
        let stderr = self.child.stderr.read();
        self.file.record_output(OutputKind::Stderr, &stderr);
        self.stderr_tail += &stderr;
        let excess = self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES);
        self.stderr_tail
            .drain(..self.stderr_tail.ceil_char_boundary(excess));
    }

    /// Returns false if the turn has ended in the store, as it has after a kill or a timeout.
    fn is_still_wanted(&mut self) -> Result<bool> {
        let engine = &self.supervisor.engine;
        if self.run.is_overdue(clock::now()) || self.supervisor.recovery_is_due() {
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
