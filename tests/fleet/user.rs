//! A user with a temporary home, which holds the demo's store.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct User {
    home: tempfile::TempDir,
    pub store: PathBuf,
}

/// Standard output and error.
pub struct Printed(pub String, pub String);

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
        let fake_programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fleet/bin");
        let path = format!(
            "{fake_programs}:{}:/usr/bin:/bin",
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
    pub fn run(&self, status: i32, args: &[&str]) -> Printed {
        let done = self.command(args).output().unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(done.status.code(), Some(status), "{args:?}\n{out}\n{err}");
        Printed(out, err)
    }

    #[track_caller]
    pub fn json(&self, status: i32, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(status, &[args, &["--json"]].concat()).0).unwrap()
    }

    /// The events that `watch --once` prints.
    #[track_caller]
    pub fn watch_once(&self, args: &[&str]) -> Vec<Value> {
        let Printed(out, _) = self.run(0, &[&["watch", "--once", "--json"], args].concat());
        out.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn is_flagged(&self, label: &str) -> bool {
        let audit = self.json(1, &["audit"]);
        let mut findings = audit["findings"].as_array().unwrap().iter();
        findings.any(|finding| finding["label"] == label)
    }

    /// The incidents of the last week.
    pub fn incidents(&self) -> Vec<Value> {
        let history = self.json(0, &["history"]);
        history["incidents"].as_array().unwrap().clone()
    }

    /// The command on a full disk, where no file can grow.
    pub fn on_full_disk(&self, args: &[&str]) -> Command {
        self.after_shell("ulimit -f 0", args)
    }

    /// The command after a line of shell. A write past a size limit fails, and raises no signal.
    pub fn after_shell(&self, line: &str, args: &[&str]) -> Command {
        let command = self.command(args);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("trap '' XFSZ; {line}; exec \"$@\""), "sh"]);
        shell.arg(command.get_program()).args(command.get_args());
        let variables = command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        shell.env_clear().envs(variables);
        shell.current_dir(self.home.path()).stdin(Stdio::null());
        shell
    }

    pub fn watch(&self, args: &[&str]) -> Watching {
        Watching::start(self.command(&[&["watch", "--json"], args].concat()))
    }
}

/// A running watchdog. It is killed when dropped, with no chance to clean up.
pub struct Watching {
    pub process: Child,
    events: Receiver<Value>,
}

impl Watching {
    pub fn start(command: Command) -> Self {
        let mut watching = Self::start_unread(command);
        let lines = BufReader::new(watching.process.stdout.take().unwrap()).lines();
        let (sender, events) = mpsc::channel();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap());
            }
        });
        watching.events = events;
        watching
    }

    /// Its standard output is a pipe that nothing reads.
    pub fn start_unread(mut command: Command) -> Self {
        Self {
            process: command.stdout(Stdio::piped()).spawn().unwrap(),
            events: mpsc::channel().1,
        }
    }

    pub fn next(&self) -> Value {
        self.events.recv_timeout(TIMEOUT).unwrap()
    }

    /// Skips events until one has this headline.
    pub fn expect(&self, expected: &str) -> Value {
        let mut events = std::iter::repeat_with(|| self.next());
        events.find(|event| headline(event) == expected).unwrap()
    }

    /// Sends SIGTERM, and returns the exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        wait_until("the watchdog exits", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap().code()
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < TIMEOUT, "timed out until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// An event's kind and its run's label, such as `opened api-review`.
pub fn headline(event: &Value) -> String {
    let words = [&event["event"], &event["finding"]["label"]];
    Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join(" ")
}

pub fn headlines(events: &[Value]) -> Vec<String> {
    events.iter().map(headline).collect()
}
