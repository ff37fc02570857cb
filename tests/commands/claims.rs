//! A session that one runtime runs in another program is listed and counted once.

use std::fs;

use serde_json::Value;

use crate::stores;
use crate::user::User;

fn sessions_of_claude(user: &User, more: &[&str]) -> Vec<Value> {
    let list = user.run(&[&["list", "--json"], more].concat()).json();
    let source = user.home.path().canonicalize().unwrap().join(".claude");
    let mut sessions = list["sessions"].as_array().unwrap().clone();
    sessions.retain(|session| session["source"] == source.to_str().unwrap());
    sessions
}

#[test]
fn claude_sessions_that_openclaw_runs_belong_to_its_runs() {
    let user = User::with_store("2026.9.2-real-claude-cli");
    let home = user.home.path();
    fs::rename(user.state_dir().join("claude"), home.join(".claude")).unwrap();
    stores::restore_home("claude-code", "denied-print", home);

    let alone = sessions_of_claude(&user, &["--runtime", "claude-code"]);
    assert_eq!(alone.len(), 9);
    let beside_openclaw = sessions_of_claude(&user, &[]);
    assert_eq!(beside_openclaw.len(), 1, "{beside_openclaw:#?}");
    assert_eq!(beside_openclaw[0]["project"], "/home/user/project");
}
