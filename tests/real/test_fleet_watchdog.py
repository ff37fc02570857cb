"""The watchdog on a real gateway, and its metrics and rules checked by promtool."""

import re
import subprocess
from pathlib import Path

import pytest

from processes import until
from sshd import Sshd
from watching import Watch, Webhook

CONTRIB = Path(__file__).resolve().parents[2] / "contrib"


@pytest.fixture(scope="module")
def lab(start_gateway):
    return start_gateway("2026.9.2")


def await_release(lab, parent, answer: str) -> None:
    [completed] = until(lambda: lab.wait_answer(parent)["completed"], 120, "the parent to be released")
    assert (completed["status"], completed["result"]) == ("done", answer)


def test_arm_c_gives_one_alert_and_one_resolved_after_an_admit_over_ssh(unstrand, binary, lab, tmp_path):
    local = unstrand.on(lab)
    with (
        Webhook() as hook,
        Watch(local, "--webhook", hook.url) as watch,
        Sshd(tmp_path, binary, {"TMPDIR": lab.env["TMPDIR"]}) as sshd,
    ):
        watch.expect("summary")
        parent = lab.scenario("arm-c", "told-")
        alert = hook.expect("opened", "told-arm-c")
        yielded = lab.run("told-arm-c")["execution"]["endedAt"] / 1000
        print(f"alerted {alert['arrived'] - yielded:.2f} s after the yield")
        assert alert["finding"]["code"] == "collector-yielded"
        assert "zeta" not in str(alert)

        unstrand.env["PATH"] = f"{sshd.bin}:{unstrand.env['PATH']}"
        [entry] = unstrand.json("admit", "told-arm-c", "--host", f"gw:{lab.state}", "--yes")["entries"]
        assert entry["results"][0]["route"] == "rpc"
        await_release(lab, parent, "zeta")
        hook.expect("resolved", "told-arm-c")
    assert [event["event"] for event in hook.events] == ["opened", "resolved"]


def test_an_automatic_remedy_releases_the_parent_and_a_crash_is_reported(unstrand, lab):
    auto = ["--auto", "collector-yielded", "--auto-min-age", "0", "--auto-admit-guesses"]
    with Webhook() as hook, Watch(unstrand.on(lab), "--webhook", hook.url, *auto) as watch:
        watch.expect("summary")
        parent = lab.scenario("arm-c-blocking", "auto-")
        hook.expect("remedied", "auto-arm-c-blocking")
        await_release(lab, parent, "theta")
        until(lambda: "theta" in lab.heard(parent.play), 120, "the parent's own wait to return")
        hook.expect("resolved", "auto-arm-c-blocking")

        def resolved_by() -> list[str]:
            incidents = unstrand.on(lab).json("history")["incidents"]
            return [one["resolvedBy"] for one in incidents if one["label"] == "auto-arm-c-blocking"]

        until(lambda: resolved_by() == ["admit"], 60, "the history to name the remedy")
        shown = unstrand.on(lab).json("show", "auto-arm-c-blocking")
        assert "/btw" in shown["record"]["task"]
        assert shown["task"] and "/btw" not in shown["task"]
        events = [moment["event"] for moment in shown["timeline"]]
        assert events[:5] == ["created", "started", "yielded", "opened", "remedy"], events
        # The incident ends with the remedy or when the watchdog sees the run go on, whichever is recorded first.
        assert {"resumed", "resolved"} <= set(events[5:]), events

        lab.crash()
        hook.expect("gateway-down")


def test_promtool_accepts_the_metrics(unstrand, tmp_path):
    store = tmp_path / 'a "quoted\\\nname'
    metrics = tmp_path / "unstrand.prom"
    unstrand.run("demo", "--write", store)
    sources = ["--state-dir", store, "--state-dir", tmp_path / "missing"]
    unstrand.run("watch", "--once", "--metrics", metrics, *sources, status=2)
    text = metrics.read_text()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert 'code="collector-yielded"} 2.0' in text
    assert metrics.stat().st_mode & 0o044 == 0o044

    rules = (CONTRIB / "prometheus/unstrand.rules.yml").read_text()
    used = set(re.findall(r"unstrand_\w+", rules))
    assert used and all(f"# TYPE {name} " in text for name in used)


def test_promtool_accepts_the_rules_and_they_fire():
    subprocess.run(["promtool", "check", "rules", CONTRIB / "prometheus/unstrand.rules.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alert_rules.yml")], check=True)
