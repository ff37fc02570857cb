"""A parent that is blocked in agents_wait for a collector that has yielded."""

import json

from lab import Lab, Parent
from processes import until
from remedy_cases import TIMEOUT
from scenarios import END, collector, spawn, wait


def block_parent(lab: Lab, label: str, *steps, **options) -> Parent:
    """Returns once the collector has yielded and its parent is waiting."""
    parent = lab.scenario(label, steps=[spawn(collector(label, *steps, **options)), wait(600), END], agent="cli")
    until(lambda: lab.run(label).get("pauseReason"), TIMEOUT, "the collector to yield")
    assert lab.wait_answer(parent)["pending"] == parent.runs
    assert '"completed"' not in lab.heard(parent.play)
    return parent


def wait_result(lab: Lab, parent: Parent) -> dict:
    """What the parent's own call to agents_wait returned, as its model was told."""
    until(lambda: '"completed"' in lab.heard(parent.play), TIMEOUT, "the parent's wait to return")
    heard = lab.heard(parent.play)
    answer, _ = json.JSONDecoder().raw_decode(heard, heard.rindex("{", 0, heard.index('"completed"')))
    [done] = answer["completed"]
    assert done["runId"] == parent.runs[0]
    return done
