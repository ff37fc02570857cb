"""The steps of a play. Each request of an agent takes its next step, and "Noted." follows the last one.

A step has `say`, `calls`, `fail` and `sleep`, as in ../plays.py. It may also have:
  gate:  the answer waits for `model.open(GATE)`
  after: the answer waits until the agents with these labels have given their results
  again: the step repeats until `model.skip(LABEL)`
  headers: more HTTP headers for a failure, or for any answer to Codex
"$id:LABEL" in the arguments of a call becomes the id of that agent.
"""

import re
from typing import Any

from plays import Json

#: A tool's name and its arguments.
Call = tuple[str, Any]


def marker(label: str) -> str:
    return f"[[as:{label}]]"


def labels_in(text: str) -> list[str]:
    return re.findall(r"\[\[as:([^\]]+)]]", text)


def task(label: str) -> str:
    """The prompt that makes an agent follow the play with this label."""
    return f"Do the job. {marker(label)}"


def result(label: str) -> str:
    return f"The work is finished. RESULT({label})"


def say(text: str = "Noted.", **more: Any) -> Json:
    return {"say": text} | more


def done(label: str, **more: Any) -> Json:
    return say(result(label), **more)


def do(*calls: Call, **more: Any) -> Json:
    return {"calls": list(calls)} | more


def fail(status: int, **more: Any) -> Json:
    return {"fail": status, "again": True} | more


SILENT = say(gate="never")
WAITING = say("Waiting.")
