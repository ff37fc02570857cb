//! The critical path of a trace in words.

use crate::model::trace::{SpanKind, Trace};
use crate::support::text::{clip, span};

const NAMED_PARTS: usize = 5;

/// Such as `46s in exec, 20s queued`. Tool names are not yet safe for a terminal.
pub fn critical_path(trace: &Trace) -> String {
    let parts: Vec<String> = trace
        .critical_path
        .iter()
        .filter(|part| part.time > 0)
        .take(NAMED_PARTS)
        .map(|part| match part.kind {
            SpanKind::Tool => format!("{} in {}", span(part.time), clip(&part.name, 30)),
            SpanKind::Model => format!("{} in the model", span(part.time)),
            SpanKind::Queued | SpanKind::Waiting => format!("{} {}", span(part.time), part.name),
        })
        .collect();
    parts.join(", ")
}
