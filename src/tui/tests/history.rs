//! The History view, and what a run keeps of its past.

use crate::history::{
    Crash, FailedRun, Gap, Incident, Moment, MomentKind, Overview, RecordedRemedy, RunHistory,
    RunTransition,
};
use crate::model::plan::Action;
use crate::model::{Code, Verdict};
use crate::source::FindingKey;
use crate::source::entry::Status;
use crate::support::clock::{Clock, DAY, HOUR, MINUTE, Millis};
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::paint::Painter;
use crate::tui::testing::*;

fn admit() -> RecordedRemedy {
    RecordedRemedy {
        entry: "entry-0".into(),
        action: Action::Admit,
        who: "ops@gw".into(),
        reason: Some("ticket 4711".into()),
        status: Status::Done,
        is_undone: false,
    }
}

fn with_a_week() -> TestScreen {
    let mut ui = TestScreen::showing(up(), vec![announce("busy")]);
    let source = ui.screen.lists.sources[0].address.clone();
    let incident = |name: &str, age: Millis, lasted: Option<Millis>, remedy| Incident {
        key: FindingKey::new(&source, &name.into()),
        label: Some(name.into()),
        code: Code::CollectorYielded,
        verdict: Verdict::Stranded,
        summary: "It yielded.".into(),
        opened_at: NOW - age,
        resolved_at: lasted.map(|lasted| NOW - age + lasted),
        remedy,
        run_end: None,
    };
    ui.overview = Overview {
        from: NOW - 7 * DAY,
        until: NOW,
        incidents: vec![
            incident("cleared", 3 * DAY, Some(2 * MINUTE), None),
            incident("admitted", DAY, Some(40 * MINUTE), Some(admit())),
            incident("waiting", HOUR, None, None),
        ],
        crashes: vec![Crash {
            source: source.clone(),
            at: NOW - 2 * DAY,
            cut_off: vec!["a".into(), "b".into()],
        }],
        failures: vec![FailedRun {
            source: source.clone(),
            id: "busy".into(),
            label: None,
            at: NOW - 50 * HOUR,
            error: Some("no model".into()),
        }],
        gaps: vec![Gap {
            source: Some(source.clone()),
            from: NOW - 6 * DAY,
            until: NOW - 4 * DAY,
        }],
    };
    ui
}

#[test]
fn the_history_view_has_counts_times_to_resolve_and_gaps() {
    let mut ui = with_a_week();
    ui.press("6")
        .shows("3 incidents, 1 crash, 1 failed run in 7 days")
        .shows("nobody watched for 2d")
        .shows("█")
        .shows("░░");
    let counts = ui.line_with("collector-yielded");
    assert!(counts.ends_with("3      1     40m     40m"), "{counts}");
    assert!(ui.line_with(" waiting ").contains("still open"));
    assert!(ui.line_with("cleared").contains("by itself"));
    ui.press("j")
        .shows("admit by ops@gw")
        .shows("ticket 4711")
        .press("G")
        .shows("may be missing");
    let ascii = Painter::new(true)
        .paint(ui.frame())
        .unwrap()
        .replace("\x1b[?", "");
    assert_eq!(ascii.matches('?').count(), ui.text().matches('?').count());
    for side in [0, 1, 3, 12, 19, 30] {
        ui.resize(side, 30).text();
        ui.resize(80, side).text();
    }
}

#[test]
fn enter_on_an_incident_opens_its_run() {
    let mut ui = with_a_week();
    ui.set_runs(0, up(), vec![collector("waiting").yielded(HOUR)]);
    ui.press("6 enter").shows("Transcript");
    assert_eq!(ui.selected_name(), Some("waiting"));
}

#[test]
fn crashes_and_failures_are_listed_and_a_failure_opens_its_run() {
    let mut ui = with_a_week();
    ui.resize(120, 40).press("6");
    assert!(ui.line_with("crashed").contains("2 cut off"));
    assert!(ui.line_with(" busy ").contains("no model"));
    ui.press("j j j enter").shows("Transcript");
    assert_eq!(ui.selected_name(), Some("busy"));
}

#[test]
fn a_history_that_cannot_be_read_or_written_says_why() {
    let mut ui = with_a_week();
    ui.press("6")
        .send(ScreenEvent::HistoryRead(Err("not a database".into())));
    ui.shows("cannot be read: not a database")
        .hides("incidents");
    ui.press("1")
        .send(ScreenEvent::RecorderChecked(Some("disk full".into())));
    ui.shows("No history is recorded: disk full").shows("busy");
}

#[test]
fn an_admitted_run_keeps_its_yield_its_strand_its_remedy_and_its_task() {
    let moment = |age: Millis, kind| Moment {
        at: NOW - age * MINUTE,
        kind,
    };
    let transition = |age, transition| moment(age, MomentKind::Transition(transition));
    let code = Code::CollectorYielded;
    let history = RunHistory {
        own_task: Some("Review the cache.".into()),
        moments: vec![
            transition(30, RunTransition::Started),
            transition(25, RunTransition::Yielded),
            moment(
                25,
                MomentKind::Opened {
                    code,
                    verdict: Verdict::Stranded,
                },
            ),
            moment(5, MomentKind::Remedy(admit())),
            moment(
                4,
                MomentKind::Resolved {
                    code,
                    after: 21 * MINUTE,
                },
            ),
            transition(4, RunTransition::Succeeded),
        ],
    };
    let mut ui = TestScreen::of_hosts(&[""], false);
    ui.timelines.push(("freed", history));
    ui.set_runs(0, up(), vec![collector("freed").settled(4 * MINUTE)]);
    ui.resize(160, 48)
        .press(". G 3")
        .shows("Review the cache.")
        .hides("Do the work");
    let bar = ui.line_with("╰ freed");
    for text in ["▄◆╌", "+", "admit by ops@gw"] {
        assert!(bar.contains(text), "{bar}");
    }
    ui.press("enter")
        .shows("● yielded")
        .shows("● stranded: collector-yielded")
        .shows("● admit by ops@gw: ticket 4711");
    ui.press("2")
        .shows("Review the cache.")
        .shows("THE MESSAGE THAT RESUMED IT");
}

#[test]
fn a_look_at_another_time_warns_that_the_rows_are_todays() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.hides("today's").screen.clock = Clock::Fixed(NOW - HOUR);
    ui.shows("the rows are today's").screen.is_bundle = true;
    ui.hides("today's");
}
