"""Public bug reports of Codex, Claude Code and Hermes, played on the real programs.

The right values are model-labelled.
"""

from string import ascii_lowercase

from processes import until
from remedy_cases import in_minutes
from rig.claude_code import api
from rig.claude_code.program import ALLOWED, READ, load, stop
from rig.claude_code.program import shell as claude_shell
from rig.codex.program import V1, encrypted, shell, v2, wait
from rig.hermes.program import delegate
from rig.hermes.program import shell as hermes_shell
from rig.steps import SILENT, WAITING, do, done, fail, result, say, task


def findings_after(minutes, user):
    return user.findings("--at", in_minutes(minutes))


def only_finding_after(minutes, user):
    # A parent that is in a model call looks silent too, until its reply is on disk.
    [finding] = until(lambda: len(found := findings_after(minutes, user)) == 1 and found, 60, "exactly one finding")
    # `show` reads fewer transcripts than `audit` does, and must come to the same verdict.
    shown = user.json("show", finding["id"], "--at", in_minutes(minutes))
    assert finding["code"] in shown["findings"]
    return finding


def await_last_reply(claude_code):
    """Waits until the reply that follows the session's play is on disk, a moment after the model gave it."""
    pattern = f"projects/*/{claude_code.id('top')}.jsonl"
    until(lambda: any(b'"Noted."' in path.read_bytes() for path in claude_code.state.glob(pattern)), 30, "the reply")


def answer_in_turns(claude_code, rounds):
    """Lets each child end only once its parent waits, so that each notice starts a turn of its own."""
    for number in range(rounds):
        claude_code.model.answered("top", 2 * number + 2)
        claude_code.model.open(f"round{number}")


def test_a_child_that_completes_without_a_word_has_no_answer(claude_code, unstrand):
    """anthropics/claude-code 86471: the notice says that a background child completed, and holds no result."""
    claude_code.idle_parent(claude_code.child("wordless", do(READ), say("", again=True)))
    claude_code.model.gets("top", "<status>completed")
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"], finding["label"]) == ("no-answer", "suspect", "wordless")
    assert "without an answer" in finding["summary"]


def test_children_that_each_hit_the_rate_limit_are_one_finding(claude_code, unstrand):
    """anthropics/claude-code 26782: the session's own requests work, and those of each child are refused."""
    claude_code.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    spawns = [do(claude_code.child(f"try{number}", fail(429, gate=f"round{number}"))) for number in range(3)]
    claude_code.interactive(*[step for spawn in spawns for step in (spawn, WAITING)])
    answer_in_turns(claude_code, 3)
    claude_code.model.gets("top", '"try2" failed')
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"]) == ("failing-again", "suspect")
    assert "3 children" in finding["summary"]
    assert "429" in finding["summary"]


def test_refused_spawns_that_the_parent_corrects_are_no_fault(codex, unstrand):
    """openai/codex 39445: two spawns are refused for their arguments, and the third starts the only child."""
    tool, arguments = codex.child("explorer", done("explorer", sleep=1))
    refused = [do((tool, arguments | {field: "missing"})) for field in ("reasoning_effort", "model")]
    codex.headless(*refused, do((tool, arguments)), do(wait())).wait(60)
    assert codex.model.requests("explorer")[0].at > codex.model.requests("top")[2].at
    assert codex.model.has("top", result("explorer"))
    user = unstrand.at(codex)
    assert findings_after(20, user) == []
    assert [run["id"] for run in user.json("list")["runs"]] == [codex.id("explorer")]


def test_a_stuck_grandchild_is_blamed_and_its_waiting_ancestors_are_not(codex, unstrand):
    """openai/codex 30400: an agent two levels down stops making progress, and nobody notices for hours."""
    leaf = codex.child("leaf", do(shell("echo read")), SILENT)
    codex.interactive(do(codex.child("lead", do(leaf), do(wait(), again=True))), do(wait(), again=True))
    codex.model.asked("leaf", 2)
    codex.waits("top")
    codex.waits("lead")
    user = unstrand.at(codex)
    assert findings_after(2, user) == []
    finding = only_finding_after(20, user)
    assert (finding["code"], finding["verdict"], finding["id"]) == ("silent", "suspect", codex.id("leaf"))
    assert "waiting for the model" in finding["summary"]


def test_a_resumed_parent_is_blocked_by_the_child_that_was_not_resumed(codex, unstrand):
    """openai/codex 34043: a session is quit and resumed, and waits for a child that no longer runs."""
    codex.interactive(do(codex.child("paused", SILENT)), do(wait(), again=True), options=("--no-daemon",))
    codex.model.asked("paused")
    codex.waits("top")
    codex.terminal.press("Escape")
    until(lambda: '"turn_aborted"' in codex.rollout("top").read_text(), 30, "the turn to stop")
    codex.terminal.leave()
    codex.open_terminal("resume", "--no-daemon", codex.id("top"), "Go on.")
    codex.waits("top", 2)
    finding = only_finding_after(5, unstrand.at(codex))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("ghost", "stranded", codex.id("paused"))
    assert "cut off" in finding["summary"]
    assert finding["blocks"] == [codex.id("top")]


def test_an_answer_that_the_token_limit_splits_is_cut_off(claude_code, unstrand, monkeypatch):
    """anthropics/claude-code 81838: a long answer takes two messages, and the parent gets only the second."""
    answer = api.answer
    monkeypatch.setattr(api, "answer", lambda body, step: answer(body, step) | step.get("message", {}))
    first_half = say("The first half, ", message={"stop_reason": "max_tokens"})
    claude_code.idle_parent(claude_code.child("split", do(READ), first_half, say("and the second half.", sleep=1)))
    claude_code.model.gets("top", "and the second half.")
    assert not claude_code.model.has("top", "The first half")
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["verdict"], finding["label"]) == ("no-answer", "suspect", "split")
    assert "token limit" in finding["summary"]


def test_spawns_that_are_all_refused_are_counted_with_their_error(codex, unstrand):
    """openai/codex 37037: each spawn has both a message and an empty list of items, so no child ever starts."""
    codex.configure(V1)
    codex.headless(*[do(codex.v1_child("never", done("never"), items=[]))] * 4, say("I cannot start it.")).wait(60)
    assert not codex.model.requests("never")
    finding = only_finding_after(5, unstrand.at(codex))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("failing-again", "suspect", codex.id("top"))
    assert "4 times" in finding["summary"]
    assert "either message or items" in finding["summary"]


def test_a_root_is_blocked_by_the_grandchild_that_answers_an_idle_lead(codex, unstrand):
    """openai/codex 32203: the root gives a grandchild more work, and the result goes to the agent between them."""
    leaf = codex.child("leaf", say("First answer.", gate="waits"), done("leaf"))
    lead = codex.child("lead", do(leaf), do(wait()), done("lead"))
    follow_up = v2("followup_task", target="/root/lead/leaf", message=encrypted("More."))
    codex.interactive(do(lead), do(wait()), do(follow_up), do(wait(), again=True))
    codex.model.answered("lead", 2)
    codex.model.answered("top", 2)
    codex.model.open("waits")
    codex.model.finished("leaf")
    codex.turn_ended("leaf", 2)
    codex.waits("top", 2)
    finding = only_finding_after(20, unstrand.at(codex))
    assert not codex.model.has("top", result("leaf"))
    assert (finding["code"], finding["verdict"], finding["id"]) == ("parent-not-run", "stranded", codex.id("leaf"))
    assert finding["blocks"] == [codex.id("top")]


def summaries_after(minutes, user):
    return {each["label"]: f"{each['code']}: {each['summary']}" for each in findings_after(minutes, user)}


def test_filler_after_a_stop_hook_is_told_from_an_answer_that_is_given_again(claude_code, unstrand):
    """anthropics/claude-code 83463: a child is made to go on after its answer, and only its last words count."""
    block_once = """grep -q '"stop_hook_active":true' || echo '{"decision":"block","reason":"Check."}'"""
    claude_code.configure(hooks={"SubagentStop": [{"hooks": [{"type": "command", "command": block_once}]}]})
    filler = claude_code.child("filler", done("filler"), say("Done."))
    again = claude_code.child("again", done("again"), do(READ), done("again"))
    claude_code.headless(do(filler, again), WAITING).wait(120)
    assert not claude_code.model.has("top", result("filler"))
    found = summaries_after(5, unstrand.at(claude_code))
    assert list(found) == ["filler"]
    assert found["filler"].startswith("no-answer: Answered, went on")


def test_a_limit_on_turns_is_named_as_the_cause(claude_code, unstrand):
    """anthropics/claude-code 80848: a child runs out of turns, and nothing says so."""
    (claude_code.state / "agents").mkdir()
    (claude_code.state / "agents/capped.md").write_text("---\nname: capped\ndescription: x\nmaxTurns: 2\n---\nWork.\n")
    endless = do(READ, say="There is more.", again=True)
    claude_code.script("flow", endless)
    options = "{label: 'flow', agentType: 'capped', schema: {type: 'object', properties: {}}}"
    script = f"export const meta = {{name: 'a', description: 'A'}}\nreturn await agent('{task('flow')}', {options})"
    children = (
        claude_code.child("capped", endless, subagent_type="capped"),
        claude_code.quick_child("in time", subagent_type="capped"),
    )
    claude_code.headless(do(*children, ("Workflow", {"script": script})), WAITING).wait(120)
    user = unstrand.at(claude_code)
    found = summaries_after(5, user)
    assert list(found) == ["capped"]
    assert "limit on its turns" in found["capped"]
    [flow] = [run for run in user.json("list")["runs"] if run["label"] == "flow"]
    assert "limit on its turns" in flow["execution"]["error"]


def test_a_child_that_waits_for_nobody_is_told_from_one_that_has_a_child(claude_code, unstrand):
    """anthropics/claude-code 74317: a child ends with the words that it waits, and has spawned nothing."""
    waits = say("I'll wait for the background agents.")
    leaf = claude_code.child("leaf", SILENT)
    claude_code.idle_parent(claude_code.child("alone", do(READ), waits), claude_code.child("lead", do(leaf), waits))
    claude_code.model.answered("lead", 2)
    await_last_reply(claude_code)
    user = unstrand.at(claude_code)
    finding = only_finding_after(5, user)
    assert (finding["code"], finding["label"]) == ("no-answer", "alone")
    user.remedy("dismiss", "alone")
    assert findings_after(5, user) == []


def test_a_child_that_outlives_its_stopped_lead_is_orphaned(claude_code, unstrand):
    """anthropics/claude-code 95138: stopping a child does not stop the child's own child."""
    lead = claude_code.child("lead", do(claude_code.child("leaf", SILENT)), SILENT)
    claude_code.interactive(do(lead), load("TaskStop"), do(stop("lead"), gate="stop"))
    claude_code.model.asked("leaf")
    user = unstrand.at(claude_code)
    assert findings_after(1, user) == []
    claude_code.model.open("stop")
    await_last_reply(claude_code)
    finding = only_finding_after(1, user)
    assert (finding["code"], finding["label"]) == ("orphaned", "leaf")


def test_children_that_fail_side_by_side_are_one_finding(codex, unstrand):
    """openai/codex 32432: each child of one batch is refused by the model's provider at once."""
    children = [codex.child(f"try{number}", fail(429, gate="all")) for number in range(3)]
    codex.interactive(do(*children), do(wait(), again=True))
    for number in range(3):
        codex.model.asked(f"try{number}")
    codex.model.open("all")
    user = unstrand.at(codex)
    [finding] = until(lambda: findings_after(1, user), 60, "a finding")
    assert finding["code"] == "failing-again"
    assert "3 children" in finding["summary"]
    assert "429" in finding["summary"]


def test_a_child_whose_turn_is_aborted_is_cut_off_while_its_parent_is_idle(codex, unstrand):
    """openai/codex 27352: a parent ends its turn after a spawn, and never hears that the child was aborted."""
    codex.interactive(do(codex.child("aborted", SILENT)), say("It is under way."))
    codex.model.asked("aborted")
    codex.turn_ended("top")
    user = unstrand.at(codex)
    assert findings_after(1, user) == []
    codex.ask_daemon("turn/interrupt", threadId=codex.id("aborted"), turnId=codex.model.requests("aborted")[0].turn)
    finding = only_finding_after(1, user)
    assert (finding["code"], finding["verdict"], finding["id"]) == ("ghost", "stranded", codex.id("aborted"))
    assert "not by its parent" in finding["summary"]


def test_a_child_that_reads_six_files_in_a_circle_is_told_from_one_that_reads_on(claude_code, unstrand):
    """anthropics/claude-code 40230: a child makes a hundred calls in a small project, and never reports."""
    files = [claude_code.project / f"{name}.py" for name in ascii_lowercase[:18]]
    for file in files:
        file.write_text(f"import {file.stem}\n")
    reads = [do(("Read", {"file_path": str(file)})) for file in files]
    plays = {"circles": reads[:6] * 3, "reads on": reads}
    claude_code.idle_parent(*[claude_code.child(label, *steps, SILENT) for label, steps in plays.items()])
    for label in plays:
        claude_code.model.asked(label, len(reads) + 1)
    user = unstrand.at(claude_code)
    until(lambda: "18 calls" in summaries_after(1, user).get("circles", ""), 20, "the whole loop")
    finding = only_finding_after(1, user)
    assert (finding["code"], finding["label"]) == ("looping", "circles")
    assert "the same 6" in finding["summary"]


def test_a_parent_that_keeps_steering_a_finished_child_is_looping(hermes, unstrand):
    """NousResearch/hermes-agent 94858: each call fails, and Hermes adds a count to each error."""
    steer = do(("delegate_task", {"action": "steer", "subagent_id": "sa-0", "message": "Report."}))
    hermes.interactive(do(delegate(hermes.script("over", done("over")))), WAITING, *[steer] * 12, SILENT)
    hermes.model.asked("top", 15)
    finding = only_finding_after(1, unstrand.at(hermes))
    assert (finding["code"], finding["id"]) == ("looping", hermes.id("top"))
    assert "delegate_task 12 times" in finding["summary"]
    assert "Provide either" in finding["summary"]


def test_a_remark_after_a_check_on_stop_is_told_from_an_answer_that_is_given_again(hermes, unstrand):
    """NousResearch/hermes-agent 58490: a child is made to go on after its answer, and its remark replaces that."""
    hermes.configure(agent={"verify_on_stop": True})
    (hermes.project / "pyproject.toml").write_text("[project]\nname='x'\n[tool.pytest.ini_options]\n")

    def write(name):
        return do(("write_file", {"path": str(hermes.project / name), "content": "x = 1\n"}))

    remark = say("I cannot run the tests here, so the change is not verified.", again=True)
    alder = hermes.script("alder", write("a.py"), done("alder"), remark)
    birch = hermes.script("birch", write("b.py"), done("birch", again=True))
    hermes.interactive(do(delegate(alder, birch)), WAITING, say("All done."))
    hermes.model.answered("top", 3)
    assert not hermes.model.has("top", result("alder"))
    user = unstrand.at(hermes)
    until(lambda: [each["code"] for each in findings_after(1, user)] == ["no-answer"], 20, "one finding")
    assert only_finding_after(1, user)["id"] == hermes.id("alder")


def test_the_same_spawn_again_and_again_is_a_loop(claude_code, unstrand):
    """openai/codex 32604, on Claude Code: a parent spawns the same work without end, each time in a new turn."""
    child = claude_code.child("review", *[say("No issues.", gate=f"round{number}") for number in range(10)])
    claude_code.interactive(*[do(child), WAITING] * 10)
    answer_in_turns(claude_code, 10)
    claude_code.model.answered("review", 10)
    finding = only_finding_after(0, unstrand.at(claude_code))
    assert (finding["code"], finding["id"]) == ("looping", claude_code.id("top"))
    assert "10 times" in finding["summary"]


def test_a_teammate_that_goes_idle_with_no_report_has_no_answer(claude_code, unstrand):
    """anthropics/claude-code 79814: a teammate says only that it is idle."""
    claude_code.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    mute = claude_code.child("mute", do(READ), say("", again=True), name="mute")
    good = claude_code.child("good", do(READ), done("good"), name="good")
    claude_code.interactive(do(mute, good), WAITING, options=("--teammate-mode", "in-process"))
    claude_code.model.gets("top", result("good"))
    finding = only_finding_after(0, unstrand.at(claude_code))
    assert (finding["code"], finding["label"]) == ("no-answer", "mute")


def test_a_teammates_report_that_was_cut_is_given_whole(claude_code, unstrand):
    """anthropics/claude-code 90544: the lead gets only the first 4,000 characters of a teammate's last words."""
    claude_code.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    report = "".join(f"Module {number} needs a review.\n" for number in range(400)) + result("long")
    teammate = claude_code.child("long", do(READ), say(report), name="long")
    claude_code.interactive(do(teammate), WAITING, options=("--teammate-mode", "in-process"))
    claude_code.model.gets("top", "[result truncated")
    await_last_reply(claude_code)
    user = unstrand.at(claude_code)
    finding = only_finding_after(5, user)
    assert (finding["code"], finding["label"]) == ("result-lost", "long")
    assert not claude_code.model.has("top", result("long"))
    user.json("redeliver", finding["id"], "--yes")
    assert claude_code.model.has("top", result("long"))
    assert findings_after(5, user) == []


def test_a_teammate_that_never_starts_is_unaccounted(claude_code, unstrand):
    """anthropics/claude-code 83366: the spawn succeeds, and no process starts in the teammate's pane."""
    claude_code.env |= {
        "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1",
        "CLAUDE_CODE_TEAMMATE_COMMAND": "/bin/false",
        "TMUX_TMPDIR": claude_code.env["TMPDIR"],
    }
    claude_code.interactive(do(claude_code.child("qa", name="qa")), WAITING, options=("--teammate-mode", "tmux"))
    claude_code.model.answered("top", 2)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert finding["code"] == "unaccounted"
    assert "qa@" in finding["summary"]


def test_a_denied_command_that_is_handed_down_is_one_finding(claude_code, unstrand):
    """anthropics/claude-code 68430: each child is denied the same command, and asks a child of its own to run it."""
    claude_code.configure(permissions={"allow": ALLOWED, "deny": ["Bash(git clone *)"], "defaultMode": "default"})
    clone = do(claude_shell("git clone ./upstream copy"))
    gives_up = say("I may not run git clone, so the repository was not fetched.", again=True)
    child = claude_code.child("third", clone, gives_up)
    for label in ("second", "first"):
        child = claude_code.child(label, clone, do(child), gives_up)
    claude_code.interactive(do(child), WAITING)
    claude_code.model.gets("top", "was not fetched")
    finding = only_finding_after(0, unstrand.at(claude_code))
    assert (finding["code"], finding["label"]) == ("failing-again", "first")
    assert "3 runs" in finding["summary"]
    assert "has been denied" in finding["summary"]


def test_a_spent_budget_that_is_reported_as_completed_is_no_answer(hermes, unstrand):
    """NousResearch/hermes-agent 70834: the child stops halfway, and its parent gets a tick and a summary."""
    hermes.configure(delegation={"max_iterations": 4})
    work = [do(hermes_shell(f"echo item {number}")) for number in range(4)]
    child = hermes.script("serial", *work, say("I checked 4 of the 30 items.", again=True))
    hermes.interactive(do(delegate(child)), WAITING)
    hermes.model.gets("top", "status=completed")
    finding = only_finding_after(0, unstrand.at(hermes))
    assert finding["code"] == "no-answer"
    assert "budget" in finding["summary"]


def test_a_child_that_waits_for_the_command_that_it_left_has_no_answer(claude_code, unstrand):
    """anthropics/claude-code 83627: the command of a child in the foreground is killed when the child's turn ends."""
    claude_code.configure(permissions={"allow": [*ALLOWED, "Bash"], "defaultMode": "default"})
    launch = do(claude_shell("sleep 10", run_in_background=True))
    children = [
        claude_code.child("waits", launch, say("I will be notified when it completes."), run_in_background=False),
        claude_code.child("serves", launch, say("The server is on port 80."), run_in_background=False),
    ]
    claude_code.headless(do(*children), say("Over.")).wait(60)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["label"]) == ("no-answer", "waits")
    assert "left its last command" in finding["summary"]


def test_a_child_that_only_copies_its_task_has_no_answer(claude_code, unstrand):
    """anthropics/claude-code 77331: a child makes no call, and its result is a part of its own prompt."""
    job = "Check the checkout flow in notes.txt against the criteria, and report each defect."
    tool, arguments = claude_code.child("echo", say(job[:60], again=True, gate="idle"))
    claude_code.idle_parent((tool, arguments | {"prompt": f"{job} {arguments['prompt']}"}))
    claude_code.model.open("idle")
    claude_code.model.gets("top", "<status>completed")
    await_last_reply(claude_code)
    finding = only_finding_after(5, unstrand.at(claude_code))
    assert (finding["code"], finding["label"]) == ("no-answer", "echo")


def test_a_codex_home_without_a_stored_thread_is_a_store_with_no_runs(codex, unstrand):
    codex.start("exec", "--ephemeral", "--skip-git-repo-check", codex.script("top", say("Over."))).wait(40)
    assert not list(codex.state.glob("sessions/**/*.jsonl"))
    listed = unstrand.at(codex).json("list")
    assert ([source["kind"] for source in listed["sources"]], listed["runs"]) == (["codex"], [])


def test_a_child_that_left_a_server_is_told_from_one_that_waits_for_its_command(claude_code, unstrand):
    claude_code.configure(permissions={"allow": [*ALLOWED, "Bash"], "defaultMode": "default"})
    launch = do(claude_shell("sleep 600", run_in_background=True))
    words = {"serves": "The preview is up at http://127.0.0.1:8120.", "waits": "The build has begun."}
    claude_code.idle_parent(*(claude_code.child(label, launch, say(text)) for label, text in words.items()))
    user = unstrand.at(claude_code)
    until(lambda: [run["execution"]["state"] for run in user.json("list")["runs"]] == ["yielded"] * 2, 60, "both")
    finding = only_finding_after(20, user)
    assert (finding["code"], finding["label"]) == ("silent", "waits")
