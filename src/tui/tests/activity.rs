//! Activity, cost, groups, failures and the log.

use crate::model::activity::{Activity, Doing};
use crate::model::native::openclaw::Readiness;
use crate::present::state_words::StateWord;
use crate::support::clock::{DAY, MINUTE, SECOND};
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::paint::Painter;
use crate::tui::testing::*;

#[track_caller]
fn assert_row(ui: &TestScreen, name: &str, wanted: &[&str]) {
    let line = ui.line_with(name);
    for text in wanted {
        assert!(line.contains(text), "no {text:?} in {line:?}");
    }
}

fn order_of(ui: &TestScreen, names: &[&'static str]) -> Vec<&'static str> {
    let text = ui.text();
    let list = &text[..text.find('╭').unwrap()];
    let mut names = names.to_vec();
    names.sort_by_key(|name| list.find(name).unwrap());
    names
}

#[test]
fn at_120_columns_a_row_has_its_tool_its_loop_and_its_cost() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.resize(120, 36);
    assert_row(&ui, "builder", &["exec", "8m", "$0.10"]);
    assert_row(&ui, "poller", &["read ×7", "$1.25"]);
    assert_row(&ui, "deploy", &["failed", "exited with status 3"]);
    assert_row(&ui, "group g", &["1 done, 1 running, 1 queued", "$0.50"]);
    assert_row(&ui, "lead", &["$1.37"]);
    assert_row(&ui, "main:main", &["$1.91"]);
    assert_row(&ui, "unstrand", &["1 failed", "$1.91"]);
    assert!(
        !ui.line_with("shard-3").contains('$'),
        "an unknown cost is not zero"
    );
}

#[test]
fn at_80_columns_the_activity_takes_the_place_of_ok() {
    let ui = TestScreen::on_a_busy_day();
    assert_row(
        &ui,
        "RUN",
        &["EXECUTION", "COMPLETION", "INBOX", "PENDING", "VERDICT"],
    );
    assert_row(&ui, "builder", &["running", "exec", "8m", "$0.10"]);
    assert_row(&ui, "unstrand", &["1 failed", "$1.91"]);
}

#[test]
fn runs_sort_by_cost_and_by_last_activity() {
    let mut ui = TestScreen::on_a_busy_day();
    let names = ["builder", "deploy", "poller", "shard-1", "shard-2"];
    ui.resize(120, 36).press("o o o").shows("by cost");
    assert_eq!(
        order_of(&ui, &names),
        ["poller", "builder", "shard-1", "shard-2", "deploy"]
    );
    ui.press("o").shows("by last activity");
    assert_eq!(
        order_of(&ui, &names),
        ["poller", "builder", "shard-2", "shard-1", "deploy"]
    );
}

#[test]
fn a_failure_is_listed_for_a_day_and_counted_for_good() {
    let runs = vec![
        failed(announce("old").settled(2 * DAY), "disk full"),
        failed(announce("new").settled(SECOND), "no route"),
    ];
    let mut ui = TestScreen::showing(up(), runs);
    ui.shows("2 failed").shows("Error  no route").hides("╰ old");
    ui.press("/").paste("is:failed").shows("╰ old");
}

#[test]
fn a_group_folds_and_marks_only_its_members() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.resize(120, 36)
        .press("/")
        .paste("shard-2")
        .press("enter esc h");
    ui.shows("3 runs:  1 done").press("space").shows("3 marked");
    ui.press("esc k h").shows("group g +3").hides("├ shard-2");
}

#[test]
fn the_log_unfolds_searches_and_follows() {
    let mut ui = TestScreen::on_a_busy_day();
    ui.resize(100, 24).press("j L");
    assert_row(&ui, "make all", &["▌", "open", "exec"]);
    ui.hides("arguments │")
        .press("k enter")
        .shows("result │ all: test")
        .shows("paused");

    ui.calls.extend(
        (2..60).map(|number| tool_call(number, "grep", &format!("needle-{number}"), Some("none"))),
    );
    ui.send(ScreenEvent::Tick);
    ui.shows("60 calls")
        .shows("result │ all: test")
        .hides("needle-59");
    assert_row(ui.press("f"), "needle-59", &["▌"]);

    ui.press("/")
        .paste("CARGO test")
        .press("enter")
        .shows("1 of 60 calls")
        .hides("needle");
    ui.press("esc")
        .shows("60 calls")
        .press("esc")
        .shows("VERDICT");
    assert_eq!(ui.selected_name(), Some("builder"));
}

#[test]
fn agents_text_in_activity_and_logs_stays_text() {
    let text = "a\x1b]0;title\x07\u{202e}z";
    let mut ui = TestScreen::showing(up(), vec![failed(announce("run").settled(0), text)]);
    ui.calls = vec![tool_call(0, text, text, Some(text))];
    for keys in ["", "L", "enter"] {
        let frame = ui.resize(160, 30).press(keys).shows("title").frame();
        let bytes = Painter::new(false)
            .paint(frame)
            .unwrap()
            .replace("\x1b[", "");
        assert!(
            !bytes.contains(|c: char| c.is_control() || c == '\u{202e}'),
            "{bytes:?}"
        );
    }
}

#[test]
fn the_legend_explains_every_state_word_in_full() {
    let mut ui = TestScreen::on_a_busy_day();
    for width in [80, 120, 160] {
        ui.resize(width, 200).press("?");
        for word in StateWord::ALL {
            ui.shows(&format!("{:13}{}", word.text(), word.meaning()));
        }
        ui.press("esc");
    }
    ui.resize(80, 24)
        .press("? tab")
        .shows("VERDICT: does the run need you?");
}

#[test]
fn an_idle_screen_full_of_young_runs_sends_under_200_bytes_a_second() {
    for (width, height, keys) in [(80, 24, ""), (120, 36, ""), (160, 48, ""), (160, 48, "3")] {
        let runs = (0..100).map(|number| announce(&format!("run-{number}")).running(number * 10));
        let mut ui = TestScreen::showing(up(), runs.collect());
        let mut painter = Painter::new(false);
        painter
            .paint(ui.resize(width, height).press(keys).frame())
            .unwrap();
        let mut bytes = 0;
        for _ in 0..30 {
            ui.now += SECOND;
            ui.send(ScreenEvent::Tick);
            bytes += painter.paint(ui.frame()).unwrap().len();
        }
        assert!(
            bytes / 30 < 200,
            "{width}x{height} {keys}: {} bytes a second",
            bytes / 30
        );
    }
}

#[test]
fn runs_under_a_dead_gateway_are_cut_off_and_their_clocks_stop() {
    let mut ui = TestScreen::showing(
        down(),
        vec![
            announce("one").running(SECOND),
            announce("two").running(SECOND),
        ],
    );
    ui.resize(160, 30)
        .shows("cut off 2 runs: one, two")
        .hides("✓")
        .hides("2 running");
    assert_row(&ui, "unstrand", &["2 cut off"]);
    assert_row(&ui, "╰ two", &["cut off"]);
    let before = ui.line_with("╰ two");
    ui.now += MINUTE;
    ui.send(ScreenEvent::Tick);
    assert_eq!(ui.line_with("╰ two"), before);
}

#[test]
fn a_restart_is_named_with_the_runs_that_it_cut_off() {
    let restarted = up()
        .booted_at(NOW - MINUTE - 500)
        .readiness(Readiness::Starting);
    let victim = failed(announce("victim").settled(MINUTE), "interrupted");
    let mut ui = TestScreen::showing(restarted, vec![victim]);
    ui.resize(120, 30)
        .shows("gateway starting")
        .shows("cut off 1 run: victim");
    assert_row(&ui, "╰ victim", &["failed", "cut off by restart"]);
    ui.press("4").hides("cut off 1 run");
    ui.press("1")
        .shows("X clears")
        .press("X")
        .hides("cut off 1 run");
}

#[test]
fn a_new_call_shows_ahead_of_its_report_unless_the_screen_is_frozen() {
    let mut ui = TestScreen::on_a_busy_day();
    let calls = |tool: &str| {
        let doing = Doing::Tool {
            name: tool.into(),
            detail: None,
        };
        let activity = Activity {
            doing: Some(doing),
            ..Activity::default()
        };
        let table = [(announce("builder").id, Ok(activity))]
            .into_iter()
            .collect();
        ScreenEvent::ActivityChanged(0, std::sync::Arc::new(table))
    };
    ui.resize(120, 36).send(calls("grep"));
    assert_row(&ui, "builder", &["grep"]);
    assert_row(&ui, "poller", &["read ×7"]);
    ui.press("f").send(calls("make"));
    assert_row(&ui, "builder", &["grep"]);
    ui.press("f");
    assert_row(&ui, "builder", &["make"]);
}
