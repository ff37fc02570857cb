"""Tests the lab's own tools: the scrubber, and the comparison that `check-release` prints. They need no gateway."""

import json

import differences
from scrub import Scrubber


def test_the_scrubber_keeps_only_scripted_text_ids_and_neutral_paths():
    scrubber = Scrubber(["Ship it."], {"/srv/lab/state": "/home/user/.openclaw"})
    session = "agent:main:subagent:0a74968e-913c-439b-b8c4-d90cbbd8a149"
    record = {
        "result": "Ship it.",
        "nested": json.dumps({"prompt": f"A new prompt about {session}, which said: Ship it."}),
        "other": "Another new prompt.",
        "workspace": "/srv/lab/state/workspace",
        "systemPromptReport": {"chars": 6940},
    }
    scrubbed = scrubber.value(record)
    marker, *kept = json.loads(scrubbed.pop("nested"))["prompt"].split("\n")
    assert marker.startswith("[removed:") and kept == [session, "Ship it."]
    other = scrubbed.pop("other")
    assert other.startswith("[removed:") and other != marker
    assert scrubbed == {"result": "Ship it.", "workspace": "/home/user/.openclaw/workspace"}


def test_the_comparison_names_each_answer_that_differs(unstrand, state_copy):
    state = state_copy("2026.9.2-cli-stranded")
    answers = json.loads((state / "expected.json").read_text())
    source = ["--state-dir", state, "--at", answers["capturedAtMs"]]
    runs = unstrand.json("list", *source)["runs"]
    findings = unstrand.findings(*source)
    collectors = [run for run in runs if run["role"] == "collector"]
    assert list(differences.surfaces(runs, findings, answers)) == []
    assert list(differences.verdicts(collectors, answers, lambda run: False)) == []

    [stranded] = (run for run in runs if run["label"] == "arm-c")
    answers["wait"][stranded["id"]] = "done"
    assert list(differences.surfaces(runs, findings, answers)) == [
        "arm-c: wait is 'pending' in unstrand and 'done' in OpenClaw"
    ]
    assert list(differences.verdicts(collectors, answers, lambda run: False)) == [
        "arm-c: unstrand says stranded collector-yielded, and agents_wait says done"
    ]


def test_the_comparison_notices_a_delivered_result_that_the_parent_never_got(unstrand, state_copy):
    state = state_copy("2026.9.6-mix")
    answers = json.loads((state / "expected.json").read_text())
    runs = unstrand.json("list", "--state-dir", state, "--at", answers["capturedAtMs"])["runs"]
    delivered = [run for run in runs if run["label"] == "announce"]
    assert list(differences.verdicts(delivered, answers, lambda run: True)) == []
    [difference] = differences.verdicts(delivered, answers, lambda run: False)
    assert "never answered" in difference
