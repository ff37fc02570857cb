//! Runs the binary with a private home directory that holds one store.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

pub struct User {
    pub home: TempDir,
}

#[derive(Debug)]
pub struct Done {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Done {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl User {
    pub fn without_openclaw() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
        }
    }

    /// Gives the user the demo's store, in OpenClaw's default state directory.
    pub fn new() -> Self {
        let user = Self::without_openclaw();
        user.run(&["demo", "--write", user.state_dir().to_str().unwrap()])
            .exits(0);
        user
    }

    /// Gives the user one of the stores in `tests/stores`.
    pub fn with_store(name: &str) -> Self {
        let user = Self::without_openclaw();
        crate::stores::restore(name, &user.state_dir());
        user
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.path().join(".openclaw")
    }

    pub fn database(&self) -> PathBuf {
        self.state_dir().join("state/openclaw.sqlite")
    }

    /// The database with the sessions and transcripts of the agent `main`.
    pub fn agent_database(&self) -> Connection {
        let path = "agents/main/agent/openclaw-agent.sqlite";
        Connection::open(self.state_dir().join(path)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.limited("", args)
    }

    /// Runs the shell commands `limits`, such as `ulimit -t 5;`, before the binary.
    pub fn limited(&self, limits: &str, args: &[&str]) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args([
            "-c",
            &format!("{limits} exec \"$@\""),
            "sh",
            env!("CARGO_BIN_EXE_unstrand"),
        ]);
        command
            .args(args)
            .env_clear()
            .env("HOME", self.home.path())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Done {
        Done::of(&mut self.command(args))
    }

    pub fn sql(&self, statements: &str) {
        Connection::open(self.database())
            .unwrap()
            .execute_batch(statements)
            .unwrap();
    }

    /// Replaces a run's record with the SQL expression `record`, in which `payload_json` is the old record.
    pub fn rewrite(&self, label: &str, record: &str) {
        self.sql(&format!("UPDATE subagent_runs SET payload_json = {record} WHERE instr(payload_json, '\"label\":\"{label}\"')"));
    }

    /// Copies a run, with new ids and the labels `LABEL-1` and so on.
    pub fn multiply(&self, label: &str, copies: usize, requester: &str) {
        self.sql(&format!(
            "WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {copies})
            INSERT INTO subagent_runs (run_id, child_session_key, controller_session_key, requester_session_key, created_at, payload_json)
            SELECT 'copy-' || n, 'agent:main:subagent:copy-' || n, NULL, {requester}, created_at,
                json_set(json_remove(payload_json, '$.taskRunId', '$.swarmRunId'), '$.label', '{label}-' || n)
            FROM copy, (SELECT * FROM subagent_runs WHERE payload_json ->> 'label' = '{label}')"
        ));
    }

    /// Returns every row of the run and task tables.
    pub fn rows(&self) -> Vec<String> {
        let connection = Connection::open(self.database()).unwrap();
        let dump = |table| {
            let mut query = connection
                .prepare(&format!("SELECT * FROM {table} ORDER BY 1"))
                .unwrap();
            let columns = query.column_count();
            let rows = query.query_map([], |row| {
                Ok((0..columns)
                    .map(|at| format!("{:?}", row.get_ref(at)))
                    .collect())
            });
            rows.unwrap().map(Result::unwrap).collect::<Vec<String>>()
        };
        [dump("subagent_runs"), dump("task_runs")].concat()
    }

    pub fn runs(&self) -> Vec<Value> {
        self.run(&["list", "--json"]).exits(0).json()["runs"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn show(&self, run: &str) -> Value {
        self.run(&["show", run, "--json"]).exits(0).json()
    }

    pub fn findings(&self) -> Vec<Value> {
        self.run(&["audit", "--json"]).json()["findings"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn journal(&self) -> Vec<Value> {
        self.run(&["journal", "--json"]).exits(0).json()["entries"]
            .as_array()
            .unwrap()
            .clone()
    }
}
