//! The words of OpenClaw's own that a bundle keeps.

use crate::runtimes::PublicWords;

pub const PUBLIC_WORDS: PublicWords = PublicWords {
    words: "succeeded timed_out cancelled lost held claude-cli \
        agents_wait agents_list sessions_spawn sessions_yield sessions_send sessions_list \
        sessions_history session_status subagents structured_output read write edit apply_patch \
        exec process message browser web_fetch web_search memory_search cron",
    id_parts: "agent main global subagent cron run direct dm group channel thread topic",
    // A run id that starts with this belongs to a run that was resumed after a restart.
    id_prefixes: &["subagent-recovery"],
    errors: &[
        "store replaced",
        "completion_handoff_pending",
        "expiry",
        "retry-limit",
        "permanent_failure",
    ],
    error_phrases: &["handoff is still pending"],
};
