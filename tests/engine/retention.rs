//! A result that nobody has read is never pruned, and `wait` gives one whole job.

use serde_json::{Value, json};

use crate::swarm::*;

/// Makes every finished run old, prunes, and returns the labels of the runs that are left.
fn left_after_pruning(swarm: &Swarm) -> Vec<Value> {
    for run in swarm.runs() {
        swarm.sees(run["id"].as_str().unwrap(), "done");
    }
    swarm
        .database()
        .execute_batch("UPDATE runs SET ended_at = 1")
        .unwrap();
    swarm.spawn(json!({"task": "echo", "collect": true}));
    let mut labels = each(&swarm.runs().into(), "label");
    labels.retain(Value::is_string);
    labels
}

#[test]
fn only_a_job_whose_results_were_all_read_whole_is_pruned() {
    let swarm = Swarm::of(r#"eval "$(cat)""#);
    let read = swarm.spawn_each(&["--label", "read"], "seq 300000");
    swarm.printed(&["wait", "read"], "", 0);
    swarm.spawn_each(&["--label", "cut"], "seq 300000");
    swarm.printed(&["wait", "cut", "--json"], "", 0);
    let half = swarm.spawn_each(&["--label", "half", "--group", "g"], "echo 1\necho 2");
    swarm.completion(&half[0]);
    swarm.spawn_each(&["--label", "closed-pipe"], "echo 1");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    swarm
        .command(&["wait", "closed-pipe"])
        .stdout(writer)
        .status()
        .unwrap();
    swarm.spawn(json!({"task": "echo 1", "label": "heard"}));
    swarm.inbox();
    swarm.spawn(json!({"task": "echo 1", "label": "unheard"}));

    assert_eq!(
        left_after_pruning(&swarm),
        ["cut", "half-1", "half-2", "closed-pipe", "unheard"]
    );
    for folder in ["turns", "outputs"] {
        assert!(
            !swarm
                .path(&format!("{SWARM_DIR}/{folder}/{}.1", read[0]))
                .exists()
        );
    }
    assert_eq!(
        swarm.printed(&["wait", "--group", "g"], "", 0).stdout,
        "1\n2\n"
    );
}

#[test]
fn the_result_of_a_retry_is_unread_although_the_failure_was_read() {
    let swarm = Swarm::of("[ -e mended ]");
    swarm.spawn_each(&["--group", "g"], "t");
    swarm.printed(&["wait", "--group", "g"], "", 1);
    swarm.write("mended", "");
    swarm.printed(&["retry", "--group", "g", "--yes"], "", 0);
    assert_eq!(left_after_pruning(&swarm), ["t"]);
}

#[test]
fn a_spawn_adds_to_a_group_until_its_results_were_collected_and_then_starts_a_new_job() {
    let swarm = Swarm::of("cat");
    let collect = || swarm.printed(&["wait", "--group", "g"], "", 0).stdout;
    let first = swarm.spawn_each(&["--group", "g"], "a");
    swarm.sees(&first[0], "done");
    swarm.spawn_each(&["--group", "g"], "b");
    assert_eq!([collect(), collect()], ["a\nb\n"; 2]);
    swarm.spawn_each(&["--group", "g"], "a\nc");
    assert_eq!([collect(), collect()], ["a\nc\n"; 2]);
}

#[test]
fn the_retry_of_a_group_leaves_an_earlier_job_with_the_same_name_alone() {
    let swarm = Swarm::of("exit 1");
    let ids = ["old", "new"].map(|task| {
        let id = swarm.spawn_each(&["--group", "g"], task).remove(0);
        swarm.printed(&["wait", "--group", "g"], "", 1);
        id
    });
    let retried = swarm.json(&["retry", "--group", "g", "--yes", "--json"], 0);
    assert_eq!(
        ids.map(|id| retried.to_string().contains(&id)),
        [false, true]
    );
}

#[test]
fn an_empty_list_is_refused_if_a_wait_would_then_give_the_earlier_job() {
    let swarm = Swarm::of("cat");
    let spawn_nothing = |status| {
        swarm.printed(
            &["spawn", "--group", "g", "--each", "-", "--", "cat"],
            "",
            status,
        )
    };
    spawn_nothing(0);
    swarm.spawn_each(&["--group", "g"], "a");
    spawn_nothing(0);
    swarm.printed(&["wait", "--group", "g"], "", 0);
    assert_mentions(spawn_nothing(2).stderr, "earlier job");
}
