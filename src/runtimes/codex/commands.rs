//! Finds the commands of a thread. Codex gives each of them its thread's id in a variable.

use super::locks::program_of;
use crate::model::process::RunningCommand;
use crate::source::processes;
use crate::support::clock::{Millis, SECOND};
use crate::support::platform::{inspect, process_tree};

/// A process's start and a transcript's time come from different clocks.
const CLOCK_SLACK: Millis = SECOND;

/// The top process of each command that still runs, also if Codex has died.
pub fn of_thread(thread: &str) -> Vec<RunningCommand> {
    let listed = process_tree::list(Some(&format!("CODEX_THREAD_ID={thread}")));
    let marked = Vec::from_iter(listed.iter().filter(|process| process.has_variable));
    let tops = marked
        .iter()
        .filter(|process| marked.iter().all(|other| other.pid != process.parent));
    // A daemon that a command has started inherits the variable, and then serves other sessions.
    let includes_server = |pid: u32| {
        let below = process_tree::descendants(listed.clone(), &[pid]);
        let mut pids = below.iter().map(|process| process.pid).chain([pid]);
        pids.any(|pid| program_of(pid).runs_many_sessions())
    };
    tops.filter(|top| !includes_server(top.pid))
        .filter_map(|top| {
            Some(RunningCommand {
                process: processes::identify(top.pid)?,
                text: inspect::command_line(top.pid).join(" "),
            })
        })
        .collect()
}

pub fn has_command_since(thread: &str, called_at: Millis) -> bool {
    let commands = of_thread(thread);
    let mut starts = commands
        .iter()
        .map(|command| inspect::started_at(command.process.pid));
    starts.any(|started_at| started_at >= Some(called_at - CLOCK_SLACK))
}
