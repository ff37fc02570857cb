//! Detaching a process, and ending one with all that it started, even once its parent is gone.

use std::process::Command;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

use super::inspect;

/// A child that was started in a process group of its own.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Leader {
    pub pid: u32,
    /// Tells it from a later process with the same id.
    pub mark: Option<u64>,
}

/// A tree is known by its leader, and by a `NAME=VALUE` that its members inherit.
pub struct Tree {
    pub leader: Option<Leader>,
    pub variable: String,
}

struct Process {
    pid: u32,
    parent: u32,
    group: u32,
    marked: bool,
}

impl Leader {
    pub fn of(pid: u32) -> Self {
        let mark = inspect::start_mark(pid);
        Self { pid, mark }
    }

    /// Only for the process that started it, which knows that the id has not been reused.
    pub fn end_group(self) {
        _ = as_pid(self.pid).map(|group| kill_process_group(group, Signal::KILL));
    }

    pub fn group_remains(self) -> bool {
        as_pid(self.pid)
            .is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
    }
}

/// Starts a program in a session of its own, and reaps it. No signal to our group reaches it, and
/// with no terminal a prompt under it fails where it would stop forever.
pub fn detach(command: Command) -> std::io::Result<()> {
    let mut process = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
    let reaper = std::thread::Builder::new().stack_size(64 << 10);
    _ = reaper.spawn(move || process.wait());
    Ok(())
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok().filter(|&pid| pid > 1)?)
}

/// Kills the trees, but not the caller, nor a process that `spared` accepts or any under it.
pub fn end(trees: &[Tree], spared: impl Fn(u32) -> bool) {
    // A process in the middle of a fork escapes one round; one that is stuck outlasts them all.
    let give_up = Instant::now() + Duration::from_secs(1);
    while !trees.is_empty() && Instant::now() < give_up {
        let members = members(trees, &spared);
        if members.is_empty() {
            return;
        }
        for pid in members.into_iter().filter_map(as_pid) {
            _ = kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Parents come first, so that none sees its child die and acts on that.
fn members(trees: &[Tree], spared: impl Fn(u32) -> bool) -> Vec<u32> {
    let variables: HashSet<&[u8]> = trees.iter().map(|tree| tree.variable.as_bytes()).collect();
    let leaders: Vec<Leader> = trees.iter().filter_map(|tree| tree.leader).collect();
    let mut rest = os::processes(&variables);
    rest.retain(|process| process.pid != std::process::id());
    let leads = |pid| {
        let same = |leader: &Leader| leader.pid == pid && inspect::start_mark(pid) == leader.mark;
        leaders.iter().any(same)
    };
    let (mut found, mut groups) = (Vec::new(), Vec::new());
    loop {
        let belongs = |it: &Process| {
            let tied = it.marked || found.contains(&it.parent) || groups.contains(&it.group);
            (tied || leads(it.pid)) && !spared(it.pid)
        };
        let Some(next) = rest.iter().position(belongs) else {
            return found;
        };
        let process = rest.remove(next);
        found.push(process.pid);
        // A group is only taken for a leader's once one of its members is known to be ours.
        groups.extend(
            leaders
                .iter()
                .map(|it| it.pid)
                .find(|&pid| pid == process.group),
        );
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs;

    use super::*;

    pub fn processes(variables: &HashSet<&[u8]>) -> Vec<Process> {
        let process = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = inspect::stat(pid).filter(|stat| !stat.is_zombie)?;
            let environment = fs::read(entry.path().join("environ")).unwrap_or_default();
            Some(Process {
                pid,
                parent: stat.parent,
                group: stat.group,
                marked: environment
                    .split(|&byte| byte == 0)
                    .any(|it| variables.contains(it)),
            })
        };
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(process).collect()
    }
}

#[cfg(target_os = "macos")]
mod os {
    use super::*;

    pub fn processes(variables: &HashSet<&[u8]>) -> Vec<Process> {
        let listing = Command::new("/bin/ps")
            .args(["-axEww", "-o", "pid=,ppid=,pgid=,stat=,command="])
            .env_clear()
            .output();
        let listing = listing.map(|done| done.stdout).unwrap_or_default();
        let process = |line: &str| {
            let mut words = line.split_whitespace();
            let mut number = || words.next()?.parse().ok();
            let (pid, parent, group) = (number()?, number()?, number()?);
            words.next().filter(|state| !state.starts_with('Z'))?;
            let marked = words.any(|word| variables.contains(word.as_bytes()));
            let is_ps = parent == std::process::id() && line.contains("/bin/ps -axEww");
            (!is_ps).then_some(Process {
                pid,
                parent,
                group,
                marked,
            })
        };
        String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(process)
            .collect()
    }
}
