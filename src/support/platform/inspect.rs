//! Reads facts about other programs' processes, and about file systems.

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::support::clock::{Millis, SECOND};

#[cfg(target_os = "linux")]
pub(super) use os::stat;
pub use os::{command_line, file_system, holders, is_suspended, parent, start_mark, started_at};

/// Whether the process still runs. If its `start_mark` is given, a later process with the same id
/// does not count.
pub fn is_running(pid: u32, mark: Option<u64>) -> bool {
    let valid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    let exists = valid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH));
    exists
        && !os::is_zombie(pid)
        && mark.is_none_or(|mark| start_mark(pid).is_none_or(|now| now == mark))
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs;
    use std::path::PathBuf;

    use super::*;

    /// The fields of `/proc/PID/stat` that we use. A parent or a group outside our PID namespace reads as 0.
    pub struct ProcessStat {
        pub is_zombie: bool,
        is_suspended: bool,
        pub parent: u32,
        pub group: u32,
        /// The start time, in clock ticks since boot.
        started: u64,
    }

    pub fn stat(pid: u32) -> Option<ProcessStat> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The program's name comes first, and may hold any byte.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        Some(ProcessStat {
            is_zombie: *fields.first()? == "Z",
            is_suspended: *fields.first()? == "T",
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    pub fn parent(pid: u32) -> Option<u32> {
        Some(stat(pid)?.parent)
    }

    pub fn is_zombie(pid: u32) -> bool {
        stat(pid).is_some_and(|stat| stat.is_zombie)
    }

    pub fn is_suspended(pid: u32) -> bool {
        stat(pid).is_some_and(|stat| stat.is_suspended)
    }

    pub fn start_mark(pid: u32) -> Option<u64> {
        Some(stat(pid)?.started)
    }

    /// When the process started, by the wall clock.
    pub fn started_at(pid: u32) -> Option<Millis> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let uptime = fs::read_to_string("/proc/uptime").ok()?;
        let uptime: f64 = uptime.split(' ').next()?.parse().ok()?;
        let age = uptime - stat(pid)?.started as f64 / TICKS_PER_SECOND;
        Some(crate::support::clock::now() - (age * SECOND as f64) as Millis)
    }

    pub fn command_line(pid: u32) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }

    /// The `wanted` processes that have this file open, among those that we may inspect.
    pub fn holders(real_path: &Path, wanted: fn(u32) -> bool) -> Vec<u32> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        // A process in a container knows the file by another path, so inodes are compared.
        let inode = |path: &Path| {
            use std::os::unix::fs::MetadataExt;
            path.metadata().ok().map(|file| (file.dev(), file.ino()))
        };
        let Some(file) = inode(real_path) else {
            return Vec::new();
        };
        let holds = |pid: &u32| {
            entries(format!("/proc/{pid}/fd").into()).any(|fd| inode(&fd.path()) == Some(file))
        };
        let pids =
            entries("/proc".into()).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|pid| wanted(*pid)).filter(holds).collect()
    }

    /// The type of the file system that holds this path, such as `ext4` or `nfs4`.
    pub fn file_system(real_path: &Path) -> Option<String> {
        let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
        let mount = |line: &str| {
            let mut fields = line.split(' ').skip(1);
            Some((
                PathBuf::from(fields.next()?.replace("\\040", " ")),
                fields.next()?.to_owned(),
            ))
        };
        let above = mounts
            .lines()
            .filter_map(mount)
            .filter(|(point, _)| real_path.starts_with(point));
        above
            .max_by_key(|(point, _)| point.as_os_str().len())
            .map(|(_, kind)| kind)
    }
}

#[cfg(target_os = "macos")]
mod os {
    use std::process::Command;

    use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

    use super::*;

    fn read_process<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
        let pid = sysinfo::Pid::from_u32(pid);
        let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        system.process(pid).map(read)
    }

    pub fn parent(pid: u32) -> Option<u32> {
        Some(read_process(pid, sysinfo::Process::parent)??.as_u32())
    }

    pub fn is_zombie(pid: u32) -> bool {
        read_process(pid, sysinfo::Process::status) == Some(ProcessStatus::Zombie)
    }

    pub fn is_suspended(pid: u32) -> bool {
        read_process(pid, sysinfo::Process::status) == Some(ProcessStatus::Stop)
    }

    /// The time at which the process started, in Unix seconds.
    pub fn start_mark(pid: u32) -> Option<u64> {
        // `sysinfo` gives zero for a process that we may not inspect.
        read_process(pid, sysinfo::Process::start_time).filter(|time| *time != 0)
    }

    /// When the process started, by the wall clock.
    pub fn started_at(pid: u32) -> Option<Millis> {
        Some(Millis::try_from(start_mark(pid)?).ok()? * SECOND)
    }

    pub fn command_line(pid: u32) -> Vec<String> {
        let words = read_process(pid, |process| process.cmd().to_vec()).unwrap_or_default();
        let words = words.iter().map(|word| word.to_string_lossy().into_owned());
        words.collect()
    }

    /// `sysinfo` does not list open files, so this asks `lsof`, which is part of macOS.
    pub fn holders(real_path: &Path, wanted: fn(u32) -> bool) -> Vec<u32> {
        let mut lsof = Command::new("/usr/sbin/lsof");
        let Ok(output) = lsof.args(["-t", "--"]).arg(real_path).output() else {
            return Vec::new();
        };
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter_map(|pid| pid.parse().ok())
            .filter(|pid| wanted(*pid))
            .collect()
    }

    pub fn file_system(real_path: &Path) -> Option<String> {
        let name = rustix::fs::statfs(real_path).ok()?.f_fstypename;
        Some(
            name.iter()
                .take_while(|byte| **byte != 0)
                .map(|byte| char::from(*byte as u8))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_is_seen_until_it_ends_and_a_reused_pid_is_not_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut child = Command::new("sleep")
            .arg("60")
            .stdin(file.reopen().unwrap())
            .spawn()
            .unwrap();
        let (pid, mark) = (child.id(), start_mark(child.id()).unwrap());
        let seen = (is_running(pid, Some(mark)), is_running(pid, Some(mark + 1)));
        let holding = holders(&file.path().canonicalize().unwrap(), |_| true);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(seen, (true, false));
        assert!(holding.contains(&pid), "{holding:?}");
        assert!(!is_running(pid, None) && !is_running(0, None) && !is_running(u32::MAX, None));
    }
}
