//! A test's swarm, which has a temporary directory as its home and its working directory.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use crate::processes::*;
pub use crate::waiting::until;

pub const SWARM_DIR: &str = ".local/state/unstrand/swarm";
/// These words end a command that spawns runs, and make the test's script their child.
pub const CHILD: [&str; 3] = ["--", "sh", "child.sh"];

/// Every script can use these functions. `gate` waits until the test creates a file. `pids` writes
/// the process ids of the child and of its supervisor to a file.
const PRELUDE: &str = r#"
call() { unstrand call "$@" >/dev/null; }
gate() { until [ -e "$1" ]; do [ -d "$HOME" ] || exit 1; sleep 0.05; done; }
pids() { echo $$ $PPID >"$1.tmp"; mv "$1.tmp" "$1"; }
"#;

pub struct Swarm {
    home: TempDir,
}

pub struct Printed {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// One field of each object in a list.
pub fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

impl Swarm {
    /// Every child of the swarm runs this shell script.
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
        rusqlite::Connection::open(self.path(SWARM_DIR).join("swarm.sqlite")).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        until(name, || std::fs::read_to_string(self.path(name)).ok())
    }

    /// Reads the process ids of a child and of its supervisor, which the script's `pids` wrote.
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

    fn run_to_end(&self, args: &[&str], stdin: &str) -> Printed {
        let mut command = self.command(args);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        _ = process.stdin.take().unwrap().write_all(stdin.as_bytes());
        let output = process.wait_with_output().unwrap();
        Printed {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Runs a command, and checks its exit status.
    #[track_caller]
    pub fn printed(&self, args: &[&str], stdin: &str, status: i32) -> Printed {
        let printed = self.run_to_end(args, stdin);
        assert_eq!(printed.status, status, "{args:?}: {}", printed.stderr);
        printed
    }

    /// Returns the exit status with the JSON on stdout, or with stderr if there is no JSON.
    pub fn run(&self, args: &[&str], stdin: &str) -> (i32, Value) {
        let printed = self.run_to_end(args, stdin);
        let json = serde_json::from_str(&printed.stdout);
        (printed.status, json.unwrap_or(printed.stderr.into()))
    }

    /// Runs `spawn --each` on the list, and returns the ids.
    #[track_caller]
    pub fn spawn_each(&self, flags: &[&str], list: &str) -> Vec<String> {
        let args = [&["spawn", "--each", "-"], flags, &CHILD].concat();
        let ids = self.printed(&args, list, 0).stdout;
        ids.lines().map(Into::into).collect()
    }

    /// Everything that unstrand has logged.
    pub fn log(&self) -> String {
        let files = std::fs::read_dir(self.path(".local/state/unstrand/logs"));
        let files = files.into_iter().flatten().flatten();
        files
            .map(|file| std::fs::read_to_string(file.path()).unwrap())
            .collect()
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
            &[&["call", tool, "-"][..], &CHILD].concat(),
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

    /// The runs as `list` shows them.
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

    /// Waits until `list` shows this status for the run.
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
