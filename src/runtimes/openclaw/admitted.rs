//! Our own copies of admitted answers, one file each.
//!
//! OpenClaw deletes a collector's row an hour after its end, whether or not the parent has read it.
//! The copy keeps the run listed, with its answer, until the parent has been told.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::{Completion, Ending, Execution, Id, Outcome, Run};
use crate::storage::stamp::FileStamp;
use crate::support::clock::{self, DAY, MINUTE, Millis};
use crate::support::{files, versioned};

const VERSION: u32 = 1;
/// OpenClaw keeps no row longer than this after its end, so no copy is needed for longer.
const KEPT_AFTER_TELLING: Millis = 7 * DAY;
/// An admit that is still going gets this long to tell the parent. It may have crashed.
const TELLING_TIME: Millis = MINUTE;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptAnswer {
    id: Id,
    label: Option<Box<str>>,
    session: Id,
    parent_session: Id,
    /// OpenClaw's record of the run, which has the task and the parent's chat.
    pub record: String,
    pub text: String,
    admitted_at: Millis,
    told_at: Option<Millis>,
    /// The admit has not ended, and will tell the parent itself.
    #[serde(default)]
    is_being_told: bool,
}

impl KeptAnswer {
    fn untold_since(&self) -> Millis {
        self.admitted_at + if self.is_being_told { TELLING_TIME } else { 0 }
    }

    /// A copy is written before its admit, and the run may be started again after it.
    fn is_result_of(&self, run: &Run) -> bool {
        let was_restarted = self.told_at.is_some_and(|told| run.created_at > told);
        run.is_finished() && !run.lacks_record() && !was_restarted
    }

    /// Stands for the run once OpenClaw has deleted its row.
    fn as_run(&self) -> Run {
        Run {
            id: self.id.clone(),
            run_id: self.id.clone(),
            label: self.label.clone(),
            session: self.session.clone(),
            requester: self.parent_session.clone(),
            created_at: self.admitted_at,
            closed_at: Some(self.admitted_at),
            execution: Execution::Ended(Ending {
                started_at: None,
                ended_at: self.admitted_at,
                outcome: Outcome::Ok,
            }),
            completion: Completion {
                result_bytes: self.text.len().try_into().unwrap_or(u32::MAX),
                untold_since: Some(self.untold_since()),
                ..Completion::default()
            },
            ..Run::default()
        }
    }
}

/// The folder of one store's copies.
#[derive(Clone)]
pub struct AnswerFolder(PathBuf);

impl AnswerFolder {
    pub fn new(own_dir: &Path) -> Self {
        Self(own_dir.join("admitted"))
    }

    fn path(&self, id: &str) -> PathBuf {
        let name = hex::encode(&Sha256::digest(id)[..16]);
        self.0.join(name).with_extension("json")
    }

    fn read_all(&self) -> Result<Vec<KeptAnswer>> {
        let mut answers = Vec::new();
        for path in files::list(&self.0, "json")? {
            answers.extend(versioned::read(&path, VERSION)?);
        }
        Ok(answers)
    }

    /// The admitted answer that is the run's result now.
    pub fn result_of(&self, run: &Run) -> Result<Option<KeptAnswer>> {
        let kept: Option<KeptAnswer> = versioned::read(&self.path(&run.id), VERSION)?;
        Ok(kept.filter(|kept| kept.is_result_of(run)))
    }

    pub fn keep(&self, run: &Run, record: String, text: &str, is_being_told: bool) -> Result<()> {
        let kept = KeptAnswer {
            id: run.id.clone(),
            label: run.label.clone(),
            session: run.session.clone(),
            parent_session: run.requester.clone(),
            record,
            text: text.into(),
            admitted_at: clock::now(),
            told_at: None,
            is_being_told,
        };
        versioned::write(&self.path(&run.id), VERSION, &kept)
    }

    pub fn mark_told(&self, id: &str) -> Result<()> {
        self.change_untold(id, |kept| kept.told_at = Some(clock::now()))
    }

    pub fn end_telling(&self, id: &str) -> Result<()> {
        self.change_untold(id, |kept| kept.is_being_told = false)
    }

    fn change_untold(&self, id: &str, change: impl FnOnce(&mut KeptAnswer)) -> Result<()> {
        let path = self.path(id);
        match versioned::read::<KeptAnswer>(&path, VERSION)? {
            Some(mut kept) if kept.told_at.is_none() => {
                change(&mut kept);
                versioned::write(&path, VERSION, &kept)
            }
            _ => Ok(()),
        }
    }

    pub fn forget(&self, id: &str) -> Result<()> {
        let path = self.path(id);
        if !path.exists() {
            return Ok(());
        }
        std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))
    }

    /// Deletes the old copies whose parents were told.
    pub fn prune(&self) -> Result<()> {
        let told_before = clock::now() - KEPT_AFTER_TELLING;
        for kept in self.read_all()? {
            if kept.told_at.is_some_and(|told| told < told_before) {
                self.forget(&kept.id)?;
            }
        }
        Ok(())
    }
}

/// Follows the admitted answers that their parents have not been told.
pub struct UntoldAnswers {
    folder: AnswerFolder,
    /// The folder's stamp at the last read. `None` makes the next refresh read the folder again.
    stamp: Option<FileStamp>,
    untold: Vec<KeptAnswer>,
    pub warning: Option<String>,
}

impl UntoldAnswers {
    pub fn new(own_dir: &Path) -> Self {
        Self {
            folder: AnswerFolder::new(own_dir),
            stamp: None,
            untold: Vec::new(),
            warning: None,
        }
    }

    /// Returns whether the untold answers have changed.
    pub fn refresh(&mut self) -> bool {
        let stamp = FileStamp::of(&self.folder.0);
        if stamp.is_some() && stamp == self.stamp {
            return false;
        }
        self.stamp = stamp.filter(|stamp| !stamp.is_recent());
        self.warning = None;
        match self.folder.read_all() {
            Ok(mut answers) => {
                answers.retain(|kept| kept.told_at.is_none());
                answers.sort_by_key(|kept| (kept.admitted_at, kept.id.clone()));
                let has_changed = answers != self.untold;
                self.untold = answers;
                has_changed
            }
            Err(error) => {
                self.warning = Some(format!("{error:#}"));
                false
            }
        }
    }

    /// Marks the runs of the untold answers, and adds those whose rows are gone.
    pub fn apply(&self, runs: &mut Vec<Arc<Run>>) {
        if self.untold.is_empty() {
            return;
        }
        let mut newest: HashMap<Id, Option<usize>> = self
            .untold
            .iter()
            .map(|kept| (kept.id.clone(), None))
            .collect();
        for (index, run) in runs.iter().enumerate() {
            if let Some(known) = newest.get_mut(&run.id)
                && known.is_none_or(|known| runs[known].recency() < run.recency())
            {
                *known = Some(index);
            }
        }
        for kept in &self.untold {
            match newest.get(&kept.id).copied().flatten() {
                None => runs.push(Arc::new(kept.as_run())),
                Some(index) if kept.is_result_of(&runs[index]) => {
                    let completion = &mut Arc::make_mut(&mut runs[index]).completion;
                    completion.untold_since = Some(kept.untold_since());
                }
                Some(_) => {}
            }
        }
    }
}
