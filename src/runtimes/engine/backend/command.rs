//! The backend for any command. It reads its task or its inbox on stdin, and prints its result.

use std::process::Command;

use super::{ChildProtocol, TurnInput, json_lines};
use crate::runtimes::engine::settings::CommandSettings;
use crate::runtimes::engine::state::lifecycle::{TurnEnd, TurnExit};
use crate::runtimes::engine::state::run::{MAX_RESULT_BYTES, ResultText};
use crate::runtimes::engine::turn_file::{OutputKind, TurnFile};

struct CommandProtocol {
    input: String,
    output: String,
}

pub fn prepare(settings: &CommandSettings, turn: &TurnInput) -> (Command, Box<dyn ChildProtocol>) {
    let TurnInput { run, spec, .. } = turn;
    let mut words = settings.command.iter();
    let mut command = Command::new(words.next().map_or("", String::as_str));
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
            // The supervisor may have inherited this variable from the run that started it.
            None => command.env_remove(name),
        };
    }
    let input = if run.turns == 0 {
        spec.task.clone()
    } else {
        json_lines(turn.inbox)
    };
    let output = String::new();
    (command, Box::new(CommandProtocol { input, output }))
}

impl ChildProtocol for CommandProtocol {
    fn take_input(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.input).into_bytes()
    }

    fn read_stdout(&mut self, stdout: &str, file: &mut TurnFile) {
        file.record_output(OutputKind::Stdout, stdout);
        // The last line break is not part of the result, so one more byte is allowed.
        if self.output.len() <= MAX_RESULT_BYTES + 1 {
            self.output += stdout;
        }
    }

    fn finish(self: Box<Self>, exit: TurnExit) -> TurnEnd {
        TurnEnd {
            exit,
            result: ResultText::from_output(self.output),
            ..TurnEnd::default()
        }
    }
}
