//! The tools, with OpenClaw's names, arguments and reply shapes. MCP and `call` both come here.

mod arguments;
mod catalog;
mod inbox;
mod spawn;
mod subagents;
mod wait;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use arguments::Fields;
pub use catalog::Tool;
pub use inbox::Receipt;

use super::store::{self, Need};
use super::{Engine, Settings, run_of_token};
use crate::engine::state::run::Job;
use crate::model::Id;

/// The most that one call's arguments may take as JSON.
pub const MAX_ARGUMENT_BYTES: u64 = 4 << 20;
/// How often a blocked call looks for a commit, and for dead supervisors.
const POLL: Duration = Duration::from_millis(10);
const SWEEP: Duration = Duration::from_millis(250);

/// Who calls, and what a spawn of theirs gets.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub settings: Settings,
    /// The file that they came from, if it was named.
    pub config: Option<PathBuf>,
    /// The words after `--`, which may be none.
    pub command: Vec<String>,
    pub directory: PathBuf,
}

#[derive(Clone)]
pub enum Caller {
    Outside(Id),
    /// A run, by the token of its turn.
    Turn(String),
}

impl Caller {
    pub fn outside(name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty() && name.len() <= 4096 && !name.contains(char::is_control),
            "a session's name is 1 to 4096 bytes with no control characters; give one with --session"
        );
        Ok(Self::Outside(format!("session:{name}").into()))
    }
}

#[derive(Default)]
pub struct Reply {
    pub body: Value,
    pub is_error: bool,
    /// The caller's turn is over.
    pub ends_turn: bool,
    /// To be acknowledged once the caller has the body.
    pub receipt: Option<Receipt>,
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

/// A refusal that no other arguments would lift.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Forbidden(String);

impl Reply {
    pub fn error(error: &anyhow::Error) -> Self {
        let status = if error.is::<Forbidden>() {
            "forbidden"
        } else {
            "error"
        };
        Self {
            is_error: true,
            ..json!({"status": status, "error": format!("{error:#}")}).into()
        }
    }

    fn ending_turn(body: Value) -> Self {
        Self {
            ends_turn: true,
            ..body.into()
        }
    }
}

/// One call in progress.
struct Call<'a> {
    engine: &'a Engine,
    client: &'a Client,
    /// The calling run, as it was when the call came.
    job: Option<Job>,
    session: Id,
    root: Id,
    cancelled: &'a dyn Fn() -> bool,
}

impl Engine {
    pub fn tools(&self, client: &Client) -> Result<Vec<Tool>> {
        Ok(catalog::offered(self.calling_job(client)?.as_ref()))
    }

    /// A blocked call gives up soon after `cancelled` turns true.
    pub fn call(
        &self,
        client: &Client,
        tool: &str,
        arguments: Value,
        cancelled: &dyn Fn() -> bool,
    ) -> Reply {
        let replied = || {
            self.sweep(SWEEP);
            let job = self.calling_job(client)?;
            let (session, root) = match (&job, &client.caller) {
                (Some(job), _) => (job.session(), job.root()),
                (None, Caller::Outside(session)) => (session.clone(), session.clone()),
                (None, Caller::Turn(token)) => bail!("there is no run {}", run_of_token(token)),
            };
            let call = Call {
                engine: self,
                client,
                job,
                session,
                root,
                cancelled,
            };
            let fields = Fields::new(arguments)?;
            match tool.strip_prefix("mcp__unstrand__").unwrap_or(tool) {
                "sessions_spawn" => call.spawn(fields),
                "agents_wait" => call.wait(fields),
                "subagents" => call.subagents(fields),
                "sessions_send" => call.send(fields),
                "sessions_yield" => call.yield_turn(fields),
                "structured_output" => call.structured_output(fields),
                _ => bail!(
                    "there is no such tool; there are: {}",
                    catalog::NAMES.join(", ")
                ),
            }
        };
        replied().unwrap_or_else(|error| Reply::error(&error))
    }

    fn calling_job(&self, client: &Client) -> Result<Option<Job>> {
        match &client.caller {
            Caller::Turn(token) => store::job(&self.db, run_of_token(token)),
            Caller::Outside(_) => Ok(None),
        }
    }
}

impl Call<'_> {
    fn token(&self) -> Option<&str> {
        match &self.client.caller {
            Caller::Turn(token) => Some(token),
            Caller::Outside(_) => None,
        }
    }

    /// Tries `look` now and after each commit, until it finds something or the time is up.
    /// Meanwhile it settles what dead supervisors leave, since nobody else may be left to.
    fn block<T>(
        &self,
        timeout: Duration,
        mut look: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (deadline, mut swept) = (Instant::now() + timeout, Instant::now());
        let mut seen = None;
        loop {
            let version = Some(store::data_version(&self.engine.db)?);
            let left = deadline.saturating_duration_since(Instant::now());
            if std::mem::replace(&mut seen, version) != version
                && let Some(found) = look()?
            {
                return Ok(Some(found));
            }
            if left.is_zero() || (self.cancelled)() {
                return Ok(None);
            }
            std::thread::sleep(left.min(POLL));
            if swept.elapsed() >= SWEEP {
                self.engine.sweep(left.min(SWEEP));
                // This connection's own commits do not change the version that it sees.
                (swept, seen) = (Instant::now(), None);
            }
        }
    }

    fn structured_output(&self, mut fields: Fields) -> Result<Reply> {
        let job = self
            .job
            .as_ref()
            .context("structured_output is for a run that has an outputSchema")?;
        let value = fields.raw("result").context("result is required")?;
        fields.finish()?;
        ensure!(
            value.to_string().len() <= arguments::MAX_TEXT_BYTES,
            "result is over the limit of {} MiB",
            arguments::MAX_TEXT_BYTES >> 20
        );
        let need = Need {
            run: Some(&job.id),
            whole_queue: false,
        };
        self.engine.change(&self.root, need, |swarm| {
            swarm.submit(&job.id, value).map_err(|why| anyhow!(why))
        })?;
        Ok(Reply::ending_turn(json!({"status": "recorded"})))
    }
}
