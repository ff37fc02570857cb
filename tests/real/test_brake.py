"""Tries `watch --stop-on` and `fix --all` on the real programs. What a model was sent is the proof."""

import fcntl
from concurrent.futures import ThreadPoolExecutor

import pytest

import busy
import scenarios
from processes import start_time, until
from rig.claude_code.program import shell as claude_shell
from rig.codex.program import V2, wait
from rig.codex.program import shell as codex_shell
from rig.hermes.program import delegate
from rig.hermes.program import shell as hermes_shell
from rig.steps import SILENT, WAITING, do, done, result
from watching import Watch

#: Three equal calls are a loop. Codex's model is so dear that its first answer passes a limit of $1.
CONFIG = f"""
[findings]
looping_calls = 3

[prices."{V2}"]
input = 1000000
output = 1000000
"""


@pytest.fixture
def configured(unstrand):
    folder = unstrand.home / "config/unstrand"
    folder.mkdir(parents=True)
    (folder / "config.toml").write_text(CONFIG)
    return unstrand


def children(rig, shell):
    """One child repeats a call. Its healthy sibling answers once the gate `go` is open."""
    loop = rig.child("loop", do(shell("echo same"), again=True, sleep=0.2))
    return loop, rig.child("healthy", done("healthy", gate="go"))


def expect(watch, kind, rig):
    """Waits for an event about the looping child alone, and gives its message."""

    def found():
        return [event for event in watch.all(kind) if [run["id"] for run in event["runs"]] == [rig.id("loop")]]

    try:
        return until(found, 30, f"{kind} for the looping child")[0]["message"]
    except TimeoutError as error:
        raise AssertionError(f"{error}; saw {[event['message'] for event in watch.events]}") from None


def assert_loop_goes_on(rig):
    rig.model.asked("loop", len(rig.model.requests("loop")) + 2)


def assert_only_the_loop_has_stopped(rig, user):
    rig.model.open("go")
    rig.model.gets("top", result("healthy"))

    def outcomes():
        return {run["id"]: run["execution"]["outcome"] for run in user.json("list")["runs"]}

    until(lambda: all(outcomes().values()), 60, "both ends on disk")
    assert outcomes() == {rig.id("loop"): "killed", rig.id("healthy"): "ok"}
    assert not rig.model.goes_on("loop")


def test_a_codex_child_is_named_by_each_limit_and_then_stopped_alone(codex, configured):
    codex.interactive(do(*children(codex, codex_shell)), do(wait(), again=True))
    codex.model.asked("loop", 5)
    user = configured.at(codex)
    limits = {"looping": "is looping", "calls=3": "over the limit of 3", "cost=1": "over the limit of $1.00"}
    for limit, words in limits.items():
        with Watch(user, "--stop-on", limit, "--dry-run") as watch:
            assert f"{words}; a dry run" in expect(watch, "remedy-skipped", codex)
    assert_loop_goes_on(codex)

    # The session is over this limit too, and is a person's.
    with Watch(user, "--stop-on", "cost=1") as watch:
        expect(watch, "remedied", codex)
        assert_only_the_loop_has_stopped(codex, user)
    [skipped] = watch.all("remedy-skipped")
    assert "interactive session" in skipped["message"]


def test_the_brake_waits_for_another_remedy_and_keeps_its_attempt(codex, configured):
    codex.interactive(do(*children(codex, codex_shell)), do(wait(), again=True))
    codex.model.asked("loop", 5)
    user = configured.at(codex)
    user.remedy("send", codex.id("top"), "Go on.")
    [path] = (path for path in user.home.rglob("lock") if (path.parent / "journal").is_dir())
    with path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with Watch(user, "--stop-on", "looping") as watch:
            assert "waits for another remedy" in expect(watch, "remedy-skipped", codex)
            fcntl.flock(lock, fcntl.LOCK_UN)
            expect(watch, "remedied", codex)
    assert not codex.model.goes_on("loop")


def test_a_send_that_waits_for_a_hung_turn_gives_way_to_a_kill(codex, configured):
    loop, _ = children(codex, codex_shell)
    codex.interactive(do(loop), SILENT)
    codex.model.asked("loop", 5)
    codex.model.asked("top", 2)
    user = configured.at(codex)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(user.run, "send", codex.id("top"), "Go on.", "--yes", status=None)
        until(lambda: any(user.home.rglob("journal/*.json")), 60, "the send to begin")
        user.remedy("kill", codex.id("loop"))
        assert "a second one would repeat it" in sending.result().stdout
    assert not codex.model.goes_on("loop")


def test_our_own_kill_of_a_session_opens_no_incident(claude_code, unstrand):
    claude_code.idle_parent(claude_code.child("oak", do(claude_shell("sleep 600"))))
    claude_code.command("sleep 600")
    user = unstrand.at(claude_code)
    with Watch(user) as watch:
        until(lambda: user.json("report")["incidents"] is not None, 60, "the watchdog to record")
        user.remedy("kill", claude_code.id("top"))
    assert (watch.all("opened"), user.json("history")["incidents"]) == ([], [])


def test_a_claude_child_is_stopped_only_with_hooks(claude_code, configured):
    claude_code.idle_parent(*children(claude_code, claude_shell))
    claude_code.model.asked("loop", 5)
    user = configured.at(claude_code)
    with Watch(user, "--stop-on", "looping") as watch:
        assert "left to an operator" in expect(watch, "remedy-skipped", claude_code)
    assert_loop_goes_on(claude_code)
    assert start_time(claude_code.terminal.pid)

    user.run("hooks", "install", "--yes")
    with Watch(user, "--stop-on", "calls=3", "--dry-run") as watch:
        assert "over the limit of 3; a dry run" in expect(watch, "remedy-skipped", claude_code)
    assert_loop_goes_on(claude_code)

    with Watch(user, "--stop-on", "looping") as watch:
        assert "is looping" in expect(watch, "remedied", claude_code)
        assert_only_the_loop_has_stopped(claude_code, user)


def test_a_hermes_child_only_alerts_because_its_sibling_would_end_too(hermes, configured):
    # The loop is mostly inside its command. A kill could end that command, which would not stop the child.
    loop = hermes.script("loop", do(hermes_shell("sleep 1; echo same"), again=True))
    hermes.headless(do(delegate(loop, hermes.script("healthy", done("healthy", gate="go")))), WAITING)
    hermes.model.asked("loop", 5)
    user = configured.at(hermes)
    with Watch(user, "--stop-on", "looping,calls=3") as watch:
        assert "cannot be stopped alone" in expect(watch, "remedy-skipped", hermes)
        assert_loop_goes_on(hermes)
    assert user.json("journal")["entries"] == []
    hermes.model.open("go")
    hermes.model.finished("healthy")


@pytest.mark.parametrize(
    ("program", "shell"), [("codex", codex_shell), ("claude_code", claude_shell), ("hermes", hermes_shell)]
)
def test_a_headless_session_is_stopped(request, configured, program, shell):
    rig = request.getfixturevalue(program)
    process = rig.headless(do(shell("echo same"), again=True, sleep=0.5), label="loop")
    rig.model.asked("loop", 5)
    with Watch(configured.at(rig), "--stop-on", "calls=3") as watch:
        assert "over the limit of 3" in expect(watch, "remedied", rig)
    process.wait(30)


def test_each_limit_stops_its_own_openclaw_child_and_no_other(start_gateway, configured):
    lab = start_gateway("2026.9.2", busy.BusyLab)
    hang = scenarios.HANG
    runs = [
        busy.ScriptedRun("dear", busy.with_usage(30_000, 30_000, *busy.read("part-0.md"), hang), model="large"),
        busy.ScriptedRun("long", busy.with_usage(100, 10, *busy.read(*busy.PARTS[:6]), hang)),
        busy.ScriptedRun("loop", busy.with_usage(100, 10, *busy.read(*["status.txt"] * 4), hang)),
        busy.ScriptedRun("healthy", busy.with_usage(100, 10, *busy.read("part-0.md"), hang)),
    ]
    busy.play(lab, runs)
    user = configured.on(lab)
    limits = ("--stop-on", "cost=1,calls=5,looping")

    def labels_that_run() -> set[str]:
        return {run.label for run in runs if not lab.run(run.label)["execution"].get("endedAt")}

    with Watch(user, *limits, "--dry-run") as watch:
        watch.expect("remedy-skipped", times=3)
    assert len(labels_that_run()) == 4

    with Watch(user, *limits) as watch:
        watch.expect("remedied", times=3)
    said = {event["runs"][0]["label"]: event["message"] for event in watch.all("remedied")}
    assert "over the limit of $1.00" in said["dear"]
    assert "over the limit of 5" in said["long"]
    assert "is looping" in said["loop"]
    assert labels_that_run() == {"healthy"}
    assert len(user.json("journal")["entries"]) == 3


@pytest.mark.parametrize(
    ("program", "scenario", "moment", "label"),
    [("codex", "mailbox-lost", "stranded", "alder"), ("claude_code", "killed-queued", None, "find the leak")],
)
def test_fix_all_gives_a_lost_result_once(request, unstrand, program, scenario, moment, label):
    rig = request.getfixturevalue(program)
    rig.play(scenario, until=moment)
    user = unstrand.at(rig)
    until(user.findings, 20, "the finding")
    assert rig.id(label) in user.run("fix", "--all", "--dry-run").stdout
    assert not rig.model.has("top", result(label))

    for _ in range(2):
        user.run("fix", "--all", "--yes")
        assert rig.model.copies("top", result(label)) == 1
    assert user.findings() == []
