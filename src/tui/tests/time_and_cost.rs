//! Where the time went, and what it cost.

use crate::model::activity::{CallResult, ModelCall, ToolCall};
use crate::model::{Ending, Execution, Outcome, Run};
use crate::support::clock::{MINUTE, Millis, SECOND};
use crate::testing::*;
use crate::tui::event::ScreenEvent;
use crate::tui::paint::Painter;
use crate::tui::testing::*;

const START: Millis = NOW - 5 * MINUTE;

fn ran(name: &str, from: Millis, until: Millis) -> Run {
    Run {
        created_at: START,
        execution: Execution::Ended(Ending {
            started_at: Some(START + from * SECOND),
            ended_at: START + until * SECOND,
            outcome: Outcome::Ok,
        }),
        ..collector(name).settled(MINUTE)
    }
}

/// `slow` waits 20 s for a slot, 4 s for its model and 46 s for a command.
pub fn traced_swarm() -> TestScreen {
    let mut ui = TestScreen::showing(up(), vec![ran("quick", 0, 20), ran("slow", 20, 70)]);
    ui.only_log_of = Some("slow");
    ui.model_calls = vec![ModelCall {
        start: START + 20 * SECOND,
        end: Some(START + 24 * SECOND),
        model: Some("model-5".into()),
        ..ModelCall::default()
    }];
    ui.calls = vec![ToolCall {
        at: Some(START + 24 * SECOND),
        tool: "exec".into(),
        detail: Some("sleep 46".into()),
        result: CallResult::Answered {
            at: Some(START + 70 * SECOND),
            text: String::new(),
            is_error: false,
            exit_code: Some(0),
        },
        ..ToolCall::default()
    }];
    ui.press("3 /").paste("slow").press("enter esc");
    ui
}

#[test]
fn the_waterfall_opens_a_bar_into_spans_and_sums_the_critical_path() {
    let mut ui = traced_swarm();
    ui.shows("46s in exec, 20s queued, 4.0s in the model");
    let slow = ui.line_with(" slow ");
    assert!(
        slow.contains("* 50s") && slow.contains("─▒") && slow.contains("▒▇"),
        "{slow}"
    );
    assert!(!ui.line_with(" quick ").contains('*'));
    ui.resize(120, 40).shows("46s  * exec sleep 46");
    assert!(ui.line_with("│ queued").contains("20s  ───"));
    let ascii = Painter::new(true).paint(ui.frame()).unwrap();
    assert_eq!(ascii.replace("\x1b[?", "").matches('?').count(), 1);
}

#[test]
fn the_log_has_the_calls_of_the_model() {
    let mut ui = traced_swarm();
    let text = ui.press("L").shows("ok 4.0s").text();
    assert!(text.find("model-5") < text.find("sleep 46"), "{text}");
}

#[test]
fn the_report_has_a_chart_and_lists_for_the_chosen_period() {
    let mut ui = TestScreen::showing(up(), swarm());
    ui.press("7").shows("~$4.50  50k tokens").shows("12 done");
    for text in [
        "COST BY HOUR",
        "highest $3.00",
        "█",
        "at API prices",
        "Fix the cart",
        "shop",
    ] {
        ui.shows(text);
    }
    ui.hides("\x1b").press("x").shows("Select a run first");
    ui.press("l").shows("COST BY DAY").shows("highest $4.50");
    for side in [0, 1, 3, 12, 19, 30] {
        ui.press("l").resize(side, 30).text();
        ui.resize(80, side).text();
    }
}

#[test]
fn the_span_of_a_call_that_hangs_grows_without_a_new_report() {
    let running = |name, started_at| Run {
        created_at: started_at,
        execution: Execution::Running { started_at },
        ..collector(name)
    };
    let runs = vec![running("hung", START), running("later", START + MINUTE)];
    let mut ui = TestScreen::showing(up(), runs);
    ui.only_log_of = Some("hung");
    ui.calls = vec![ToolCall {
        at: Some(START),
        tool: "exec".into(),
        ..ToolCall::default()
    }];
    ui.press("3 /").paste("hung").press("enter esc");
    ui.shows("5m00s in exec");
    ui.now += MINUTE;
    ui.send(ScreenEvent::Tick);
    ui.shows("6m00s in exec");
}
