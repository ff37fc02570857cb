//! Lists the commands in groups, because clap has only one flat list.

use std::fmt::Write;

/// The first group has the commands that most people need.
const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Every day",
        &["list", "audit", "fix", "logs", "report", "watch"],
    ),
    (
        "Look closer",
        &[
            "show", "trace", "history", "journal", "doctor", "bundle", "demo",
        ],
    ),
    (
        "Single remedies",
        &[
            "kill",
            "admit",
            "redeliver",
            "resume",
            "retry",
            "send",
            "dismiss",
            "apply",
            "undo",
        ],
    ),
    ("Alerts", &["ack", "snooze", "test-alert"]),
    ("Run swarms", &["spawn", "wait", "mcp", "call"]),
    ("Set-up", &[]),
];

/// A command that no group names is listed in the last one.
fn group_of(command: &str) -> (usize, usize) {
    let place = |(group, (_, names)): (usize, &(&str, &[&str]))| {
        Some((group, names.iter().position(|name| *name == command)?))
    };
    GROUPS
        .iter()
        .enumerate()
        .find_map(place)
        .unwrap_or((GROUPS.len() - 1, 0))
}

pub fn with_groups(root: clap::Command) -> clap::Command {
    let (header, literal) = (
        root.get_styles().get_header(),
        root.get_styles().get_literal(),
    );
    let mut commands: Vec<_> = root
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .collect();
    commands.sort_by_key(|command| group_of(command.get_name()));
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    let mut current = None;
    for command in commands {
        let (name, about) = (
            command.get_name(),
            command.get_about().cloned().unwrap_or_default(),
        );
        let (group, _) = group_of(name);
        // Writing to a string cannot fail.
        if current.replace(group) != Some(group) {
            let _ = writeln!(template, "\n{header}{}:{header:#}", GROUPS[group].0);
        }
        let _ = writeln!(template, "  {literal}{name:<12}{literal:#} {about}");
    }
    let _ = write!(
        template,
        "\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
}
