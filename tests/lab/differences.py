"""Compares what unstrand says about each run with what the gateway says and did."""

from collections.abc import Callable, Iterator

from plays import Json


def surfaces(runs: list[Json], findings: list[Json], answers: Json) -> Iterator[str]:
    """`runs` and `findings` are from `list` and `audit`. `answers` is from `answers.ask`."""
    audit_codes = {finding["id"]: finding["openclawAudit"] for finding in findings}
    for run in runs:
        # Each surface has our answer, and the id under which the gateway gives its own.
        ours = {
            "task": (run["surfaces"]["task"], run["id"]),
            "list": (run["surfaces"]["list"], run["runId"]),
            "wait": (run["surfaces"]["wait"], run["id"]),
        }
        if run["surfaces"]["list"]:
            ours["pendingDescendants"] = (run["pendingDescendants"], run["runId"])
        if run["id"] in audit_codes:
            ours["audit"] = (audit_codes[run["id"]], run["id"])
        for surface, (our_answer, run_id) in ours.items():
            if answers[surface] is None and surface != "task":
                continue  # This release cannot be asked. But without a ledger, we must show no task either.
            their_answer = (answers[surface] or {}).get(run_id)
            if our_answer != their_answer:
                yield f"{run['label']}: {surface} is {our_answer!r} in unstrand and {their_answer!r} in OpenClaw"


def verdicts(runs: list[Json], answers: Json, parent_was_sent: Callable[[Json], bool]) -> Iterator[str]:
    """`runs` is judged as of a later time, so that no grace period hides a verdict."""
    for run in runs:
        said = f"{run['label']}: unstrand says {' '.join([run['verdict'], *run['findings']])}"
        has_stopped = run["execution"]["state"] in ("ended", "yielded")
        if run["role"] == "collector" and has_stopped:
            answer = (answers["wait"] or {}).get(run["id"])
            if (answer == "pending") != (run["verdict"] == "stranded"):
                yield f"{said}, and agents_wait says {answer}"
        elif run["role"] == "announce" and run["completion"]["resultBytes"] and run["execution"]["outcome"] == "ok":
            if parent_was_sent(run):
                if run["verdict"] == "stranded":
                    yield f"{said}, and its parent's model answered its result"
            elif run["verdict"] == "ok" and not run["inbox"]["owedToParent"]:
                yield f"{said} with nothing owed, and its parent's model never answered its result"
