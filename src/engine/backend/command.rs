//! Any command: the task or the inbox on stdin, the result on stdout.

use std::process::Command;

use super::{Dialogue, MAX_RESULT_BYTES, Opening, capped, lines};
use crate::engine::settings::CommandSettings;
use crate::engine::state::lifecycle::{Exit, TurnEnd};
use crate::engine::turn_file::{STDOUT, Spool};

struct Plain {
    input: String,
    output: String,
}

pub fn prepare(settings: &CommandSettings, opening: &Opening) -> (Command, Box<dyn Dialogue>) {
    let Opening { job, brief, .. } = opening;
    let mut words = settings.command.iter();
    let mut command = Command::new(words.next().map_or("", String::as_str));
    command.args(words);
    let optional = [
        ("UNSTRAND_MODEL", brief.model.clone()),
        ("UNSTRAND_LABEL", job.label.as_deref().map(Into::into)),
        (
            "UNSTRAND_OUTPUT_SCHEMA",
            job.schema().map(ToString::to_string),
        ),
    ];
    for (name, value) in optional {
        // The supervisor may have been started by another run, whose values these would be.
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let input = match job.turns {
        0 => brief.task.clone(),
        _ => lines(opening.inbox),
    };
    let output = String::new();
    (command, Box::new(Plain { input, output }))
}

impl Dialogue for Plain {
    fn open(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.input).into_bytes()
    }

    fn hear(&mut self, stdout: &str, spool: &mut Spool) {
        spool.show(STDOUT, stdout);
        // One byte more may be the trailing line break.
        if self.output.len() <= MAX_RESULT_BYTES + 1 {
            self.output += stdout;
        }
    }

    fn close(self: Box<Self>, exit: Exit) -> TurnEnd {
        TurnEnd {
            exit,
            said: capped(self.output),
            ..TurnEnd::default()
        }
    }
}
