//! What the demo's sessions of Codex, Claude Code and Hermes do. Times count from the demo's start.

use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};

pub struct RuntimeScript {
    pub runtime: &'static str,
    pub model: &'static str,
    pub context_window: u64,
    /// The runtime's names for the tools that run a command and read a file.
    pub tools: [&'static str; 2],
    pub resume_command: &'static str,
    /// How much of a subscription is used, in percent.
    pub quota: Option<f64>,
    /// A session is followed by its runs.
    pub rows: &'static [RowScript],
}

pub struct RowScript {
    pub label: &'static str,
    /// Only a session has a project and a branch.
    pub project_and_branch: Option<(&'static str, &'static str)>,
    pub start: Millis,
    pub duration: Millis,
    /// What the model says between its calls. The last text is the result.
    pub messages: &'static [&'static str],
    /// This command waits for an approval during [`APPROVAL_TIME`].
    pub asks_to_run: Option<&'static str>,
}

pub const APPROVAL_TIME: std::ops::Range<Millis> = 25 * SECOND..70 * SECOND;

const fn row(
    label: &'static str,
    start: Millis,
    duration: Millis,
    messages: &'static [&'static str],
) -> RowScript {
    RowScript {
        label,
        project_and_branch: None,
        start,
        duration,
        messages,
        asks_to_run: None,
    }
}

impl RowScript {
    const fn in_project(self, project: &'static str, branch: &'static str) -> Self {
        Self {
            project_and_branch: Some((project, branch)),
            ..self
        }
    }

    const fn asking_to_run(self, command: &'static str) -> Self {
        Self {
            asks_to_run: Some(command),
            ..self
        }
    }
}

const DONE: &[&str] = &["That is done, and the tests pass."];

#[rustfmt::skip]
pub const CODEX: RuntimeScript = RuntimeScript {
    runtime: "codex",
    model: "gpt-5",
    context_window: 272_000,
    tools: ["exec_command", "read_file"],
    resume_command: "codex resume",
    quota: Some(37.0),
    rows: &[
        row("Speed up search", -4 * MINUTE, 20 * MINUTE, &[
            "I have started two agents, and will look at the query myself.",
            "The page makes one query for each row. I will batch them.",
            "Search now answers in 80 ms.",
        ]).in_project("/home/dev/shop", "fast-search"),
        row("profile-queries", -3 * MINUTE, 9 * MINUTE, &[
            "Most of the time goes into loading the prices.",
            "Three queries take 90% of the time.",
        ]),
        row("add-index", -2 * MINUTE, 50 * SECOND, &["The index on orders(user_id) is in place."]),
        row("Audit dependencies", -26 * MINUTE, 4 * MINUTE, &["I have asked an agent to check them."])
            .in_project("/home/dev/api", "main"),
        row("check-advisories", -25 * MINUTE - 40 * SECOND, 3 * MINUTE, &[
            "Two packages have advisories. Both are fixed in their next minor releases.",
        ]),
        row("Fix the flaky test", -DAY, 14 * MINUTE, DONE).in_project("/home/dev/shop", "main"),
        row("Port the importer", -3 * DAY, 25 * MINUTE, DONE).in_project("/home/dev/api", "import"),
    ],
};

#[rustfmt::skip]
pub const CLAUDE_CODE: RuntimeScript = RuntimeScript {
    runtime: "claude-code",
    model: "claude-sonnet-4-5",
    context_window: 200_000,
    tools: ["Bash", "Read"],
    resume_command: "claude --resume",
    quota: None,
    rows: &[
        row("Migrate billing", -6 * MINUTE, 20 * MINUTE, &[
            "The invoices are converted. The old table can go once the counts match.",
            "The counts match, so I will drop the old table.",
            "Billing is on the new schema.",
        ]).in_project("/home/dev/billing", "schema-v2")
            .asking_to_run("psql -c 'DROP TABLE invoices_v1'"),
        row("Find the callers", -5 * MINUTE, 70 * SECOND, &["Eleven callers, in four modules."]),
        row("Update the tests", -2 * MINUTE, 8 * MINUTE, &[
            "Two fixtures still use the old column names.",
            "All 214 tests pass.",
        ]),
        row("Write the manual", -5 * HOUR, 12 * MINUTE, DONE).in_project("/home/dev/docs", "main"),
        row("Add CSV export", -2 * DAY, 18 * MINUTE, DONE).in_project("/home/dev/shop", "export"),
        row("Review the API", -4 * DAY, 7 * MINUTE, DONE).in_project("/home/dev/api", "main"),
    ],
};

#[rustfmt::skip]
pub const HERMES: RuntimeScript = RuntimeScript {
    runtime: "hermes",
    model: "claude-sonnet-4-5",
    context_window: 200_000,
    tools: ["terminal", "read_file"],
    resume_command: "hermes --resume",
    quota: None,
    rows: &[
        row("Plan the backups", -3 * MINUTE, 20 * MINUTE, &[
            "An agent is measuring the data, and I will read the present schedule.",
            "A full backup each week and a small one each night will fit.",
        ]).in_project("/home/dev/ops", "backups"),
        row("Measure the data", -2 * MINUTE, 7 * MINUTE, &[
            "The uploads are the largest part.",
            "There are 340 GB, and they grow by 2 GB a day.",
        ]),
    ],
};
