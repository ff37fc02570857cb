//! A trace in OpenTelemetry's JSON encoding, with the attribute names of its GenAI conventions.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::model::Report;
use crate::model::trace::{SpanKind, TimeSpan, Trace, TracedRun};
use crate::support::clock::Millis;

const KIND_INTERNAL: u8 = 1;
const STATUS_ERROR: u8 = 2;

/// Labels, commands and errors are agents' text, and are left out unless `include_text` is set.
pub fn export(report: &Report, trace: &Trace, include_text: bool) -> Value {
    let exporter = Exporter {
        trace_id: id_of(trace.runs.first().map_or("", |root| &root.id), 16),
        include_text,
    };
    let mut spans = Vec::new();
    for run in &trace.runs {
        let parent = run.parent.map(|parent| &*trace.runs[parent].id);
        spans.push(exporter.run_span(report, run, parent));
        let numbered = run.spans.iter().enumerate();
        spans.extend(numbered.map(|(number, span)| exporter.step_span(run, number, span)));
    }
    let resource = attributes([("service.name", json!(report.context().runtime))]);
    json!({"resourceSpans": [{
        "resource": {"attributes": resource},
        "scopeSpans": [{
            "scope": {"name": "unstrand", "version": env!("CARGO_PKG_VERSION")},
            "spans": spans,
        }],
    }]})
}

struct Exporter {
    trace_id: String,
    include_text: bool,
}

impl Exporter {
    fn run_span(&self, report: &Report, traced: &TracedRun, parent: Option<&str>) -> Value {
        let run = report.run(traced.index);
        let label = run.label.as_deref().filter(|_| self.include_text);
        let mut span = self.span(&run.id, parent, traced.start, traced.end, run.has_failed());
        span["name"] = format!("invoke_agent {}", label.unwrap_or(&run.id)).into();
        span["attributes"] = attributes([
            ("gen_ai.operation.name", json!("invoke_agent")),
            ("gen_ai.agent.id", json!(run.id)),
            ("gen_ai.agent.name", json!(label)),
            ("gen_ai.conversation.id", json!(run.session)),
        ]);
        span
    }

    fn step_span(&self, run: &TracedRun, number: usize, step: &TimeSpan) -> Value {
        let name = format!("{} {number}", run.id);
        let mut span = self.span(&name, Some(&run.id), step.start, step.end, step.has_failed);
        let (operation, name_key) = match step.kind {
            SpanKind::Model => (Some("chat"), "gen_ai.request.model"),
            SpanKind::Tool => (Some("execute_tool"), "gen_ai.tool.name"),
            SpanKind::Queued | SpanKind::Waiting => (None, "unstrand.name"),
        };
        span["name"] = match operation {
            Some(operation) => format!("{operation} {}", step.name).into(),
            None => json!(step.kind),
        };
        let usage = step.usage;
        // The conventions count cached tokens as part of the input.
        let input = usage
            .tokens()
            .map(|all| all - usage.output_tokens.unwrap_or(0));
        let detail = step.detail.as_ref().filter(|_| self.include_text);
        span["attributes"] = attributes([
            ("gen_ai.operation.name", json!(operation)),
            (name_key, json!(step.name)),
            ("gen_ai.usage.input_tokens", json!(input)),
            (
                "gen_ai.usage.cache_read.input_tokens",
                json!(usage.cache_read_tokens),
            ),
            (
                "gen_ai.usage.cache_creation.input_tokens",
                json!(usage.cache_write_tokens),
            ),
            ("gen_ai.usage.output_tokens", json!(usage.output_tokens)),
            ("unstrand.detail", json!(detail)),
            ("unstrand.critical", json!(step.critical)),
        ]);
        span
    }

    fn span(
        &self,
        name: &str,
        parent: Option<&str>,
        start: Millis,
        end: Millis,
        has_failed: bool,
    ) -> Value {
        let nanos = |at: Millis| (i128::from(at) * 1_000_000).to_string();
        let mut span = json!({
            "traceId": self.trace_id,
            "spanId": id_of(name, 8),
            "kind": KIND_INTERNAL,
            "startTimeUnixNano": nanos(start),
            "endTimeUnixNano": nanos(end),
        });
        if let Some(parent) = parent {
            span["parentSpanId"] = id_of(parent, 8).into();
        }
        if has_failed {
            span["status"] = json!({"code": STATUS_ERROR});
        }
        span
    }
}

/// A second export of the same runs has the same ids, so a viewer does not show them twice.
fn id_of(name: &str, bytes: usize) -> String {
    hex::encode(&Sha256::digest(name)[..bytes])
}

/// An unknown value is left out.
fn attributes<const N: usize>(pairs: [(&str, Value); N]) -> Value {
    pairs
        .into_iter()
        .filter_map(|(key, value)| {
            let value = match value {
                Value::String(text) => json!({"stringValue": text}),
                Value::Number(number) => json!({"intValue": number.to_string()}),
                Value::Bool(flag) => json!({"boolValue": flag}),
                _ => return None,
            };
            Some(json!({"key": key, "value": value}))
        })
        .collect()
}
