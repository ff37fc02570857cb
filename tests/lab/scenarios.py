"""Scenarios: each is the list of model steps for one parent session (see plays.py)."""

from typing import Any

from plays import Json

Call = list[Any]


def say(text: str, sleep: int = 0) -> Json:
    return {"say": text, "sleep": sleep}


def call(tool: str, text: str | None = None, **args: Any) -> Json:
    return {"say": text, "calls": [[tool, args]]}


def child(label: str, *steps: Json, **options: Any) -> Call:
    """One sessions_spawn call. The lab moves `steps` into a play of its own."""
    return ["sessions_spawn", {"label": label, "steps": list(steps), "lightContext": True, **options}]


def collector(label: str, *steps: Json, **options: Any) -> Call:
    return child(label, *steps, collect=True, **options)


def spawn(*children: Call) -> Json:
    return {"calls": list(children)}


def wait(seconds: int) -> Json:
    return call("agents_wait", ids="$RUNS", timeoutSeconds=seconds)


YIELD = call("sessions_yield")
HANG = say("Finally finished.", sleep=3000)
FAIL = {"fail": 400}
END = say("Parent turn over.")
SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}

SCENARIOS = {
    # In "arm-a" a collector answers. In "arm-b" it gives no structured output. In "arm-c" it yields.
    "arm-a": [spawn(collector("arm-a", say("gamma"))), wait(30), END],
    "arm-b": [spawn(collector("arm-b", say("delta"), say("delta"), outputSchema=SCHEMA)), wait(30), END],
    "structured": [
        spawn(
            collector(
                "structured",
                call("structured_output", result={"word": "epsilon"}),
                say("Submitted."),
                outputSchema=SCHEMA,
            )
        ),
        wait(30),
        END,
    ],
    "arm-a-cli": [spawn(collector("arm-a-cli", say("gamma"))), wait(30), END],
    "arm-b-cli": [
        spawn(
            collector(
                "arm-b-cli", call("structured_output", result={"word": "delta"}), say("delta"), outputSchema=SCHEMA
            )
        ),
        wait(30),
        END,
    ],
    # The answer is assistant text next to the yield call, an argument of that call, or absent.
    "arm-c": [spawn(collector("arm-c", call("sessions_yield", "zeta"))), wait(10), END],
    "arm-c-message": [spawn(collector("arm-c-message", call("sessions_yield", message="eta"))), wait(10), END],
    "arm-c-silent": [spawn(collector("arm-c-silent", YIELD)), wait(10), END],
    "arm-c-blocking": [spawn(collector("arm-c-blocking", call("sessions_yield", "theta"))), wait(600), END],
    "arm-c-embedded": [spawn(collector("arm-c-embedded", call("sessions_yield", "zeta"))), wait(10), END],
    "announce": [spawn(child("announce", say("iota", sleep=2))), YIELD],
    "nested": [
        spawn(child("lead", spawn(child("leaf-slow", HANG), child("leaf-quick", say("kappa", 2))), YIELD)),
        YIELD,
    ],
    "nested-done": [
        spawn(child("lead", spawn(child("leaf", say("lambda", 3))), YIELD, say("Leaf said lambda."))),
        YIELD,
    ],
    "announce-yield": [spawn(child("yields-for-nothing", call("sessions_yield", "mu"))), YIELD],
    "running": [spawn(child("running", HANG)), END],
    "queued": [spawn(*(collector(f"batch-{n}", HANG, groupId="batch") for n in range(4))), END],
    "failed": [spawn(collector("failed-collector", *[FAIL] * 4), child("failed-announce", *[FAIL] * 4)), END],
    "timeout": [
        spawn(
            collector("slow-collector", HANG, runTimeoutSeconds=5), child("slow-announce", HANG, runTimeoutSeconds=5)
        ),
        END,
    ],
    # The parent's model fails on every later turn, so the completion cannot be handed over.
    "undelivered": [spawn(child("unheard", say("nu", sleep=5))), END, *[FAIL] * 60],
    "undelivered-nested": [
        spawn(child("deaf-lead", spawn(child("unheard-leaf", say("xi", sleep=5))), YIELD, *[FAIL] * 60)),
        YIELD,
    ],
    # The parent is stuck in a model call when the completion arrives.
    "busy-parent": [spawn(child("busy-lead", spawn(child("early-leaf", say("omicron", sleep=3))), HANG)), END],
}

# These run under the agent "cli", whose backend is a CLI like claude-cli. The embedded runtime hides
# sessions_yield from collectors, so a collector cannot strand there (see arm-c-embedded).
ON_CLI = {"arm-a-cli", "arm-b-cli", "arm-c", "arm-c-message", "arm-c-silent", "arm-c-blocking"}
