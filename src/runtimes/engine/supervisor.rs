//! The supervisor is a small process. It runs one turn, and stores how the turn ended. If that
//! frees a slot, it goes on with the next turn.

mod turn;

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::state::lifecycle::TurnEnd;
use super::state::run::{EngineRun, run_id_of_token};
use super::transition::PendingTurn;
use super::turn_file::{TurnFile, TurnLine};
use super::{Engine, ensure_exists, has_store, output_file, store};
use crate::support::platform::process_tree::{self, Leader};

/// How often a supervisor looks for other supervisors that have died.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(1);
/// How long one attempt to store a turn's end waits for a locked database.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

struct Supervisor {
    engine: Engine,
    /// The socket becomes readable when a child exits.
    child_exited: UnixStream,
    told_to_stop: Arc<AtomicBool>,
    last_recovery: Cell<Instant>,
}

pub fn supervise(dir: &Path, token: String) -> Result<()> {
    ensure_exists(dir)?;
    let stdin = std::io::stdin().as_fd().try_clone_to_owned()?;
    let file = TurnFile::from_empty(File::from(stdin));
    // A process that leaves its group and its parent can then still be found by a kill.
    process_tree::adopt_orphans()?;
    let supervisor = Supervisor::new(dir)?;
    let mut next = Some(PendingTurn { token, file });
    while let Some(turn) = next {
        next = supervisor.run_turn(turn)?;
    }
    Ok(())
}

impl Supervisor {
    fn new(dir: &Path) -> Result<Self> {
        let (child_exited, signal_writer) = UnixStream::pair()?;
        child_exited.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(SIGCHLD, signal_writer)?;
        let told_to_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&told_to_stop))?;
        }
        Ok(Self {
            engine: Engine::open(dir)?,
            child_exited,
            told_to_stop,
            last_recovery: Cell::new(Instant::now()),
        })
    }

    /// Returns the turn that this supervisor runs next, if there is one.
    fn run_turn(&self, turn: PendingTurn) -> Result<Option<PendingTurn>> {
        let PendingTurn { token, mut file } = turn;
        let Some(run) = self.run_of_turn(&token)? else {
            return Ok(None);
        };
        self.keep_trying(&format!("start turn {token}"), &mut file, |file| {
            file.append(&TurnLine::Starting)
        })?;
        _ = file.append(&TurnLine::Supervisor(Leader::of(std::process::id())));
        let end = turn::run_child(self, run, &token, &mut file)
            .unwrap_or_else(|error| TurnEnd::failed(format!("{error:#}")));

        // If this process dies before the commit, recovery reads the end from the file.
        _ = file.record_end(&end);
        // If this supervisor was told to stop, it must not start others. So it leaves the commit to
        // the next tool call.
        if self.must_exit(&file) {
            return Ok(None);
        }
        let what = format!("store the result of turn {token}");
        let mut turns = self.keep_trying(&what, &mut file, |file| {
            let committed = self.engine.end_turn(&token, end.clone(), COMMIT_TIMEOUT);
            committed.inspect_err(|_| _ = file.record_end(&end))
        })?;
        if let Err(error) = self.remove_copies(&token, &mut file, &end) {
            tracing::warn!("cannot shorten the files of turn {token}: {error:#}");
        }

        // A kill ends all of a supervisor's children, so one that has any takes no other turn.
        let has_children = process_tree::reap_children(|_, _| {});
        let own_turn = if turns.len() == 1 && !has_children {
            turns.pop()
        } else {
            None
        };
        self.engine.start_supervisors(turns);
        if own_turn.is_none() || self.recovery_is_due() {
            self.recover_runs(RECOVERY_INTERVAL);
        }
        Ok(own_turn)
    }

    /// The run may have been killed meanwhile, so only the stored result shows which files it needs.
    fn remove_copies(&self, token: &str, file: &mut TurnFile, end: &TurnEnd) -> Result<()> {
        let stored = store::summary(&self.engine.db, run_id_of_token(token))?;
        let goes_on = stored
            .as_ref()
            .is_some_and(|stored| !stored.run.is_finished());
        // The next turn replaces the result, and the log does not have all of a long output.
        if goes_on && end.result.truncated {
            let path = output_file::path(&self.engine.dir, token);
            return file.append_note(&format!(
                "This turn's whole stdout is in {}.",
                path.display()
            ));
        } else if goes_on {
            output_file::remove(&self.engine.dir, token);
            return Ok(());
        }
        if stored.is_none_or(|stored| output_file::token_of(&stored.run.result) != Some(token)) {
            output_file::remove(&self.engine.dir, token);
        }
        file.remove_copies_of(end)
    }

    /// Repeats a write until it works, because a full disk or a locked database is usually
    /// temporary. The turn's file stays locked meanwhile, so no other process treats the turn as
    /// lost.
    fn keep_trying<T>(
        &self,
        what: &str,
        file: &mut TurnFile,
        mut write: impl FnMut(&mut TurnFile) -> Result<T>,
    ) -> Result<T> {
        let mut last_cause: Option<String> = None;
        loop {
            match write(file) {
                Ok(value) => {
                    // A full disk may have prevented the earlier warning from being logged, so the
                    // cause is repeated.
                    if let Some(cause) = last_cause {
                        tracing::warn!("could {what} after a delay, whose cause was: {cause}");
                    }
                    return Ok(value);
                }
                Err(error) if self.must_exit(file) => {
                    return Err(error).with_context(|| format!("cannot {what}"));
                }
                Err(error) => {
                    let cause = format!("{error:#}");
                    if last_cause.as_ref() != Some(&cause) {
                        tracing::warn!("cannot {what} yet, and will try again: {cause}");
                    }
                    last_cause = Some(cause);
                }
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    fn is_told_to_stop(&self) -> bool {
        self.told_to_stop.load(Ordering::Relaxed)
    }

    fn must_exit(&self, file: &TurnFile) -> bool {
        self.is_told_to_stop() || file.is_deleted() || !has_store(&self.engine.dir)
    }

    fn recovery_is_due(&self) -> bool {
        self.last_recovery.get().elapsed() >= RECOVERY_INTERVAL
    }

    fn recover_runs(&self, busy_timeout: Duration) {
        self.engine.recover_runs(busy_timeout);
        self.last_recovery.set(Instant::now());
    }

    /// Reads the run that a turn belongs to. Returns `None` once the turn has ended.
    fn run_of_turn(&self, token: &str) -> Result<Option<EngineRun>> {
        let run = store::run(&self.engine.db, run_id_of_token(token))?;
        Ok(run.filter(|run| run.token().as_deref() == Some(token)))
    }
}
