//! What the first screen shows: trouble first and in view, rates, the top list and the zoom.

use std::sync::Arc;

use crate::model::{Context, Run};
use crate::support::clock::{MINUTE, SECOND};
use crate::testing::*;
use crate::tui::testing::*;

fn many_running() -> Vec<Run> {
    (0..40)
        .map(|number| announce(&format!("run-{number}")).running(MINUTE))
        .collect()
}

fn with_a_strand() -> Vec<Run> {
    let stuck = Run {
        requester: "agent:main:other".into(),
        ..collector("stuck").yielded(MINUTE)
    };
    many_running().into_iter().chain([stuck]).collect()
}

#[test]
fn trouble_that_is_scrolled_away_is_named_at_the_edge_of_the_list() {
    let mut ui = TestScreen::showing(up(), many_running());
    ui.press("G").hides("needs you");
    ui.set_runs(0, up(), with_a_strand());
    assert_eq!(ui.selected_name(), Some("run-39"), "a key was just pressed");
    ui.shows("↑ 1 needs you: stuck")
        .press("n")
        .hides("needs you");
    assert_eq!(ui.selected_name(), Some("stuck"));
}

#[test]
fn an_unattended_screen_moves_to_new_trouble() {
    let mut ui = TestScreen::showing(up(), many_running());
    ui.press("G").now += MINUTE;
    ui.set_runs(0, up(), with_a_strand());
    assert_eq!(ui.selected_name(), Some("stuck"));
}

#[test]
fn an_approval_comes_before_a_strand() {
    let mut ui = TestScreen::of_hosts(&[""], false);
    ui.screen.bell = true;
    ui.set_runs(0, up(), with_a_strand());
    ui.set_runs(0, asking_for_approval("run-7"), with_a_strand());
    ui.shows("1 TO APPROVE").shows("1 STRANDED");
    assert_eq!(ui.selected_name(), Some("run-7"));
    assert_eq!(ui.alerts, ["Needs approval: run-7"]);
    ui.shows("↓ 1 needs you: stuck");
    assert_eq!(ui.press("n").selected_name(), Some("stuck"));
}

#[test]
fn a_freed_session_goes_below_those_that_are_still_stranded() {
    let other = with_a_strand().pop().unwrap();
    let mut ui = TestScreen::showing(
        up(),
        vec![collector("first").yielded(9 * MINUTE), other.clone()],
    );
    ui.set_runs(0, up(), vec![collector("first").settled(0), other]);
    let text = ui.text();
    assert!(text.find("╰ stuck") < text.find("╰ first"), "{text}");
}

/// The busy day, after `builder` has spent 30,000 tokens and $0.50 more.
fn after_spending(mut context: Context) -> Context {
    let usages = Arc::make_mut(&mut context.activities.usage);
    let usage = Arc::make_mut(usages.get_mut("builder").unwrap().as_mut().unwrap());
    usage.input_tokens = Some(42_000);
    usage.cost_usd = Some(0.6);
    context
}

#[test]
fn a_failed_run_can_be_acknowledged() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.press("/ d e p l o y enter G A")
        .shows("Acknowledged 1 run");
    ui.press("esc / b u i l d e r enter G A")
        .shows("no failed run here");
}

#[test]
fn the_header_has_rates_once_something_is_spent() {
    let (context, runs) = busy_day();
    let mut ui = TestScreen::showing(up(), runs.clone());
    ui.resize(160, 40);
    ui.set_runs(0, context.clone(), runs.clone());
    let header = ui.line_with("unstrand");
    assert!(
        header.contains("$1.91") && !header.contains("/min"),
        "old transcripts were summed, and nothing was spent: {header}"
    );
    ui.now += 30 * SECOND;
    ui.set_runs_at(0, after_spending(context), runs, ui.now);
    ui.shows("▁█ 60k tok/min  $1.00/min");
    ui.resize(80, 24).shows("$1.00/min");
    ui.press("T T").shows("top by rate");
    assert_eq!(ui.selected_name(), Some("builder"));
    ui.now += 2 * MINUTE;
    ui.resize(160, 40)
        .press("g")
        .shows(" 0 tok/min")
        .hides("$1.00");
}

#[test]
fn the_top_list_is_flat_has_own_costs_and_spans_sources() {
    let mut ui = TestScreen::of_hosts(&["eu", "us"], false);
    let (context, runs) = busy_day();
    ui.set_runs(0, context.clone(), runs.clone());
    ui.set_runs(1, after_spending(context), runs);
    ui.press("T").shows("top by cost").hides("├ poller");
    let mut names = Vec::new();
    for _ in 0..4 {
        names.push(ui.selected_name().unwrap().to_owned());
        ui.press("j");
    }
    assert_eq!(names, ["poller", "poller", "builder", "shard-1"]);
    assert!(ui.press("G k k k").line_with("lead").contains("$0.02"));
    ui.press("T T").shows("top by duration");
    assert_eq!(ui.selected_name(), Some("builder"));
    ui.press("T g").shows("├ lead");
}

#[test]
fn a_zoom_shows_one_swarm_and_marks_reach_no_further() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("Z").shows("in g").shows("auth-review");
    ui.hides("etl-lead").press("*").shows("2 marked");
    ui.press("esc esc").shows("etl-lead").hides("in g");
}

#[test]
fn a_mark_on_a_heading_above_a_zoom_reaches_no_further_either() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.press("/").paste("shard-2").press("enter esc Z");
    ui.shows("in g").press("g space").shows("3 marked");
}

#[test]
fn a_folded_source_is_still_in_the_top_list() {
    let mut ui = TestScreen::of_hosts(&["eu", "us"], false);
    ui.set_runs(0, up(), swarm());
    ui.press("g h").hides("storage-review");
    ui.press("T").shows("storage-review");
}

#[test]
fn next_finds_a_suspect_run_if_the_filter_hides_every_stranded_one() {
    let (mut context, mut runs) = busy_day();
    context.thresholds.silent_after = MINUTE;
    runs.extend(with_a_strand());
    let mut ui = TestScreen::showing(context, runs);
    ui.press("/").paste("builder").press("enter n");
    ui.hides("needs you");
    assert_eq!(ui.selected_name(), Some("builder"));
}

#[test]
fn the_pane_hides_and_zooms() {
    let mut ui = TestScreen::showing(up(), many_running());
    ui.hides("run-17").press("v").shows("run-17").hides("╭");
    ui.press("V").hides("run-7").shows("╭ run-0");
    ui.press("V").shows("run-7");
}

#[test]
fn the_waterfall_keeps_the_runs_of_a_swarm_that_has_ended() {
    let runs = (0..8).map(|number| collector(&format!("part-{number}")).settled(5 * MINUTE));
    let mut ui = TestScreen::showing(up(), runs.collect());
    ui.hides("part-").press("3").shows("part-0").shows("part-7");
    assert!(ui.line_with("├ part-3").contains(" 1.0s "));
}

#[test]
fn runs_that_were_spawned_together_keep_their_order() {
    let runs = (1..=11).map(|number| announce(&format!("n{number}")));
    let mut ui = TestScreen::showing(up(), runs.collect());
    assert_eq!(ui.press("j").selected_name(), Some("n2"));
}
