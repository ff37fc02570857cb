//! Somebody with a home of their own and the demo's store in it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::Value;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct User {
    home: tempfile::TempDir,
    pub store: PathBuf,
}

/// Standard output and error.
pub struct Said(pub String, pub String);

impl User {
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let store = home
            .path()
            .canonicalize()
            .unwrap()
            .join("a 'store' $(touch ran);");
        let user = Self { home, store };
        let mut demo = user.bare(&["demo", "--write"]);
        assert!(demo.arg(&user.store).output().unwrap().status.success());
        user
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn bare(&self, args: &[&str]) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_unstrand"));
        let stand_ins = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fleet/bin");
        let path = format!(
            "{stand_ins}:{}:/usr/bin:/bin",
            binary.parent().unwrap().display()
        );
        let mut command = Command::new(binary);
        command.env_clear().env("PATH", path).args(args);
        command
            .env("HOME", self.home.path())
            .env("TMPDIR", self.home.path());
        command.current_dir(self.home.path()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare(args);
        command.arg("--state-dir").arg(&self.store);
        command
    }

    #[track_caller]
    pub fn run(&self, status: i32, args: &[&str]) -> Said {
        let done = self.command(args).output().unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(done.status.code(), Some(status), "{args:?}\n{out}\n{err}");
        Said(out, err)
    }

    #[track_caller]
    pub fn json(&self, status: i32, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(status, &[args, &["--json"]].concat()).0).unwrap()
    }

    /// The events of one look.
    #[track_caller]
    pub fn look(&self, args: &[&str]) -> Vec<Value> {
        let Said(out, _) = self.run(0, &[&["watch", "--once", "--json"], args].concat());
        out.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn is_flagged(&self, label: &str) -> bool {
        let audit = self.json(1, &["audit"]);
        let mut findings = audit["findings"].as_array().unwrap().iter();
        findings.any(|finding| finding["label"] == label)
    }

    pub fn watch(&self, args: &[&str]) -> Watching {
        let mut command = self.command(&[&["watch", "--json"], args].concat());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let (sender, events) = mpsc::channel();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap());
            }
        });
        Watching { process, events }
    }
}

/// It is killed when dropped, with no chance to tidy up.
pub struct Watching {
    process: Child,
    events: Receiver<Value>,
}

impl Watching {
    pub fn next(&self) -> Value {
        self.events.recv_timeout(PATIENCE).unwrap()
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// `opened api-review`, or just the kind where there is no finding.
pub fn gist(event: &Value) -> String {
    let words = [&event["event"], &event["finding"]["label"]];
    Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
}

pub fn gists(events: &[Value]) -> Vec<String> {
    events.iter().map(gist).collect()
}
