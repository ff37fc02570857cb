"""Gives each Hermes session its system prompt back, and answered commands after its first prompt."""

import json

from homes.growth import PROSE, Growth, Round, insert
from plays import Json

COLUMNS = {"inputTokens": "input_tokens", "cacheReadTokens": "cache_read_tokens", "outputTokens": "output_tokens"}
#: The length of the system prompt of a session and of a child, as in the home `healthy`.
SESSION_PROMPT, CHILD_PROMPT = 6668, 4289


def tool_round(prompt: Json, added: Round) -> list[Json]:
    key, output = added.key, added.output
    function = {"name": "terminal", "arguments": json.dumps({"command": f"cat src/{key}.rs"})}
    calls = json.dumps([{"id": f"call_{key}", "type": "function", "function": function}])
    content = json.dumps({"output": output, "exit_code": 0, "error": None})
    return [
        prompt | {"role": "assistant", "content": "", "tool_calls": calls, "finish_reason": "tool_calls"},
        prompt | {"role": "tool", "content": content, "tool_call_id": f"call_{key}", "tool_name": "terminal"},
    ]


class Hermes(Growth):
    program = "hermes"
    patterns = [".hermes/state.db.sql", ".hermes/cache/**/*"]

    def add(self, files: dict[str, str], truth: Json) -> None:
        tables, database = self.open_dump(".hermes/state.db.sql", files.pop(".hermes/state.db.sql"))
        for session in tables["sessions"]:
            self.totals.update({name: session[column] for name, column in COLUMNS.items()})
            self.lengthen(session, tables)
        # The database gives the messages new ids, in this order.
        tables["messages"] = [message | {"id": None} for message in tables["messages"]]
        insert(database, tables)
        for name, text in files.items():
            self.write(name, text)

    def lengthen(self, session: Json, tables: dict[str, list[Json]]) -> None:
        is_child = session["source"] == "subagent"
        self.totals.update(sessions=not is_child)
        session["system_prompt"] = PROSE[: CHILD_PROMPT if is_child else SESSION_PROMPT]
        usage = next((row for row in tables["session_model_usage"] if row["session_id"] == session["id"]), None)
        if not usage:
            return
        messages, rounds = tables["messages"], self.rounds(is_child)
        at = next(index for index, message in enumerate(messages) if message["session_id"] == session["id"])
        messages[at + 1 : at + 1] = [row for each in rounds for row in tool_round(messages[at], each)]
        session["message_count"] += 2 * len(rounds)
        session["tool_call_count"] += len(rounds)
        for row in session, usage:
            row["api_call_count"] += len(rounds)
            for name, column in COLUMNS.items():
                row[column] += sum(each.tokens[name] for each in rounds)
