//! The commands with which a person left a session. Only `history.jsonl` records them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::Path;

use foldhash::HashMap;
use uuid::Uuid;

use crate::model::Id;
use crate::storage::decode::{field, json_objects};
use crate::storage::stamp::FileStamp;
use crate::support::clock::Millis;
use crate::transcript::lines::{LineFile, LineSource};

const EXITS: [&str; 4] = ["/exit", "/quit", "exit", "quit"];
const CLEARS: [&str; 3] = ["/clear", "/new", "/reset"];
const RESUMES: [&str; 2] = ["/resume", "/continue"];
/// An exit is compared with only this many of the latest `/resume`s.
const OPEN_RESUMES: usize = 64;

json_objects! {
    StoredCommand { display timestamp session_id project }
}

#[derive(Default)]
pub struct TypedCommands {
    pub exits: HashMap<Id, Millis>,
    /// The sessions in which `/resume` was the last thing typed.
    pub resumes: HashMap<Id, Resume>,
    /// Those of them whose terminal has not been left, oldest first.
    open_resumes: VecDeque<Id>,
    first_typed_at: HashMap<Id, Millis>,
    /// Oldest first.
    pub clears: Vec<(Millis, Id)>,
    stamp: Option<FileStamp>,
    position: u64,
    fingerprint: u64,
}

pub struct Resume {
    pub at: Millis,
    /// A person has since left a session that may be the resumed one.
    pub is_left: bool,
    project: Option<Box<str>>,
    /// `None` if the session was chosen from a list.
    target: Option<Id>,
}

impl TypedCommands {
    /// Reads what is new. Returns whether the commands have changed.
    pub fn refresh(&mut self, root: &Path) -> bool {
        let Ok(Some(file)) = LineFile::open(&root.join("history.jsonl")) else {
            return false;
        };
        let stamp = Some(file.path_and_stamp().1);
        if stamp == self.stamp {
            return false;
        }
        let mut has_changed = file.fingerprint(self.position).ok() != Some(self.fingerprint);
        if has_changed {
            *self = Self::default();
        }
        let read = file.read_lines(self.position, |_, line| {
            has_changed |= self.add(line.unwrap_or_default()) == Some(true);
            ControlFlow::Continue(())
        });
        self.position = read.unwrap_or(0);
        self.fingerprint = file.fingerprint(self.position).unwrap_or(0);
        self.stamp = stamp;
        self.clears.sort();
        has_changed
    }

    /// Returns whether the commands have changed. `None` if the line cannot be read.
    fn add(&mut self, line: &[u8]) -> Option<bool> {
        let input: StoredCommand = field::object(str::from_utf8(line).ok()?).ok()?;
        let (text, at) = (input.display.text()?, input.timestamp.time()?);
        let session: Id = input.session_id.text()?.into();
        self.first_typed_at.entry(session.clone()).or_insert(at);
        // The list was closed without a choice, or the person has come back.
        let was_resume_undone = self.resumes.remove(&session).is_some();
        let mut words = text.split_whitespace();
        let command = words.next().unwrap_or_default();
        if EXITS.contains(&text.trim()) {
            self.leave_resumes(&session, input.project.short_text());
            self.exits.insert(session, at);
        } else if RESUMES.contains(&command) {
            let target = words.next().filter(|word| Uuid::try_parse(word).is_ok());
            let resume = Resume {
                at,
                is_left: false,
                project: input.project.short_text(),
                target: target.map(Into::into),
            };
            self.resumes.insert(session.clone(), resume);
            self.open_resumes.push_back(session);
            if self.open_resumes.len() > OPEN_RESUMES {
                self.open_resumes.pop_front();
            }
        } else if CLEARS.contains(&command) {
            self.clears.push((at, session));
        } else {
            return Some(was_resume_undone);
        }
        Some(true)
    }

    /// Marks each `/resume` that can have led to the session which a person now leaves.
    fn leave_resumes(&mut self, left: &Id, project: Option<Box<str>>) {
        let first_typed_at = self.first_typed_at[left];
        self.open_resumes.retain(|session| {
            let Some(resume) = self.resumes.get_mut(session) else {
                return false;
            };
            resume.is_left = match &resume.target {
                Some(target) => target == left,
                None => resume.project == project && first_typed_at < resume.at,
            };
            !resume.is_left
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OLD: &str = "e305d89e-e04a-41e0-b178-6d03e3340950";

    /// Whether the terminal in which the session `a` typed `/resume` counts as left.
    fn is_left(lines: &[(&str, &str)]) -> bool {
        let mut typed = TypedCommands::default();
        let earlier = [(OLD, "Hello"), ("other", "Hello")];
        for ((session, text), at) in earlier.iter().chain(lines).zip(1..) {
            let line = json!({"display": text, "timestamp": at, "sessionId": session});
            typed.add(line.to_string().as_bytes());
        }
        typed.resumes.get("a").is_some_and(|resume| resume.is_left)
    }

    #[test]
    fn only_the_exit_of_a_session_that_can_be_the_resumed_one_counts() {
        let by_id = format!("/resume {OLD}");
        assert!(is_left(&[("a", &by_id), (OLD, "/exit")]));
        assert!(!is_left(&[("a", &by_id), ("other", "/exit")]));
        assert!(is_left(&[("a", "/resume"), (OLD, "/exit")]));
        assert!(!is_left(&[
            ("a", "/resume"),
            ("new", "Hi"),
            ("new", "/exit")
        ]));
        assert!(!is_left(&[("a", "/resume"), ("a", "Hi"), (OLD, "/exit")]));
    }
}
