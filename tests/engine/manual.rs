use std::path::Path;

use crate::swarm::*;

/// The manual's code blocks of one language, in order.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = include_str!("../../docs/engine.md")
        .split("```")
        .skip(1)
        .step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn the_manuals_commands_run_and_print_what_it_shows() {
    let swarm = Swarm::of("");
    let folder = Path::new(env!("CARGO_BIN_EXE_unstrand")).parent().unwrap();
    let mut shell = swarm.program("sh");
    shell.args(["-ec", &blocks("sh").concat()]);
    let done = shell
        .env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
        .output()
        .unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&done.stderr)
    );

    let printed = String::from_utf8(done.stdout).unwrap();
    let shown = blocks("text").concat();
    assert!(shown.contains("result"));
    for piece in shown.lines().flat_map(|line| line.split('…')) {
        assert_mentions(&printed, piece);
    }
}

#[test]
fn the_manuals_settings_load() {
    let settings = blocks("toml").concat();
    let swarm = Swarm::of("").with(settings.split_once("[engine]\n").unwrap().1);
    swarm.json(&["call", "subagents"], 0);
}
