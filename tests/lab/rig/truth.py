"""Makes truth.json from the scripted model's log and the scenario's claims. tests/homes/README.md has the fields."""

import json
import time
from collections import Counter

from plays import Json
from rig.base import Rig
from rig.model import Request


def tokens(requests: list[Request]) -> dict[str, int]:
    total = Counter(inputTokens=0, outputTokens=0)
    for request in requests:
        if request.answered:
            total.update(request.usage)
    return dict(total)


def parents(rig: Rig) -> dict[str, str]:
    """Each child that reached the model, with the agent whose call started it."""
    found = {}
    for request in rig.model.log:
        calls = json.dumps(request.step.get("calls"))
        for label in rig.model.plays:
            if request.answered and rig.model.requests(label) and rig.starts(calls, label):
                found[label] = request.label
    return found


def execution_of(last: Request, stopped: bool) -> str:
    if "fail" in last.step:
        return "failed"
    if last.answered and "calls" not in last.step:
        return "succeeded"
    return "killed" if stopped else "interrupted"


def describe(rig: Rig, label: str, started_by: dict[str, str]) -> Json:
    model, claim = rig.model, dict(rig.claims.get(label, {}))
    last = model.requests(label)[-1]
    execution = claim.pop("execution", execution_of(last, claim.pop("stopped", False)))
    result = last.step["say"].splitlines()[0] if execution == "succeeded" else None
    parent = started_by[label] if started_by[label] in started_by else None
    readers = [parent] if parent else [each for each in model.plays if each not in started_by]
    read = [request for reader in readers for request in model.answers(reader)]
    if result:
        has_result = any(result in request.sent for request in read)
    else:
        has_result = execution != "interrupted" and any(rig.reports_end(request, label) for request in read)
    assert has_result or label in rig.claims, f"{label} did not reach its parent, and the scenario did not expect that"
    assert not (has_result and claim.get("stranded")), f"{label} reached its parent, and was expected to strand"
    open_calls = last.step.get("calls") if claim.pop("sigkill", False) and last.answered else None
    measured = {
        "label": label,
        "id": rig.id(label),
        "parent": parent,
        "execution": execution,
        "parentHasResult": has_result,
        "stranded": False,
        "why": "the parent was told how it ended",
        "resultContains": result,
        "openTool": open_calls[0][0] if open_calls else None,
        "toolCalls": sum(len(request.step.get("calls", [])) for request in model.answers(label)),
        "debatable": [],
    }
    return measured | tokens(model.requests(label)) | claim


def truth(rig: Rig) -> Json:
    started_by = parents(rig)
    assert set(rig.claims) <= set(started_by), "the scenario expects a run that never started"
    return {
        "capturedAtMs": int(time.time() * 1000),
        "release": rig.release(),
        "runs": [describe(rig, label, started_by) for label in started_by],
        "totals": {
            "turns": tokens([request for request in rig.model.log if request.label]),
            "asides": tokens([request for request in rig.model.log if not request.label]),
        },
    }
