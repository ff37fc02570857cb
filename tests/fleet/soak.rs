//! A soak with seeded random faults. It is slow and needs libfaketime, so it runs only on demand:
//!
//! ```sh
//! SOAK_SEED=1 SOAK_SECONDS=60 cargo test --test fleet soak -- --ignored --nocapture
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;

use crate::receiver::Receiver;
use crate::strands::Strands;
use crate::user::{User, Watching};

/// Alerts are retried at most a minute apart, and a small size limit leaves a long queue.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
enum ReceiverFault {
    None,
    Status(u16),
    SizeLimit(usize),
    Stall,
}

struct Soak {
    user: User,
    hook: Receiver,
    receiver_fault: Arc<Mutex<ReceiverFault>>,
    is_disk_full: bool,
    /// The ids of the runs that have been stranded, and of those that still are.
    stranded: Vec<String>,
    open: Vec<String>,
    faults: BTreeMap<&'static str, usize>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The library that the `faketime` program preloads, in its version for threads.
fn faketime_library() -> String {
    let printed = Command::new("faketime")
        .args(["-m", "now", "printenv", "LD_PRELOAD"])
        .output();
    let printed = printed.unwrap_or_else(|error| panic!("the soak needs faketime: {error}"));
    String::from_utf8(printed.stdout).unwrap().trim().into()
}

impl Soak {
    fn new(user: User) -> Self {
        let receiver_fault = Arc::new(Mutex::new(ReceiverFault::None));
        let current = Arc::clone(&receiver_fault);
        let hook = Receiver::answering(move |body| {
            let fault = *current.lock().unwrap();
            match fault {
                ReceiverFault::Status(status) => status,
                ReceiverFault::SizeLimit(bytes) if body.len() > bytes => 413,
                ReceiverFault::Stall => {
                    std::thread::sleep(Duration::from_secs(3));
                    504
                }
                _ if body.contains("poison") => 400,
                _ => 200,
            }
        });
        Self {
            user,
            hook,
            receiver_fault,
            is_disk_full: false,
            stranded: Vec::new(),
            open: Vec::new(),
            faults: BTreeMap::new(),
        }
    }

    /// Nothing ever reads its output.
    fn start_watchdog(&self) -> Watching {
        let limit = if self.is_disk_full { "0" } else { "unlimited" };
        let flags = ["watch", "--json", "--webhook", &self.hook.url];
        let mut command = self
            .user
            .after_shell(&format!("exec 2>&1; ulimit -S -f {limit}"), &flags);
        command
            .env("LD_PRELOAD", faketime_library())
            .env("FAKETIME_TIMESTAMP_FILE", self.user.path("clock"))
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1");
        Watching::start_unread(command)
    }

    fn set_clock(&self, offset_seconds: i64) {
        fs::write(self.user.path("clock.new"), format!("{offset_seconds:+}")).unwrap();
        fs::rename(self.user.path("clock.new"), self.user.path("clock")).unwrap();
    }

    fn set_disk_full(&mut self, is_full: bool, watching: &Watching) {
        self.is_disk_full = is_full;
        let limit = Rlimit {
            current: is_full.then_some(0),
            maximum: None,
        };
        prlimit(
            Some(Pid::from_child(&watching.process)),
            Resource::Fsize,
            limit,
        )
        .unwrap();
    }

    fn strand_some(&mut self, strands: &Strands, random: &mut impl Rng) {
        let count = if random.random_ratio(1, 10) { 40 } else { 1 };
        let mut labels = Vec::new();
        for _ in 0..count {
            let kind = if random.random_ratio(1, 30) {
                "poison"
            } else {
                "run"
            };
            let id = format!("{kind}-{:05}", self.stranded.len());
            labels.push(format!("{id} {}", "x".repeat(random.random_range(0..900))));
            self.stranded.push(id.clone());
            self.open.push(id);
        }
        strands.add(labels);
    }

    /// A run that comes and goes while the watchdog is dead leaves no trace. So only a run that has
    /// been reported and recorded is deleted.
    fn resolve_one(&mut self, strands: &Strands) {
        let Some(id) = self.open.first() else {
            return;
        };
        if self.reported_ids().contains_key(id) && self.records().contains_key(id) {
            strands.delete(&self.open.remove(0));
        }
    }

    /// For each run, the ids under which its `opened` arrived or was reported as set aside.
    fn reported_ids(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut events = self.hook.accepted_events();
        let notices: Vec<Value> = events
            .iter()
            .map(|event| event["setAside"].clone())
            .collect();
        for set_aside in self.saved_state()["setAside"].as_array().unwrap() {
            if notices.contains(&set_aside["event"]["eventId"]) {
                events.push(set_aside["event"].clone());
            }
        }
        let mut reported = BTreeMap::<String, BTreeSet<String>>::new();
        for event in events.iter().filter(|event| event["event"] == "opened") {
            let run = event["message"]
                .as_str()
                .unwrap()
                .split(' ')
                .next()
                .unwrap();
            reported
                .entry(run.into())
                .or_default()
                .insert(event["eventId"].to_string());
        }
        reported
    }

    fn saved_state(&self) -> Value {
        let folder = fs::read_dir(self.user.path(".local/state/unstrand/watch/alerts")).unwrap();
        let mut files = folder.map(|file| file.unwrap().path());
        let saved = files.find(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        });
        serde_json::from_slice(&fs::read(saved.unwrap()).unwrap()).unwrap()
    }

    /// For each run, whether each of its records in the history is open.
    fn records(&self) -> BTreeMap<String, Vec<bool>> {
        let mut records = BTreeMap::<String, Vec<bool>>::new();
        for incident in self.user.incidents() {
            let run = incident["id"].as_str().unwrap().into();
            records
                .entry(run)
                .or_default()
                .push(incident["resolvedAt"].is_null());
        }
        records
    }

    /// The runs that have not been reported under one id, or do not stand once in the history.
    fn wrong_runs(&self) -> Vec<String> {
        let reported = self.reported_ids();
        let records = self.records();
        let mut wrong = Vec::new();
        for run in &self.stranded {
            let ids = reported.get(run).map_or(0, BTreeSet::len);
            let records = records.get(run);
            if ids != 1 || records != Some(&vec![self.open.contains(run)]) {
                wrong.push(format!(
                    "{run}: {ids} event ids, and open in the history: {records:?}"
                ));
            }
        }
        wrong
    }
}

#[test]
#[ignore = "slow, and needs faketime"]
fn every_incident_is_alerted_or_set_aside_and_stands_once_in_the_history() {
    let seed = setting("SOAK_SEED", 1).to_le_bytes().repeat(4);
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
    let mut soak = Soak::new(User::new());
    let mut strands = Strands::in_empty_store(&soak.user);
    soak.user.watch_once(&["--webhook", &soak.hook.url]);
    soak.set_clock(0);
    let mut watching = soak.start_watchdog();

    let began = Instant::now();
    while began.elapsed().as_secs() < setting("SOAK_SECONDS", 60) {
        soak.strand_some(&strands, &mut random);
        let fault = match random.random_range(0..8) {
            0 | 1 => {
                let faults = [
                    ReceiverFault::None,
                    ReceiverFault::None,
                    ReceiverFault::Status(500),
                    ReceiverFault::Status(503),
                    ReceiverFault::SizeLimit(1500),
                    ReceiverFault::SizeLimit(20_000),
                    ReceiverFault::Stall,
                ];
                *soak.receiver_fault.lock().unwrap() = faults[random.random_range(0..faults.len())];
                "receiver changed"
            }
            2 => {
                soak.set_clock(random.random_range(-3600..3600));
                "clock stepped"
            }
            3 => {
                soak.set_disk_full(!soak.is_disk_full, &watching);
                "disk filled or freed"
            }
            4 => {
                assert_eq!(watching.process.try_wait().unwrap(), None);
                drop(watching);
                watching = soak.start_watchdog();
                "SIGKILL"
            }
            5 => {
                strands = strands.replace_store(&soak.user);
                "store replaced"
            }
            _ => {
                soak.resolve_one(&strands);
                "none"
            }
        };
        *soak.faults.entry(fault).or_default() += 1;
        std::thread::sleep(Duration::from_millis(random.random_range(100..1500)));
    }

    // The clock stays set back, which must not hold any alert.
    *soak.receiver_fault.lock().unwrap() = ReceiverFault::None;
    soak.set_clock(-3600);
    soak.set_disk_full(false, &watching);
    let settling = Instant::now();
    while !soak.wrong_runs().is_empty() && settling.elapsed() < SETTLE_TIMEOUT {
        assert_eq!(watching.process.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_secs(1));
    }
    assert_eq!(soak.wrong_runs(), [""; 0]);
    assert_eq!(watching.terminate(), Some(0));
    println!(
        "{} incidents, {} resolved, {} alerts set aside; faults: {:?}",
        soak.stranded.len(),
        soak.stranded.len() - soak.open.len(),
        soak.saved_state()["setAsideCount"],
        soak.faults
    );
}
