//! Keeps the metrics' file up to date. Another thread writes, because the file may be on a slow
//! or dead mount.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::background::Background;
use crate::support::home;

/// The file is written at most this often after a change.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// The file is written at least this often, so that its age shows that the watchdog is alive.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);

pub struct MetricsFile {
    path: PathBuf,
    written_at: Option<Instant>,
    pub has_changes: bool,
    pub writing: Background<Result<()>>,
}

impl MetricsFile {
    /// Refuses a path that is wrong. A full disk may be temporary, so that does not prevent the
    /// start.
    pub fn new(path: &Path) -> Result<Self> {
        let path = home::expand(path);
        // Each write replaces what is at the path, so the path must not be a device such as `/dev/null`.
        if let Ok(existing) = path.metadata() {
            ensure!(
                existing.is_file(),
                "{}: it is not a regular file",
                cannot_write(&path)
            );
        }
        if let Err(error) = temporary_beside(&path)
            && !matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            )
        {
            return Err(error).context(cannot_write(&path));
        }
        Ok(Self {
            path,
            written_at: None,
            has_changes: true,
            writing: Background::default(),
        })
    }

    pub fn is_due(&self) -> bool {
        let interval = if self.has_changes {
            SHORTEST_INTERVAL
        } else {
            LONGEST_INTERVAL
        };
        !self.writing.is_busy() && self.written_at.is_none_or(|at| at.elapsed() >= interval)
    }

    pub fn start_writing(&mut self, text: Result<String>) {
        self.written_at = Some(Instant::now());
        self.has_changes = false;
        let path = self.path.clone();
        let write = move || replace(&path, &text?).with_context(|| cannot_write(&path));
        self.writing.start(write);
    }
}

/// Replaces the file in one step. Prometheus's node exporter runs as another user, so everyone may read the file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut temporary = temporary_beside(path)?;
    temporary.write_all(text.as_bytes())?;
    temporary
        .as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    temporary.persist(path)?;
    Ok(())
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    NamedTempFile::new_in(path.parent().unwrap_or(&path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the metrics to {}", path.display())
}
