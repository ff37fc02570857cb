//! Runs swarms of our own on the state machine in `state`.
//!
//! There is no daemon. The database is the only truth, and whoever changes it (a tool call, a
//! supervisor, the operator) also starts and stops the processes that the change calls for.

mod backend;
mod child;
mod format;
pub mod mcp;
mod plans;
mod rules;
pub mod runtime;
mod settings;
mod source;
mod spec;
mod state;
mod store;
pub mod supervisor;
pub mod tools;
mod turn_file;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

pub use runtime::{EngineRuntime, RUNTIME_NAME};
pub use settings::Settings;
pub use source::SwarmStore;
use store::Need;
use turn_file::Spool;

use crate::engine::state::lifecycle::{Exit, Swarm, TurnEnd};
use crate::support::clock;
use crate::support::home::Home;
use crate::support::platform::inspect::command_line;
use crate::support::platform::process_tree::{self, Tree};

/// The variables that make `unstrand call` act as a run.
pub const DIR_VARIABLE: &str = "UNSTRAND_SWARM_DIR";
pub const TOKEN_VARIABLE: &str = "UNSTRAND_TURN_TOKEN";
pub const CONFIG_VARIABLE: &str = "UNSTRAND_CONFIG";

/// Found once, and early: after an upgrade, Linux gives the name of the file that was deleted.
static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

pub fn default_dir(home: &Home) -> PathBuf {
    home.state.join("swarm")
}

pub fn has_store(dir: &Path) -> bool {
    dir.join(format::FILE).exists()
}

/// One connection to a swarm's store.
pub struct Engine {
    dir: PathBuf,
    /// This program, which is also the supervisor.
    program: PathBuf,
    db: Connection,
}

/// A committed turn that nobody supervises yet. Dropped, it is queued again by the next sweep.
struct Start {
    token: String,
    spool: Spool,
}

impl Engine {
    pub fn open(dir: &Path) -> Result<Self> {
        let program = PROGRAM
            .clone()
            .context("cannot find unstrand's own program")?;
        let db = format::open(dir)?;
        let dir = dir.canonicalize()?;
        Ok(Self { dir, program, db })
    }

    /// Another connection, for another thread.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self {
            db: format::open(&self.dir)?,
            dir: self.dir.clone(),
            program: self.program.clone(),
        })
    }

    /// Gives the supervisors of runs that have just ended a moment to leave.
    pub fn await_supervisors(&self) {
        let began = Instant::now();
        while turn_file::any_supervised(&self.dir) && began.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Makes one transition in one transaction, and starts the turns that it frees.
    fn change<T>(
        &self,
        root: &str,
        need: Need,
        act: impl FnOnce(&mut Swarm) -> Result<T>,
    ) -> Result<T> {
        let (value, starts) = self.commit(root, need, format::PATIENCE, act)?;
        self.launch(root, starts);
        Ok(value)
    }

    fn commit<T>(
        &self,
        root: &str,
        need: Need,
        patience: Duration,
        act: impl FnOnce(&mut Swarm) -> Result<T>,
    ) -> Result<(T, Vec<Start>)> {
        let transaction = self.begin(patience)?;
        format::check(&self.db)?;
        let before = store::load(&self.db, root, need, clock::now())?;
        let mut swarm = before.clone();
        let value = act(&mut swarm)?;
        let start = |token: String| {
            let spool = Spool::create(&self.dir, &token)?;
            anyhow::Ok(Start { token, spool })
        };
        let starts = swarm
            .advance()
            .into_iter()
            .map(start)
            .collect::<Result<_>>()?;
        store::save(&self.db, root, &before, &swarm)?;
        // Before the commit, so that no run is on record as ended while its processes live.
        self.end_processes(&swarm.stopped);
        transaction.commit()?;
        Ok((value, starts))
    }

    /// SQLite's own wait backs off to 100 ms, which would be most of a short run's life.
    fn begin(&self, patience: Duration) -> Result<Transaction<'_>> {
        let began = Instant::now();
        self.db.busy_timeout(Duration::ZERO)?;
        let transaction = loop {
            match Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate) {
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && began.elapsed() < patience =>
                {
                    let pause = began.elapsed() / 16 + Duration::from_micros(300);
                    std::thread::sleep(pause.min(Duration::from_millis(20)));
                }
                result => break result,
            }
        };
        self.db.busy_timeout(format::PATIENCE)?;
        transaction.context("cannot write to the swarm's store")
    }

    fn end_processes(&self, tokens: &[String]) {
        let tree = |token: &String| Tree {
            leader: turn_file::leader(&self.dir, token),
            variable: format!("{TOKEN_VARIABLE}={token}"),
        };
        // A run's children have supervisors of their own, which it may have started.
        let supervises = |pid| match command_line(pid).as_slice() {
            [_, word, _, _] => word == supervisor::WORD,
            _ => false,
        };
        process_tree::end(&tokens.iter().map(tree).collect::<Vec<_>>(), supervises);
    }

    fn launch(&self, root: &str, starts: impl IntoIterator<Item = Start>) {
        let mut starts: Vec<_> = starts.into_iter().collect();
        while let Some(Start { token, spool }) = (!starts.is_empty()).then(|| starts.remove(0)) {
            let launched = spool.file.try_clone().and_then(|lock| {
                let mut command = Command::new(&self.program);
                command
                    .arg(supervisor::WORD)
                    .arg(&self.dir)
                    .arg(&token)
                    .env_remove(TOKEN_VARIABLE)
                    .current_dir("/")
                    .stdin(lock)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null());
                process_tree::detach(command)
            });
            match launched {
                Ok(()) => {}
                // A shortage of memory or processes passes, and the next sweep queues the turn again.
                Err(error)
                    if !matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::PermissionDenied
                    ) =>
                {
                    tracing::warn!("cannot start a supervisor: {error}");
                }
                Err(error) => {
                    let cause = format!("cannot start {}: {error}", self.program.display());
                    let end = TurnEnd {
                        exit: Exit::Failed(cause),
                        ..TurnEnd::default()
                    };
                    starts.extend(self.end_turn(root, &token, end).unwrap_or_default());
                }
            }
        }
    }

    fn end_turn(&self, root: &str, token: &str, end: TurnEnd) -> Result<Vec<Start>> {
        // A timeout's kill comes before its commit, and whoever killed may not have lived to commit.
        let crashed = matches!(end.exit, Exit::Crashed(_));
        let need = Need {
            run: None,
            whole_queue: crashed,
        };
        let ((), starts) = self.commit(root, need, format::PATIENCE, |swarm| {
            if crashed {
                swarm.expire(&|token| turn_file::said(&self.dir, token));
            }
            swarm.end_turn(token, end);
            Ok(())
        })?;
        Ok(starts)
    }

    /// Settles the turns that lost their supervisor and the runs that are out of time, under every
    /// outside parent. It writes only if there are any. What it cannot do is left to the next sweep.
    fn sweep(&self, patience: Duration) {
        let now = clock::now();
        let mut roots = store::live(&self.db).unwrap_or_default();
        roots.retain(|run| {
            run.deadline.is_some_and(|deadline| deadline <= now)
                || run
                    .token
                    .as_ref()
                    .is_some_and(|token| !turn_file::is_supervised(&self.dir, token))
        });
        roots.dedup_by(|one, other| one.root == other.root);
        let everything = Need {
            run: None,
            whole_queue: true,
        };
        for store::Live { root, .. } in roots {
            let settled = self.commit(&root, everything, patience, |swarm| {
                let tokens: Vec<_> = swarm.jobs.iter().filter_map(|job| job.token()).collect();
                tokens.iter().for_each(|token| self.recover(swarm, token));
                swarm.expire(&|token| turn_file::said(&self.dir, token));
                Ok(())
            });
            match settled {
                Ok(((), starts)) => self.launch(&root, starts),
                Err(error) => tracing::warn!("cannot settle the runs of {root}: {error:#}"),
            }
        }
    }

    /// Ends a turn, if its supervisor is dead, with whatever that left on file.
    fn recover(&self, swarm: &mut Swarm, token: &str) {
        if !turn_file::is_supervised(&self.dir, token) {
            swarm.stopped.push(token.into());
            swarm.end_turn(token, turn_file::salvage(&self.dir, token));
        }
    }
}

/// The run that a turn's token belongs to.
fn run_of_token(token: &str) -> &str {
    token.rsplit_once('.').map_or(token, |(id, _)| id)
}
