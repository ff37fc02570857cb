"""What is saved of a Claude Code home."""

from pathlib import Path

from plays import Json
from rig.scrubber import Layout

#: No system has a pid as high as this.
NO_SUCH_PID = 5_000_000


def is_prompt_line(line: Json) -> bool:
    if line.get("type") == "attachment":
        return line["attachment"]["type"] not in ("queued_command", "hook_stopped_continuation")
    return line.get("type") in ("api-request-blob", "api-request-shape")


def aliases(folder: Path) -> dict[str, str]:
    """A saved session must never name a process or a socket of the machine that reads it."""
    pids = [int(path.stem) for path in folder.glob("sessions/*.json")]
    forms = ['"pid":{},', "sessions/{}.", "/{}.sock"]
    return {form.format(pid): form.format(NO_SUCH_PID + pid) for pid in pids if pid < NO_SUCH_PID for form in forms}


LAYOUT = Layout(
    folder=".claude",
    files=["projects/**/*", "sessions/*.json", "jobs/**/*", "teams/**/*", "history.jsonl", "settings.json"],
    tables=[],
    status_words=[
        r'(?:Background agent|Agent|Task) "[^"\n]*"',
        "waiting on its own background work",
        "was stopped by (?:the user|Claude)",
        "didn't finish",
        "result was never reported",
        "was restarted",
        r"(?:completed|failed) \(exit code \d+\)",
        "Async agent launched",
        "running in background with ID:",
        r"\[Request interrupted by user(?: for tool use)?]",
        r"\[Tool call (?:interrupted|not completed)",
        "User rejected tool use",
        "Successfully stopped task:",
        "Permission to use",
        "failed:",
        "API Error:",
        "scripted failure",
        "No such file or directory",
        "agentId:",
    ],
    prompt_keys={"rendered", "renderedInHumanTurn"},
    is_prompt_line=is_prompt_line,
    aliases=aliases,
)
