//! From a remedy's key to the plan that is carried out.

use std::time::{Duration, Instant};

use crate::model::Context;
use crate::model::detail::{Answer, Origin};
use crate::model::plan::{Action, KillScope, NextStep, Route};
use crate::runtimes::openclaw::release;
use crate::source::entry::Progress;
use crate::support::clock::MINUTE;
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::model::dialog::DialogJob;
use crate::tui::testing::*;

fn asked(ui: &TestScreen) -> Vec<(Action, String)> {
    ui.steps()
        .into_iter()
        .map(|(_, step)| (step.intent.action, step.label))
        .collect()
}

fn admitted(ui: &TestScreen) -> Answer {
    ui.steps().remove(0).1.intent.answer.unwrap()
}

#[test]
fn cancel_is_the_default_and_pasted_text_confirms_nothing() {
    let mut ui = TestScreen::showing(up(), swarm());
    for cancel in ["enter", "n", "esc", "q"] {
        ui.press("x")
            .shows("Kill storage-review")
            .paste("y")
            .press(cancel)
            .hides("Cancel");
    }
    assert!(ui.jobs.is_empty() && ui.screen.exit_reason.is_none());
}

#[test]
fn the_dialog_keeps_its_run_while_the_rows_move() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("a");
    ui.set_runs(
        0,
        up(),
        [collector("older").yielded(50 * MINUTE)]
            .into_iter()
            .chain(swarm())
            .collect(),
    );
    assert_eq!(
        asked(ui.press("y")),
        [(Action::Admit, "storage-review".into())]
    );
}

#[test]
fn the_operator_picks_another_answer_or_edits_it() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("a")
        .shows("(1 of 2)")
        .press("tab")
        .shows("(2 of 2)")
        .press("y");
    assert_eq!(admitted(&ui).origin, Origin::YieldMessage);

    ui.finish()
        .press("enter a e ctrl-u y ctrl-j")
        .paste("two\r\nthree")
        .press("enter y");
    assert_eq!(
        admitted(&ui),
        Answer::new("y\ntwo\nthree", Origin::Operator)
    );
}

#[test]
fn with_no_answer_to_recover_it_asks_for_one_or_offers_kill() {
    let mut ui = TestScreen::showing(up(), vec![collector("mute").yielded(MINUTE)]);
    ui.press("a y")
        .shows("no answer could be recovered")
        .shows("e give an answer")
        .shows("x kill instead");
    assert!(ui.jobs.is_empty());
    ui.press("e")
        .paste(&"x".repeat(200 << 10))
        .shows("at most 100 KiB")
        .press("esc x y");
    assert_eq!(asked(&ui), [(Action::Kill, "mute".into())]);
}

#[test]
fn the_recommended_remedy_goes_to_the_cause() {
    let mut ui = TestScreen::showing(up(), swarm());
    assert_eq!(ui.press("n").selected_name(), Some("synthesis"));
    assert_eq!(
        asked(ui.press("r y")),
        [(Action::Admit, "storage-review".into())]
    );
}

#[test]
fn a_hundred_and_ten_runs_take_one_confirmation_and_the_screen_stays_live() {
    let runs = (0..110).map(|number| collector(&format!("c{number}")).yielded(MINUTE));
    let mut ui = TestScreen::showing(
        down(),
        runs.chain([announce("healthy").settled(0)]).collect(),
    );
    ui.press("*")
        .shows("110 marked")
        .press("x")
        .shows("Kill 110 runs")
        .press("y")
        .shows("0 of 110");
    assert_eq!((ui.jobs.len(), ui.steps().len()), (1, 110));
    ui.send(ScreenEvent::Progress(
        0,
        Progress::Doing("backing up".into()),
    ));
    ui.press("esc j")
        .shows("backing up")
        .hides("Hide")
        .press("a y")
        .shows("Hide");
    assert_eq!(ui.jobs.len(), 1, "one job runs at a time");
    ui.finish().shows("110 done").press("enter").hides("marked");
}

#[test]
fn only_a_run_under_the_cursor_counts_as_named() {
    for (keys, is_named) in [("x y", true), ("a x y", true), ("* x y", false)] {
        let mut ui = TestScreen::showing(up(), vec![collector("mute").yielded(MINUTE)]);
        ui.press(keys);
        assert_eq!(ui.steps()[0].1.intent.is_named, is_named, "{keys}");
    }
}

#[test]
fn marks_that_are_made_during_a_remedy_outlast_it() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("a y esc space").shows("1 marked");
    ui.finish().shows("1 marked");
}

#[test]
fn marks_follow_the_filter_and_span_hosts() {
    let mut ui = TestScreen::of_hosts(&["eu", "us", "asia"], false);
    (0..3).for_each(|source| ui.set_runs(source, up(), swarm()));
    ui.press("/").paste("storage !on:us").press("enter * a y");
    assert_eq!(
        ui.steps()
            .iter()
            .map(|(source, _)| *source)
            .collect::<Vec<_>>(),
        [0, 2]
    );
    ui.send(ScreenEvent::JobFinished(2, Err("the link was lost".into())));
    assert!(ui.screen.is_job_running());
    ui.finish().shows("asia:/srv/claw: the link was lost");
}

#[test]
fn staging_is_one_key_and_stays_visible() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("a s")
        .shows("Nothing changes until you stop the gateway")
        .press("y");
    assert_eq!(ui.steps()[0].1.route, Route::Staged);
    ui.finish().press("enter").shows("1 edit staged");
}

#[test]
fn an_offline_admit_is_shown_until_its_parent_is_nudged() {
    let mut ui = TestScreen::showing(down(), vec![collector("c").yielded(MINUTE)]);
    ui.press("a y")
        .finish()
        .press("enter")
        .shows("admitted, parent not yet told; 60m left; start the gateway");
    ui.set_runs(0, up(), vec![collector("c").settled(0)]);
    ui.shows("p tells it").press("p y");
    assert_eq!(asked(&ui), [(Action::Resume, "c".into())]);
    ui.finish().press("enter").hides("not yet told");
}

#[test]
fn undo_takes_back_an_edit_and_says_that_an_rpc_cannot_be_undone() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("x y")
        .finish()
        .press("enter 4 u")
        .shows("an RPC cannot be undone");

    let mut ui = TestScreen::showing(down(), swarm());
    ui.press("x y")
        .finish()
        .press("enter u")
        .shows("Undo kill storage-review")
        .press("y");
    assert!(matches!(ui.jobs.last(), Some(DialogJob::Undo { entry, .. }) if entry.id == "entry-0"));
}

#[test]
fn a_read_only_screen_offers_and_does_nothing() {
    let mut ui = TestScreen::of_hosts(&[""], true);
    ui.set_runs(0, up(), swarm());
    ui.hides("a admit")
        .press("a")
        .shows("This monitor is read-only")
        .press("y x y r y ?")
        .hides("kill");
    assert!(ui.jobs.is_empty());
}

#[test]
fn y_counts_only_after_a_frame_has_shown_the_plan() {
    let earlier = Instant::now() - Duration::from_millis(1);
    // The last keys open a plan, change it, and open an undo.
    for (before, burst) in [
        ("", "x"),
        ("a", "tab"),
        ("a", "x"),
        ("a e", "enter"),
        ("x y", "enter u"),
    ] {
        let mut ui = TestScreen::showing(down(), swarm());
        ui.press(before).show_frame();
        if ui.screen.is_job_running() {
            ui.finish();
        }
        let jobs = ui.jobs.len();
        ui.press_at(burst, Instant::now())
            .press_at("y", Instant::now());
        assert_eq!(ui.jobs.len(), jobs, "{burst}: no frame was drawn");
        ui.show_frame().press_at("y", earlier);
        assert_eq!(
            ui.jobs.len(),
            jobs,
            "{burst}: the key is older than the frame"
        );
        assert_eq!(ui.press("y").jobs.len(), jobs + 1, "{burst}");
    }
}

#[test]
fn a_plan_that_does_not_fit_on_the_screen_cannot_be_confirmed() {
    let mut ui = TestScreen::showing(up(), swarm());
    assert!(ui.resize(80, 4).press("x y").jobs.is_empty());
    assert_eq!(ui.resize(80, 24).press("y").jobs.len(), 1);
}

#[test]
fn no_step_that_needs_a_gateway_is_offered_without_one() {
    let mut ui = TestScreen::showing(down(), vec![collector("c").yielded(MINUTE)]);
    ui.press("a y").finish().hides("p tell").press("enter");
    ui.press("4")
        .hides("p tell")
        .press("2")
        .hides("ask the gateway")
        .hides("asks");
}

#[test]
fn a_bulk_plan_counts_and_lists_first_the_runs_that_it_changes() {
    let runs = vec![
        collector("job-over").settled(0),
        collector("job-busy"),
        collector("job-next").queued(0),
    ];
    let mut ui = TestScreen::showing(up(), runs);
    ui.resize(120, 50)
        .press("/")
        .paste("job")
        .press("enter * x");
    let text = ui.shows("Kill 2 runs").shows("1 refused").text();
    assert!(
        text.rfind("kill       job-").unwrap() < text.find("refused    job-over").unwrap(),
        "{text}"
    );
}

#[test]
fn x_on_a_group_kills_its_queue_first_and_nothing_outside_it() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.press("/")
        .paste("shard-2")
        .press("enter esc h x")
        .shows("Kill 2 runs")
        .press("y");
    assert_eq!(
        asked(&ui),
        [
            (Action::Kill, "shard-3".into()),
            (Action::Kill, "shard-2".into())
        ]
    );
    assert_eq!(ui.steps()[0].1.intent.scope, Some(KillScope::Group));
}

#[test]
fn x_on_a_session_kills_every_open_run_under_it() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.press("g x y");
    let touches = ui.steps().into_iter().flat_map(|(_, step)| step.touches);
    let mut killed: Vec<_> = touches.map(|touch| touch.label).collect();
    assert_eq!(killed[0], "shard-3");
    killed.sort();
    assert_eq!(killed, ["builder", "lead", "poller", "shard-2", "shard-3"]);
}

#[test]
fn a_failed_run_offers_a_retry_and_a_running_one_takes_a_message() {
    let (context, runs) = busy_day();
    let features = up_on(&release::Release::for_schema(18)).features;
    let mut ui = TestScreen::showing(
        Context {
            features,
            ..context
        },
        runs,
    );
    ui.press("G")
        .shows("t retry")
        .hides("M send")
        .press("t")
        .shows("Retry deploy")
        .press("y");
    assert_eq!(asked(&ui), [(Action::Retry, "deploy".into())]);

    ui.finish()
        .press("enter g j j")
        .shows("M send")
        .press("M esc")
        .hides("The message to");
    ui.press("M y")
        .paste("es, stop")
        .press("enter")
        .shows("yes, stop")
        .press("y");
    assert_eq!(asked(&ui), [(Action::Send, "builder".into())]);
    assert_eq!(ui.steps()[0].1.intent.message.as_deref(), Some("yes, stop"));
}

#[test]
fn a_reason_goes_with_the_job() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("x w")
        .paste(" ticket 4711 ")
        .press("enter")
        .shows("Reason     ticket 4711")
        .press("y");
    assert_eq!(ui.reason.as_deref(), Some("ticket 4711"));
    assert_eq!(ui.finish().press("enter x y").reason, None);
}

#[test]
fn the_next_step_that_a_plan_names_is_offered_once_it_is_done() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("x");
    let Some(DialogJob::Remedy(parts)) = ui.screen.dialog.as_mut().map(|dialog| &mut dialog.job)
    else {
        panic!("no dialog");
    };
    let next = NextStep::new(
        Action::Redeliver,
        &announce("etl-leaf"),
        "Its result will be lost.".into(),
    );
    parts[0].plan.as_mut().unwrap().steps[0].next.push(next);
    ui.hides("r next step")
        .press("y")
        .finish()
        .shows("r next step: redeliver etl-leaf")
        .press("r y");
    assert_eq!(asked(&ui), [(Action::Redeliver, "etl-leaf".into())]);
}

#[test]
fn a_plan_shows_its_calls_and_ids_only_on_request() {
    let run = crate::model::Run {
        label: Some("review".into()),
        ..collector("7c39be18").yielded(MINUTE)
    };
    let mut ui = TestScreen::showing(up(), vec![run]);
    ui.resize(100, 34).press("a").shows("review  admitted");
    ui.hides("7c39be18").hides("Done if").press("i");
    ui.shows("review (7c39be18): admitted")
        .shows("Calls      record-answer");
    ui.shows("Done if").press("y");
    assert_eq!(ui.jobs.len(), 1);
}
