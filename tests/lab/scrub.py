"""Removes OpenClaw's own text, secrets and this machine's paths from the values of a lab's store.

Text is kept only if it is known to be ours, so a new prompt in a new release cannot get through.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

#: Parts of OpenClaw's error messages that unstrand looks for, or that tell one kind of failure from another.
ERROR_MARKERS = [
    "structured_output was not called",
    "handoff is still pending",
    "store replaced",
    "Subagent run killed.",
    "interrupted by a Gateway restart",
    "lost active execution context",
    "LLM request failed",
]
#: These fields describe OpenClaw's prompts and tools. They are large, and unstrand does not read them.
DROPPED_FIELDS = {
    "systemPromptReport",
    "skillsSnapshot",
    "contextBudgetStatus",
    "extraSystemPrompt",
    "inheritedToolAllow",
    "inheritedToolDeny",
}
PLAY_MESSAGE = r"(?:Work on \S+|Begin\.) \[\[play:[\w.-]+]]"
ID = r"(?:agent:[\w:-]+:)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Scrubber:
    """`scripted` is all the text that the lab made the model say. `paths` maps real paths to neutral ones."""

    def __init__(self, scripted: Iterable[str], paths: dict[str, str]) -> None:
        self.paths = paths
        phrases = sorted({*scripted, *ERROR_MARKERS} - {""}, key=len, reverse=True)
        alternatives = "|".join([PLAY_MESSAGE, ID, *map(re.escape, phrases)])
        self.kept = re.compile(rf"(?<!\w)(?:{alternatives})(?!\w)")

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items() if key not in DROPPED_FIELDS}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return value

    def text(self, text: str) -> str:
        try:
            nested = json.loads(text)
        except ValueError:
            nested = None
        if isinstance(nested, dict | list):
            scrubbed = self.value(nested)
            return text if scrubbed == nested else json.dumps(scrubbed, separators=(",", ":"), ensure_ascii=False)
        for real, neutral in self.paths.items():
            text = text.replace(real, neutral)
        return self.prose(text)

    def prose(self, text: str) -> str:
        if " " not in text or self.kept.fullmatch(text):
            return text
        # The hash keeps equal texts equal and different texts different, which loop detection relies on.
        digest = hashlib.sha256(text.encode()).hexdigest()[:6]
        return "\n".join([f"[removed:{digest}]", *dict.fromkeys(self.kept.findall(text))])
