"""What OpenClaw itself says about its runs. A store keeps these answers in expected.json."""

import time

from lab import Lab
from plays import Json


def from_tasks_commands(task_list: Json, task_audit: Json) -> Json:
    """Takes the output of `openclaw tasks list` and `openclaw tasks audit`. Releases without them give nothing."""
    if "tasks" not in task_list:
        return {"task": None, "audit": None}
    audited = [(finding.get("task", {}), finding["code"]) for finding in task_audit["findings"]]
    return {
        "task": {task["runId"]: task["status"] for task in task_list["tasks"] if task["runtime"] == "subagent"},
        "audit": {task["runId"]: code for task, code in audited if task.get("runtime") == "subagent"},
    }


def from_tools(sessions: Json | None) -> Json:
    """Takes the result of `Lab.surfaces`, or `None` if no gateway was running."""
    if not sessions:
        return {"list": None, "pendingDescendants": None, "wait": None}
    listed, pending, waits = {}, {}, {}
    for session in sessions.values():
        for run in session["subagents"]["active"] + session["subagents"]["recent"]:
            listed[run["runId"]] = run["status"]
            pending[run["runId"]] = run["pendingDescendants"]
        wait = session.get("agents_wait") or {}
        waits |= {run["runId"]: run["status"] for run in wait.get("completed", [])}
        waits |= dict.fromkeys(wait.get("pending", []), "pending")
    return {"list": listed, "pendingDescendants": pending, "wait": waits}


def ask(lab: Lab) -> Json:
    """Asks the command line first, because it takes seconds and the tools take milliseconds."""
    is_live = bool(lab.gateway.pid())
    answers = {"version": lab.version, "gatewayLive": is_live}
    answers |= from_tasks_commands(lab.cli("tasks", "list", "--json"), lab.cli("tasks", "audit", "--json"))
    answers |= from_tools(lab.surfaces() if is_live and lab.has_collectors else None)
    return answers | {"capturedAtMs": int(time.time() * 1000)}
