//! Finds the stores on this machine.

use std::path::{Path, PathBuf};

use super::{Place, RUNTIMES, RuntimeRow};
use crate::source::Address;
use crate::support::files;
use crate::support::home::{self, Home};

/// Which stores to look for. A search opens no file, so it can be repeated often.
#[derive(Clone, Debug, Default)]
pub struct StoreSearch {
    /// Each holds a store of any runtime, or will hold one later.
    pub state_dirs: Vec<PathBuf>,
    pub swarm_dir: Option<PathBuf>,
    /// The command line named the directories, so each is taken and no other place is tried.
    pub is_exact: bool,
    /// The names of the runtimes to look for. An empty list means all of them.
    pub runtimes: Vec<String>,
}

impl StoreSearch {
    /// The stores that are there now, without repeats.
    pub fn stores(&self, home: &Home) -> Vec<Address> {
        let mut stores = Vec::new();
        for (row, place) in self.places(home) {
            let dir = match place {
                // A folder that we may not look into can hold a store, so reading it must fail.
                Place::IfStore(dir) if !(row.is_store)(&dir) && !files::is_closed(&dir) => continue,
                Place::IfStore(dir) | Place::Always(dir) => dir,
            };
            let address = Address::local(row.name, &dir);
            if !stores.contains(&address) {
                stores.push(address);
            }
        }
        stores
    }

    /// The usual places that hold no store now, and those that are only a link to one.
    pub fn empty_places(&self, home: &Home) -> Vec<Address> {
        let mut empty = Vec::new();
        for (row, Place::IfStore(dir) | Place::Always(dir)) in self.places(home) {
            let real = Address::local(row.name, &dir);
            let link = Address::of_link(row.name, &dir);
            empty.extend(link.filter(|link| *link != real));
            empty.extend((!(row.is_store)(&dir)).then_some(real));
        }
        let present = self.stores(home);
        empty.retain(|place| !present.contains(place));
        empty
    }

    /// Says that there is no store, and names every place that was tried.
    pub fn explain_none(&self, home: &Home) -> String {
        let wanted = match self.runtimes.join(" or ") {
            names if names.is_empty() => "any runtime".into(),
            names => format!("{names}, to which --runtime or the setting `runtimes` limits it"),
        };
        let mut text = format!("found no store of {wanted}. It looked in:");
        for (row, Place::IfStore(dir) | Place::Always(dir)) in self.places(home) {
            text += &format!("\n  {} ({})", dir.display(), row.name);
        }
        text
    }

    /// The address of a directory that `--state-dir` names.
    pub fn address_of(&self, dir: &Path, home: &Home) -> Address {
        Address::local(self.runtime_in(dir, home).name, dir)
    }

    fn places(&self, home: &Home) -> Vec<(&'static RuntimeRow, Place)> {
        let mut places: Vec<_> = self
            .state_dirs
            .iter()
            .map(|dir| (self.runtime_in(dir, home), Place::Always(dir.clone())))
            .collect();
        if let Some(dir) = &self.swarm_dir {
            places.push((&super::ENGINE, Place::Always(dir.clone())));
        }
        if self.is_exact {
            return places;
        }
        for row in RUNTIMES {
            // The directories in the config replace the usual places of their own runtime.
            if places.iter().all(|(named, _)| named.name != row.name) {
                places.extend((row.discover)(home).into_iter().map(|place| (row, place)));
            }
        }
        places.retain(|(row, _)| self.includes(row));
        places
    }

    fn includes(&self, row: &RuntimeRow) -> bool {
        self.runtimes.is_empty() || self.runtimes.iter().any(|name| name == row.name)
    }

    /// A directory with no store yet belongs to the runtime that usually writes there, or else to
    /// the first runtime that is looked for.
    fn runtime_in(&self, dir: &Path, home: &Home) -> &'static RuntimeRow {
        let dir = home::expand(dir);
        // Any home can have a folder `projects`, which is all that shows a store of Claude Code.
        let is_weak_match = |row: &RuntimeRow| row.name == super::CLAUDE_CODE.name;
        RUNTIMES
            .iter()
            .filter(|row| (row.is_store)(&dir))
            .min_by_key(|row| (!self.includes(row), is_weak_match(row)))
            .or_else(|| RUNTIMES.iter().find(|row| is_usual_place(row, &dir, home)))
            .or_else(|| RUNTIMES.iter().find(|row| self.includes(row)))
            .unwrap_or(&super::OPENCLAW)
    }
}

fn is_usual_place(row: &RuntimeRow, dir: &Path, home: &Home) -> bool {
    (row.discover)(home)
        .iter()
        .any(|(Place::IfStore(usual) | Place::Always(usual))| usual == dir)
}
