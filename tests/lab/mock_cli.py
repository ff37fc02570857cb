"""Stands in for an agent CLI: reads a prompt on stdin, plays all its steps, and calls tools over MCP."""

import json
import os
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from plays import DEFAULT_STEP, Json, load, override, play_name, record, run_ids, with_runs


def mcp(method: str, **params: Any) -> Json:
    config = json.loads(Path(sys.argv[sys.argv.index("--mcp-config") + 1]).read_text())
    server = config["mcpServers"]["openclaw"]
    headers = {name: os.path.expandvars(value) for name, value in server["headers"].items()}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    request = urllib.request.Request(server["url"], body, headers | {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))


def main() -> None:
    prompt = sys.stdin.read()
    plays = Path(os.environ["LAB_PLAYS"])
    gateway = os.getppid()
    name = play_name(prompt)
    dictated = override(plays, prompt)
    steps = [dictated] if dictated else load(plays, name) or [DEFAULT_STEP]
    tools = [tool["name"] for tool in mcp("tools/list")["result"]["tools"]]
    record(plays, {"play": name, "in": prompt, "tools": tools})
    runs: list[str] = []
    for step in steps:
        for _ in range(step.get("sleep", 0)):
            time.sleep(1)
            if os.getppid() != gateway:
                sys.exit("the gateway is gone")
        for tool, arguments in step.get("calls", []):
            reply = mcp("tools/call", name=tool, arguments=with_runs(arguments, runs))
            result = reply["result"]["content"][0]["text"] if "result" in reply else json.dumps(reply)
            record(plays, {"play": name, "in": result, "tool": tool})
            if tool == "sessions_spawn":
                runs += run_ids(result)
        if step.get("say"):
            print(step["say"])


if __name__ == "__main__":
    main()
