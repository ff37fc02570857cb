"""Supervisors leave the session that they were started in, whatever kind it is."""

import json

import pytest

from product import Terminal

SPAWN_AND_WAIT = """
"$0" call sessions_spawn '{"task": "t"}' -- sh -c '(: </dev/tty) 2>/dev/null && echo terminal || echo detached'
"$0" call sessions_yield '{"timeoutSeconds": 120}' >"$HOME/reply"
echo finished
"""
# In a new PID namespace the session's id reads as 0, as it does under `nsenter` or a minimal init.
PLACES = {
    "a terminal": [],
    "a session whose leader is in another namespace": ["unshare", "--pid", "--fork", "--mount-proc"],
}


@pytest.mark.parametrize("place", PLACES)
def test_a_child_runs_and_has_no_terminal(unstrand, place):
    with Terminal([*PLACES[place], "sh", "-c", SPAWN_AND_WAIT, str(unstrand.binary)], unstrand.env, 200, 24) as shell:
        shell.expect("finished", 180)
    [event] = json.loads((unstrand.home / "reply").read_text())["inbox"]
    assert event["result"] == "detached", event
