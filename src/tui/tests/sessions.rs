//! Top-level sessions as rows, the live pane, and the feed.

use std::sync::Arc;

use crate::model::activity::{Activity, Doing, Quota, RecentCall, Usage};
use crate::model::plan::Action;
use crate::model::{Execution, Liveness, Role, Run, Workspace};
use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::testing::*;

fn session(key: &str, title: &str, idle_for: Millis) -> Run {
    let workspace = Workspace {
        project: Some("/home/ana/shop".into()),
        branch: Some("fix-cart".into()),
        resume_command: Some(format!("agent resume {key}").into()),
    };
    Run {
        id: key.into(),
        run_id: key.into(),
        session: key.into(),
        label: Some(title.into()),
        role: Role::Session {
            is_interactive: true,
        },
        execution: Execution::Idle {
            since: NOW - idle_for,
        },
        process: Liveness::Gone,
        workspace: Some(Arc::new(workspace)),
        ..Run::default()
    }
}

fn working_session() -> Run {
    Run {
        process: Liveness::Alive { pid: Some(1) },
        ..session(MAIN, "Fix the cart", 0).running(MINUTE)
    }
}

fn testing_activity() -> Activity {
    let call = |age: Millis, detail: &str, exit_code: Option<i32>| RecentCall {
        at: NOW - age,
        tool: "exec".into(),
        detail: Some(detail.into()),
        ended_at: exit_code.map(|_| NOW - age + SECOND),
        is_error: exit_code > Some(0),
        exit_code,
    };
    Activity {
        doing: Some(Doing::Tool {
            name: "exec".into(),
            detail: Some("cargo test cart".into()),
        }),
        since: Some(NOW - 5 * SECOND),
        last_active_at: Some(NOW - 5 * SECOND),
        last_progress_at: Some(NOW - 5 * SECOND),
        recent_calls: vec![
            call(20 * SECOND, "git status", Some(0)),
            call(10 * SECOND, "make lint", Some(2)),
            call(5 * SECOND, "cargo test cart", None),
        ],
        last_words: Some("The total is off by one.".into()),
        model: Some("model-5".into()),
        context_tokens: Some(84_000),
        context_window: Some(200_000),
        quotas: vec![Quota {
            used_percent: 37.0,
            window: Some(5 * HOUR),
            resets_at: Some(NOW + 3 * DAY),
        }],
        ..Activity::default()
    }
}

pub fn at_work() -> TestScreen {
    let usage = |cost, is_estimated| Usage {
        input_tokens: Some(1000),
        cache_read_tokens: Some(90_000),
        cache_write_tokens: Some(8000),
        output_tokens: Some(1000),
        cost_usd: Some(cost),
        is_estimated,
        ..Usage::default()
    };
    let mut context = up();
    let running = [MAIN, "helper"].map(|id| (id.into(), Ok(testing_activity())));
    context.activities.running = Arc::new(running.into_iter().collect());
    let costs = [(MAIN, usage(0.83, true)), ("helper", usage(1.56, false))];
    let costs = costs.map(|(id, usage)| (id.into(), Ok(usage.into())));
    context.activities.usage = Arc::new(costs.into_iter().collect());
    TestScreen::showing(context, vec![working_session(), announce("helper")])
}

#[test]
fn a_session_is_a_row_with_its_place_and_its_own_cost_in_every_sum() {
    let mut ui = at_work();
    for width in [80, 120, 200] {
        let row = ui.resize(width, 30).line_with("▾ Fix the cart");
        for text in ["openclaw shop", "exec cargo", "~$2.39"] {
            assert!(row.contains(text), "no {text:?} in {row:?}");
        }
        assert!(ui.line_with("╰ helper").contains(" $1.56"));
    }
    let header = ui.line_with("unstrand");
    assert!(header.contains("200k tokens  ~$2.39"), "{header}");
    ui.shows("own cost ~$0.83").press("enter");
    ui.shows("estimated at API prices")
        .shows("90k from the cache");
}

#[test]
fn the_pane_of_a_live_row_says_what_it_does() {
    let mut ui = at_work();
    for text in [
        "exit 2   exec make",
        "“The total is off",
        "model-5",
        "context 42%",
        "5h quota 37%",
        "shop on fix-cart",
    ] {
        ui.shows(text);
    }
    ui.hides("none yet").resize(200, 50);
    ui.shows("━━╌╌╌  of 200k").shows("resets in 3d");
    ui.hides("no result yet")
        .press("j V")
        .shows("no result yet");
}

#[test]
fn a_month_of_sessions_opens_on_those_that_are_live_or_recent() {
    let old = (1..30).map(|day| session(&format!("s{day}"), "Old work", day * DAY));
    let recent = session("recent", "This morning", 20 * MINUTE);
    let runs = old.chain([recent, working_session()]).collect();
    let mut ui = TestScreen::showing(up(), runs);
    assert_eq!(ui.selected_name(), Some("Fix the cart"));
    assert!(ui.line_with("This morning").contains("closed 20m"));
    ui.hides("Old work").shows("29 older sessions");
    ui.press(".").shows("Old work");
}

#[test]
fn one_key_copies_the_command_that_resumes_a_session() {
    let mut ui = at_work();
    ui.shows("Y copy resume").press("Y");
    assert_eq!(ui.copied, [format!("agent resume {MAIN}")]);

    let mut remote = TestScreen::of_hosts(&["eu-1"], false);
    remote.set_runs(0, up(), vec![session("s1", "Work", 0)]);
    remote.hides("tmux").press("Y");
    assert_eq!(remote.copied, ["ssh -t eu-1 'agent resume s1'"]);
}

#[test]
fn a_session_is_never_marked_and_a_kill_on_it_takes_its_runs() {
    let mut ui = at_work();
    ui.press("/").paste("is:running").press("enter *");
    ui.shows("1 marked").press("esc esc g space");
    ui.shows("1 marked").press("esc g x y");
    let steps = ui.steps();
    assert_eq!(steps.len(), 1);
    assert_eq!(steps[0].1.intent.action, Action::Kill);
    assert_eq!(steps[0].1.label, "helper");
}

#[test]
fn an_abandoned_strand_is_listed_only_on_request_and_is_never_marked_with_others() {
    let runs = vec![
        session(MAIN, "Last week", 7 * DAY),
        collector("forgotten").yielded(7 * DAY),
    ];
    let mut ui = TestScreen::of_hosts(&[""], false);
    let mut judged = report(down(), runs);
    judged.set_abandoned_aside();
    ui.set_report(0, judged);
    ui.hides("forgotten").shows("none stranded").press(". *");
    assert!(
        ui.hides("marked")
            .line_with("╰ forgotten")
            .contains("abandoned")
    );
    ui.press("G r").shows("Admit forgotten");
}

#[test]
fn a_message_that_cannot_be_sent_is_refused_before_it_is_typed() {
    let mut ui = TestScreen::showing(up(), vec![announce("busy")]);
    ui.hides("M send").press("M");
    ui.shows("Cannot send: ").hides("The message to");
}

#[test]
fn the_feed_merges_the_calls_of_the_runs_in_the_list_or_in_a_group() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.resize(120, 30).press("F").shows("feed of all runs");
    let text = ui.shows("12 calls").text();
    assert!(text.rfind("Makefile") < text.find("make all"), "{text}");
    for key in ["x", "A", "z"] {
        ui.press(key).shows("Open the log of one run first");
    }
    ui.press("/").paste("poller").press("enter");
    ui.shows("2 of 12 calls").press("L").shows("╭ poller");

    ui.press("esc /").paste("shard-2").press("enter esc h L");
    ui.send(ScreenEvent::Tick);
    ui.shows("feed of g").shows("4 calls").hides("builder");
}
