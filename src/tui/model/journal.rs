//! The journals of all sources as one list, newest first.

use foldhash::HashSet;

use super::list::List;
use crate::model::plan::Action;
use crate::source::entry::{Entry, RunResult, Status};
use crate::support::clock::Millis;

#[derive(Default)]
pub struct Journal {
    /// Each entry, with its source.
    pub list: List<(usize, Entry)>,
    /// The sources whose journals are being read.
    pub loading: HashSet<usize>,
    /// Those that changed meanwhile, and so must be read once more.
    pub outdated: HashSet<usize>,
    pub errors: Vec<(usize, String)>,
    untold: Vec<Untold>,
}

/// An admit that the run's parent has not heard of.
pub struct Untold {
    pub source: usize,
    pub result: RunResult,
    pub deadline: Millis,
}

impl Journal {
    pub fn accept(&mut self, source: usize, entries: Result<Vec<Entry>, String>) {
        self.loading.remove(&source);
        self.errors.retain(|(other, _)| *other != source);
        let entries = match entries {
            Ok(entries) => entries,
            Err(error) => return self.errors.push((source, error)),
        };
        self.untold.retain(|untold| untold.source != source);
        for result in entries
            .iter()
            .filter(|entry| entry.undone_by.is_none())
            .flat_map(|entry| &entry.results)
        {
            if result.status == Status::Done
                && (result.intent.action == Action::Resume || result.tell_parent_by.is_some())
            {
                let settles = |id: &crate::model::Id| {
                    *id == result.intent.id || result.touches.iter().any(|touch| touch.id == *id)
                };
                self.untold
                    .retain(|untold| untold.source != source || !settles(&untold.result.intent.id));
                self.untold
                    .extend(result.tell_parent_by.map(|deadline| Untold {
                        source,
                        result: result.clone(),
                        deadline,
                    }));
            }
        }
        let selected = self.list.selected().map(|(_, entry)| entry.id.clone());
        let mut lines = std::mem::take(&mut self.list.lines);
        lines.retain(|(other, _)| *other != source);
        lines.extend(entries.into_iter().map(|entry| (source, entry)));
        lines.sort_by(|(_, one), (_, other)| other.id.cmp(&one.id));
        self.list
            .replace(lines, |(_, entry)| Some(&entry.id) == selected.as_ref());
    }

    /// How many edits wait for `apply`.
    pub fn staged(&self) -> usize {
        let standing = self
            .list
            .lines
            .iter()
            .filter(|(_, entry)| entry.undone_by.is_none());
        standing
            .flat_map(|(_, entry)| &entry.results)
            .filter(|result| result.status == Status::Staged)
            .count()
    }

    pub fn untold(&self, now: Millis) -> impl Iterator<Item = &Untold> {
        self.untold
            .iter()
            .filter(move |untold| untold.deadline > now)
    }
}
