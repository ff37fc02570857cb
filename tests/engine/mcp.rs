use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::swarm::*;

pub struct Client {
    pub server: Child,
    replies: BufReader<ChildStdout>,
    requests: u32,
}

impl Client {
    pub fn of(swarm: &Swarm) -> Self {
        Self::start(&mut swarm.command(&["mcp", "--", "sh", "child.sh"]))
    }

    fn start(command: &mut Command) -> Self {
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
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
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

    fn ask(&mut self, method: &str, params: Value) -> Option<()> {
        self.requests += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        )
    }

    /// Nothing, if the server has died.
    fn request(&mut self, method: &str, params: Value) -> Option<Value> {
        self.ask(method, params)?;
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

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

#[test]
fn runs_outlive_a_killed_server_and_a_client_that_reconnects_finds_them() {
    let swarm = Swarm::of("gate go; cat");
    let mut client = Client::of(&swarm);
    let id = client
        .call("sessions_spawn", json!({"task": "kept", "collect": true}))
        .unwrap()["runId"]
        .take();
    assert_mentions(client.call("sessions_spawn", json!({})).unwrap(), "task");
    drop(client);
    swarm.write("go", "");
    let reply = Client::of(&swarm).call("agents_wait", json!({"ids": [id], "timeoutSeconds": 120}));
    assert_eq!(reply.unwrap()["completed"][0]["result"], "kept");
}

#[test]
fn a_blocked_call_holds_up_no_other_and_a_cancelled_one_takes_no_events() {
    let swarm = Swarm::of("cat");
    let mut client = Client::of(&swarm);
    client.ask(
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

    client.ask(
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
    let said =
        swarm.completion(&swarm.spawn(json!({"task": "t", "collect": true, "outputSchema": {}})));
    let (token, dir) = said["result"].as_str().unwrap().split_once(' ').unwrap();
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
        Client::start(&mut as_collector).tools(),
        [&common[..], &["structured_output"]].concat()
    );
    assert_eq!(
        Client::of(&swarm).tools(),
        [&common[..], &["sessions_yield"]].concat()
    );
}
