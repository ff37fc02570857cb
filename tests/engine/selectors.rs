//! A command refuses a selector that is empty or ambiguous.

use serde_json::json;

use crate::swarm::*;

#[test]
fn an_empty_or_ambiguous_selector_is_refused_and_kills_nothing() {
    let swarm = Swarm::of("gate never");
    for group in ["build", "Build", "Test"] {
        swarm.spawn_each(&["--group", group], "same");
    }
    let cases: [(&[&str], &str); 15] = [
        (&["--filter", ""], "no words"),
        (&["--filter", "group: is:running"], "no value"),
        (&["--filter", "on: is:running"], "no value"),
        (&["--filter", "is: same"], "no value"),
        (&["--filter", "! is:running"], "no value"),
        (&["--filter", "!group: same"], "no value"),
        (&["--filter", "is:s"], "stranded or suspect"),
        (&["--filter", "group:build"], r#""Build", "build""#),
        (&["--filter", "is:running", "--host", ""], "--host"),
        (&["--filter", "is:running", "--profile", ""], "--profile"),
        (&["--filter", "is:running", "--session", ""], "--session"),
        (&["--group", ""], "--group"),
        (&["--parent", ""], "--parent"),
        (&[""], "empty"),
        (&["same"], "ambiguous"),
    ];
    for (selector, cause) in cases {
        let refusal = swarm.printed(&[&["kill", "--yes"], selector].concat(), "", 2);
        assert_mentions(refusal.stderr, cause);
        if selector[0] == "--filter" {
            let refusal = swarm.printed(&[&["list"], selector].concat(), "", 2);
            assert_mentions(refusal.stderr, cause);
        }
    }
    let states = || each(&each(&swarm.runs().into(), "surfaces").into(), "list");
    assert_eq!(states(), ["running"; 3]);

    swarm.printed(&["kill", "--filter", "group:test is:run", "--yes"], "", 0);
    swarm.printed(&["kill", "--group", "build", "--yes"], "", 0);
    assert_eq!(states(), ["killed", "running", "killed"]);
}

#[test]
fn a_message_is_refused_if_its_label_names_two_finished_runs() {
    let swarm = Swarm::of("cat");
    for task in ["a", "b"] {
        swarm.sees(&swarm.spawn(json!({"task": task, "label": "peer"})), "done");
    }
    let refusal = swarm.refusal("sessions_send", json!({"label": "peer", "message": "m"}));
    assert_mentions(refusal, "names 2 runs");
}

#[test]
fn a_group_of_the_callers_own_session_is_meant_even_if_it_has_ended() {
    let swarm = Swarm::of("gate never");
    let [own, other] = ["own", "other"].map(|session| {
        swarm
            .spawn_each(&["--group", "g", "--session", session], "t")
            .remove(0)
    });
    let kill = ["kill", "--group", "g", "--session", "own", "--yes"];
    assert_mentions(swarm.printed(&kill, "", 0).stdout, &own);
    swarm.printed(&kill, "", 0);
    assert_mentions(
        swarm
            .printed(
                &["kill", "--group", "g", "--session", "other", "--yes"],
                "",
                0,
            )
            .stdout,
        &other,
    );
}
