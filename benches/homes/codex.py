"""Gives each Codex thread its prompts back, and answered commands before its first own answer."""

from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property

from homes.growth import Growth, Round, insert, jsonl, parse
from plays import Json
from rig.codex.layout import is_prompt_line


def usage_of(tokens: dict[str, int]) -> Json:
    """Codex counts cached tokens inside its input."""
    whole_input = tokens["inputTokens"] + tokens["cacheReadTokens"]
    return {
        "input_tokens": whole_input,
        "cached_input_tokens": tokens["cacheReadTokens"],
        "cache_write_input_tokens": 0,
        "output_tokens": tokens["outputTokens"],
        "reasoning_output_tokens": 0,
        "total_tokens": whole_input + tokens["outputTokens"],
    }


def plus(usage: Json, more: Json) -> Json:
    return {name: count + more.get(name, 0) for name, count in usage.items()}


def earlier(timestamp: str, rounds: int) -> str:
    time = datetime.fromisoformat(timestamp) - rounds * timedelta(seconds=3)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_answer(line: Json) -> bool:
    payload = line["payload"]
    is_call = payload.get("type") in ("function_call", "custom_tool_call")
    return is_call or payload.get("role") == "assistant" or payload.get("item", {}).get("type") == "AgentMessage"


class Codex(Growth):
    program = "codex"
    patterns = [".codex/sessions/**/*.jsonl", ".codex/*.sql"]
    whole_home = "healthy"
    bytes_of_round = 11_000
    # Compression is off by default. After a crash, ccusage misses the last answer of a thread that was in a tool.
    skipped = ("compressed", "crashed")

    @cached_property
    def example(self) -> list[Json]:
        """A whole session, whose first answer runs a command."""
        return parse(next(text for name, text in self.saved[self.whole_home].files.items() if name.endswith(".jsonl")))

    def add(self, files: dict[str, str], truth: Json) -> None:
        added = Counter[str]()
        for name, text in files.items():
            if name.endswith(".jsonl"):
                lines = parse(text)
                thread = lines[0]["payload"]
                self.count_tokens(lines)
                added[thread["id"]] = self.lengthen(lines)
                self.write(name, jsonl(lines))
                self.totals.update(sessions="parent_thread_id" not in thread)
        name = next(name for name in files if name.endswith(".sql"))
        tables, database = self.open_dump(name, files[name])
        for row in tables["threads"]:
            row["tokens_used"] += added[row["id"]]
        insert(database, tables)

    def count_tokens(self, lines: list[Json]) -> None:
        for usage in (line["payload"]["usage"] for line in lines if line["type"] == "token_usage_record"):
            cached = usage["cached_input_tokens"]
            self.totals.update(inputTokens=usage["input_tokens"] - cached, cacheReadTokens=cached)
            self.totals.update(outputTokens=usage["output_tokens"])

    def lengthen(self, lines: list[Json]) -> int:
        """Returns the number of added tokens."""
        meta = lines[0]["payload"]
        meta["base_instructions"] = self.example[0]["payload"]["base_instructions"]
        record = next((line for line in lines if line["type"] == "token_usage_record"), None)
        if not record:
            return 0
        own_start = meta.get("subagent_history_start_ordinal", 0)
        at = next(index for index, line in enumerate(lines) if line["ordinal"] >= own_start and is_answer(line))
        added = [] if any(map(is_prompt_line, lines)) else list(filter(is_prompt_line, self.example))
        rounds, total = self.rounds("parent_thread_id" in meta), {}
        # ccusage takes a burst of answers at a child's start for a copy of its parent's, so the rounds take time.
        for line in lines[:at]:
            line["timestamp"] = earlier(line["timestamp"], len(rounds) + 1)
        meta["timestamp"] = earlier(meta["timestamp"], len(rounds) + 1)
        added = [line | {"timestamp": lines[at - 1]["timestamp"]} for line in added]
        for index, each in enumerate(rounds):
            total = plus(usage_of(each.tokens), total)
            time = earlier(lines[at]["timestamp"], len(rounds) - index)
            added += [line | {"timestamp": time} for line in self.lines_of(each, record, total)]
        added = [line | {"ordinal": lines[at]["ordinal"] + index} for index, line in enumerate(added)]
        for line in lines[at:]:
            line["ordinal"] += len(added)
            payload = line["payload"]
            if line["type"] == "token_usage_record":
                payload["thread_token_usage"] = plus(payload["thread_token_usage"], total)
                if payload["turn_id"] == record["payload"]["turn_id"]:
                    payload["turn_token_usage"] = plus(payload["turn_token_usage"], total)
            elif payload.get("type") == "token_count" and payload["info"]:
                payload["info"]["total_token_usage"] = plus(payload["info"]["total_token_usage"], total)
        lines[at:at] = added
        return total.get("total_tokens", 0)

    def lines_of(self, added: Round, record: Json, total: Json) -> list[Json]:
        """The five lines of one command, in the form of the example's."""
        at = next(index for index, line in enumerate(self.example) if is_answer(line))
        call, _, ended, result, count = self.example[at : at + 5]
        key, output, usage = added.key, added.output, usage_of(added.tokens)
        command = f"cat src/{key}.rs"
        turn = {name: record["payload"][name] for name in ("thread_id", "turn_id")}
        ids = {"call_id": f"call_{key}", "internal_chat_message_metadata_passthrough": {"turn_id": turn["turn_id"]}}
        item = {"id": f"exec-{key}", "command": ["/bin/bash", "-lc", command], "aggregated_output": output}
        header, text = result["payload"]["output"]
        totals = {"turn_token_usage": total, "thread_token_usage": total}
        changes = [
            (call, ids | {"id": f"ctc_{key}", "input": call["payload"]["input"].replace("echo checked", command)}),
            (record, totals | {"response_id": f"resp_{key}", "usage": usage}),
            (ended, turn | {"item": ended["payload"]["item"] | item}),
            (result, ids | {"id": f"ctco_{key}", "output": [header, text | {"text": output}]}),
            (count, {"info": count["payload"]["info"] | {"total_token_usage": total, "last_token_usage": usage}}),
        ]
        return [line | {"payload": line["payload"] | change} for line, change in changes]
