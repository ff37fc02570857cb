//! Finds a process by the id that it wrote to a file, perhaps in a container or on another machine.

use super::inspect;
use crate::support::clock::{Millis, SECOND};

/// A process's start and the time in its file come from different clocks.
const CLOCK_SLACK: Millis = 5 * SECOND;

/// What a process wrote about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PidClaim {
    pub pid: u32,
    /// The process's start on Linux, in clock ticks since boot.
    pub start_ticks: Option<u64>,
    /// A time at which it ran. A process that started later only has the same id.
    pub running_at: Millis,
    /// The content of `/etc/machine-id`.
    pub machine: Option<Box<str>>,
    /// The process's PID namespace on Linux, such as `pid:[4026531836]`.
    pub namespace: Option<Box<str>>,
}

#[derive(Debug, PartialEq)]
pub enum Sighting {
    /// `pid` is its id in our namespace, and `mark` is its [`inspect::start_mark`].
    Running {
        pid: u32,
        mark: Option<u64>,
    },
    Ended,
    /// The process ran where we cannot look.
    OutOfSight,
}

fn look_here(pid: u32, claim: &PidClaim) -> Sighting {
    let mark = inspect::start_mark(pid);
    let is_same = match claim.start_ticks.filter(|_| super::IS_LINUX) {
        Some(ticks) => mark.is_none_or(|mark| mark == ticks),
        None => inspect::started_at(pid).is_some_and(|at| at <= claim.running_at + CLOCK_SLACK),
    };
    if is_same && inspect::is_running(pid, mark) {
        Sighting::Running { pid, mark }
    } else {
        Sighting::Ended
    }
}

#[cfg(target_os = "linux")]
pub fn find(claim: &PidClaim) -> Sighting {
    use std::fs;

    /// The kernel gives this number to the first namespace, which sees every process.
    const FIRST_NAMESPACE: &str = "pid:[4026531836]";

    let namespace_of = |pid: &str| {
        let link = fs::read_link(format!("/proc/{pid}/ns/pid")).ok()?;
        Some(Box::<str>::from(link.to_str()?))
    };
    let our_namespace = namespace_of("self");
    if claim.namespace.is_none() || claim.namespace == our_namespace {
        let our_machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
        let is_elsewhere = claim
            .machine
            .as_deref()
            .is_some_and(|machine| !our_machine.trim().is_empty() && machine != our_machine.trim());
        return match look_here(claim.pid, claim) {
            Sighting::Ended if is_elsewhere => Sighting::OutOfSight,
            sighting => sighting,
        };
    }
    let has_claimed_id = |pid: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let ids = status.lines().find(|line| line.starts_with("NSpid:"))?;
        Some(ids.split_whitespace().last()? == claim.pid.to_string())
    };
    let found = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|pid| namespace_of(pid) == claim.namespace && has_claimed_id(pid) == Some(true))
        .find_map(|pid| pid.parse().ok());
    match found {
        Some(pid) => look_here(pid, claim),
        None if our_namespace.as_deref() == Some(FIRST_NAMESPACE) => Sighting::Ended,
        None => Sighting::OutOfSight,
    }
}

/// On macOS, a process that names a Linux namespace runs in a virtual machine.
#[cfg(target_os = "macos")]
pub fn find(claim: &PidClaim) -> Sighting {
    match claim.namespace {
        Some(_) => Sighting::OutOfSight,
        None => look_here(claim.pid, claim),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock::{self, DAY};

    #[test]
    fn a_process_that_started_after_the_claim_is_another_one() {
        let pid = std::process::id();
        let claim = |running_at| PidClaim {
            pid,
            running_at,
            ..PidClaim::default()
        };
        let mark = inspect::start_mark(pid);
        assert_eq!(find(&claim(clock::now())), Sighting::Running { pid, mark });
        assert_eq!(find(&claim(clock::now() - DAY)), Sighting::Ended);
    }
}
