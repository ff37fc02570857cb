//! Rewords the result of an admit for the demo. The usual text tells the operator to start the
//! gateway, and the demo has none.

use crate::source::entry::{Progress, RunResult};
use crate::tui::event::ScreenEvent;

pub fn reword_results(event: &mut ScreenEvent) {
    match event {
        ScreenEvent::Progress(_, Progress::Finished(result)) => reword(result),
        ScreenEvent::JobFinished(_, Ok(entry)) => entry.results.iter_mut().for_each(reword),
        ScreenEvent::JournalRead(_, Ok(entries)) => {
            let results = entries.iter_mut().flat_map(|entry| &mut entry.results);
            results.for_each(reword);
        }
        _ => {}
    }
}

fn reword(result: &mut RunResult) {
    if result.tell_parent_by.is_some() {
        result.seen = "admitted, parent not yet told: the demo has no real parent".into();
        result.warnings.clear();
    }
}
