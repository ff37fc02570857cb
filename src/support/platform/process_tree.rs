//! Starts a detached process, and kills a process together with everything that it started.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group,
};
use serde::{Deserialize, Serialize};

use super::inspect;
use super::process_mark::ProcessMark;
use crate::support::files;

/// On a busy machine, one round of a kill can take longer than the whole kill should.
const MIN_KILL_ROUNDS: u32 = 20;
const CLEAN_UP_TIME: Duration = Duration::from_secs(1);

/// A process that was started in a group of its own. Turn files store it as JSON.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Leader {
    pub pid: u32,
    /// The process's start time, which distinguishes it from a later process with the same id.
    pub mark: Option<u64>,
}

/// A leader and its descendants.
#[derive(Default)]
pub struct ProcessTree {
    pub leader: Option<Leader>,
    /// The process that called `adopt_orphans` and started the leader. Its children are members.
    pub adopter: Option<Leader>,
    /// The members inherit this `NAME=VALUE`. It finds those whose parent has died.
    pub variable: String,
    /// The members inherit this too. It finds those that have also cleared their environment.
    pub mark: Option<ProcessMark>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct ListedProcess {
    pub pid: u32,
    pub parent: u32,
    group: u32,
    pub has_variable: bool,
}

impl Leader {
    pub fn of(pid: u32) -> Self {
        let mark = inspect::start_mark(pid);
        Self { pid, mark }
    }

    /// Only the leader's parent may call this, since only it knows that the id was not reused.
    pub fn kill_group(self) {
        if let Some(group) = as_pid(self.pid) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }

    fn is_alive(self) -> bool {
        inspect::start_mark(self.pid) == self.mark
    }

    pub fn group_is_alive(self) -> bool {
        as_pid(self.pid).is_some_and(|group| test_kill_process_group(group).is_ok())
    }
}

/// Starts a program in a session of its own, and reaps it when it exits. A signal to our process
/// group does not reach it. It has no terminal, so a password prompt fails instead of hanging.
/// Returns its id, and the channel that gets its exit status.
pub fn detach(command: Command) -> std::io::Result<(u32, Receiver<ExitStatus>)> {
    keep_files_from_children();
    let mut process = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
    let pid = process.id();
    let reaper = std::thread::Builder::new().stack_size(64 << 10);
    let (sender, exit) = mpsc::channel();
    _ = reaper.spawn(move || process.wait().map(|status| sender.send(status)));
    Ok((pid, exit))
}

/// A program that outlives us must not hold a lock or a pipe that our own caller has left open.
#[expect(
    unsafe_code,
    reason = "an inherited file has no owner that could be borrowed"
)]
fn keep_files_from_children() {
    let names = files::names_in(Path::new("/dev/fd"));
    for descriptor in names.filter_map(|name| name.parse::<i32>().ok()) {
        if descriptor > libc::STDERR_FILENO {
            // SAFETY: this only sets a flag, and fails for a descriptor that has been closed.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// Every process but ours and the zombies. `has_variable` is about this `NAME=VALUE`.
pub fn list(variable: Option<&str>) -> Vec<ListedProcess> {
    let mut listed = list_processes(&variable.iter().map(|text| text.as_bytes()).collect());
    listed.retain(|process| process.pid != std::process::id());
    listed
}

/// Those of the listed processes that are under these ones, with parents before their children.
pub fn descendants(mut listed: Vec<ListedProcess>, ancestors: &[u32]) -> Vec<ListedProcess> {
    let mut parents: HashSet<u32> = ancestors.iter().copied().collect();
    let mut found = Vec::new();
    while !parents.is_empty() {
        let known = found.len();
        found.extend(listed.extract_if(.., |process| parents.contains(&process.parent)));
        parents = found[known..].iter().map(|process| process.pid).collect();
    }
    found
}

/// Sends SIGTERM. The caller has just checked that the id was not reused.
pub fn terminate(pid: u32) -> std::io::Result<()> {
    let pid = as_pid(pid).ok_or(std::io::ErrorKind::InvalidInput)?;
    kill_process(pid, Signal::TERM)?;
    let is_suspended = || inspect::is_suspended(pid.as_raw_pid().unsigned_abs());
    // A process that Ctrl-Z has suspended handles no signal until it is continued.
    if is_suspended() {
        _ = kill_process(pid, Signal::CONT);
        std::thread::sleep(CLEAN_UP_TIME);
        // Its clean-up has touched its terminal, which suspends a process in the background again.
        if is_suspended() {
            _ = kill_process(pid, Signal::KILL);
        }
    }
    Ok(())
}

/// Sends SIGTERM to a process, to its descendants and to the group that it leads. Those that are
/// still there after two seconds are killed.
pub fn terminate_tree(pid: u32) -> std::io::Result<()> {
    let listed = list(None);
    let in_group = listed
        .iter()
        .filter(|process| process.group == pid)
        .map(|process| process.pid);
    let mut pids: Vec<u32> = in_group.chain([pid]).collect();
    pids.extend(descendants(listed, &pids).iter().map(|process| process.pid));
    let mut members: Vec<Leader> = pids.into_iter().map(Leader::of).collect();
    terminate(pid)?;
    for member in members.iter().filter(|member| member.pid != pid) {
        _ = terminate(member.pid);
    }
    let deadline = Instant::now() + Duration::from_secs(2);
    while !members.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
        members
            .retain(|member| member.mark.is_some() && inspect::is_running(member.pid, member.mark));
    }
    for pid in members.iter().filter_map(|member| as_pid(member.pid)) {
        _ = kill_process(pid, Signal::KILL);
    }
    Ok(())
}

/// Makes this process the parent of each descendant whose own parent dies. Only Linux can do that.
pub fn adopt_orphans() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Reaps every child that has exited. Returns whether any child is left.
pub fn reap_children(mut on_exit: impl FnMut(u32, ExitStatus)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => on_exit(
                pid.as_raw_pid().unsigned_abs(),
                ExitStatus::from_raw(status.as_raw()),
            ),
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok().filter(|&pid| pid > 1)?)
}

/// Kills the trees. It spares the caller, and each process that `is_spared` accepts with its
/// descendants.
pub fn kill_trees(trees: &[ProcessTree], is_spared: impl Fn(u32) -> bool) {
    // A process that is just forking escapes one round. One that is stuck in the kernel never dies.
    let deadline = Instant::now() + Duration::from_secs(1);
    let mut rounds = 0;
    while !trees.is_empty() && (rounds < MIN_KILL_ROUNDS || Instant::now() < deadline) {
        rounds += 1;
        let members = members(trees, &is_spared);
        if members.is_empty() {
            return;
        }
        for pid in members.into_iter().filter_map(as_pid) {
            _ = kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Parents come before their children, so that no parent can react to its child's death.
fn members(trees: &[ProcessTree], is_spared: impl Fn(u32) -> bool) -> Vec<u32> {
    let variables: HashSet<&[u8]> = trees.iter().map(|tree| tree.variable.as_bytes()).collect();
    let leaders = trees.iter().filter_map(|tree| tree.leader);
    let leader_groups: HashSet<u32> = leaders.clone().map(|leader| leader.pid).collect();
    let live_leaders = live_pids(leaders);
    let mut parents = live_pids(trees.iter().filter_map(|tree| tree.adopter));
    let mut others = list_processes(&variables);
    others.retain(|process| process.pid != std::process::id());
    let marks = trees.iter().filter_map(|tree| tree.mark);
    let is_marked = |pid: &u32| {
        ProcessMark::of_process(*pid)
            .is_some_and(|found| marks.clone().any(|mark| mark.includes(found)))
    };
    let marked: HashSet<u32> = others
        .iter()
        .map(|process| process.pid)
        .filter(is_marked)
        .collect();
    let mut members = Vec::new();
    let mut groups = HashSet::default();
    loop {
        let found_before = members.len();
        others.retain(|process| {
            let is_related = process.has_variable
                || marked.contains(&process.pid)
                || parents.contains(&process.parent)
                || groups.contains(&process.group)
                || live_leaders.contains(&process.pid);
            if is_related && !is_spared(process.pid) {
                members.push(process.pid);
                parents.insert(process.pid);
                // A group's id can be reused, so a group counts only once one of its processes is ours.
                groups.extend(leader_groups.get(&process.group).copied());
            }
            !is_related
        });
        if members.len() == found_before {
            return members;
        }
    }
}

fn live_pids(leaders: impl Iterator<Item = Leader>) -> HashSet<u32> {
    leaders
        .filter(|leader| leader.is_alive())
        .map(|leader| leader.pid)
        .collect()
}

/// Lists every process but the zombies.
#[cfg(target_os = "linux")]
fn list_processes(variables: &HashSet<&[u8]>) -> Vec<ListedProcess> {
    let read_process = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = inspect::stat(pid).filter(|stat| !stat.is_zombie)?;
        let mut environment = Vec::new();
        if !variables.is_empty() {
            environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
        }
        let mut environment = environment.split(|&byte| byte == 0);
        Some(ListedProcess {
            pid,
            parent: stat.parent,
            group: stat.group,
            has_variable: environment.any(|variable| variables.contains(variable)),
        })
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(read_process).collect()
}

/// Lists every process but the zombies. With System Integrity Protection on, macOS hides the
/// environment of Apple's own programs, so those are found only by their parent or their group.
#[cfg(target_os = "macos")]
fn list_processes(variables: &HashSet<&[u8]>) -> Vec<ListedProcess> {
    use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let read_process = |process: &sysinfo::Process| {
        let pid = process.pid().as_u32();
        let group = rustix::process::getpgid(Some(as_pid(pid)?)).ok()?;
        let mut environment = process.environ().iter();
        Some(ListedProcess {
            pid,
            parent: process.parent()?.as_u32(),
            group: group.as_raw_pid().unsigned_abs(),
            has_variable: environment
                .any(|variable| variables.contains(variable.as_encoded_bytes())),
        })
    };
    system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .filter_map(read_process)
        .collect()
}
