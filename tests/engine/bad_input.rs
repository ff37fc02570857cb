use proptest::prelude::*;
use serde_json::{Value, json};

use crate::swarm::*;

#[test]
fn a_bad_argument_is_refused_by_name_and_starts_nothing() {
    let swarm = Swarm::of("cat");
    let deep = (0..110).fold(json!({}), |inner, _| json!({"not": inner}));
    let spawns = [
        ("task", json!(null)),
        ("task", json!(" ")),
        ("task", json!(5)),
        ("task", json!("x".repeat((1 << 20) + 1))),
        ("label", json!("a\0b")),
        ("collect", json!("yes")),
        ("model", json!("haiku")),
        ("thinking", json!("high")),
        ("sandbox", json!("require")),
        ("agentId", json!("nobody")),
        ("cwd", json!("nowhere")),
        ("runTimeoutSeconds", json!(-1)),
        ("outputSchema", json!({"type": "wordy"})),
        ("outputSchema", json!({"$ref": "#/missing"})),
        ("outputSchema", json!({"$ref": "other.json"})),
        ("outputSchema", json!("{}")),
        ("outputSchema", deep),
    ];
    for (field, value) in spawns {
        let mut arguments = json!({"task": "t", "collect": true});
        arguments[field] = value;
        assert_mentions(swarm.refusal("sessions_spawn", arguments), field);
    }
    let others = [
        (
            "sessions_spawn",
            json!({"task": "t", "groupId": "g"}),
            "groupId",
        ),
        (
            "sessions_spawn",
            json!({"task": "t", "outputSchema": {}}),
            "outputSchema",
        ),
        ("sessions_spawn", json!([]), "object"),
        ("agents_wait", json!({"ids": []}), "ids"),
        (
            "agents_wait",
            json!({"ids": ["a"], "timeoutSeconds": "5"}),
            "timeoutSeconds",
        ),
        ("subagents", json!({"action": "steer"}), "action"),
        ("subagents", json!({"action": "cancel"}), "taskId"),
        ("sessions_send", json!({"message": "m"}), "sessionKey"),
        ("structured_output", json!({"result": 1}), "outputSchema"),
        ("spawn", json!({}), "sessions_spawn"),
    ];
    for (tool, arguments, field) in others {
        assert_mentions(swarm.refusal(tool, arguments), field);
    }
    assert_mentions(
        &swarm.json(&["call", "subagents", "{"], 1)["error"],
        "not JSON",
    );
    assert_mentions(
        swarm
            .run(&["call", "subagents", "-"], &" ".repeat(5 << 20))
            .1,
        "limit",
    );
    assert_mentions(
        swarm.json(&["call", "subagents", "--read-only"], 2),
        "read-only",
    );
    assert_eq!(swarm.runs(), [] as [Value; 0]);
}

#[test]
fn the_limits_on_depth_and_children_name_their_settings() {
    let swarm =
        Swarm::of(r#"gate go; unstrand call --session escape sessions_spawn '{"task": "t"}'"#)
            .with("max_depth = 1\nmax_children = 2\nmax_concurrent = 1");
    let ids = [swarm.collector("t"), swarm.collector("t")];
    assert_mentions(
        swarm.refusal("sessions_spawn", json!({"task": "t"})),
        "max_children",
    );
    swarm.write("go", "");
    assert_mentions(&swarm.completion(&ids[1])["result"], "max_depth");
}

#[test]
fn a_store_that_is_missing_damaged_or_newer_is_an_error_and_never_zero_runs() {
    let swarm = Swarm::of("cat");
    assert_mentions(swarm.json(&["list", "--swarm-dir", "none"], 2), "no swarm");
    assert!(!swarm.path("none").exists());

    swarm.write("swarm.sqlite", &"not a database".repeat(100));
    swarm.call("subagents", json!({}));
    swarm
        .database()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    for command in [&["list"][..], &["call", "subagents"]] {
        assert_mentions(swarm.json(command, 2), "upgrade unstrand");
        assert_mentions(
            swarm.json(&[command, &["--swarm-dir", "."]].concat(), 2),
            "not a database",
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var_os("PROPTEST_CASES").map_or(24, |_| ProptestConfig::default().cases.min(2000)),
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_arguments_get_a_reply_or_a_tool_error(
        tool in "sessions_spawn|agents_wait|subagents|sessions_send|structured_output",
        fields in prop::collection::vec((
            "task|label|ids|action|taskId|recentMinutes|runTimeoutSeconds|outputSchema|collect|message|sessionKey",
            r#"null|true|-0\.0|1e308|"\PC{0,4}"|\["a"\]|\{"type": "(x|null)"\}"#,
        ), 0..4),
    ) {
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!("\"{name}\": {value}")).collect();
        let arguments = format!("{{{}}}", fields.join(","));
        let (status, reply) = Swarm::of("").run(&["call", &tool, "-", "--", "true"], &arguments);
        prop_assert!(reply.is_object() && status == i32::from(reply["error"].is_string()), "{status}: {reply}");
    }
}
