//! Follows sources and judges them. No source is changed, and nothing is started.

mod acks;
mod follow;
mod pace;
pub mod privacy;
mod traces;
mod tracking;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use foldhash::HashSet;

pub use crate::source::AckChange;
pub use acks::{Ack, Acks, acknowledge_on_host};
pub use follow::{Audience, Following, follow};
pub use pace::Pace;
pub use traces::read_trace;
pub use tracking::{TrackedFinding, match_findings};

use crate::model::activity::UsageScope;
use crate::model::{Report, Snapshot};
use crate::source::{Address, Opened, Source};
use crate::support::clock::{self, Clock, Millis};
use crate::support::threads::in_parallel;

/// How often a command that waits for usage checks whether it has been summed.
const USAGE_POLL: Duration = Duration::from_millis(5);

/// What the monitor or the watchdog is to follow.
pub struct SourceFeed {
    pub present: Vec<Opened>,
    /// These are not followed. They count only in a report of costs.
    pub deleted: Vec<Opened>,
    /// Each source that appears later.
    pub later: Receiver<Opened>,
}

impl SourceFeed {
    /// No source will be added to these.
    pub fn fixed(present: Vec<Opened>) -> Self {
        Self {
            present,
            deleted: Vec::new(),
            later: mpsc::channel().1,
        }
    }
}

/// The latest state of one source.
#[derive(Clone, Debug)]
pub struct Watched {
    pub address: Address,
    /// The last report that could be made. It is `None` before the first successful read.
    pub report: Option<Arc<Report>>,
    /// Why the source cannot be read now. While there is none, the report is current.
    pub failure: Option<ReadFailure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadFailure {
    /// This text is not yet safe for a terminal.
    pub cause: String,
    /// When the source was last read or, if it never was, first tried. This is by the system's clock.
    pub since: Millis,
}

impl Watched {
    pub fn unread(address: Address) -> Self {
        Self {
            address,
            report: None,
            failure: None,
        }
    }
}

/// The time on a source's own clock, which its records' times are measured against.
pub fn source_time(snapshot: &Snapshot, clock: Clock) -> Millis {
    match clock {
        Clock::System => clock::now() + snapshot.context.clock_offset,
        Clock::Fixed(at) => at,
    }
}

pub fn read(source: &dyn Source, clock: Clock) -> anyhow::Result<Report> {
    let snapshot = source.snapshot()?;
    let at = source_time(&snapshot, clock);
    Ok(crate::runtimes::judge(snapshot, at))
}

/// Like [`read`], but waits until the usage of these runs has been summed.
pub fn read_with_usage(
    source: &dyn Source,
    clock: Clock,
    scope: UsageScope,
) -> anyhow::Result<Report> {
    source.request_usage(scope);
    while source.snapshot()?.context.activities.summing.is_some() {
        std::thread::sleep(USAGE_POLL);
    }
    read(source, clock)
}

/// Reads every source once, in parallel, so that a slow one delays no other.
pub fn read_all(sources: &[Arc<dyn Source>], clock: Clock) -> Vec<Watched> {
    read_each(sources, |source| read(source, clock))
}

/// Like [`read_all`], but only the verdicts of the runs that `name` can mean are sure to be right.
pub fn read_all_for(name: &str, sources: &[Arc<dyn Source>], clock: Clock) -> Vec<Watched> {
    read_each(sources, |source| {
        source.search_only(&HashSet::default());
        source.search_only(&crate::model::families_of(&source.snapshot()?.runs, name));
        read(source, clock)
    })
}

/// Like [`read_all`], but no transcript is searched. It is for a command that prints no verdict.
pub fn read_all_without_search(sources: &[Arc<dyn Source>], clock: Clock) -> Vec<Watched> {
    for source in sources {
        source.search_only(&HashSet::default());
    }
    read_all(sources, clock)
}

/// Like [`read_all`], but waits until the usage of these runs has been summed.
pub fn read_all_with_usage(
    sources: &[Arc<dyn Source>],
    clock: Clock,
    scope: UsageScope,
) -> Vec<Watched> {
    read_each(sources, |source| read_with_usage(source, clock, scope))
}

fn read_each(
    sources: &[Arc<dyn Source>],
    read: impl Fn(&dyn Source) -> anyhow::Result<Report> + Sync,
) -> Vec<Watched> {
    let once = |source: &Arc<dyn Source>| {
        let mut watched = Watched::unread(source.address().clone());
        match read(&**source) {
            Ok(report) => watched.report = Some(Arc::new(report)),
            Err(error) => {
                watched.address.runtime = source.runtime().into();
                watched.failure = Some(ReadFailure {
                    cause: format!("{error:#}"),
                    since: clock::now(),
                })
            }
        }
        watched
    };
    in_parallel(sources, once)
}
