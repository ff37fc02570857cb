//! A small read-only runtime, compiled only for tests. It proves that a new runtime takes one
//! module and one row of the table.
//!
//! Its store is `jobs.txt`, which has the name of one running job on each line.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::model::detail::Detail;
use crate::model::plan::Action;
use crate::model::rule::{Case, Check, Diagnosis, Rule};
use crate::model::{Code, Context, Execution, Gateway, Run, Runtime, Snapshot, Verdict};
use crate::source::{ActivityFeed, Address, Hint, Kind, Source};

pub const RUNTIME_NAME: &str = "example";
const STORE: &str = "jobs.txt";

pub fn has_store(dir: &Path) -> bool {
    dir.join(STORE).exists()
}

#[derive(Debug)]
pub struct ExampleRuntime;

impl Runtime for ExampleRuntime {
    fn rules(&self) -> &'static [Rule] {
        &[dead_job]
    }
}

fn dead_job(case: &Case) -> Check {
    if !case.run.name().starts_with("dead") {
        return Check::Healthy;
    }
    let sentence = "Its name says that it is dead.".into();
    let since = case.run.created_at;
    Check::Fault(Diagnosis::new(
        Code::Ghost,
        Verdict::Stranded,
        since,
        Action::Kill,
        sentence,
    ))
}

pub struct ExampleSource {
    address: Address,
}

impl ExampleSource {
    pub fn new(dir: &Path) -> Self {
        // The kind says which flag selects the source. This one is `--state-dir`.
        Self {
            address: Address::local(Kind::OpenClaw, dir),
        }
    }
}

impl Source for ExampleSource {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let jobs = std::fs::read_to_string(self.address.dir.join(STORE))?;
        let to_run = |name: &str| Run {
            id: name.into(),
            run_id: name.into(),
            label: Some(name.into()),
            session: name.into(),
            requester: "jobs".into(),
            execution: Execution::Running { started_at: 0 },
            ..Run::default()
        };
        Ok(Arc::new(Snapshot {
            runs: jobs.lines().map(to_run).map(Arc::new).collect(),
            context: Context {
                runtime: RUNTIME_NAME.into(),
                gateway: Gateway::NotNeeded,
                ..Context::default()
            },
        }))
    }

    /// The monitor also polls, so a source need not send hints.
    fn subscribe(&self, _hint: Hint) {}

    fn detail(&self, _run: &Run) -> Result<Detail> {
        Ok(Detail::default())
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        None
    }
}
