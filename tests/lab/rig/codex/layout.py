"""What is saved of a Codex home."""

import re
from pathlib import Path

from plays import Json
from rig.scrubber import Layout


def is_prompt_line(line: Json) -> bool:
    payload = line.get("payload", {})
    kinds = payload.get("internal_chat_message_metadata_passthrough", {}).get("content_item_kinds", [])
    is_environment = "environments.environment_context" in kinds
    return line.get("type") == "world_state" or payload.get("role") == "developer" or is_environment


def aliases(folder: Path) -> dict[str, str]:
    """Codex names its children from a list of its own."""
    rollouts = "".join(path.read_text() for path in folder.glob("*sessions/**/*.jsonl"))
    nicknames = sorted(set(re.findall(r'"agent_nickname":"([^"]+)"', rollouts)))
    return {name: f"Nick{number}" for number, name in enumerate(nicknames) if not name.startswith("Nick")}


LAYOUT = Layout(
    folder=".codex",
    files=["*sessions/**/rollout-*", "state_*.sqlite", "thread-writer-locks/*"],
    tables=["threads", "thread_spawn_edges"],
    status_words=["Wall time", "Agent errored:", "exceeded retry limit", "Too Many Requests", "thread limit reached"],
    prompt_keys={"base_instructions", "developer_instructions"},
    is_prompt_line=is_prompt_line,
    aliases=aliases,
)
