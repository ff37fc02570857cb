//! What the operator has dismissed, killed or sent. Other programs' files cannot hold that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::processes;
use crate::model::plan::Dismissal;
use crate::model::process::Process;
use crate::model::{
    DeliveryStatus, Disposition, Ending, Execution, Id, Liveness, Outcome, Run, Snapshot,
};
use crate::storage::stamp::FileStamp;
use crate::support::clock::{self, Millis};
use crate::support::versioned;

const VERSION: u32 = 1;

/// A store only keeps this, and returns it from `Store::own_records`. Its writers hold the journal's lock.
pub struct OwnRecords {
    path: PathBuf,
    last: Mutex<Option<MarkedSnapshot>>,
}

struct MarkedSnapshot {
    stamp: FileStamp,
    stored: Arc<Snapshot>,
    marked: Arc<Snapshot>,
    /// The marks change when one of these ends.
    carriers: Vec<Process>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RunMarks {
    dismissed: BTreeMap<Id, Dismissal>,
    killed: BTreeMap<Id, KilledTurn>,
    sent: BTreeMap<Id, SentResult>,
}

/// A program's files show a message only once a turn takes it, which can be long after it was sent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentResult {
    sent_at: Millis,
    carrier: MessageCarrier,
}

/// What holds a message until a turn takes it. The message cannot arrive once that is gone.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum MessageCarrier {
    /// A program that we have started for the turn.
    Command(Process),
    /// A live session, until its process changes or it has ended a turn.
    Session { id: Id, process: Liveness },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KilledTurn {
    killed_at: Millis,
}

impl OwnRecords {
    /// `own_dir` is [`super::Address::own_dir`].
    pub fn new(own_dir: &Path) -> Self {
        Self {
            path: own_dir.join("runs.json"),
            last: Mutex::default(),
        }
    }

    pub fn dismiss(&self, dismissals: &[Dismissal]) -> Result<()> {
        let by_id = dismissals.iter().map(|run| (run.id.clone(), run.clone()));
        self.change(|marks| marks.dismissed.extend(by_id))
    }

    pub fn undo_dismissal(&self, ids: &[Id]) -> Result<()> {
        self.change(|marks| marks.dismissed.retain(|id, _| !ids.contains(id)))
    }

    /// A run whose process was ended looks like one that a crash has cut off.
    pub fn mark_killed<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> Result<()> {
        let killed_at = clock::now();
        let turns = ids.map(|id| (id.clone(), KilledTurn { killed_at }));
        self.change(|marks| marks.killed.extend(turns))
    }

    /// These runs have survived their kill, so a later crash must show as one.
    pub fn unmark_killed(&self, ids: &[&Id]) -> Result<()> {
        self.change(|marks| marks.killed.retain(|id, _| !ids.contains(&id)))
    }

    /// Keeps these runs' results from being sent again while the process that has them runs.
    pub fn mark_sent_by(&self, ids: &[Id], process: Process) -> Result<()> {
        self.mark_sent(ids, &MessageCarrier::Command(process))
    }

    /// Keeps these runs' results from being sent again while the session may still take them.
    pub fn mark_sent_to(&self, ids: &[Id], session: &Run) -> Result<()> {
        let (id, process) = (session.id.clone(), session.process);
        self.mark_sent(ids, &MessageCarrier::Session { id, process })
    }

    fn mark_sent(&self, ids: &[Id], carrier: &MessageCarrier) -> Result<()> {
        let sent_at = clock::now();
        let sent = ids.iter().map(|id| {
            let carrier = carrier.clone();
            (id.clone(), SentResult { sent_at, carrier })
        });
        self.change(|marks| marks.sent.extend(sent))
    }

    /// Returns the same `Arc` while neither the snapshot nor the records have changed.
    pub(super) fn apply(&self, stored: Arc<Snapshot>) -> Arc<Snapshot> {
        let Some(stamp) = FileStamp::of(&self.path) else {
            return stored;
        };
        let mut last = self.last.lock();
        last.take_if(|last| {
            let has_exit = !last
                .carriers
                .iter()
                .all(|&process| processes::is_running(process));
            last.stamp != stamp || !Arc::ptr_eq(&last.stored, &stored) || has_exit
        });
        let last = last.get_or_insert_with(|| {
            let mut marked = Snapshot::clone(&stored);
            let mut carriers = Vec::new();
            match self.read() {
                Ok(mut marks) => {
                    marks.sent.retain(|id, sent| sent.may_arrive(id, &stored));
                    carriers.extend(marks.sent.values().filter_map(SentResult::command));
                    marks.apply(&mut marked);
                }
                Err(error) => marked.context.warnings.push(format!("{error:#}")),
            }
            MarkedSnapshot {
                stamp,
                stored,
                marked: Arc::new(marked),
                carriers,
            }
        });
        Arc::clone(&last.marked)
    }

    fn read(&self) -> Result<RunMarks> {
        Ok(versioned::read(&self.path, VERSION)?.unwrap_or_default())
    }

    fn change(&self, change: impl FnOnce(&mut RunMarks)) -> Result<()> {
        let mut marks = self.read()?;
        change(&mut marks);
        *self.last.lock() = None;
        versioned::write(&self.path, VERSION, &marks)
    }
}

impl SentResult {
    fn command(&self) -> Option<Process> {
        match self.carrier {
            MessageCarrier::Command(process) => Some(process),
            MessageCarrier::Session { .. } => None,
        }
    }

    fn may_arrive(&self, run_id: &Id, snapshot: &Snapshot) -> bool {
        let find = |id: &Id| snapshot.runs.iter().find(|run| run.id == *id);
        let is_held = match &self.carrier {
            MessageCarrier::Command(process) => processes::is_running(*process),
            MessageCarrier::Session { id, process } => find(id).is_some_and(|session| {
                let is_in_turn = session.is_running();
                session.process == *process && (is_in_turn || session.last_moment() <= self.sent_at)
            }),
        };
        is_held
            && find(run_id).is_some_and(|run| {
                run.last_moment() <= self.sent_at
                    && run.delivery.status != DeliveryStatus::Delivered
            })
    }
}

impl RunMarks {
    fn apply(&self, snapshot: &mut Snapshot) {
        for run in &mut snapshot.runs {
            if self.sent.contains_key(&run.id) {
                Arc::make_mut(run).delivery.disposition = Disposition::SessionQueued;
            }
            if let Some(turn) = self.killed.get(&run.id)
                && let Execution::Interrupted { started_at } = run.execution
                && started_at <= turn.killed_at
            {
                let run = Arc::make_mut(run);
                run.execution = Execution::Ended(Ending {
                    started_at: Some(started_at),
                    ended_at: turn.killed_at,
                    outcome: Outcome::Killed,
                });
                run.interrupted_at = None;
                discard(run);
            }
            if let Some(dismissal) = self.dismissed.get(&run.id)
                && dismissal.moment == run.last_moment()
                && dismissal.code.is_some() == run.is_live()
            {
                let dismissed = &mut snapshot.context.dismissed;
                dismissed.insert(run.id.clone(), dismissal.code);
                if !run.is_live() {
                    discard(Arc::make_mut(run));
                }
            }
        }
    }
}

fn discard(run: &mut Run) {
    run.closed_at = run.closed_at.or(Some(run.last_moment()));
    if !run.is_session() && run.delivery.status != DeliveryStatus::Delivered {
        run.delivery.status = DeliveryStatus::Discarded;
    }
}
