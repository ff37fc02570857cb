//! The calls of the direct route: a program's own commands, signals and protocol.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::AgentMessage;
use crate::model::process::Process;
use crate::model::{Code, Id};
use crate::support::clock::Millis;
use crate::support::shell;

/// Linux refuses a longer argument.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// Sends SIGTERM, unless another process has the id by then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignalCall {
    #[serde(flatten)]
    pub process: Process,
    /// The process's descendants get the signal too, and those that ignore the signal are killed.
    pub whole_tree: bool,
}

/// Runs a program with no shell and no terminal, so that a paid turn outlives unstrand.
/// A step's next call is made only after the program has exited with 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandCall {
    /// The program, which is looked up in `PATH`, and its arguments without the message.
    pub argv: Vec<String>,
    /// The working directory. Without one, it is the user's home.
    pub folder: Option<String>,
    /// Changes to our environment. `None` removes a variable.
    pub variables: BTreeMap<String, Option<String>>,
    pub message: Option<AgentMessage>,
    /// The message is the standard input, and not the last argument.
    pub reads_stdin: bool,
    /// The model's turn runs inside this process, so no effect can come after its exit.
    pub runs_turn: bool,
}

/// A request that only the run's own runtime can make, such as one to its socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NativeCall {
    /// What the request does, for the journal. It holds no agent's text.
    pub what: String,
    /// The session that the request is for.
    pub session: Id,
    pub message: Option<AgentMessage>,
    pub arguments: Value,
}

/// One run in our own record of dismissed findings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    pub id: Id,
    /// The run's `last_moment`. The dismissal lapses when the run starts or ends a turn.
    pub moment: Millis,
    /// A live run keeps every finding but the one with this code. A stopped run has no code here.
    pub code: Option<Code>,
}

impl CommandCall {
    pub fn new(argv: &[&str]) -> Self {
        Self {
            argv: argv.iter().map(|&word| word.into()).collect(),
            ..Self::default()
        }
    }

    /// The command as a person would type it, with a placeholder for the message.
    pub fn describe(&self) -> String {
        let words = shell::join(&self.argv);
        match &self.message {
            Some(_) if self.reads_stdin => format!("{words} < MESSAGE"),
            Some(_) => format!("{words} MESSAGE"),
            None => words,
        }
    }

    pub(super) fn check_size(&self) -> Result<(), String> {
        let bytes = self.message.as_ref().map_or(0, |text| text.as_str().len());
        if !self.reads_stdin && bytes > MAX_ARGUMENT_BYTES {
            return Err(format!(
                "the message has {} KiB, and a command's argument can have 128 KiB",
                bytes.div_ceil(1 << 10)
            ));
        }
        Ok(())
    }
}
