//! Moving the cursor, and keeping it in place while the sources change.

use crate::model::{Attempts, DeliveryStatus, Flaw};
use crate::support::clock::{MINUTE, SECOND};
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::model::ExitReason;
use crate::tui::testing::*;

fn with(run: crate::model::Run) -> Vec<crate::model::Run> {
    [run].into_iter().chain(swarm()).collect()
}

#[test]
fn it_opens_on_the_worst_cause_and_next_visits_every_stranded_run() {
    let mut ui = TestScreen::showing(up(), swarm());
    assert_eq!(ui.selected_name(), Some("storage-review"));
    let visited: Vec<_> = (0..4)
        .map(|_| ui.press("n").selected_name().unwrap().to_owned())
        .collect();
    assert_eq!(
        visited,
        ["synthesis", "etl-lead", "etl-leaf", "storage-review"]
    );
}

#[test]
fn the_cursor_keeps_its_run_through_refreshes_and_sorting() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("N");
    ui.set_runs(0, up(), with(collector("newcomer").yielded(30 * MINUTE)));
    assert_eq!(ui.shows("newcomer").selected_name(), Some("etl-leaf"));
    assert_eq!(
        ui.press("o o").shows("by name").selected_name(),
        Some("etl-leaf")
    );
}

#[test]
fn a_freed_run_stays_under_the_cursor_even_when_only_stranded_ones_are_shown() {
    let mut ui = TestScreen::showing(
        up(),
        vec![collector("stuck").yielded(MINUTE), announce("busy")],
    );
    ui.press("s").hides("busy");
    ui.set_runs(
        0,
        up(),
        vec![collector("stuck").settled(0), announce("busy")],
    );
    assert_eq!(ui.shows("none stranded").selected_name(), Some("stuck"));
}

#[test]
fn settled_runs_are_hidden_until_asked_for_and_a_filter_searches_them() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.resize(100, 40)
        .hides("yesterday")
        .shows("1 settled run")
        .press(".")
        .shows("yesterday");
    ui.press(". /")
        .paste("YESTER")
        .press("enter")
        .hides("crawler");
    assert_eq!(ui.selected_name(), Some("yesterday"));
    ui.press("esc")
        .shows("crawler")
        .press("/")
        .paste("is:nonsense")
        .shows("is: takes stranded");
    ui.press("esc / z z").shows("Nothing matches");
}

#[test]
fn a_fold_says_what_it_hides_and_next_opens_it() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("h h")
        .hides("├ synthesis")
        .shows("group g +3")
        .shows("▸ stranded");
    assert_eq!(ui.press("n").selected_name(), Some("storage-review"));
}

#[test]
fn a_frozen_screen_shows_changes_only_after_it_is_unfrozen() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("f").now += 12 * SECOND;
    ui.set_runs(0, up(), with(announce("newcomer")));
    ui.resize(100, 40)
        .shows("FROZEN 12s")
        .hides("newcomer")
        .press("f")
        .shows("newcomer");
}

#[test]
fn the_bell_rings_once_for_a_new_strand_and_not_for_those_at_the_start() {
    let mut ui = TestScreen::of_hosts(&[""], false);
    ui.screen.bell = true;
    ui.set_runs(0, up(), swarm());
    assert!(ui.alerts.is_empty());
    for _ in 0..2 {
        ui.set_runs(0, up(), with(collector("newcomer").yielded(MINUTE)));
    }
    assert_eq!(
        ui.shows("Newly stranded: newcomer").alerts,
        ["Newly stranded: newcomer"]
    );
    ui.now += MINUTE;
    ui.send(ScreenEvent::Tick);
    ui.hides("Newly stranded");
}

#[test]
fn a_source_that_cannot_be_read_keeps_its_runs_and_says_how_old_they_are() {
    let mut ui = TestScreen::showing(up(), vec![announce("busy")]);
    ui.shows("none stranded")
        .fail_source(0, "database is locked", 42 * SECOND);
    ui.shows("STALE 42s")
        .shows("database is locked")
        .shows("busy")
        .hides("none stranded");
    ui.set_runs(0, up(), vec![announce("busy")]);
    ui.shows("fresh").hides("locked");
}

#[test]
fn an_unread_store_is_never_zero_runs() {
    let mut remote = TestScreen::of_hosts(&["eu-1"], false);
    remote
        .shows("Reading eu-1")
        .hides("0 runs")
        .fail_source(0, "no route to host", 0);
    assert_eq!(
        remote
            .shows("no route to host")
            .hides("0 runs")
            .screen
            .exit_reason,
        None
    );

    let mut local = TestScreen::of_hosts(&[""], false);
    local.fail_source(0, "not a database", 0);
    assert_eq!(
        local.screen.exit_reason,
        Some(ExitReason::Failed("not a database".into()))
    );
}

#[test]
fn copy_takes_the_id_the_command_or_the_open_page_and_shows_it() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("c")
        .shows("Copied storage-review")
        .press("C enter 3 c");
    assert_eq!(
        ui.copied,
        [
            "storage-review",
            "unstrand admit storage-review --state-dir /srv/claw",
            "Two leaks in the cache layer."
        ]
    );
}

#[test]
fn a_remedy_that_cannot_work_has_no_command_to_show_or_to_copy() {
    let mut context = down();
    context.edits_refused = Some("it is on NFS".into());
    let mut run = announce("broken");
    run.flaw = Some(Flaw::Unloadable("it has no task".into()).into());
    let mut ui = TestScreen::showing(context, vec![run]);
    ui.hides("$ unstrand").press("C").shows("Cannot dismiss it");
    assert!(ui.copied.is_empty());
    ui.press("enter")
        .shows("it is on NFS")
        .hides("unstrand dismiss");
}

#[test]
fn gateway_memory_is_unknown_until_it_is_asked_for() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("2")
        .shows("gateway not asked")
        .shows("in 40s")
        .shows("in 29m");
    ui.press("g m")
        .shows("1 in the gateway")
        .shows("A task has finished.");
}

#[test]
fn the_inbox_shows_an_error_only_for_a_delivery_that_is_in_trouble() {
    let note = Attempts {
        last_error: Some("completion_handoff_pending".into()),
        ..Attempts::default()
    };
    let child = announce("child")
        .ended(SECOND)
        .delivery(DeliveryStatus::Pending, note)
        .handed_off();
    let mut ui = TestScreen::showing(up(), vec![child, announce("sibling")]);
    ui.resize(160, 48)
        .press("2")
        .shows("child")
        .hides("handoff_pending")
        .press("j")
        .hides("handoff_pending");
    ui.set_runs(0, up(), swarm());
    ui.shows("requester is busy");
}
