"""The real Codex as the outside parent of the engine's runs."""

import json
import re

import pytest

from rig.steps import do, done

LINES = 6000


@pytest.mark.parametrize("model", ["gpt-6.3-astra", "a-model-that-codex-does-not-know"])
def test_codex_is_given_every_line_of_a_long_result(unstrand, codex, model):
    swarm = ["--swarm-dir", str(codex.home / "swarm"), "--session", "parent"]
    run = unstrand.run(*swarm, "spawn", "--task", "t", "--", "seq", "-f", "line%05g", LINES).stdout.strip()
    codex.configure(model)
    with (codex.state / "config.toml").open("a") as config:
        config.write(f'[mcp_servers.unstrand]\ncommand = "{unstrand.binary}"\nrequired = true\n')
        config.write(f"args = {json.dumps([*swarm, 'mcp'])}\n")

    parts = [do(("mcp__unstrand.agents_wait", {"ids": [run], "part": part})) for part in range(1, 11)]
    assert codex.headless(*parts, done("top")).wait(240) == 0
    sent = codex.model.requests("top")[-1].sent
    pieces = [json.loads(piece) for piece in re.findall(r'"result":("(?:[^"\\]|\\.)*")', sent)]
    assert "".join(pieces).split() == [f"line{number:05}" for number in range(1, LINES + 1)], sent[-2000:]
