//! The projects that the config leaves out.

use std::path::{Path, PathBuf};

/// The sessions that work in or under these folders are left out, with all their runs.
#[derive(Clone, Debug, Default)]
pub struct ExcludedProjects(pub Vec<PathBuf>);

impl ExcludedProjects {
    pub fn has(&self, project: Option<&str>) -> bool {
        project.is_some_and(|project| {
            self.0
                .iter()
                .any(|folder| Path::new(project).starts_with(folder))
        })
    }
}
