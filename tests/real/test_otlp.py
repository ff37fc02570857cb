"""OpenTelemetry's own parser judges what `trace --otlp` prints."""

import base64
import json

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def test_the_protobuf_parser_accepts_an_exported_trace(unstrand, state_copy):
    state = state_copy("2026.9.6-busy")
    export = json.loads(unstrand.run("trace", "agent:main:main", "--otlp", "--state-dir", state).stdout)
    # OTLP writes ids in hexadecimal, where plain protobuf JSON has base64.
    for span in export["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for name in {"traceId", "spanId", "parentSpanId"} & span.keys():
            span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
    spans = json_format.ParseDict(export, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans

    ids = {span.span_id for span in spans}
    assert len(ids) == len(spans)
    assert {(len(span.trace_id), len(span.span_id)) for span in spans} == {(16, 8)}
    assert [span.name for span in spans if span.parent_span_id not in ids] == ["invoke_agent agent:main:main"]
    operations = {
        pair.value.string_value for span in spans for pair in span.attributes if pair.key == "gen_ai.operation.name"
    }
    assert operations == {"invoke_agent", "chat", "execute_tool"}
