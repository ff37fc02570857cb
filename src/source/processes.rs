//! Finds the processes of the commands that agents run. No program stores their ids.

use std::ops::ControlFlow;

use anyhow::Result;
use serde_json::Value;

use crate::model::process::{Process, RunningCommand};
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::support::platform::inspect;
use crate::support::platform::process_tree::{self, ListedProcess};
use crate::transcript::{EventKind, EventStream, Wanted};

/// A process's start and a transcript's time come from different clocks.
const CLOCK_SLACK: Millis = 2 * SECOND;
/// A process that has lost its owner is known only by its text and its start, so that must be near its call.
const LATEST_ORPHAN_START: Millis = 10 * MINUTE;
/// A command is looked for in this many of a transcript's last records.
pub const SEARCHED_RECORDS: usize = 2048;

/// A call of a shell tool.
pub struct CommandCalled {
    pub text: String,
    pub at: Millis,
    /// The call's result, if its command may have gone on after that.
    pub result: Option<String>,
}

/// Where the processes of a run's commands can be.
pub enum CommandPlace<'a> {
    /// The commands are descendants of the live process that executes the run.
    Under(u32),
    /// The run's process has died.
    Orphaned {
        /// Shows that the program, and not a person, started a process.
        sign: ProgramSign<'a>,
        /// The program's other processes, whose commands are left alone.
        live_owners: &'a [u32],
    },
}

pub enum ProgramSign<'a> {
    /// The program gives its commands this `NAME=VALUE`.
    Variable(&'a str),
    /// The program wraps each command in a script that has this text.
    Wrapper(&'a str),
}

/// The process with this id, if it runs and its start time can be read.
pub fn identify(pid: u32) -> Option<Process> {
    let mark = inspect::start_mark(pid)?;
    inspect::is_running(pid, Some(mark)).then_some(Process { pid, mark })
}

pub fn is_running(process: Process) -> bool {
    identify(process.pid) == Some(process)
}

/// The process with this id, if it is the one that was started between these two moments.
pub fn started_between(pid: u32, from: Millis, until: Millis) -> Option<Process> {
    let process = identify(pid)?;
    let started_at = inspect::started_at(pid)?;
    (from - CLOCK_SLACK..=until + CLOCK_SLACK)
        .contains(&started_at)
        .then_some(process)
}

/// The commands at the end of a transcript that have no result, or one that `may_go_on` accepts.
pub fn called_commands(
    events: &dyn EventStream,
    may_go_on: fn(&str) -> bool,
) -> Result<Vec<CommandCalled>> {
    let mut calls: Vec<(Option<String>, CommandCalled)> = Vec::new();
    let start = events.tail_start(SEARCHED_RECORDS)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        match event.kind {
            EventKind::Call(call) => {
                let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                if let (Some(text), Some(at)) = (arguments["command"].as_str(), event.at) {
                    let text = text.into();
                    calls.push((
                        call.id,
                        CommandCalled {
                            text,
                            at,
                            result: None,
                        },
                    ));
                }
            }
            EventKind::CallResult(result) if !may_go_on(&result.text) => {
                calls.retain(|(id, _)| *id != result.call_id);
            }
            EventKind::CallResult(result) => {
                if let Some((_, call)) = calls.iter_mut().rfind(|(id, _)| *id == result.call_id) {
                    call.result = Some(result.text);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    Ok(calls.into_iter().map(|(_, call)| call).collect())
}

/// The top process of each of these commands that still runs.
pub fn find_commands(calls: &[CommandCalled], place: &CommandPlace) -> Vec<RunningCommand> {
    if calls.is_empty() {
        return Vec::new();
    }
    let candidates = candidates(place);
    let mut found: Vec<RunningCommand> = Vec::new();
    for call in calls {
        for process in processes_of(call, &candidates, place) {
            if found.iter().all(|known| known.process != process) {
                let text = call.text.clone();
                found.push(RunningCommand { process, text });
            }
        }
    }
    found
}

struct Candidate {
    process: Process,
    parent: u32,
    started_at: Millis,
    /// The process's command line, as [`without_quoting`] gives it.
    words: String,
}

fn candidates(place: &CommandPlace) -> Vec<Candidate> {
    let listed = match place {
        CommandPlace::Under(owner) => {
            process_tree::descendants(process_tree::list(None), &[*owner])
        }
        CommandPlace::Orphaned { sign, live_owners } => orphans(sign, live_owners),
    };
    let candidates = listed.into_iter().filter_map(|listed| {
        Some(Candidate {
            process: identify(listed.pid)?,
            parent: listed.parent,
            started_at: inspect::started_at(listed.pid)?,
            words: without_quoting(&inspect::command_line(listed.pid).join(" ")),
        })
    });
    candidates.collect()
}

fn orphans(sign: &ProgramSign, live_owners: &[u32]) -> Vec<ListedProcess> {
    let mut listed = process_tree::list(match sign {
        ProgramSign::Variable(variable) => Some(variable),
        ProgramSign::Wrapper(_) => None,
    });
    let owned = process_tree::descendants(listed.clone(), live_owners);
    listed.retain(|process| {
        let has_sign = match sign {
            ProgramSign::Variable(_) => process.has_variable,
            ProgramSign::Wrapper(text) => {
                let words = inspect::command_line(process.pid);
                words.iter().any(|word| word.contains(text))
            }
        };
        has_sign && !live_owners.contains(&process.pid) && !owned.contains(process)
    });
    listed
}

/// Another run may have started the same command. The process that started first after the call is
/// taken, together with those that started too soon after that one to be told from it.
fn processes_of(
    call: &CommandCalled,
    candidates: &[Candidate],
    place: &CommandPlace,
) -> Vec<Process> {
    let wanted = without_quoting(&call.text);
    let latest_start = match place {
        CommandPlace::Under(_) => Millis::MAX,
        CommandPlace::Orphaned { .. } => call.at + LATEST_ORPHAN_START,
    };
    let matching: Vec<&Candidate> = candidates
        .iter()
        .filter(|candidate| (call.at - CLOCK_SLACK..=latest_start).contains(&candidate.started_at))
        .filter(|candidate| has_words(&candidate.words, &wanted))
        .collect();
    let first_start = matching.iter().map(|candidate| candidate.started_at).min();
    matching
        .iter()
        .filter(|candidate| Some(candidate.started_at - CLOCK_SLACK) <= first_start)
        .filter(|candidate| {
            matching
                .iter()
                .all(|other| other.process.pid != candidate.parent)
        })
        .map(|candidate| candidate.process)
        .collect()
}

/// A program quotes a command when it hands the command to a shell, and each does so in its own way.
fn without_quoting(command: &str) -> String {
    let plain = command.replace(['\'', '"', '\\'], "");
    Vec::from_iter(plain.split_whitespace()).join(" ")
}

/// `sleep 1` is not found in `sleep 10`.
fn has_words(line: &str, wanted: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || "_-./".contains(character);
    !wanted.is_empty()
        && line.match_indices(wanted).any(|(start, _)| {
            !line[..start].ends_with(is_in_word)
                && !line[start + wanted.len()..].starts_with(is_in_word)
        })
}

#[cfg(test)]
mod tests {
    use std::process::{Child, Command};

    use super::*;
    use crate::support::clock::{self, HOUR};

    /// Ends its process also if the test fails.
    struct TestShell(Child);

    impl TestShell {
        /// The shell waits for its input, and the command is only a comment in its script.
        fn start(command: &str, sign: &str) -> Self {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("read line # eval '{command}'")]);
            shell.env("SIGN", sign).stdin(std::process::Stdio::piped());
            let shell = Self(shell.spawn().unwrap());
            while !inspect::command_line(shell.0.id()).contains(&"-c".to_owned()) {
                std::thread::yield_now();
            }
            shell
        }
    }

    impl Drop for TestShell {
        fn drop(&mut self) {
            self.0.kill().unwrap();
            self.0.wait().unwrap();
        }
    }

    fn found(text: &str, at: Millis, place: &CommandPlace) -> Vec<u32> {
        let text = text.into();
        let commands = find_commands(
            &[CommandCalled {
                text,
                at,
                result: None,
            }],
            place,
        );
        commands.iter().map(|found| found.process.pid).collect()
    }

    #[test]
    fn a_command_is_found_by_its_words_and_its_start() {
        let called_at = clock::now();
        let shell = TestShell::start(r#"probe '"'"'a b'"'"' 170"#, "");
        let place = CommandPlace::Under(std::process::id());
        assert_eq!(found("probe 'a b' 170", called_at, &place), [shell.0.id()]);
        assert!(found("probe 'a b' 17", called_at, &place).is_empty());
        assert!(found("probe 'a b' 170", called_at + HOUR, &place).is_empty());
        let other_owner = CommandPlace::Under(shell.0.id());
        assert!(found("probe 'a b' 170", called_at, &other_owner).is_empty());
    }

    #[test]
    fn a_command_without_an_owner_needs_the_sign_of_the_program() {
        let called_at = clock::now();
        let sign = format!("test-{}", std::process::id());
        let of_program = TestShell::start("left behind", &sign);
        let _of_person = TestShell::start("left behind", "");
        let variable = format!("SIGN={sign}");
        let among = |live_owners| CommandPlace::Orphaned {
            sign: ProgramSign::Variable(&variable),
            live_owners,
        };
        let own_pid = [std::process::id()];
        let pids = found("left behind", called_at, &among(&[]));
        assert_eq!(pids, [of_program.0.id()]);
        assert!(found("left behind", called_at - HOUR, &among(&[])).is_empty());
        assert!(found("left behind", called_at, &among(&own_pid)).is_empty());
    }
}
