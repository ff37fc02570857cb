//! Keeps what was read from a home up to date, at little cost while nothing changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;

use super::family::HomeFiles;
use super::folders;
use crate::model::Id;

/// Sessions with no process are looked at again after this many times the duration of the last look.
const WALK_SPACING: u32 = 300;
const MIN_WALK_INTERVAL: Duration = Duration::from_secs(2);
const MAX_WALK_INTERVAL: Duration = Duration::from_secs(30);

/// Which sessions are read, besides those that have a process.
#[derive(Default, PartialEq)]
pub enum SessionScope {
    #[default]
    All,
    /// Those in this project's folder.
    Project(PathBuf),
    None,
}

/// Which runs can differ after a look at the home.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    Nothing,
    LiveFamilies,
    Any,
}

impl Changed {
    pub fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::Nothing }
    }
}

#[derive(Default)]
pub struct HomeObserver {
    pub files: HomeFiles,
    pub scope: SessionScope,
    /// The sessions whose files a process may write to.
    pub watched: BTreeSet<Id>,
    /// The sessions that had a process at the last look.
    open: BTreeSet<Id>,
    next_walk: Option<Instant>,
    /// Stopped runs also depend on files that are not followed, so a walk then has all runs built again.
    has_changed_since_walk: bool,
}

impl HomeObserver {
    pub fn refresh(&mut self, root: &Path) -> Result<Changed> {
        // The registry comes first, so that a process that it shows as gone has written its last line.
        let earlier_count = self.files.registry.entries().count();
        let mut changed = Changed::LiveFamilies.when(self.files.registry.refresh(root));
        let has_other_entries = self.files.registry.entries().count() != earlier_count;
        let processes = self.files.registry.processes();
        let open: BTreeSet<Id> = processes.map(|process| process.session.clone()).collect();
        for id in self.watched.union(&self.open) {
            if let Some(session) = self.files.sessions.get_mut(id)
                && session.may_have_changed()
            {
                let earlier = (session.links(), session.error.is_some());
                changed = changed.max(Changed::LiveFamilies.when(session.refresh(id)));
                let concerns_others = (session.links(), session.error.is_some()) != earlier;
                changed = changed.max(Changed::Any.when(concerns_others));
            }
        }
        self.has_changed_since_walk |= changed != Changed::Nothing;
        let has_other_processes = open != self.open;
        self.open = open;
        if has_other_processes || self.next_walk.is_none_or(|due| Instant::now() >= due) {
            // After an error, the next look walks again.
            self.next_walk = None;
            let has_changed = self.walk(root)? | std::mem::take(&mut self.has_changed_since_walk);
            changed = changed.max(Changed::Any.when(has_changed));
        }
        let has_new_commands = self.files.typed.refresh(root);
        Ok(changed
            .max(Changed::Any.when(has_other_entries || has_other_processes || has_new_commands)))
    }

    /// Returns whether anything has changed.
    fn walk(&mut self, root: &Path) -> Result<bool> {
        let began = Instant::now();
        let earlier_warnings = std::mem::take(&mut self.files.warnings);
        let mut listed = match self.scope {
            SessionScope::None => BTreeMap::new(),
            _ => folders::list_sessions(root, &mut self.files.warnings)?,
        };
        if let SessionScope::Project(project) = &self.scope {
            listed.retain(|_, projects| projects.contains(project));
        }
        for process in self.files.registry.processes() {
            let folder = process.folder.as_deref().unwrap_or_default();
            (listed.entry(process.session.clone()))
                .or_insert_with(|| vec![folders::project_folder(root, folder)]);
        }
        let sessions = &mut self.files.sessions;
        let earlier_count = sessions.len();
        sessions.retain(|id, _| listed.contains_key(id));
        let has_lost_one = sessions.len() < earlier_count;
        for (id, projects) in listed {
            sessions.entry(id).or_default().projects = projects;
        }
        let has_new_lines = sessions
            .par_iter_mut()
            .map(|(id, session)| session.refresh(id))
            .reduce(|| false, |one, other| one | other);
        let pause = began.elapsed() * WALK_SPACING;
        self.next_walk = Some(Instant::now() + pause.clamp(MIN_WALK_INTERVAL, MAX_WALK_INTERVAL));
        let has_new_warnings = self.files.warnings != earlier_warnings;
        Ok(has_lost_one | has_new_lines | has_new_warnings)
    }

    pub fn folders_to_watch(&self, root: &Path) -> Vec<PathBuf> {
        let sessions = self.watched.union(&self.open);
        let of_sessions = sessions.filter_map(|id| self.files.sessions.get(id));
        let of_sessions = of_sessions.flat_map(|session| session.folders());
        [root.join("sessions")]
            .into_iter()
            .chain(of_sessions)
            .collect()
    }
}
