"""What is saved of a Hermes home."""

from rig.scrubber import Layout

LAYOUT = Layout(
    folder=".hermes",
    files=["state.db", "cache/delegation/live/*/*", "sessions/sessions.json", "gateway.pid", "gateway_state.json"],
    tables=["schema_version", "sessions", "messages", "session_model_usage", "async_delegations"],
    status_words=[
        r"\[ASYNC DELEGATION[A-Z ]*",
        r"TASK \d+/\d+:",
        "Operation interrupted",
        "outcome unknown",
        "API call failed",
        "scripted failure",
        r"\(status=[^)]*\)",
        r"\d\d:\d\d:\d\d \w+ *\|",
    ],
    prompt_keys={"system_prompt"},
)
