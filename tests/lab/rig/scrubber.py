"""Removes a vendor's prompts and sentences from the values of a home. `[text N]` stands for N removed characters.

Three words in a row are kept only if they are known to be ours or a status, so a new sentence cannot get through.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plays import Json
from scrub import Scrubber

PLACEHOLDER = re.compile(r"\[text (\d+)]")
WORD = re.compile(r"(?<!\S)[(\[\"*]*[A-Za-z][A-Za-z'-]*[.,:;!?)\]\"*]*(?!\S)")
#: Tags, the ids of runs and batches, and line ends give a message its structure.
STRUCTURE = [r"</?[a-z][\w-]*(?: \w+=\"[^\"]*\")*>", r"\ba[0-9a-f]{16}\b", r"deleg_\w+]?", r"\n"]
NOTICE = re.compile(r"<task-notification>.*?</task-notification>", re.S)
SCHEMA_KEYS = {"schema", "input_schema", "parameters", "format"}
MACHINE_KEYS = {"pidDomain", "pidSpace", "osVersion", "bootId"}


@dataclass
class Layout:
    """What is saved of one program's home."""

    folder: str
    files: list[str]
    #: The tables of its databases. No other table is saved.
    tables: list[str]
    #: Patterns of the words that a reader must match, or that tell one ending from another.
    status_words: list[str]
    #: Every text under these keys is a prompt.
    prompt_keys: set[str]
    #: Whether a line of a transcript only copies prompts.
    is_prompt_line: Callable[[Json], bool] = lambda line: False
    #: More texts to replace in all files and their names, given the program's folder.
    aliases: Callable[[Path], dict[str, str]] = lambda folder: {}


def placeholder(text: str) -> str:
    return f"[text {len(text) + sum(map(int, PLACEHOLDER.findall(text)))}]"


class HomeScrubber(Scrubber):
    """`scripted` is all the text that a scenario made the model say."""

    def __init__(self, layout: Layout, scripted: Iterable[str]) -> None:
        self.layout, self.paths = layout, {}
        lines = {line for text in scripted for line in text.splitlines() if " " in line}
        ours = map(re.escape, sorted(lines, key=len, reverse=True))
        self.kept = re.compile(f"({'|'.join([*layout.status_words, *ours, *STRUCTURE])})")

    def value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return super().value(value)
        if self.layout.is_prompt_line(value):
            return self.prompt(value)
        return {
            key: self.prompt(item) if key in self.layout.prompt_keys else self.value(item)
            for key, item in value.items()
            if key not in MACHINE_KEYS
        }

    def prose(self, text: str) -> str:
        # The parts at odd positions are those that matched.
        parts = enumerate(self.kept.split(text))
        return "".join(part if index % 2 or len(WORD.findall(part)) < 3 else placeholder(part) for index, part in parts)

    def prompt(self, value: Any) -> Any:
        """Keeps the shape of a prompt, its outer tag, and its copies of notices, which a reader must not count."""
        if isinstance(value, dict):
            return {
                key: {"description": placeholder(json.dumps(item))} if key in SCHEMA_KEYS else self.prompt(item)
                for key, item in value.items()
                if key not in MACHINE_KEYS
            }
        if isinstance(value, list):
            return [self.prompt(item) for item in value]
        if not isinstance(value, str) or " " not in value or PLACEHOLDER.fullmatch(value):
            return value
        if notices := NOTICE.findall(value):
            return "\n".join([placeholder(NOTICE.sub("", value)), *map(self.prose, notices)])
        tag = re.match(r"\s*<([\w-]+)>", value)
        return f"<{tag[1]}>{placeholder(value)}</{tag[1]}>" if tag else placeholder(value)
