//! The backend for any command. The command reads its task or its inbox on stdin, and prints its result.

use std::process::Command;

use super::{ChildProtocol, TurnInput, json_lines};
use crate::runtimes::engine::settings::CommandSettings;
use crate::runtimes::engine::state::lifecycle::{TurnEnd, TurnExit};
use crate::runtimes::engine::turn_file::{OutputKind, TurnFile};

/// The supervisor itself keeps the bytes of stdout, and makes the result from them.
struct CommandProtocol {
    input: String,
}

pub fn prepare(settings: &CommandSettings, turn: &TurnInput) -> (Command, Box<dyn ChildProtocol>) {
    let TurnInput { run, spec, .. } = turn;
    let mut words = settings.command.iter();
    let mut command = turn
        .environment
        .command(words.next().map_or("", String::as_str));
    command.args(words);
    let schema = run.schema().map(ToString::to_string);
    let variables = [
        ("UNSTRAND_MODEL", spec.model.as_deref()),
        ("UNSTRAND_LABEL", run.label.as_deref()),
        ("UNSTRAND_OUTPUT_SCHEMA", schema.as_deref()),
    ];
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            // Otherwise the child would inherit its parent's value.
            None => command.env_remove(name),
        };
    }
    let mut input = if run.turns == 0 {
        spec.task.clone()
    } else {
        json_lines(turn.inbox)
    };
    // A shell's `read` ignores a last line that has no newline.
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    (command, Box::new(CommandProtocol { input }))
}

impl ChildProtocol for CommandProtocol {
    fn take_input(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.input).into_bytes()
    }

    fn read_stdout(&mut self, stdout: &str, file: &mut TurnFile) {
        file.record_printed(OutputKind::Stdout, stdout);
    }

    fn finish(self: Box<Self>, exit: TurnExit) -> TurnEnd {
        TurnEnd {
            exit,
            ..TurnEnd::default()
        }
    }
}
