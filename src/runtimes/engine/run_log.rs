//! Reads a run's log from its turn files. For Claude the log has the tool calls. A command makes
//! none, so its log has one entry for each piece of its output.

use std::path::Path;

use super::state::run::EngineRun;
use super::turn_file::{OutputKind, OutputLine, TurnLine, TurnLines};
use crate::model::activity::{CallResult, LogCursor, LogPage, ToolCall};

/// A call that has no result yet.
struct UnansweredCall {
    id: Option<String>,
    /// Its index in the page.
    index: usize,
    /// The offset of its line in the file.
    position: u64,
}

/// One page holds the rest of one turn.
pub fn read_page(dir: &Path, run: &EngineRun, from: &LogCursor) -> LogPage {
    let start = (1..=run.starts).find(|start| run.token_of(*start) == from.transcript);
    let start = start.unwrap_or(1);
    let mut page = LogPage {
        next: from.clone(),
        ..LogPage::default()
    };
    if run.starts == 0 {
        return page;
    }
    let token = run.token_of(start);
    page.next.transcript.clone_from(&token);
    match TurnLines::open(dir, &token, from.position) {
        Ok(lines) => read_turn(lines, run, &mut page),
        Err(error) => (page.notes).push(format!("cannot read the file of turn {start}: {error}")),
    }
    if start < run.starts {
        page.next.transcript = run.token_of(start + 1);
        page.next.position = 0;
        page.has_more = true;
    }
    page
}

fn read_turn(mut lines: TurnLines, run: &EngineRun, page: &mut LogPage) {
    let mut unanswered: Vec<UnansweredCall> = Vec::new();
    loop {
        let position = lines.position;
        let output = match lines.next() {
            Some(TurnLine::Output(output)) => output,
            Some(_) => continue,
            None => break,
        };
        let index = page.calls.len();
        let number = page.next.number + index as u64;
        match output.kind {
            OutputKind::Call => {
                page.calls.push(open_call(number, &output));
                unanswered.push(UnansweredCall {
                    id: output.call_id,
                    index,
                    position,
                });
            }
            OutputKind::Result => {
                if let Some(found) = unanswered.iter().position(|call| call.id == output.call_id) {
                    page.calls[unanswered.remove(found).index].result = answer(output);
                }
            }
            OutputKind::Stdout | OutputKind::Stderr if !run.can_be_steered => {
                page.calls.push(printed_output(number, output));
            }
            _ => {}
        }
    }

    let is_running = run.token().as_ref() == Some(&page.next.transcript);
    if is_running && let Some(oldest) = unanswered.first() {
        page.next.number += oldest.index as u64;
        page.next.position = oldest.position;
        return;
    }
    for call in unanswered {
        page.calls[call.index].result = CallResult::Interrupted;
    }
    page.next.number += page.calls.len() as u64;
    page.next.position = lines.position;
}

fn open_call(number: u64, call: &OutputLine) -> ToolCall {
    let (tool, arguments) = call.tool_and_arguments();
    ToolCall {
        number,
        at: call.at,
        tool: tool.into(),
        arguments: arguments.into(),
        result: CallResult::Open,
    }
}

fn answer(mut result: OutputLine) -> CallResult {
    let length = result.text.floor_char_boundary(ToolCall::MAX_TEXT_BYTES);
    result.text.truncate(length);
    CallResult::Answered {
        at: result.at,
        text: result.text,
        is_error: result.is_error,
    }
}

/// A log shows the arguments on the entry's own line, so the first line of the output goes there.
fn printed_output(number: u64, output: OutputLine) -> ToolCall {
    let first_line = output.text.trim().lines().next().unwrap_or_default();
    let length = first_line.floor_char_boundary(ToolCall::MAX_TEXT_BYTES);
    ToolCall {
        number,
        at: output.at,
        tool: <&str>::from(output.kind).into(),
        arguments: first_line[..length].into(),
        result: answer(output),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::activity::RunLog;
    use crate::runtimes::engine::state::run::{RunPhase, TurnState};
    use crate::runtimes::engine::turn_file::TurnFile;

    #[test]
    fn an_open_call_is_read_again_until_it_is_answered_or_its_turn_ends() {
        let dir = tempfile::tempdir().unwrap();
        let mut run = EngineRun {
            id: "run".into(),
            can_be_steered: true,
            starts: 1,
            phase: RunPhase::Running(TurnState::default()),
            ..EngineRun::default()
        };
        let mut log = RunLog::default();
        let mut follow = |run: &EngineRun| -> Vec<String> {
            loop {
                let page = read_page(dir.path(), run, &log.next);
                let has_more = page.has_more;
                log.update(page);
                if !has_more {
                    break;
                }
            }
            let describe = |call: &ToolCall| match &call.result {
                CallResult::Open => format!("{} open", call.tool),
                CallResult::Answered { text, .. } => format!("{} {text}", call.tool),
                CallResult::Interrupted => format!("{} interrupted", call.tool),
            };
            log.calls.iter().map(describe).collect()
        };

        let mut first_turn = TurnFile::create(dir.path(), "run.1").unwrap();
        for tool in ["a", "b", "c"] {
            first_turn.record_tool(OutputKind::Call, tool, &format!("{tool} {{}}"), false);
        }
        first_turn.record_tool(OutputKind::Result, "b", "two", false);
        assert_eq!(follow(&run), ["a open", "b two", "c open"]);
        first_turn.record_tool(OutputKind::Result, "a", "one", false);
        assert_eq!(follow(&run), ["a one", "b two", "c open"]);

        run.starts = 2;
        let mut second_turn = TurnFile::create(dir.path(), "run.2").unwrap();
        second_turn.record_tool(OutputKind::Call, "d", "d {}", false);
        assert_eq!(follow(&run), ["a one", "b two", "c interrupted", "d open"]);
    }
}
