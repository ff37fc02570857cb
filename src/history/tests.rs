use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::writer::SourceWriter;
use super::*;
use crate::model::detail::Detail;
use crate::model::native::openclaw::Wake;
use crate::model::{Code, Execution, GatewayStop, Outcome, Report, Restart, Run, Snapshot};
use crate::repair::Repairer;
use crate::source::{Address, Hint, Opened, Source};
use crate::support::clock::{self, Clock, DAY, HOUR, MINUTE, Millis, SECOND, Span};
use crate::support::home::Home;
use crate::testing::*;

/// The tests make their own reports, so only its task is ever read.
struct TaskSource {
    address: Address,
    task: Mutex<String>,
}

impl Source for TaskSource {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        anyhow::bail!("it has no runs")
    }

    fn subscribe(&self, _: Hint) {}

    fn detail(&self, _: &Run) -> Result<Detail> {
        Ok(Detail {
            task: self.task.lock().clone(),
            ..Detail::default()
        })
    }
}

struct TestHistory {
    history: History,
    source: Arc<TaskSource>,
    home: Home,
    _root: tempfile::TempDir,
}

impl TestHistory {
    fn new() -> Self {
        Self::with(HistorySettings {
            max_age: Span(3650 * DAY),
            ..HistorySettings::default()
        })
    }

    fn with(settings: HistorySettings) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = Home::under(root.path());
        let source = TaskSource {
            address: Address::local("openclaw", Path::new("/gw")),
            task: Mutex::new("Review the API.".into()),
        };
        Self {
            history: History::new(&home, settings, Clock::System),
            source: Arc::new(source),
            home,
            _root: root,
        }
    }

    /// Each writer stands for a process of its own.
    fn writer(&self) -> SourceWriter {
        let repairer = Repairer::new(&self.home, Clock::System, true);
        self.history
            .writer(&Opened::view_only(self.source.clone()), &repairer)
    }

    fn overview(&self) -> Overview {
        self.history.overview(&[], 0, clock::now()).unwrap()
    }

    /// When each incident opened and resolved, counted from [`NOW`].
    fn spans(&self) -> Vec<(Millis, Option<Millis>)> {
        let span = |incident: &Incident| {
            let resolved_at = incident.resolved_at.map(|at| at - NOW);
            (incident.opened_at - NOW, resolved_at)
        };
        self.overview().incidents.iter().map(span).collect()
    }

    fn file(&self) -> std::path::PathBuf {
        self.home.state.join("history.sqlite")
    }
}

/// A report that was made this long after [`NOW`], on a source whose clock is a day past that.
fn report_after(time: Millis, runs: impl IntoIterator<Item = Run>) -> Arc<Report> {
    let runs = runs.into_iter().map(Arc::new).collect();
    let mut context = up();
    context.clock_offset = NOW + DAY - clock::now();
    let snapshot = Arc::new(Snapshot { runs, context });
    Arc::new(crate::runtimes::judge(snapshot, NOW + time))
}

fn record(writer: &mut SourceWriter, time: Millis, runs: impl IntoIterator<Item = Run>) {
    writer
        .record_report(&report_after(time, runs), false)
        .unwrap();
}

fn strand() -> Run {
    collector("a").yielded(MINUTE)
}

#[test]
fn one_incident_is_one_record_however_late_another_process_reports() {
    let test = TestHistory::new();
    let mut fast = test.writer();
    let mut slow = test.writer();
    record(&mut fast, 2 * SECOND, [strand()]);
    record(&mut slow, SECOND, [collector("a")]);
    assert_eq!(test.spans(), [(-MINUTE, None)]);
    record(&mut slow, 3 * SECOND, [strand()]);
    record(&mut fast, 5 * SECOND, []);
    record(&mut slow, 4 * SECOND, [strand()]);
    assert_eq!(test.spans(), [(-MINUTE, Some(5 * SECOND))]);
    let mode = test.file().metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn the_same_fault_reopens_its_record_and_a_later_one_gets_its_own() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    record(&mut writer, 0, [strand()]);
    record(&mut writer, SECOND, []);
    record(&mut writer, HOUR, [strand()]);
    assert_eq!(test.spans(), [(-MINUTE, None)]);
    record(&mut writer, 2 * HOUR, [collector("a").running(-2 * HOUR)]);
    record(&mut writer, 4 * HOUR, [collector("a").yielded(-3 * HOUR)]);
    assert_eq!(test.spans(), [(-MINUTE, Some(2 * HOUR)), (3 * HOUR, None)]);
    let expected = CodeCount {
        code: Code::CollectorYielded,
        incidents: 2,
        open: 1,
        median_to_resolve: Some(2 * HOUR + MINUTE),
        longest_to_resolve: Some(2 * HOUR + MINUTE),
    };
    assert_eq!(test.overview().by_code(), [expected]);
}

#[test]
fn a_deferred_finding_stays_open_and_an_unwatched_end_takes_the_runs_own_time() {
    let test = TestHistory::new();
    let waiting = || {
        announce("a")
            .ended(3 * HOUR)
            .handed_off()
            .waking(Wake::default())
    };
    record(&mut test.writer(), 0, [waiting()]);
    record(&mut test.writer(), SECOND, [waiting(), announce("sibling")]);
    assert_eq!(test.spans()[0].1, None);
    record(&mut test.writer(), 9 * HOUR, [announce("a").settled(-HOUR)]);
    assert_eq!(test.spans()[0].1, Some(HOUR));
}

#[test]
fn a_timeline_keeps_the_yield_the_strand_and_the_first_task_after_a_resume() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    let mut resumed = collector("a").running(-HOUR);
    resumed.generation = 2;
    resumed.run_id = "second".into();
    for (time, run) in [(0, strand()), (HOUR + SECOND, resumed.clone())] {
        record(&mut writer, time, [run]);
        writer.record_tasks().unwrap();
        *test.source.task.lock() = "Operator notice".into();
    }
    let report = report_after(HOUR + SECOND, [resumed]);
    let run = test.history.run(&test.source.address, &report, 0).unwrap();
    assert_eq!(run.own_task.as_deref(), Some("Review the API."));
    let expected = [
        "created",
        "started",
        "yielded",
        "stranded: collector-yielded",
        "resumed",
        "collector-yielded resolved after 61m",
    ];
    assert_eq!(
        Vec::from_iter(run.moments.iter().map(Moment::describe)),
        expected
    );
}

#[test]
fn an_ending_that_its_runtime_corrects_is_in_the_timeline_once() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    let turn = |generation, started: Millis, ended: Millis, yields: bool| {
        let mut run = announce("lead").running(started);
        let ending = crate::model::Ending {
            started_at: run.started_at(),
            ..announce("lead").ended(ended).ending().unwrap().clone()
        };
        run.generation = generation;
        run.created_at = NOW - HOUR;
        run.execution = match yields {
            true => crate::model::Execution::Yielded(ending),
            false => crate::model::Execution::Ended(ending),
        };
        run
    };
    let last = turn(2, 500, 90, false);
    for run in [
        turn(1, 900, 810, false),
        turn(1, 900, 800, true),
        turn(1, 900, 790, true),
        turn(2, 500, 100, false),
        last.clone(),
    ] {
        record(&mut writer, 0, [run]);
    }
    let report = report_after(0, [last]);
    let run = test.history.run(&test.source.address, &report, 0).unwrap();
    let words = Vec::from_iter(run.moments.iter().map(Moment::describe));
    assert_eq!(
        words[..5],
        ["created", "started", "yielded", "resumed", "succeeded"]
    );
    assert!(!words[5..].contains(&"succeeded".into()), "{words:?}");
}

#[test]
fn a_task_that_is_too_long_to_keep_whole_says_so() {
    let test = TestHistory::new();
    let task = "x".repeat(20_000);
    *test.source.task.lock() = task.clone();
    let mut writer = test.writer();
    record(&mut writer, 0, [strand()]);
    writer.record_tasks().unwrap();
    let mut resumed = collector("a");
    resumed.run_id = "second".into();
    let report = report_after(0, [resumed]);
    let run = test.history.run(&test.source.address, &report, 0).unwrap();
    assert_eq!(run.replaced_task(&task), None);
    assert!(
        run.replaced_task("Wake up")
            .unwrap()
            .contains("first 16 KiB")
    );
}

#[test]
fn the_times_when_nobody_watched_are_gaps() {
    let test = TestHistory::new();
    test.writer().prune().unwrap();
    let now = clock::now();
    let database = rusqlite::Connection::open(test.file()).unwrap();
    let watches = [
        ("ended", 9 * HOUR, 7 * HOUR, false),
        ("overlapping", 8 * HOUR, 6 * HOUR, false),
        ("killed", 4 * HOUR, 3 * HOUR, true),
        ("running", HOUR, 10 * SECOND, true),
    ];
    for (watcher, began, ended, is_running) in watches {
        let row = (watcher, now - began, now - ended, is_running);
        database
            .execute("INSERT INTO watches VALUES (?, 1, ?, ?, ?)", row)
            .unwrap();
    }
    let overview = test.history.overview(&[], now - DAY, now).unwrap();
    let hours_ago = |gap: &Gap| ((now - gap.from) / HOUR, (now - gap.until) / HOUR);
    assert_eq!(
        Vec::from_iter(overview.gaps.iter().map(hours_ago)),
        [(24, 9), (6, 4), (3, 1)]
    );
    let days = overview.by_day();
    assert_eq!(
        days.iter().map(|day| day.unwatched).sum::<Millis>(),
        19 * HOUR
    );
}

#[test]
fn pruning_keeps_the_newest_and_the_open_incidents_within_the_limits() {
    let test = TestHistory::with(HistorySettings {
        max_age: Span(50 * DAY),
        max_size_mib: 1.try_into().unwrap(),
        enabled: true,
    });
    let mut writer = test.writer();
    record(&mut writer, 0, [strand()]);
    let database = rusqlite::Connection::open(test.file()).unwrap();
    let add_one_a_day = |summary_bytes: i64| {
        let sql = "WITH RECURSIVE days(n) AS (SELECT 0 UNION SELECT n + 1 FROM days WHERE n < 99)
            INSERT INTO incidents (source, run, same_fault_runs, session, code, verdict, summary,
                opened_at, last_code, last_since, last_seen_at, resolved_at)
            SELECT 1, n, '[]', n, 'ghost', 'stranded', hex(zeroblob(?1 / 2)), ?2 - n * ?3, 'ghost', 0, 0, ?2 - n * ?3 FROM days";
        database
            .execute(sql, (summary_bytes, clock::now() - HOUR, DAY))
            .unwrap();
    };
    add_one_a_day(2);
    writer.prune().unwrap();
    assert_eq!(test.spans().len(), 1 + 50);

    add_one_a_day(40_000);
    writer.prune().unwrap();
    assert!(test.file().metadata().unwrap().len() <= 1 << 20);
    let incidents = test.overview().incidents;
    assert!(
        incidents
            .iter()
            .any(|incident| incident.resolved_at.is_none())
    );
    assert!(incidents.iter().any(|incident| &*incident.key.run == "0"));
}

#[test]
fn a_damaged_history_is_moved_aside_and_a_newer_one_is_left_alone() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    writer.prune().unwrap();
    std::fs::write(test.file(), "not a database".repeat(100)).unwrap();
    let unreadable = test.history.overview(&[], 0, 1).err().unwrap();
    assert!(format!("{unreadable:#}").contains("will move it aside"));
    assert!(writer.prune().unwrap_err().to_string().contains("damaged"));
    record(&mut writer, 0, [strand()]);
    assert_eq!(test.spans().len(), 1);
    assert!(test.file().with_extension("damaged").exists());

    let database = rusqlite::Connection::open(test.file()).unwrap();
    database.pragma_update(None, "user_version", 99).unwrap();
    let newer = std::fs::read(test.file()).unwrap();
    assert!(format!("{:#}", writer.prune().unwrap_err()).contains("upgrade unstrand"));
    assert_eq!(std::fs::read(test.file()).unwrap(), newer);
}

#[test]
fn a_jump_of_the_clock_deletes_nothing_until_it_has_lasted_a_day() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    record(&mut writer, 0, [strand()]);
    record(&mut writer, SECOND, []);
    let database = rusqlite::Connection::open(test.file()).unwrap();
    let kept_at = |time| {
        pruning::prune(&database, &HistorySettings::default(), NOW + time).unwrap();
        test.spans().len() == 1
    };
    let year = 365 * DAY;
    let corrected = [MINUTE, year, year + MINUTE, year + 3 * HOUR, 4 * HOUR];
    assert_eq!(corrected.map(kept_at), [true; 5]);
    assert_eq!([year, year + DAY].map(kept_at), [true, false]);
}

#[test]
fn each_crash_is_one_record_and_a_run_that_failed_did_not_recover_by_itself() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    let stranded = |name| collector(name).yielded(MINUTE);
    record(
        &mut writer,
        0,
        ["failed", "cut", "fine", "deleted"].map(stranded),
    );
    let mut failed = announce("failed").settled(-SECOND);
    if let Execution::Ended(ending) = &mut failed.execution {
        ending.outcome = Outcome::Error(Some("no model".into()));
    }
    // The first crash is seen twice, the second time with less evidence.
    for (started_at, last_alive_at, cut_off) in
        [(-DAY, 9, Some("cut")), (-DAY, 5, None), (10, 20, None)]
    {
        let [cut, fine] = ["cut", "fine"].map(|name| announce(name).settled(-SECOND));
        let runs = [failed.clone(), cut, fine];
        let mut snapshot = Snapshot::clone(&report_after(0, runs).snapshot);
        snapshot.context.native.openclaw.last_stop = Some(GatewayStop {
            started_at: NOW + started_at,
            has_crashed: true,
            last_alive_at: NOW + last_alive_at,
        });
        let mut report = crate::runtimes::judge(Arc::new(snapshot), NOW + MINUTE);
        let rows = Vec::from_iter(cut_off.and_then(|id| report.index_of(id)));
        report.restart = Some(Restart { at: NOW + 30, rows });
        writer.record_report(&Arc::new(report), false).unwrap();
    }
    let overview = test.overview();
    let crashes = overview.crashes.iter();
    let crashes = Vec::from_iter(crashes.map(|crash| (crash.at - NOW, crash.cut_off.join(","))));
    assert_eq!(crashes, [(9, "cut".into()), (20, String::new())]);
    let [failure] = &overview.failures[..] else {
        panic!("{:?}", overview.failures);
    };
    assert_eq!(failure.error.as_deref(), Some("no model"));
    for (name, expected) in [
        ("failed", "the run failed"),
        ("cut", "cut off by a crash"),
        ("fine", "by itself"),
        ("deleted", "its record is gone"),
    ] {
        let incident = overview
            .incidents
            .iter()
            .find(|incident| incident.name() == name);
        assert_eq!(incident.unwrap().resolution(), expected);
    }
}

#[test]
fn no_prompt_command_or_error_of_a_persons_own_session_is_kept() {
    let test = TestHistory::new();
    *test.source.task.lock() = "PRIVATE task".into();
    let mut failed = announce("failed").settled(-DAY);
    if let Execution::Ended(ending) = &mut failed.execution {
        ending.outcome = Outcome::Error(Some("PRIVATE error".into()));
    }
    let mut stranded = strand();
    stranded.label = Some("PRIVATE prompt".into());
    stranded.is_label_from_task = true;
    let mut snapshot = Snapshot::clone(&report_after(0, [stranded, failed]).snapshot);
    // The rules are OpenClaw's, so that there is a finding.
    snapshot.context.runtime = "codex".into();
    let rules = &crate::runtimes::openclaw::OpenClawRuntime;
    let mut report = crate::model::judge(Arc::new(snapshot), rules, NOW);
    report.findings[0].summary = "PRIVATE command".into();
    report.rows[1].settled = false;
    let mut writer = test.writer();
    writer.record_report(&Arc::new(report), false).unwrap();
    writer.record_tasks().unwrap();

    let overview = test.overview();
    assert_eq!(
        overview.incidents[0].summary,
        Code::CollectorYielded.meaning()
    );
    assert_eq!(overview.failures[0].label.as_deref(), Some("failed"));
    let stored = std::fs::read(test.file()).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("PRIVATE"));
}

#[test]
fn an_abandoned_strand_is_closed_and_has_no_time_to_resolve() {
    let test = TestHistory::new();
    let mut writer = test.writer();
    record(&mut writer, 0, [collector("old").yielded(MINUTE)]);
    let snapshot = Arc::clone(&report_after(0, [collector("old").yielded(MINUTE)]).snapshot);
    let mut report = crate::runtimes::judge(snapshot, NOW + MINUTE);
    report.abandoned_findings = std::mem::take(&mut report.findings);
    report.rows[0].abandoned = true;
    writer.record_report(&Arc::new(report), false).unwrap();
    let overview = test.overview();
    assert_eq!(overview.incidents[0].resolution(), "abandoned");
    let count = &overview.by_code()[0];
    assert_eq!((count.open, count.median_to_resolve), (0, None));
}
