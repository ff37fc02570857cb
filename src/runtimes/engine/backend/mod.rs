//! A backend is a kind of child. It decides the command line, the input, and how to read the output.

mod claude;
mod command;

use std::path::Path;
use std::process::Command;

use anyhow::Result;

pub use claude::session_id as claude_session_id;

use super::environment::Environment;
use super::settings::Backend;
use super::spec::RunSpec;
use super::state::lifecycle::{TurnEnd, TurnExit};
use super::state::run::EngineRun;
use super::turn_file::TurnFile;

/// An inbox event as a child reads it. The text is one JSON object.
pub struct EventText {
    pub number: i64,
    pub text: String,
}

/// Everything that a turn starts with.
pub struct TurnInput<'a> {
    pub run: &'a EngineRun,
    pub spec: &'a RunSpec,
    /// The inbox is empty in a first turn, which is given the task.
    pub inbox: &'a [EventText],
    pub environment: &'a Environment,
    /// The swarm's directory.
    pub dir: &'a Path,
    /// The path of the `unstrand` program.
    pub program: &'a Path,
}

/// Makes a child's input and reads its output for one turn. The supervisor moves the bytes.
pub trait ChildProtocol {
    /// Returns the bytes that are ready for the child's stdin. The first call returns the prompt.
    fn take_input(&mut self) -> Vec<u8>;

    /// Whether stdin must stay open, because more input can follow.
    fn accepts_input(&self) -> bool {
        false
    }

    /// Adds an event to the input in the middle of the turn.
    fn steer(&mut self, _event: &EventText) {}

    fn read_stdout(&mut self, stdout: &str, file: &mut TurnFile);

    fn status(&self) -> ChildStatus {
        ChildStatus::Working
    }

    /// `exit` is how the process ended. It is `Success` too if the supervisor killed a child whose
    /// turn was over.
    fn finish(self: Box<Self>, exit: TurnExit) -> TurnEnd;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChildStatus {
    Working,
    /// The turn is over, and the child should exit by itself.
    Done,
    /// The turn is over, and the child would go on if it were left alone.
    MustBeKilled,
}

pub fn prepare(input: &TurnInput) -> Result<(Command, Box<dyn ChildProtocol>)> {
    match &input.spec.backend {
        Backend::ClaudeCli(settings) => claude::prepare(settings, input),
        Backend::Command(settings) => Ok(command::prepare(settings, input)),
    }
}

fn json_lines(inbox: &[EventText]) -> String {
    inbox.iter().flat_map(|event| [&event.text, "\n"]).collect()
}
