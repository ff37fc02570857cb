"""Gives each Claude Code transcript its prompts back, and answered Read calls after its first prompt."""

import uuid
from functools import cached_property

from homes.growth import Growth, Round, jsonl, parse
from plays import Json
from rig.claude_code.api import usage
from rig.claude_code.layout import is_prompt_line


class ClaudeCode(Growth):
    program = "claude-code"
    patterns = [".claude/projects/**/*"]
    whole_home = "healthy-terminal"
    bytes_of_round = 13_400
    # Files outside projects/ say how their runs ended.
    skipped = ("background-restarted", "exit-running")
    usual_tokens = Growth.usual_tokens | {"cacheWriteTokens": 900}

    @cached_property
    def prompts(self) -> dict[bool, list[Json]]:
        """The lines that copy prompts, for a session (False) and for a child (True)."""
        files = self.saved[self.whole_home].files
        return {
            "subagents" in name: [line for line in parse(text) if is_prompt_line(line) and "<task-" not in str(line)]
            for name, text in files.items()
            if name.endswith(".jsonl")
        }

    def add(self, files: dict[str, str], truth: Json) -> None:
        for name, text in files.items():
            self.write(name, jsonl(self.longer(parse(text), "subagents" in name)) if name.endswith(".jsonl") else text)
            self.totals.update(sessions=name.count("/") == 3)
        self.totals.update(truth["totals"]["turns"])

    def new_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def longer(self, lines: list[Json], is_child: bool) -> list[Json]:
        first = next((line for line in lines if line["type"] in ("user", "assistant")), None)
        reply = next((line for line in lines if line["type"] == "assistant" and "requestId" in line), None)
        if not reply or first["type"] != "user" or reply["message"]["model"] == "<synthetic>":
            return lines
        added = []
        if not any(map(is_prompt_line, lines)):
            for line in self.prompts[is_child]:
                own = first | {"uuid": self.new_uuid(), "parentUuid": first["uuid"]}
                shared = ("uuid", "parentUuid", "sessionId", "agentId", "timestamp", "cwd")
                added.append(line | {key: own[key] for key in shared if key in line and key in own})
        last = first["uuid"]
        for each in self.rounds(is_child):
            call, result, copy = self.lines_of(each, first, reply)
            added += [call | {"parentUuid": last}, result, copy]
            last = result["uuid"]
        at = lines.index(first) + 1
        rest = [line | {"parentUuid": last} if line.get("parentUuid") == first["uuid"] else line for line in lines[at:]]
        return lines[:at] + added + rest

    def lines_of(self, added: Round, prompt: Json, reply: Json) -> tuple[Json, Json, Json]:
        key, output = added.key, added.output
        path = f"{prompt['cwd']}/src/{key}.rs"
        use = {"type": "tool_use", "id": f"toolu_{key}", "name": "Read", "input": {"file_path": path}}
        tokens = reply["message"]["usage"] | usage(added.tokens)
        message = reply["message"] | {"id": f"msg_{key}", "content": [use], "stop_reason": "tool_use", "usage": tokens}
        ids = {"uuid": self.new_uuid(), "requestId": f"req_{key}", "timestamp": prompt["timestamp"]}
        answer = {"role": "user", "content": [{"tool_use_id": use["id"], "type": "tool_result", "content": output}]}
        result = {name: prompt[name] for name in prompt if name in reply} | {
            "parentUuid": ids["uuid"],
            "uuid": self.new_uuid(),
            "message": answer,
            "toolUseResult": {"type": "text", "file": {"filePath": path, "content": output}},
        }
        copy = {"type": "api-request-blob", "sessionId": prompt["sessionId"], "hash": key, "message": answer}
        return reply | ids | {"message": message}, result, copy
