//! Finds who holds the locks of files, without trying to take them.

use std::path::PathBuf;

/// The process that holds the `flock` of each file. `None` if the system does not say.
pub fn holders(paths: &[PathBuf]) -> Option<Vec<Option<u32>>> {
    if paths.is_empty() {
        return Some(Vec::new());
    }
    ask_system(paths)
}

/// Only inodes are compared, because btrfs and overlayfs give a file another device in this table.
#[cfg(target_os = "linux")]
fn ask_system(paths: &[PathBuf]) -> Option<Vec<Option<u32>>> {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::MetadataExt;

    // The kernel gives one page of the table for each read. If a lock ends between two reads,
    // another line is skipped. So a lock is absent only if several copies of a long table lack it.
    const LINES_IN_PAGE: usize = 50;
    const COPIES: usize = 5;

    // A line is like `1: FLOCK ADVISORY WRITE 345 08:01:6789 0 EOF`. A waiter's has `->` in it.
    fn inode_and_holder(line: &str) -> Option<(u64, u32)> {
        let [_, "FLOCK", _, _, pid, file, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            return None;
        };
        Some((file.rsplit(':').next()?.parse().ok()?, pid.parse().ok()?))
    }

    let inodes = Vec::from_iter(paths.iter().map(|path| Some(path.metadata().ok()?.ino())));
    let mut found = vec![None; paths.len()];
    for _ in 0..COPIES {
        let table = BufReader::new(std::fs::File::open("/proc/locks").ok()?).lines();
        let table: Vec<String> = table.collect::<Result<_, _>>().ok()?;
        let pids =
            foldhash::HashMap::from_iter(table.iter().flat_map(|line| inode_and_holder(line)));
        for (holder, inode) in found.iter_mut().zip(&inodes) {
            *holder = holder.or_else(|| pids.get(inode.as_ref()?).copied());
        }
        if table.len() < LINES_IN_PAGE || !found.contains(&None) {
            break;
        }
    }
    Some(found)
}

/// macOS has no table of locks, so a process that has a file open is taken to hold its lock.
#[cfg(target_os = "macos")]
fn ask_system(paths: &[PathBuf]) -> Option<Vec<Option<u32>>> {
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    let output = lsof.args(["-Fpn", "--"]).args(paths).output().ok()?;
    let mut found = vec![None; paths.len()];
    let mut pid = None;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some(number) = line.strip_prefix('p') {
            pid = number.parse().ok();
        } else if let Some(name) = line.strip_prefix('n')
            && let Some(index) = paths.iter().position(|path| path.as_os_str() == name)
        {
            found[index] = pid;
        }
    }
    Some(found)
}
