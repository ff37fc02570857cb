//! One watched source, with all that the watchdog keeps about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use anyhow::Result;
use foldhash::HashMap;

use super::event::{Event, field};
use super::ledger::Ledger;
use crate::model::detail::Detail;
use crate::model::{Id, Lookup, Report, Run, Snapshot};
use crate::monitor::{Trouble, Watched};
use crate::source::{ActivityFeed, Address, Hint, Opened, Source};
use crate::support::clock::{Millis, SECOND};
use crate::support::text;

/// A read that takes longer, as on a dead mount, counts as one that failed.
const HUNG: Millis = 60 * SECOND;
const MAX_TEXT_BYTES: usize = 2000;

pub struct Post {
    pub source: Opened,
    pub timed: Arc<Timed>,
    pub ledger: Ledger,
    /// `None` until the first read has an outcome.
    pub watched: Option<Watched>,
    /// The ledger has not seen `watched` yet.
    pub has_news: bool,
    pub is_unsaved: bool,
    pub is_repairing: bool,
    /// When each finding was last left to an operator.
    pub skipped: HashMap<Id, Millis>,
    is_hung: bool,
}

impl Post {
    pub fn new(source: Opened, ledger: Ledger) -> Self {
        let timed = Timed {
            source: Arc::clone(&source.source),
            began: Instant::now(),
            answered: AtomicI64::new(0),
            read: AtomicI64::new(0),
        };
        Self {
            source,
            timed: Arc::new(timed),
            ledger,
            watched: None,
            has_news: false,
            is_unsaved: false,
            is_repairing: false,
            skipped: HashMap::default(),
            is_hung: false,
        }
    }

    pub fn hear(&mut self, watched: Watched) {
        (self.watched, self.has_news, self.is_hung) = (Some(watched), true, false);
    }

    /// The report, while it is current.
    pub fn report(&self) -> Option<&Arc<Report>> {
        let watched = self.watched.as_ref()?;
        watched
            .report
            .as_ref()
            .filter(|_| watched.trouble.is_none())
    }

    /// A read that never returns sends no news, so it is noticed by the clock.
    pub fn check_pulse(&mut self, now: Millis) {
        let is_hung = self.timed.age_of(&self.timed.answered) > HUNG;
        let has_trouble = self.watched.iter().any(|watched| watched.trouble.is_some());
        if is_hung == self.is_hung || (is_hung && has_trouble) {
            return;
        }
        let unread = || Watched::unread(self.source.address().clone());
        let mut watched = self.watched.take().unwrap_or_else(unread);
        watched.trouble = is_hung.then(|| Trouble {
            cause: format!("a read has not returned for {}", text::span(HUNG)),
            since: now - HUNG,
        });
        self.hear(watched);
        self.is_hung = is_hung;
    }
}

/// A source that notes when it was last read.
pub struct Timed {
    source: Arc<dyn Source>,
    began: Instant,
    /// When a read last returned, and last succeeded; counted from `began`.
    answered: AtomicI64,
    read: AtomicI64,
}

impl Timed {
    pub fn data_age(&self) -> Millis {
        self.age_of(&self.read)
    }

    fn age_of(&self, moment: &AtomicI64) -> Millis {
        self.elapsed() - moment.load(Ordering::Relaxed)
    }

    fn elapsed(&self) -> Millis {
        self.began.elapsed().as_millis() as Millis
    }
}

impl Source for Timed {
    fn address(&self) -> &Address {
        self.source.address()
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let snapshot = self.source.snapshot();
        self.answered.store(self.elapsed(), Ordering::Relaxed);
        if snapshot.is_ok() {
            self.read.store(self.elapsed(), Ordering::Relaxed);
        }
        snapshot
    }

    fn subscribe(&self, hint: Hint) {
        self.source.subscribe(hint);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        self.source.detail(run)
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        self.source.activity_feed()
    }
}

/// Adds the run's task and result to an alert as it leaves, so that they are never stored with it.
pub fn add_text(event: &mut Event, source: &dyn Source, report: &Report) {
    let Some(finding) = &mut event.finding else {
        return;
    };
    let Lookup::Found { rank: 0, rows } = report.lookup(field(finding, "id")) else {
        return;
    };
    let Some(Ok(detail)) = rows.first().map(|&row| source.detail(report.run(row))) else {
        return;
    };
    let answer = detail.answers.into_iter().next().map(|answer| answer.text);
    let start = |text: String| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    finding["task"] = start(detail.task).into();
    finding["result"] = detail.result.or(answer).map(start).into();
}
