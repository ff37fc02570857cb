//! Tests `list`, `audit`, `show` and the other commands that only read.

use serde_json::json;

use crate::user::{Done, User};

#[test]
fn list_and_audit_report_a_stranded_run_and_change_nothing() {
    let user = User::new();
    let before = user.rows();
    let runs = user.runs();
    let run = runs
        .iter()
        .find(|run| run["label"] == "storage-review")
        .unwrap();
    assert_eq!(
        run["surfaces"],
        json!({"list": "done", "task": "running", "wait": "pending"})
    );
    assert_eq!(run["verdict"], "stranded");
    assert_eq!(run["findings"], json!(["collector-yielded"]));
    assert_eq!(run["parent"], json!(null));

    let audit = user.run(&["audit", "--json"]).exits(1).json();
    let finding = &audit["findings"][0];
    let argv = json!(["unstrand", "admit", run["id"], "--state-dir", run["source"]]);
    assert_eq!(
        finding["recovery"],
        json!({"action": "admit", "argv": argv, "needs": "either"})
    );
    assert_eq!(audit["schema"], 1);
    assert_eq!(finding["blocks"], json!([user.show("synthesis")["id"]]));
    assert_eq!(user.rows(), before);
    assert!(
        !user.home.path().join(".local").exists(),
        "reading created a file"
    );
}

#[test]
fn without_a_terminal_the_bare_command_prints_the_list() {
    User::new()
        .run(&[])
        .exits(0)
        .says("EXECUTION")
        .says("NO RECORD");
}

#[test]
fn a_repeated_flag_counts_on_both_sides_of_the_command() {
    let one = User::new();
    let other = User::new();
    let dirs = [one.state_dir(), other.state_dir()].map(|dir| dir.display().to_string());
    let both = |args: &[&str]| {
        one.run(&[&["--state-dir", &dirs[0]], args, &["--state-dir", &dirs[1]]].concat())
    };
    assert_eq!(
        both(&["list", "--json"]).json()["sources"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    both(&["show", "synthesis"])
        .exits(2)
        .says("ambiguous")
        .says(&dirs[0])
        .says(&dirs[1]);
    std::fs::remove_file(other.database()).unwrap();
    assert_eq!(
        both(&["audit", "--json"]).exits(2).json()["findings"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

#[test]
fn a_run_is_named_by_id_prefix_or_label_and_judged_at_any_time() {
    let user = User::new();
    let run = user.show("api-review");
    assert_eq!(
        user.show(&run["id"].as_str().unwrap()[..8])["label"],
        "api-review"
    );
    user.run(&["show", "no-such-run"])
        .exits(2)
        .says("no-such-run");
    let just_after = (run["execution"]["endedAt"].as_i64().unwrap() + 1000).to_string();
    assert_eq!(
        user.run(&["show", "api-review", "--json", "--at", &just_after])
            .json()["verdict"],
        "ok"
    );
    user.run(&["list", "--at", "yesterday"])
        .exits(2)
        .says("RFC 3339");
}

#[test]
fn the_kept_result_is_printed_alone() {
    let user = User::new();
    assert_eq!(
        user.run(&["show", "etl-orders", "--result"]).exits(0).out,
        "48,211 rows copied; none rejected."
    );
    user.run(&["show", "synthesis", "--result"])
        .exits(1)
        .says("no kept result");
}

#[test]
fn escape_sequences_never_reach_the_output() {
    let user = User::new();
    let id = user.show("api-review")["id"].clone();
    let hostile = "char(27) || ']0;x' || char(7, 155) || '2J'";
    user.rewrite(
        "api-review",
        &format!("json_set(payload_json, '$.label', {hostile}, '$.task', {hostile})"),
    );
    let id = id.as_str().unwrap();
    let commands: [&[&str]; 7] = [
        &["list"],
        &["list", "--json"],
        &["audit"],
        &["show", id],
        &["kill", id, "--yes"],
        &["kill", id],
        &["journal"],
    ];
    for args in commands {
        let Done { out, err, .. } = user.run(args).says("]0;x");
        assert!(
            !(out + &err).contains(['\x1b', '\x07', '\u{9b}']),
            "{args:?}"
        );
    }
}

#[test]
fn a_config_is_checked_and_a_newer_one_refused() {
    let user = User::new();
    let kill_with_config = |text: &str| {
        let path = user.home.path().join("config.toml");
        std::fs::write(&path, text).unwrap();
        user.run(&[
            "kill",
            "synthesis",
            "--yes",
            "--config",
            path.to_str().unwrap(),
        ])
    };
    kill_with_config("\u{feff}version = 1\r\nread_only = true\r\n")
        .exits(1)
        .says("read-only");
    kill_with_config("\nread_onyl = true")
        .exits(2)
        .says("line 2")
        .says("read_onyl");
    kill_with_config("[history]\nmax_age = 90")
        .exits(2)
        .says("line 2")
        .says("write 90d");
    kill_with_config("version = 2\nnovel = 1")
        .exits(2)
        .says("upgrade");
}

#[test]
fn a_tilde_that_the_shell_left_and_an_empty_variable_mean_what_they_do_elsewhere() {
    let user = User::new();
    user.run(&["bundle", "synthesis", "--output=~/case.tar.gz"])
        .exits(0);
    assert!(user.home.path().join("case.tar.gz").exists());
    user.run(&["list", "--bundle=~/case.tar.gz"])
        .says("STRANDED");
    user.run(&["report", "--bundle=~/case.tar.gz"]).exits(2);
    user.run(&["man", "--out=~/man"]).exits(0);
    assert!(user.home.path().join("man/unstrand.1").exists());
    Done::of(user.command(&["audit"]).env("UNSTRAND_CONFIG", "")).exits(1);
    Done::of(
        user.command(&["audit"])
            .env("UNSTRAND_CONFIG", "~/none.toml"),
    )
    .exits(2);
}

#[test]
fn completions_and_the_man_page_name_the_commands() {
    let user = User::without_openclaw();
    for args in [
        &["completions", "bash"][..],
        &["completions", "zsh"],
        &["completions", "fish"],
        &["man"],
    ] {
        user.run(args).exits(0).says("redeliver");
    }
}
