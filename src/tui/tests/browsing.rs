//! Moving about, and staying put while the sources change.

use crate::support::clock::{MINUTE, SECOND};
use crate::testing::*;
use crate::tui::event::Event;
use crate::tui::model::Leaving;
use crate::tui::testing::*;

fn with(run: crate::model::Run) -> Vec<crate::model::Run> {
    [run].into_iter().chain(swarm()).collect()
}

#[test]
fn it_opens_on_the_gravest_cause_and_next_visits_every_stranded_run() {
    let mut rig = Rig::showing(up(), swarm());
    assert_eq!(rig.selected(), Some("storage-review"));
    let visited: Vec<_> = (0..4)
        .map(|_| rig.press("n").selected().unwrap().to_owned())
        .collect();
    assert_eq!(
        visited,
        ["synthesis", "etl-lead", "etl-leaf", "storage-review"]
    );
}

#[test]
fn the_cursor_keeps_its_run_through_refreshes_and_sorting() {
    let mut rig = Rig::showing(up(), swarm());
    rig.press("N");
    rig.news(0, up(), with(collector("newcomer").yielded(30 * MINUTE)));
    assert_eq!(rig.shows("newcomer").selected(), Some("etl-leaf"));
    assert_eq!(
        rig.press("o o").shows("by name").selected(),
        Some("etl-leaf")
    );
}

#[test]
fn a_freed_run_stays_under_the_cursor_even_when_only_stranded_ones_are_shown() {
    let mut rig = Rig::showing(
        up(),
        vec![collector("stuck").yielded(MINUTE), announce("busy")],
    );
    rig.press("s").hides("busy");
    rig.news(
        0,
        up(),
        vec![collector("stuck").settled(0), announce("busy")],
    );
    assert_eq!(rig.shows("none stranded").selected(), Some("stuck"));
}

#[test]
fn history_is_folded_away_until_asked_for_and_a_filter_searches_it() {
    let mut rig = Rig::showing(up(), swarm());
    rig.resize(100, 40)
        .hides("yesterday")
        .shows("1 settled run")
        .press(".")
        .shows("yesterday");
    rig.press(". /")
        .paste("YESTER")
        .press("enter")
        .hides("crawler");
    assert_eq!(rig.selected(), Some("yesterday"));
    rig.press("esc")
        .shows("crawler")
        .press("/")
        .paste("is:nonsense")
        .shows("is: takes stranded");
    rig.press("esc / z z").shows("Nothing matches");
}

#[test]
fn a_fold_says_what_it_hides_and_next_opens_it() {
    let mut rig = Rig::showing(up(), swarm());
    rig.press("h h")
        .hides("├ synthesis")
        .shows("main:review +3")
        .shows("▸ stranded");
    assert_eq!(rig.press("n").selected(), Some("storage-review"));
}

#[test]
fn a_frozen_screen_takes_news_only_once_it_is_thawed() {
    let mut rig = Rig::showing(up(), swarm());
    rig.press("f").now += 12 * SECOND;
    rig.news(0, up(), with(announce("newcomer")));
    rig.resize(100, 40)
        .shows("FROZEN 12s")
        .hides("newcomer")
        .press("f")
        .shows("newcomer");
}

#[test]
fn the_bell_rings_once_for_a_new_strand_and_not_for_those_at_the_start() {
    let mut rig = Rig::of_hosts(&[""], false);
    rig.screen.bell = true;
    rig.news(0, up(), swarm());
    assert_eq!(rig.rung, 0);
    for _ in 0..2 {
        rig.news(0, up(), with(collector("newcomer").yielded(MINUTE)));
    }
    assert_eq!(rig.shows("Newly stranded: newcomer").rung, 1);
    rig.now += MINUTE;
    rig.send(Event::Tick);
    rig.hides("Newly stranded");
}

#[test]
fn a_source_that_cannot_be_read_keeps_its_runs_and_says_how_old_they_are() {
    let mut rig = Rig::showing(up(), vec![announce("busy")]);
    rig.shows("none stranded")
        .trouble(0, "database is locked", 42 * SECOND);
    rig.shows("STALE 42s")
        .shows("database is locked")
        .shows("busy")
        .hides("none stranded");
    rig.news(0, up(), vec![announce("busy")]);
    rig.shows("fresh").hides("locked");
}

#[test]
fn an_unread_store_is_never_zero_runs() {
    let mut remote = Rig::of_hosts(&["eu-1"], false);
    remote
        .shows("Reading eu-1")
        .hides("0 runs")
        .trouble(0, "no route to host", 0);
    assert_eq!(
        remote
            .shows("no route to host")
            .hides("0 runs")
            .screen
            .leaving,
        None
    );

    let mut local = Rig::of_hosts(&[""], false);
    local.trouble(0, "not a database", 0);
    assert_eq!(
        local.screen.leaving,
        Some(Leaving::Failed("not a database".into()))
    );
}

#[test]
fn copy_takes_the_id_the_command_or_the_open_page_and_shows_it() {
    let mut rig = Rig::showing(up(), swarm());
    rig.press("c")
        .shows("Copied storage-review")
        .press("C enter 3 c");
    assert_eq!(
        rig.copied,
        [
            "storage-review",
            "unstrand admit storage-review --state-dir /srv/claw",
            "Two leaks in the cache layer."
        ]
    );
}

#[test]
fn gateway_memory_is_unknown_until_it_is_asked_for() {
    let mut rig = Rig::showing(up(), swarm());
    rig.press("2")
        .shows("memory unknown")
        .shows("in 40s")
        .shows("in 29m");
    rig.press("g m")
        .shows("1 in memory")
        .shows("A task has finished.");
}
