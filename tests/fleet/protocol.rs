//! Two ends that differ in their version or in their rights.

use crate::user::{Printed, User};

#[test]
fn a_host_of_another_release_is_refused_before_anything_is_sent() {
    let user = User::new();
    for (host, release) in [
        ("older", "unstrand 0.1.0 (protocol 1)"),
        ("no-flag", "runs another release"),
        ("newer", "unstrand 9.9.9 (protocol 2)"),
    ] {
        let Printed(_, err) = user.run(2, &["kill", "api-review", "--yes", "--host", host]);
        let advice = "install the same release on both";
        assert!(err.contains(release) && err.contains(advice), "{err}");
    }
    let sent = std::fs::read(user.path("sent")).unwrap_or_default();
    assert_eq!(String::from_utf8_lossy(&sent), "");
}

#[test]
fn a_read_only_client_does_not_close_a_lost_remedy_on_the_host() {
    let user = User::new();
    user.json(1, &["admit", "api-review", "--yes", "--host", "cut-before"]);
    let journal = user.json(0, &["--read-only", "journal", "--host", "cut-before"]);
    assert_eq!(journal["entries"][0]["results"][0]["status"], "unknown");
    assert!(!user.path("on-host/state/unstrand/sources").exists());
}
