//! Remembers what our calls did to runs whose rows cannot show it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{Context, Id, Receipt};
use crate::support::versioned;

const VERSION: u32 = 1;
/// OpenClaw keeps an undelivered run for a week, so the oldest marks have no row left.
const MAX_MARKS: usize = 10_000;

/// Each list holds run ids, oldest first.
#[derive(Default, Serialize, Deserialize)]
struct CallMarks {
    /// These runs' results went to their parents in a message. The parents' transcripts show this too.
    #[serde(rename = "runIds")]
    relayed: Vec<Id>,
    #[serde(default)]
    killed: Vec<Id>,
    /// These runs' results were relayed, but the parent's reply did not reach its chat.
    #[serde(rename = "chatFailed", default, skip_serializing_if = "Vec::is_empty")]
    chat_failed: Vec<Id>,
    /// These runs' turns were aborted to let a result through, and they must be revived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    interrupted: Vec<Id>,
}

fn path(own_dir: &Path) -> PathBuf {
    own_dir.join("relayed.json")
}

fn read(own_dir: &Path) -> Result<CallMarks> {
    Ok(versioned::read(&path(own_dir), VERSION)?.unwrap_or_default())
}

fn append(marks: &mut Vec<Id>, run_ids: &[Id]) {
    marks.extend_from_slice(run_ids);
    marks.drain(..marks.len().saturating_sub(MAX_MARKS));
}

/// Adds the marks to a context whose receipts have been read.
pub fn fill(own_dir: &Path, context: &mut Context) -> Result<()> {
    let mut marks = read(own_dir)?;
    // The person in the chat is still waiting, so these results are still owed.
    for run_id in &marks.chat_failed {
        marks.relayed.retain(|relayed| relayed != run_id);
        if let Some(receipt @ Receipt::Relayed) = context.receipts.get_mut(run_id) {
            *receipt = Receipt::Replied;
        }
    }
    context.native.openclaw.relayed = marks.relayed;
    context.native.openclaw.killed = marks.killed;
    context.native.openclaw.interrupted = marks.interrupted;
    Ok(())
}

pub fn add(own_dir: &Path, relayed: &[Id], killed: &[Id]) -> Result<()> {
    let mut marks = read(own_dir)?;
    append(&mut marks.relayed, relayed);
    append(&mut marks.killed, killed);
    marks.interrupted.retain(|run_id| !killed.contains(run_id));
    versioned::write(&path(own_dir), VERSION, &marks)
}

pub fn add_interrupted(own_dir: &Path, run_id: &Id) -> Result<()> {
    let mut marks = read(own_dir)?;
    append(&mut marks.interrupted, std::slice::from_ref(run_id));
    versioned::write(&path(own_dir), VERSION, &marks)
}

/// Records whether the reply to a message with these runs' results has reached the chat.
pub fn set_chat_outcome(own_dir: &Path, run_ids: &[Id], was_sent: bool) -> Result<()> {
    let mut marks = read(own_dir)?;
    marks.chat_failed.retain(|failed| !run_ids.contains(failed));
    if !was_sent {
        append(&mut marks.chat_failed, run_ids);
    }
    versioned::write(&path(own_dir), VERSION, &marks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_counts_as_relayed_only_once_the_reply_has_reached_the_chat() {
        let own_dir = tempfile::tempdir().unwrap();
        let run_ids = [Id::from("run")];
        let after_attempt = |was_sent| {
            set_chat_outcome(own_dir.path(), &run_ids, was_sent).unwrap();
            add(own_dir.path(), &run_ids, &[]).unwrap();
            let mut context = Context {
                receipts: [("run".into(), Receipt::Relayed)].into(),
                ..Context::default()
            };
            fill(own_dir.path(), &mut context).unwrap();
            (
                context.native.openclaw.relayed.is_empty(),
                context.receipts["run"],
            )
        };
        assert_eq!(after_attempt(false), (true, Receipt::Replied));
        assert_eq!(after_attempt(true), (false, Receipt::Relayed));
    }
}
