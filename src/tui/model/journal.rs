//! The journals of all sources as one list, newest first.

use foldhash::HashSet;

use super::list::CursorList;
use crate::model::Id;
use crate::model::plan::Action;
use crate::source::entry::{Entry, RunResult, Status};
use crate::support::clock::Millis;

#[derive(Default)]
pub struct JournalList {
    /// Each entry, with its source.
    pub list: CursorList<(usize, Entry)>,
    /// The sources whose journals are being read.
    pub loading: HashSet<usize>,
    /// The sources whose journals changed during the read, and must be read again.
    pub outdated: HashSet<usize>,
    pub errors: Vec<(usize, String)>,
    unreported: Vec<UnreportedAdmit>,
}

/// An admit that the run's parent has not been told about.
pub struct UnreportedAdmit {
    pub source: usize,
    pub result: RunResult,
    pub deadline: Millis,
}

impl JournalList {
    pub fn accept(&mut self, source: usize, entries: Result<Vec<Entry>, String>) {
        self.loading.remove(&source);
        self.errors.retain(|(other, _)| *other != source);
        let entries = match entries {
            Ok(entries) => entries,
            Err(error) => return self.errors.push((source, error)),
        };
        self.unreported.retain(|admit| admit.source != source);
        let in_force = entries.iter().filter(|entry| entry.undone_by.is_none());
        for result in in_force.flat_map(|entry| &entry.results) {
            self.track_admit(source, result);
        }
        let selected = self.list.selected().map(|(_, entry)| entry.id.clone());
        let mut lines = std::mem::take(&mut self.list.lines);
        lines.retain(|(other, _)| *other != source);
        lines.extend(entries.into_iter().map(|entry| (source, entry)));
        lines.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.order()));
        self.list
            .replace(lines, |(_, entry)| Some(&entry.id) == selected.as_ref());
    }

    /// Adds an admit whose parent was not told, and removes one that this result has dealt with.
    fn track_admit(&mut self, source: usize, result: &RunResult) {
        let is_relevant = result.intent.action == Action::Resume || result.tell_parent_by.is_some();
        if result.status != Status::Done || !is_relevant {
            return;
        }
        let covers =
            |id: &Id| *id == result.intent.id || result.touches.iter().any(|touch| touch.id == *id);
        self.unreported
            .retain(|admit| admit.source != source || !covers(&admit.result.intent.id));
        if let Some(deadline) = result.tell_parent_by {
            let result = result.clone();
            self.unreported.push(UnreportedAdmit {
                source,
                result,
                deadline,
            });
        }
    }

    /// How many edits wait for `apply`.
    pub fn staged(&self) -> usize {
        let in_force = self
            .list
            .lines
            .iter()
            .filter(|(_, entry)| entry.undone_by.is_none());
        in_force
            .flat_map(|(_, entry)| &entry.results)
            .filter(|result| result.status == Status::Staged)
            .count()
    }

    pub fn unreported(&self, now: Millis) -> impl Iterator<Item = &UnreportedAdmit> {
        self.unreported
            .iter()
            .filter(move |unreported| unreported.deadline > now)
    }
}
