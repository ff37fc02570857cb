//! The service files in `contrib/`. No service manager runs here, so their commands are run by hand.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::user::{Done, User};

/// A user with an edit staged on the profile `work`, and with `unstrand` installed by Cargo.
fn user_with_a_staged_edit() -> User {
    let user = User::new();
    let home = user.home.path();
    fs::rename(user.state_dir(), home.join(".openclaw-work")).unwrap();
    user.run(&[
        "kill",
        "api-review",
        "--yes",
        "--stage",
        "--profile",
        "work",
    ])
    .exits(0);
    fs::create_dir_all(home.join(".cargo/bin")).unwrap();
    let binary = env!("CARGO_BIN_EXE_unstrand");
    std::os::unix::fs::symlink(binary, home.join(".cargo/bin/unstrand")).unwrap();
    user
}

/// A shell with the variables that OpenClaw gives the profile's service.
fn service_shell(user: &User) -> Command {
    let home = user.home.path();
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .env("HOME", home)
        .env("PATH", home.join("bin"))
        .env("OPENCLAW_STATE_DIR", home.join(".openclaw-work"));
    shell
}

fn is_applied(user: &User) -> bool {
    let left = user.run(&["apply", "--dry-run", "--profile", "work"]);
    left.out.contains("Nothing is staged")
}

#[test]
fn the_systemd_drop_in_applies_a_profiles_edits_and_gives_up_before_the_unit_does() {
    let drop_in = include_str!("../../contrib/systemd/unstrand-apply.conf");
    let word_after = |text: &str| {
        let (_, rest) = drop_in.split_once(text).unwrap();
        rest.split_whitespace()
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert!(word_after("--timeout ") < word_after("TimeoutStartSec="));

    let user = user_with_a_staged_edit();
    assert!(!is_applied(&user));
    let mut commands = drop_in
        .lines()
        .filter_map(|line| line.strip_prefix("ExecStartPre=-"));
    let command = commands.next().unwrap().replace("%h", "\"$HOME\"");
    Done::of(service_shell(&user).args(["-c", &command])).exits(0);
    assert!(is_applied(&user));
}

#[test]
fn the_wrapper_applies_and_starts_the_gateway_even_without_unstrand() {
    let user = user_with_a_staged_edit();
    let openclaw = user.home.path().join("bin/openclaw");
    fs::create_dir(openclaw.parent().unwrap()).unwrap();
    fs::write(&openclaw, "#!/bin/sh\necho \"started $*\"").unwrap();
    fs::set_permissions(&openclaw, fs::Permissions::from_mode(0o700)).unwrap();
    let start = || {
        let wrapper = ["contrib/launchd/apply-then-start", "gateway", "--port", "1"];
        Done::of(service_shell(&user).args(wrapper)).exits(0).out
    };
    assert_eq!(start(), "started gateway --port 1\n");
    assert!(is_applied(&user));

    fs::remove_file(user.home.path().join(".cargo/bin/unstrand")).unwrap();
    assert_eq!(start(), "started gateway --port 1\n");
}
