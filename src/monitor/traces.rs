//! Reads the logs of some runs into a trace.

use anyhow::Result;

use crate::model::activity::{CallResult, LogPage};
use crate::model::trace::Trace;
use crate::model::{Report, Run};
use crate::source::Source;
use crate::support::clock::Millis;

/// Traces these rows and all under them, up to the time `at`.
pub fn read_trace(source: &dyn Source, report: &Report, roots: &[usize], at: Millis) -> Trace {
    Trace::new(report, roots, at, |index| {
        log_without_text(source, report.run(index)).map_err(|error| format!("{error:#}"))
    })
}

fn log_without_text(source: &dyn Source, run: &Run) -> Result<LogPage> {
    let mut whole = LogPage::default();
    loop {
        let mut page = source.log(run, &whole.next)?;
        for call in &mut page.calls {
            call.arguments = String::new();
            if let CallResult::Answered { text, .. } = &mut call.result {
                *text = String::new();
            }
        }
        whole.calls.append(&mut page.calls);
        whole.model_calls.append(&mut page.model_calls);
        whole.notes.append(&mut page.notes);
        whole.notes.dedup();
        whole.is_command = page.is_command;
        whole.next = page.next;
        if !page.has_more {
            return Ok(whole);
        }
    }
}
