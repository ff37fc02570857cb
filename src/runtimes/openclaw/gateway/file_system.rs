//! The file systems on which a store must not be edited.

use std::path::Path;

use crate::runtimes::openclaw::state_db;
use crate::support::platform::inspect;

/// SQLite's locks and WAL do not reach across file systems whose names start with one of these.
/// They are network file systems, and the mounts that a virtual machine shares with its host.
const SHARED: [&str; 17] = [
    "nfs",
    "cifs",
    "smb",
    "afpfs",
    "ceph",
    "fuse.glusterfs",
    "fuse.sshfs",
    "9p",
    "drvfs",
    "fakeowner",
    "fuse.grpcfuse",
    "fuse.osxfs",
    "fuse.vmhgfs",
    "prl_fs",
    "vboxsf",
    "virtiofs",
    "AppleVirtIOFS",
];

/// The type of the file system that holds the store, such as `ext4`.
pub fn of_store(state_dir: &Path) -> Option<String> {
    let database = state_db::path(state_dir).canonicalize();
    inspect::file_system(&database.or_else(|_| state_dir.canonicalize()).ok()?)
}

pub fn is_shared(file_system: &str) -> bool {
    SHARED.iter().any(|shared| file_system.starts_with(shared))
}

/// Why the store is never edited from here, if its file system is the reason.
pub fn edit_refusal(state_dir: &Path) -> Option<String> {
    let file_system = of_store(state_dir).filter(|name| is_shared(name))?;
    Some(format!(
        "the store is on {file_system}, which cannot keep a gateway out, so it is never edited from here"
    ))
}
