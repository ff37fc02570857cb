//! Runs swarms of sub-agents, on the state machine in `state`.
//!
//! There is no daemon, and all state is in the database. The process that changes the database (a
//! tool call, a supervisor or a remedy) also starts and kills the processes that the change needs.

mod backend;
mod child;
mod environment;
pub mod exact_json;
mod format;
pub mod mcp;
mod output_file;
mod plans;
mod reader;
mod recovery;
mod remedies;
mod retention;
mod rows;
mod rules;
mod run_events;
pub mod runtime;
mod settings;
mod source;
mod spec;
mod state;
mod store;
pub mod supervisor;
mod swarm_rows;
pub mod tools;
mod transition;
mod turn_file;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;

pub use environment::secret_values;
pub use format::{ensure_exists, has_store};
pub use retention::ReportedResult;
pub use runtime::{EngineRuntime, RUNTIME_NAME};
pub use settings::{CLAUDE_CLI, EngineSettings};
pub use source::SwarmStore;
pub use state::run::ResultText;

use crate::support::home::Home;
use crate::support::platform;

/// With this variable and `TOKEN_VARIABLE`, a command inside a child acts as that child's run.
pub const DIR_VARIABLE: &str = "UNSTRAND_SWARM_DIR";
pub const TOKEN_VARIABLE: &str = "UNSTRAND_TURN_TOKEN";
const RUN_VARIABLE: &str = "UNSTRAND_RUN_ID";
pub const CONFIG_VARIABLE: &str = "UNSTRAND_CONFIG";

/// The hidden subcommand `unstrand supervise DIR TOKEN`. Its stdin is the turn's locked file.
pub const SUPERVISE_COMMAND: &str = "supervise";

/// The path of this program. It is read once and early, because after an upgrade Linux would give
/// the path of the deleted file.
static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

pub fn default_dir(home: &Home) -> PathBuf {
    home.state.join("swarm")
}

/// One connection to a swarm's store, which can change it.
pub struct Engine {
    dir: PathBuf,
    /// The path of this program, which is also the supervisor.
    program: PathBuf,
    db: Connection,
}

impl Engine {
    pub fn open(dir: &Path) -> Result<Self> {
        let program = PROGRAM
            .clone()
            .context("cannot find unstrand's own program")?;
        // Each blocked call has a connection, and each run that starts has a file.
        platform::raise_open_file_limit();
        let db = format::open(dir)?;
        let dir = dir.canonicalize()?;
        Ok(Self { dir, program, db })
    }

    /// Opens another connection, for another thread.
    pub fn reopen(&self) -> Result<Self> {
        Self::open(&self.dir)
    }

    /// Waits a few seconds for the supervisors of runs that have just ended to exit.
    pub fn await_supervisors(&self) {
        wait_briefly_while(|| turn_file::any_supervised(&self.dir));
    }

    /// A supervisor may start its child just after a kill. It then kills the child, and only after
    /// that it unlocks the turn's file.
    fn await_supervisors_of(&self, tokens: &[String]) {
        wait_briefly_while(|| {
            tokens
                .iter()
                .any(|token| turn_file::is_supervised(&self.dir, token))
        });
    }
}

fn wait_briefly_while(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while condition() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
}
