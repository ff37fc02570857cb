//! A user with a home and a working directory of their own.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Every script can use these. A gate is a file that the test creates; `pids` publishes the
/// child's process id and its supervisor's.
const PRELUDE: &str = r#"
call() { unstrand call "$@" >/dev/null; }
gate() { until [ -e "$1" ]; do [ -d "$HOME" ] || exit 1; sleep 0.05; done; }
pids() { echo $$ $PPID >"$1.tmp"; mv "$1.tmp" "$1"; }
"#;

pub struct Swarm {
    home: TempDir,
}

#[track_caller]
pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "never saw {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(pid: i32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid).unwrap(), signal).is_ok()
}

pub fn is_gone(pid: i32) -> bool {
    let ps = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output();
    matches!(ps.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}

/// Kills the processes, and waits until they are dead.
pub fn kill(pids: &[i32]) {
    assert!(pids.iter().all(|&pid| signal(pid, Signal::KILL)));
    until("their end", || {
        pids.iter().all(|&pid| is_gone(pid)).then_some(())
    });
}

pub fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

impl Swarm {
    /// `script` is every child.
    pub fn of(script: &str) -> Self {
        let swarm = Self {
            home: tempfile::tempdir().unwrap(),
        };
        swarm.write("child.sh", &format!("{PRELUDE}{script}"));
        swarm
    }

    pub fn with(self, settings: &str) -> Self {
        std::fs::create_dir_all(self.path(".config/unstrand")).unwrap();
        self.write(
            ".config/unstrand/config.toml",
            &format!("version = 1\n[engine]\n{settings}"),
        );
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(".local/state/unstrand/swarm/swarm.sqlite")).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        until(name, || std::fs::read_to_string(self.path(name)).ok())
    }

    /// A child's process id and its supervisor's.
    #[track_caller]
    pub fn pids(&self, name: &str) -> [i32; 2] {
        let text = self.read(name);
        let mut pids = text.split_whitespace().map(|pid| pid.parse().unwrap());
        [pids.next().unwrap(), pids.next().unwrap()]
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", "/usr/bin:/bin");
        command.current_dir(self.home.path());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_unstrand"));
        command.args(args);
        command
    }

    /// The exit status, and the JSON that was printed.
    pub fn run(&self, args: &[&str], stdin: &str) -> (i32, Value) {
        let mut command = self.command(args);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        _ = process.stdin.take().unwrap().write_all(stdin.as_bytes());
        let done = process.wait_with_output().unwrap();
        let printed = serde_json::from_slice(&done.stdout);
        let printed = printed.unwrap_or_else(|_| String::from_utf8_lossy(&done.stderr).into());
        (done.status.code().unwrap(), printed)
    }

    #[track_caller]
    pub fn json(&self, args: &[&str], status: i32) -> Value {
        let (exited, printed) = self.run(args, "");
        assert_eq!(exited, status, "{args:?}: {printed}");
        printed
    }

    #[track_caller]
    fn tool(&self, tool: &str, arguments: &Value, status: i32) -> Value {
        let (exited, reply) = self.run(
            &["call", tool, "-", "--", "sh", "child.sh"],
            &arguments.to_string(),
        );
        assert_eq!(exited, status, "{tool}: {reply}");
        reply
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.tool(tool, &arguments, 0)
    }

    #[track_caller]
    pub fn refusal(&self, tool: &str, arguments: Value) -> String {
        self.tool(tool, &arguments, 1)["error"]
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    pub fn spawn(&self, arguments: Value) -> String {
        self.call("sessions_spawn", arguments)["runId"]
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    pub fn collector(&self, task: &str) -> String {
        self.spawn(json!({"task": task, "collect": true}))
    }

    #[track_caller]
    pub fn completion(&self, id: &str) -> Value {
        let reply = self.call("agents_wait", json!({"ids": [id], "timeoutSeconds": 120}));
        assert_eq!(reply["completed"][0]["runId"], id, "{reply}");
        reply["completed"][0].clone()
    }

    #[track_caller]
    pub fn inbox(&self) -> Value {
        self.call("sessions_yield", json!({"timeoutSeconds": 120}))["inbox"].clone()
    }

    /// As the monitor sees them.
    pub fn runs(&self) -> Vec<Value> {
        self.json(&["list", "--json"], 0)["runs"]
            .as_array()
            .unwrap()
            .clone()
    }

    #[track_caller]
    pub fn listed(&self, id: &str) -> Value {
        self.runs().into_iter().find(|run| run["id"] == id).unwrap()
    }

    /// Waits for the `subagents` list, as the monitor words it, to say this of a run.
    #[track_caller]
    pub fn sees(&self, id: &str, status: &str) {
        until(status, || {
            (self.listed(id)["surfaces"]["list"] == status).then_some(())
        });
    }
}

#[track_caller]
pub fn assert_mentions(value: impl ToString, text: &str) {
    let value = value.to_string();
    assert!(value.contains(text), "no {text:?} in {value}");
}
