//! What is drawn: snapshots of each view, and no panic at any size or after any keys.

use proptest::prelude::*;

use crate::model::Run;
use crate::support::clock::{MINUTE, SECOND};
use crate::testing::*;
use crate::tui::action::SECTIONS;
use crate::tui::paint::Painter;
use crate::tui::testing::*;

const VIEWS: [(&str, &str); 11] = [
    ("runs", ""),
    ("inbox", "2 j"),
    ("waterfall", "3"),
    ("sources", "5"),
    ("detail", "enter"),
    ("transcript", "enter 4"),
    ("admit", "a"),
    ("editor", "a e"),
    ("bulk", "* r"),
    ("help", "?"),
    ("legend", "? tab"),
];

fn fleet() -> TestScreen {
    let mut ui = TestScreen::of_hosts(&["eu-1", "eu-2", "us-1", "us-2"], false);
    ui.set_runs(0, up(), vec![announce("crawler").running(MINUTE)]);
    ui.set_runs(1, up(), swarm()[..3].to_vec());
    ui.set_runs(2, down(), vec![announce("old").settled(MINUTE)]);
    ui.fail_source(2, "ssh: connection timed out", 42 * SECOND);
    ui.fail_source(3, "unstrand is not installed there", MINUTE);
    ui
}

/// Dates and times of day depend on the machine's zone, so their digits are masked.
fn snapshot(name: &str, ui: &mut TestScreen) {
    for (width, height) in [(80, 24), (160, 48)] {
        let mut text: Vec<char> = ui.resize(width, height).text().chars().collect();
        for pattern in ["0000-00-00", "00:00:00"] {
            let fits = |(seen, wanted): (&char, char)| {
                if wanted == '0' {
                    seen.is_ascii_digit()
                } else {
                    *seen == wanted
                }
            };
            for start in 0..text.len() - pattern.len() {
                if text[start..].iter().zip(pattern.chars()).all(fits) {
                    text.splice(start..start + pattern.len(), pattern.chars());
                }
            }
        }
        let text = String::from_iter(text).replace(env!("CARGO_PKG_VERSION"), "0.0.0");
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(format!("{name}-{width}x{height}"), text);
        });
    }
}

#[test]
fn each_view_looks_as_recorded() {
    for (name, keys) in VIEWS {
        snapshot(name, TestScreen::showing(up(), swarm()).press(keys));
    }
    snapshot("session", &mut super::sessions::at_work());
    snapshot("feed", TestScreen::on_a_busy_day().press("F"));
    snapshot("spans", &mut super::time_and_cost::traced_swarm());
    snapshot("fleet", &mut fleet());
    snapshot("activity", TestScreen::on_a_busy_day().press("j"));
    snapshot("log", TestScreen::on_a_busy_day().press("j L k enter"));
    let mut ui = TestScreen::showing(down(), swarm());
    snapshot("journal", ui.press("a y").finish().press("enter 4"));
}

#[test]
fn no_size_is_too_small() {
    let sides = [0, 1, 2, 3, 5, 8, 12, 19, 30];
    let mut screens = vec![
        fleet(),
        super::sessions::at_work(),
        TestScreen::of_hosts(&[""], false),
    ];
    screens.push(TestScreen::on_a_busy_day());
    screens.last_mut().unwrap().press("L k enter");
    for keys in VIEWS
        .map(|(_, keys)| keys)
        .into_iter()
        .chain(["/ x", "a y", "4", "F", "T", "V"])
    {
        screens.push(TestScreen::showing(up(), swarm()));
        screens.last_mut().unwrap().press(keys);
    }
    for ui in &mut screens {
        for (width, height) in sides
            .into_iter()
            .flat_map(|width| sides.map(|height| (width, height)))
        {
            let rows = ui.resize(width, height).text().split('\n').count();
            assert_eq!(
                rows,
                if width == 0 {
                    1
                } else {
                    usize::from(height.max(1))
                }
            );
        }
    }
}

#[test]
fn the_four_states_stay_side_by_side_on_a_narrow_screen() {
    let text = TestScreen::showing(up(), swarm()).resize(56, 20).text();
    let titles = text.lines().nth(2).unwrap();
    assert!(
        ["EXEC", "COMP", "INB", "PEN", "VERD"]
            .iter()
            .all(|title| titles.contains(title)),
        "{text}"
    );
}

#[test]
fn agents_text_never_reaches_the_terminal_as_a_command() {
    let label = Some("a\x1b]0;title\x07\u{9b}2J\u{202e}日本語\u{301}\r\nz".into());
    for (_, keys) in VIEWS {
        let mut ui = TestScreen::showing(
            up(),
            vec![Run {
                label: label.clone(),
                ..collector("c").yielded(MINUTE)
            }],
        );
        let frame = ui.press(keys).frame();
        let bytes = Painter::new(false)
            .paint(frame)
            .unwrap()
            .replace("\x1b[", "");
        assert!(
            !bytes.contains(|c: char| c.is_control() || c == '\u{202e}'),
            "{keys}: {bytes:?}"
        );
    }
}

#[test]
fn each_of_our_glyphs_has_an_ascii_form() {
    let questions = |text: &str| text.replace("\x1b[?", "").matches('?').count();
    for (_, keys) in VIEWS {
        let mut ui = TestScreen::showing(up(), swarm());
        let bytes = Painter::new(true).paint(ui.press(keys).frame()).unwrap();
        assert!(bytes.is_ascii());
        assert_eq!(questions(&bytes), questions(&ui.text()), "{keys}");
    }
}

#[test]
fn a_very_deep_tree_shows_its_depth_and_the_leaf_that_blocks() {
    let link = |depth: usize| {
        announce(&format!("n{depth}"))
            .under(&format!("n{}", depth - 1))
            .yielded(MINUTE)
    };
    let leaf = collector("leaf").under("n4999").yielded(MINUTE);
    let runs = [announce("n0").yielded(MINUTE), leaf]
        .into_iter()
        .chain((1..5000).map(link));
    let mut ui = TestScreen::showing(up(), runs.collect());
    ui.resize(160, 48)
        .shows("·5001")
        .press("g j")
        .shows("leaf  yielded");
}

fn any_key() -> impl Strategy<Value = &'static str> {
    let bound = SECTIONS
        .iter()
        .flat_map(|section| section.actions)
        .flat_map(|spec| spec.keys.split(' '));
    proptest::sample::select(bound.chain(["backspace", "語"]).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_is_pressed_only_confirm_carries_out_a_plan(
        keys in proptest::collection::vec(any_key(), 0..30), set_runs in 0..30_usize, kept in 0..8_usize, width in 0..130_u16, height in 0..40_u16
    ) {
        let mut ui = if kept % 2 == 0 { fleet() } else { TestScreen::showing(down(), swarm()) };
        ui.resize(width, height);
        for (number, key) in keys.iter().enumerate() {
            if number == set_runs {
                ui.set_runs(0, up(), swarm()[..kept].to_vec());
                ui.text();
            }
            let before = ui.jobs.len();
            ui.press(key);
            prop_assert!(ui.jobs.len() == before || *key == "y");
        }
        ui.text();
    }
}
