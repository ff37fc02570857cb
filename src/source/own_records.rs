//! What the operator has dismissed or killed. Other programs' files cannot hold that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::plan::Dismissal;
use crate::model::{DeliveryStatus, Ending, Execution, Id, Outcome, Run, Snapshot};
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
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RunMarks {
    dismissed: BTreeMap<Id, Dismissal>,
    killed: BTreeMap<Id, KilledTurn>,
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
    pub fn mark_killed(&self, runs: &[&Run]) -> Result<()> {
        let killed_at = clock::now();
        let turns = runs
            .iter()
            .map(|run| (run.id.clone(), KilledTurn { killed_at }));
        self.change(|marks| marks.killed.extend(turns))
    }

    /// Returns the same `Arc` while neither the snapshot nor the records have changed.
    pub(super) fn apply(&self, stored: Arc<Snapshot>) -> Arc<Snapshot> {
        let Some(stamp) = FileStamp::of(&self.path) else {
            return stored;
        };
        let mut last = self.last.lock();
        last.take_if(|last| last.stamp != stamp || !Arc::ptr_eq(&last.stored, &stored));
        let last = last.get_or_insert_with(|| {
            let mut marked = Snapshot::clone(&stored);
            match self.read() {
                Ok(marks) => marks.apply(&mut marked),
                Err(error) => marked.context.warnings.push(format!("{error:#}")),
            }
            MarkedSnapshot {
                stamp,
                stored,
                marked: Arc::new(marked),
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

impl RunMarks {
    fn apply(&self, snapshot: &mut Snapshot) {
        for run in &mut snapshot.runs {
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
