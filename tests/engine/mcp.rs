use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::swarm::*;

pub struct McpClient {
    pub server: Child,
    replies: BufReader<ChildStdout>,
    requests: u32,
}

impl McpClient {
    pub fn of(swarm: &Swarm) -> Self {
        Self::named("test", swarm)
    }

    fn named(name: &str, swarm: &Swarm) -> Self {
        Self::start(name, swarm.command(&["mcp"]).args(CHILD))
    }

    fn start(name: &str, command: &mut Command) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self {
            server,
            replies,
            requests: 0,
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1"}});
        client.request("initialize", hello).unwrap();
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn write(&mut self, message: Value) -> Option<()> {
        self.server
            .stdin
            .as_mut()?
            .write_all(format!("{message}\n").as_bytes())
            .ok()
    }

    fn send_request(&mut self, method: &str, params: Value) -> Option<()> {
        self.requests += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        )
    }

    /// Returns `None` if the server has died.
    fn request(&mut self, method: &str, params: Value) -> Option<Value> {
        self.send_request(method, params)?;
        let lines = (&mut self.replies).lines();
        let mut replies = lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        Some(replies.find(|reply| reply["id"] == self.requests)?["result"].take())
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Option<Value> {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}))?;
        let body: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(
            result["isError"] == true,
            body["error"].is_string(),
            "{result}"
        );
        Some(body)
    }

    fn tools(&mut self) -> Vec<Value> {
        each(
            &self.request("tools/list", json!({})).unwrap()["tools"],
            "name",
        )
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

#[test]
fn runs_outlive_a_killed_server_and_a_client_that_reconnects_finds_them() {
    let swarm = Swarm::of("gate go; cat");
    let mut client = McpClient::of(&swarm);
    let id = client
        .call("sessions_spawn", json!({"task": "kept", "collect": true}))
        .unwrap()["runId"]
        .take();
    assert_mentions(client.call("sessions_spawn", json!({})).unwrap(), "task");
    drop(client);
    swarm.write("go", "");
    let reply =
        McpClient::of(&swarm).call("agents_wait", json!({"ids": [id], "timeoutSeconds": 120}));
    assert_eq!(reply.unwrap()["completed"][0]["result"], "kept");
}

#[test]
fn a_blocked_call_holds_up_no_other_and_a_cancelled_one_takes_no_events() {
    let swarm = Swarm::of("cat");
    let mut client = McpClient::of(&swarm);
    client.send_request(
        "tools/call",
        json!({"name": "sessions_yield", "arguments": {"timeoutSeconds": 600}}),
    );
    let blocked = client.requests;
    assert_eq!(client.call("subagents", json!({})).unwrap()["total"], 0);
    client.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": blocked}}));
    client.call("sessions_spawn", json!({"task": "once"}));
    let inbox = client
        .call("sessions_yield", json!({"timeoutSeconds": 120}))
        .unwrap();
    assert_eq!(each(&inbox["inbox"], "result"), ["once"]);

    client.send_request(
        "tools/call",
        json!({"name": "sessions_yield", "arguments": {"timeoutSeconds": 600}}),
    );
    client.server.stdin.take();
    assert!(until("its exit", || client.server.try_wait().unwrap()).success());
    assert_eq!(
        swarm.call("sessions_yield", json!({"timeoutSeconds": 0}))["inbox"],
        json!([])
    );
}

#[test]
fn a_collector_is_offered_structured_output_and_never_sessions_yield() {
    let swarm = Swarm::of("echo $UNSTRAND_TURN_TOKEN $UNSTRAND_SWARM_DIR");
    let done =
        swarm.completion(&swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": {}})));
    let (token, dir) = done["result"].as_str().unwrap().split_once(' ').unwrap();
    let mut as_collector = swarm.command(&["mcp"]);
    as_collector
        .env("UNSTRAND_TURN_TOKEN", token)
        .env("UNSTRAND_SWARM_DIR", dir);
    let common = [
        "sessions_spawn",
        "agents_wait",
        "subagents",
        "sessions_send",
    ];
    assert_eq!(
        McpClient::start("test", &mut as_collector).tools(),
        [&common[..], &["structured_output"]].concat()
    );
    assert_eq!(
        McpClient::of(&swarm).tools(),
        [&common[..], &["sessions_yield"]].concat()
    );
}

/// A child prints its task's first letter as many times as the rest of the task says.
const LONG_RESULTS: &str = r#"read letter count; head -c $count /dev/zero | tr '\0' $letter"#;

#[test]
fn claude_reads_a_long_inbox_in_parts_and_no_event_leaves_it_unread() {
    let swarm = Swarm::of(LONG_RESULTS).with("max_concurrent = 1");
    let tasks = ["a 300000", "b 300000", "c 1000000", "d 5"];
    let ids = tasks.map(|task| swarm.spawn(json!({"task": task})));
    swarm.sees(&ids[3], "done");
    let read = |client: &mut McpClient| -> String {
        let reply = client.call("sessions_yield", json!({})).unwrap();
        assert!(reply.to_string().len() < 500_000);
        let results = each(&reply["inbox"], "result");
        results.iter().filter_map(Value::as_str).collect()
    };

    let mut client = McpClient::named("claude-code", &swarm);
    assert_eq!(read(&mut client), "a".repeat(300_000));
    assert_eq!(read(&mut client), "b".repeat(300_000));
    assert_eq!(read(&mut client), "c".repeat(400_000));
    drop(client);

    let mut reconnected = McpClient::named("claude-code", &swarm);
    let long_result = [(); 3].map(|()| read(&mut reconnected)).concat();
    assert_eq!(long_result, "c".repeat(1_000_000));
    assert_eq!(read(&mut reconnected), "ddddd");
}

#[test]
fn claude_gets_long_results_of_collectors_in_parts_and_another_client_gets_them_whole() {
    let swarm = Swarm::of(LONG_RESULTS).with("max_concurrent = 1");
    let ids = ["a 900000", "b 5"].map(|task| swarm.collector(task));
    swarm.sees(&ids[1], "done");
    let whole = McpClient::of(&swarm).call("agents_wait", json!({"ids": ids}));
    assert_eq!(
        whole.unwrap()["completed"][0]["result"],
        "a".repeat(900_000)
    );

    let mut client = McpClient::named("claude-code", &swarm);
    let first = client.call("agents_wait", json!({"ids": ids})).unwrap();
    assert_eq!(first["pending"], json!([ids[1]]));
    assert_eq!(each(&first["completed"], "parts"), [3]);
    let mut result = first["completed"][0]["result"].as_str().unwrap().to_owned();
    for part in [2, 3] {
        let reply = client.call("agents_wait", json!({"ids": [ids[0]], "part": part}));
        result += reply.unwrap()["completed"][0]["result"].as_str().unwrap();
    }
    assert_eq!(result, "a".repeat(900_000));
}

#[test]
fn codex_and_a_client_with_a_stated_limit_get_a_long_result_whole_in_parts_that_fit() {
    let swarm = Swarm::of(LONG_RESULTS);
    let clients = [
        (McpClient::named("codex-mcp-client", &swarm), 10_000),
        (
            McpClient::start(
                "test",
                &mut swarm.command(&["mcp", "--max-reply-bytes", "4000"]),
            ),
            4000,
        ),
    ];
    for (mut client, limit) in clients {
        swarm.spawn(json!({"task": "a 60000"}));
        let id = swarm.collector("b 60000");
        let mut results = [String::new(), String::new()];
        for part in 1.. {
            let inbox = client
                .call("sessions_yield", json!({"timeoutSeconds": 120}))
                .unwrap();
            let waited = client
                .call("agents_wait", json!({"ids": [id], "part": part}))
                .unwrap();
            assert!(inbox.to_string().len() <= limit && waited.to_string().len() <= limit);
            results[0] += inbox["inbox"][0]["result"].as_str().unwrap();
            results[1] += waited["completed"][0]["result"].as_str().unwrap();
            if waited["completed"][0]["parts"] == part {
                break;
            }
        }
        assert_eq!(results, ["a".repeat(60_000), "b".repeat(60_000)]);
    }
}

#[test]
fn a_long_list_of_pending_runs_does_not_push_a_reply_over_the_limit() {
    let swarm = Swarm::of("[ $(cat) = quick ] || gate never; echo done");
    let ids = swarm.spawn_each(&["-j", "1"], &format!("quick\n{}", "slow\n".repeat(400)));
    let reply = McpClient::named("codex-mcp-client", &swarm)
        .call("agents_wait", json!({"ids": ids}))
        .unwrap();
    assert!(reply.to_string().len() <= 10_000);
    assert_eq!(each(&reply["completed"], "result"), ["done"]);
    assert_eq!(
        reply["pendingNotListed"],
        400 - reply["pending"].as_array().unwrap().len()
    );
    swarm.printed(&["kill", "--filter", "slow", "--yes"], "", 0);
}

#[test]
fn an_unknown_tool_is_an_error_of_the_protocol() {
    let swarm = Swarm::of("cat");
    let mut client = McpClient::of(&swarm);
    client.send_request("tools/call", json!({"name": "nothing"}));
    let line = (&mut client.replies).lines().next().unwrap().unwrap();
    assert_eq!(line.parse::<Value>().unwrap()["error"]["code"], -32602);
}

#[test]
fn all_128_waits_work_under_a_soft_limit_of_256_open_files() {
    let swarm = Swarm::of("gate go; echo done");
    let id = swarm.collector("t");
    let mut server = swarm.program("sh");
    server.args([
        "-c",
        r#"ulimit -Sn 256; exec "$0" mcp"#,
        env!("CARGO_BIN_EXE_unstrand"),
    ]);
    let mut client = McpClient::start("test", &mut server);
    let wait = json!({"name": "agents_wait", "arguments": {"ids": [id], "timeoutSeconds": 3}});
    for _ in 0..128 {
        client.send_request("tools/call", wait.clone());
    }
    for line in (&mut client.replies).lines().take(128) {
        assert_mentions(line.unwrap(), &id);
    }
}

#[test]
fn a_blocked_call_reports_progress_to_a_client_that_asks_for_it() {
    let swarm = Swarm::of("cat");
    let mut client = McpClient::of(&swarm);
    let call = json!({
        "name": "sessions_yield",
        "arguments": {"timeoutSeconds": 120},
        "_meta": {"progressToken": "wait"},
    });
    client.send_request("tools/call", call);
    let line = (&mut client.replies).lines().next().unwrap().unwrap();
    let message: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(message["method"], "notifications/progress");
    assert_eq!(message["params"]["progressToken"], "wait");
}

#[test]
fn a_long_number_is_never_rounded_on_its_way_in_or_out() {
    let exact = r#"{"n":123456789012345678901234}"#;
    let swarm = Swarm::of("(cat requests; gate answered) | unstrand mcp >replies");
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "child", "version": "1"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "structured_output", "arguments": {"result": "EXACT"}}}),
    ];
    let requests = requests.map(|request| format!("{request}\n")).concat();
    swarm.write("requests", &requests.replace(r#""EXACT""#, exact));
    let mut client = McpClient::of(&swarm);
    let spawn = json!({"task": "t", "collect": true, "outputSchema": {}});
    let id = client.call("sessions_spawn", spawn).unwrap()["runId"].take();
    crate::waiting::until("the result is recorded", || {
        let replies = std::fs::read_to_string(swarm.path("replies")).ok()?;
        replies.contains("recorded").then_some(())
    });
    swarm.write("answered", "");
    let wait = json!({"name": "agents_wait", "arguments": {"ids": [id], "timeoutSeconds": 120}});
    let reply = client.request("tools/call", wait).unwrap();
    let text = reply["content"][0]["text"].as_str().unwrap();
    assert!(text.contains(&format!(r#""structured":{exact}"#)), "{text}");
    let completion = &reply["structuredContent"]["completed"][0];
    assert_eq!(completion["structuredJson"], exact);
    assert_eq!(completion.get("structured"), None);
}

#[test]
fn a_long_list_of_children_stays_within_the_limit() {
    let swarm = Swarm::of("gate never");
    swarm.spawn_each(&["-j", "1"], &"slow\n".repeat(60));
    let mut client = McpClient::named("codex-mcp-client", &swarm);
    let reply = client.call("subagents", json!({})).unwrap();
    assert!(reply.to_string().len() <= 10_000);
    assert_eq!(reply["total"], 60);
    assert!(!reply["active"].as_array().unwrap().is_empty());
    swarm.printed(&["kill", "--filter", "slow", "--yes"], "", 0);
}

#[test]
fn a_request_with_a_value_that_cannot_be_read_is_answered_with_the_cause() {
    let swarm = Swarm::of("cat");
    let mut client = McpClient::of(&swarm);
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (task, cause) in [
        (r#""cut \ud83d""#, "escape"),
        ("1e400", "out of range"),
        (&deep, "recursion"),
    ] {
        let params = format!(r#"{{"name":"sessions_spawn","arguments":{{"task":{task}}}}}"#);
        let request =
            format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":"x"}}"#);
        writeln!(client.server.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut reply = String::new();
        client.replies.read_line(&mut reply).unwrap();
        assert!(
            reply.contains(r#""id":"x""#) && reply.contains(cause),
            "{reply}"
        );
    }
}
