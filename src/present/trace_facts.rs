//! Where the time of one run went, and the critical path of its swarm.

use std::cmp::Reverse;
use std::ops::Range;

use super::activity;
use super::facts::{Facts, Phrase, Tone};
use super::words::{self, exact};
use crate::model::trace::{SpanKind, TimeSpan, Trace, TracedRun};
use crate::support::clock::Millis;
use crate::support::text::clip;

const KINDS: [SpanKind; 4] = [
    SpanKind::Model,
    SpanKind::Tool,
    SpanKind::Queued,
    SpanKind::Waiting,
];
const LONGEST_SHOWN: usize = 12;
const NAMED_PARTS: usize = 5;
/// A shorter time would be printed as zero.
const MIN_NAMED_TIME: Millis = 100;

/// Each kind has its own character, so that it can be told without colour.
pub fn symbol(kind: SpanKind) -> (&'static str, Tone) {
    match kind {
        SpanKind::Model => ("▒", Tone::Good),
        SpanKind::Tool => ("▇", Tone::Active),
        SpanKind::Queued => ("─", Tone::Waiting),
        SpanKind::Waiting => ("╌", Tone::Waiting),
    }
}

/// Divides the time into cells. Each has the span that covers most of it.
pub fn by_cell<'a>(
    spans: impl IntoIterator<Item = &'a TimeSpan>,
    time: &Range<Millis>,
    cells: usize,
) -> Vec<Option<&'a TimeSpan>> {
    let cell_time = (time.end - time.start).max(1) as f64 / cells as f64;
    let mut best = vec![(0.0, None); cells];
    for span in spans {
        let start = (span.start - time.start) as f64 / cell_time;
        let end = (span.end - time.start) as f64 / cell_time;
        let touched = best.iter_mut().enumerate().take(end.ceil() as usize);
        for (cell, (most, chosen)) in touched.skip(start as usize) {
            let covered = end.min(cell as f64 + 1.0) - start.max(cell as f64);
            if covered > *most {
                (*most, *chosen) = (covered, Some(span));
            }
        }
    }
    best.into_iter().map(|(_, span)| span).collect()
}

/// Such as `46s in exec, 20s queued`. Tool names are not yet safe for a terminal.
pub fn critical_path(trace: &Trace) -> String {
    let parts = trace.critical_path.iter().filter(|part| part.time > 0);
    let parts = parts.enumerate();
    let parts = parts
        .filter_map(|(place, part)| (place == 0 || part.time >= MIN_NAMED_TIME).then_some(part));
    let parts = parts.take(NAMED_PARTS).map(|part| match part.kind {
        SpanKind::Tool => format!("{} in {}", exact(part.time), clip(&part.name, 30)),
        SpanKind::Model => format!("{} in the model", exact(part.time)),
        SpanKind::Queued | SpanKind::Waiting => format!("{} {}", exact(part.time), part.name),
    });
    Vec::from_iter(parts).join(", ")
}

/// The path is that of the whole swarm, also beside the spans of one run.
pub fn add_critical_path(facts: &mut Facts, trace: &Trace) {
    let path = critical_path(trace);
    if !path.is_empty() {
        let scope = Tone::Quiet.of(if trace.runs.len() > 1 { "swarm:" } else { "" });
        facts.line("* critical", [scope, Tone::Strong.of(path)]);
    }
}

/// Adds one lane of `cells` characters for each kind of span, and then the longest spans.
pub fn add_spans(facts: &mut Facts, run: &TracedRun, cells: usize) {
    for kind in KINDS {
        let spans = run.spans.iter().filter(|span| span.kind == kind);
        let total: Millis = spans.clone().map(|span| span.end - span.start).sum();
        if total == 0 {
            continue;
        }
        let (symbol, tone) = symbol(kind);
        let lane: String = by_cell(spans, &(run.start..run.end), cells)
            .into_iter()
            .map(|span| if span.is_some() { symbol } else { " " })
            .collect();
        let total = format!("{:>6}", exact(total));
        facts.line(kind.into(), [total.into(), tone.of(lane)]);
    }
    let notes = run.notes.iter();
    facts.each("unread", notes.map(|note| Tone::Warning.of(note)));
    let mut longest: Vec<_> = run.spans.iter().collect();
    longest.sort_by_key(|span| Reverse(span.end - span.start));
    for span in longest.into_iter().take(LONGEST_SHOWN) {
        let took = format!("{:>6}", exact(span.end - span.start));
        let cost = Tone::Quiet.of(activity::cost(span.usage.into()).unwrap_or_default());
        facts.line("longest", [took.into(), span_name(span), cost]);
    }
}

/// What the span is, after a `*` if it is on the critical path.
pub fn span_name(span: &TimeSpan) -> Phrase {
    let mark = if span.critical { "*" } else { " " };
    let tone = if span.has_failed {
        Tone::Warning
    } else {
        Tone::Plain
    };
    let what = match span.kind {
        SpanKind::Model => activity::call("model", span.detail.as_deref()),
        _ => activity::call(&span.name, span.detail.as_deref()),
    };
    tone.of(format!("{mark} {}", words::excerpt(&what, 200)))
}
