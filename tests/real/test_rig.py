"""The rig drives a parent and a child on each real program, and knows what their model was sent."""

import json
from pathlib import Path

from rig.claude_code.program import ClaudeCode
from rig.scrubber import HomeScrubber
from rig.steps import result
from rig.truth import truth


def test_codex_leaves_an_idle_parent_asleep_until_a_message_is_queued(codex):
    codex.play("idle-parent", until="stranded")
    assert result("alder") in codex.rollout("alder").read_text()
    assert codex.holder("top") in codex.processes()
    assert not codex.model.has("top", result("alder"))

    codex.go_on()
    assert codex.model.copies("top", result("alder")) == 1


def test_claude_code_loses_a_queued_result_when_it_is_killed(claude_code):
    claude_code.play("killed-queued", until="queued")
    entry = claude_code.entry()
    assert entry["pid"] == claude_code.terminal.pid
    assert Path(entry["messagingSocketPath"]).is_relative_to(claude_code.folder)

    claude_code.go_on()
    [run] = truth(claude_code)["runs"]
    assert (run["execution"], run["parentHasResult"]) == ("succeeded", False)
    [meta] = claude_code.state.glob(f"projects/*/*/subagents/agent-{run['id']}.meta.json")
    assert json.loads(meta.read_text())["description"] == "find the leak"


def test_hermes_holds_a_batch_until_its_hung_command_ends(hermes):
    hermes.play("hung-command", until="working")
    assert hermes.batches() == [("running", "pending")]
    assert not hermes.model.has("top", result("alder"))

    hermes.go_on()
    assert hermes.model.has("top", result("birch"))
    hermes.end_processes()
    assert not Path(f"/proc/{hermes.terminal.pid}/exe").exists()


def test_the_scrubber_keeps_only_structure_status_words_and_our_own_text():
    scrubber = HomeScrubber(ClaudeCode.layout, [result("oak")])
    notice = f"<note>A sentence that is new.</note>\n<result>{result('oak')}</result>\nIt was stopped by the user"
    assert scrubber.value({"content": notice, "rendered": ["Be brief."], "pidDomain": "this machine"}) == {
        "content": f"<note>[text 23]</note>\n<result>{result('oak')}</result>\nIt was stopped by the user",
        "rendered": ["[text 9]"],
    }
