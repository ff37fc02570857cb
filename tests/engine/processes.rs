//! Finds, signals and waits for the processes that a test has started.

use rustix::process::{Pid, Signal, kill_process};

use crate::waiting::until;

/// Returns whether the process was there to get the signal.
pub fn signal(pid: i32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid).unwrap(), signal).is_ok()
}

/// A zombie is gone too, because a container may have no process that reaps it.
pub fn is_gone(pid: i32) -> bool {
    live_processes().iter().all(|(live, _)| *live != pid)
}

/// Kills the processes, and waits until they are dead.
pub fn kill(pids: &[i32]) {
    assert!(pids.iter().all(|&pid| signal(pid, Signal::KILL)));
    wait_until_gone(pids);
}

pub fn wait_until_gone(pids: &[i32]) {
    until("the processes end", || {
        pids.iter().all(|&pid| is_gone(pid)).then_some(())
    });
}

/// The id and the command line of every process but the zombies.
#[cfg(target_os = "linux")]
pub fn live_processes() -> Vec<(i32, String)> {
    let read_process = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let command_line = std::fs::read(entry.path().join("cmdline")).ok()?;
        let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
        let command_line = String::from_utf8_lossy(&command_line).into_owned();
        (!status.contains("State:\tZ")).then_some((pid, command_line))
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(read_process).collect()
}

#[cfg(target_os = "macos")]
pub fn live_processes() -> Vec<(i32, String)> {
    use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

    let mut system = System::new().unwrap();
    let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    (system.processes().values())
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .map(|process| {
            let command_line = process.cmd().join(" ".as_ref());
            let pid = process.pid().as_u32().cast_signed();
            (pid, command_line.to_string_lossy().into_owned())
        })
        .collect()
}
