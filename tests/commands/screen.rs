//! The monitor, driven by keys in a terminal.

use std::fs;

use rustix::process::Signal;

use crate::user::User;

fn configure(user: &User, config: &str) {
    let folder = user.home.path().join(".config/unstrand");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("config.toml"), config).unwrap();
}

#[test]
fn a_collector_is_admitted_with_an_edited_answer_and_that_is_undone() {
    let user = User::new();
    let before = user.rows();
    let mut screen = user.open(&[]);
    screen
        .shows("nothing resumes a collector")
        .press("a")
        .shows("[y] Admit");
    screen
        .press("e\x15Fixed by hand\r")
        .shows("given by the operator");
    assert_eq!(user.rows(), before, "nothing changes before y");

    screen
        .press("y")
        .shows(" Close ")
        .press("\r")
        .shows("storage-review: admitted, parent not yet told");
    user.run(&["show", "storage-review", "--result"])
        .says("Fixed by hand");
    screen
        .press("u")
        .shows("[y] Undo")
        .press("y")
        .shows(" Close ")
        .press("\r")
        .shows("undone");
    assert_eq!(user.rows(), before);
}

#[test]
fn one_confirmation_frees_every_stranded_run() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen
        .shows("STRANDED")
        .press("*r")
        .shows("[y] Remedy")
        .press("y")
        .shows(" Close ");
    // With the gateway down, no parent can be told an admitted answer yet.
    let mut left = user.findings();
    left.retain(|it| it["verdict"] == "stranded");
    assert!(
        left.iter().all(|it| it["code"] == "parent-not-told"),
        "{left:?}"
    );
    assert_eq!(user.journal().len(), 1);
}

#[test]
fn the_demo_needs_no_openclaw_and_leaves_no_files() {
    let user = User::without_openclaw();
    let mut screen = user.open(&["demo"]);
    screen
        .shows("collector-yielded")
        .press("A")
        .shows("acknowledged");
    screen
        .press("x")
        .shows("[y] Kill")
        .press("y")
        .shows("✓ done")
        .shows(" Close ")
        .press("\rq")
        .exits(0);
    let left = fs::read_dir(user.home.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| name != ".local").count(), 0);
    assert!(
        !user
            .home
            .path()
            .join(".local/state/unstrand/acks.json")
            .exists()
    );
}

#[test]
fn a_commit_reaches_the_screen_and_a_vanished_store_is_stale() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen.shows("api-review");
    user.rewrite(
        "api-review",
        "json_set(payload_json, '$.label', 'new' || char(27) || ']0;name' || char(7))",
    );
    assert!(!screen.shows("]0;name").has_written("\x1b]0;"));

    let away = user.home.path().join("away");
    fs::rename(user.state_dir(), &away).unwrap();
    screen.shows("STALE").shows("storage-review");
    fs::rename(&away, user.state_dir()).unwrap();
    screen.shows("fresh");
}

#[test]
fn acknowledgements_are_shared_with_the_command_line() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen.shows("collector-yielded");
    user.run(&["snooze", "storage-review"]).exits(0);
    screen
        .shows("snoozed")
        .press("A")
        .until("the snooze to be lifted", |screen| {
            !screen.text().contains("snoozed")
        });
    screen.press("A").shows("acknowledged");
    user.open(&[]).shows("acknowledged");
}

#[test]
fn every_exit_restores_the_terminal() {
    let user = User::new();
    for way in [
        Ok("q"),
        Ok("a\x03"),
        Err(Signal::TERM),
        Err(Signal::INT),
        Err(Signal::HUP),
    ] {
        let mut screen = user.open(&[]);
        assert!(screen.shows("STRANDED").is_raw() && screen.parser.screen().alternate_screen());
        match way {
            Ok(keys) => screen.press(keys),
            Err(signal) => screen.signal(signal),
        };
        screen.exits(0).until("the shell's screen", |screen| {
            !screen.parser.screen().alternate_screen()
        });
        assert!(
            !screen.is_raw()
                && !screen.parser.screen().hide_cursor()
                && !screen.parser.screen().bracketed_paste()
        );
    }
}

#[test]
fn it_ends_on_a_hangup_whether_or_not_the_signal_comes() {
    let user = User::new();
    for signalled in [true, false] {
        let mut screen = user.open_with(&[], |command| command.set_controlling_tty(signalled));
        screen.shows("STRANDED").hang_up().exits(0);
    }
}

#[test]
fn a_remedy_that_has_begun_finishes_after_a_hangup() {
    let user = User::new();
    user.multiply("storage-review", 110, "'agent:main:bulk'");
    let mut screen = user.open(&[]);
    screen
        .shows("STRANDED")
        .press("/storage-review-\r*x")
        .shows("[y] Kill")
        .press("y");
    screen
        .until("the remedy to begin", |screen| {
            !screen.text().contains("[y]")
        })
        .hang_up()
        .exits(0);
    let results = user.journal()[0]["results"].as_array().unwrap().clone();
    assert_eq!(
        results
            .iter()
            .filter(|result| result["status"] == "done")
            .count(),
        110
    );
}

#[test]
fn it_follows_the_size_of_the_terminal() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen
        .shows("STRANDED")
        .resize(160, 48)
        .shows("PENDING DESCENDANTS")
        .resize(3, 2);
    // A key and a resize that arrive together must both count.
    screen.signal(Signal::STOP).press("j").resize(100, 30);
    screen.signal(Signal::CONT).shows("╭ api-review");
    screen
        .resize(80, 24)
        .until("the footer on the last row", |screen| {
            screen.text().ends_with("q quit")
        });
}

#[test]
fn colours_and_glyphs_fit_the_terminal() {
    let user = User::new();
    let written = |args: &[&str], variable: &str, value: &str| {
        let mut screen = user.open_with(args, |command| command.env(variable, value));
        String::from_utf8_lossy(&screen.shows("q quit").shows("NO RECORD").written).into_owned()
    };
    let depths = |text: String| ["\x1b[38;2;", "\x1b[38;5;"].map(|code| text.contains(code));
    let dark = ["--theme", "dark"];
    assert_eq!(
        depths(written(&dark, "COLORTERM", "truecolor")),
        [true, false]
    );
    assert_eq!(
        depths(written(&dark, "TERM", "tmux-256color")),
        [false, true]
    );
    assert_eq!(depths(written(&dark, "TERM", "linux")), [false, false]);
    assert!(written(&["--ascii"], "TERM", "vt100").is_ascii());

    let colourless = written(&[], "NO_COLOR", "1");
    assert!(colourless.contains("\x1b[7m"), "the cursor is still seen");
    assert!(!(31..=36).any(|code| colourless.contains(&format!("\x1b[{code}m"))));
}

#[test]
fn copy_goes_through_the_terminal() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen
        .shows("collector-yielded")
        .press("C")
        .shows("Copied unstrand admit");
    assert!(screen.has_written("\x1b]52;c;dW5zdHJhbmQgYWRt"));
}

#[test]
fn the_manuals_settings_work() {
    let user = User::new();
    let manual = fs::read_to_string("docs/themes.md").unwrap();
    let samples: Vec<_> = manual
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    let [defaults, theme, keys] = samples[..] else {
        panic!("{samples:?}")
    };
    configure(&user, defaults);
    let path = user.home.path().join("mine.toml");
    fs::write(&path, theme).unwrap();
    assert!(
        user.open(&["--theme", path.to_str().unwrap()])
            .shows("NO RECORD")
            .shows("x kill")
            .has_written("\x1b[48;5;237m")
    );
    configure(&user, keys);
    user.open(&[])
        .shows("NO RECORD")
        .shows("X kill")
        .press("X")
        .shows("[y] Kill");
}

#[test]
fn a_start_up_error_is_printed_on_the_shells_screen() {
    let user = User::new();
    user.open(&["--theme", "neon"])
        .exits(2)
        .shows("no theme \"neon\"");
    configure(&user, "[screen.keys]\nkill = 'j'");
    user.open(&[]).exits(2).shows("bound to both");
    configure(&user, "");
    fs::write(
        user.database(),
        "not a database, but long enough to be taken for the start of one",
    )
    .unwrap();
    let mut screen = user.open(&[]);
    screen
        .exits(2)
        .until("the cause", |screen| screen.has_written("not a database"));
    assert!(!screen.parser.screen().alternate_screen() && !screen.has_written("0 runs"));
}

#[test]
fn a_y_that_arrives_with_the_key_that_opens_a_dialog_confirms_nothing() {
    let user = User::new();
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    let killed = user.rows();
    let mut screen = user.open(&[]);
    screen.shows("STRANDED").press("4").shows("kill api-review");
    screen
        .press("uy")
        .shows("[y] Undo")
        .press("n1")
        .shows("VERDICT")
        .press("q")
        .exits(0);
    assert_eq!(user.rows(), killed);
}

#[test]
fn the_demo_shows_live_work_a_loop_a_failure_groups_and_costs() {
    let user = User::without_openclaw();
    let mut screen = user.open(&["demo"]);
    screen.shows("STRANDED").resize(120, 90);
    for text in [
        "web_fetch ×",
        "looping",
        "exec",
        "1 failed",
        "the model answer",
        "group review",
        "$0.",
        "codex shop",
        "claude-code billing",
        "~$",
        "tok/min",
    ] {
        screen.shows(text);
    }
    assert!(!screen.text().contains("cut off"));
    screen
        .press("/watch-build\rL")
        .shows("following")
        .shows("→ 404: this build does not exist")
        .press("/404\r\r")
        .shows("result │ 404: this build does not exist");
    screen.press("qq").exits(0);
}

#[test]
fn the_monitor_records_an_incident_with_its_remedy_and_reason() {
    let user = User::new();
    let mut screen = user.open(&[]);
    screen
        .shows("collector-yielded")
        .resize(140, 40)
        .press("x")
        .shows("[y] Kill");
    screen
        .press("wticket 4711\r")
        .shows("Reason     ticket 4711")
        .press("y")
        .shows(" Close ");
    screen.press("\r6").shows("kill by").press("1q").exits(0);
    assert_eq!(user.journal()[0]["reason"], "ticket 4711");
    let history = user.run(&["history", "--json"]).json();
    let incidents = history["incidents"].as_array().unwrap();
    let killed = incidents
        .iter()
        .find(|incident| incident["label"] == "storage-review");
    assert_eq!(killed.unwrap()["resolvedBy"], "kill");
}

#[test]
fn the_bell_comes_with_a_desktop_notification() {
    let user = User::new();
    user.run(&["kill", "api-review", "--yes"]).exits(0);
    user.run(&["kill", "storage-review", "--yes"]).exits(0);
    let mut screen = user.open(&["--bell"]);
    screen.shows("STRANDED");
    user.run(&["undo", "--yes"]).exits(0);
    screen.until("the notification", |screen| {
        screen.has_written("\x07\x1b]9;unstrand: Newly stranded: storage-review\x07")
    });
}

#[test]
fn the_demos_scripted_sessions_show_their_work_and_take_no_remedy() {
    let user = User::without_openclaw();
    let mut screen = user.open(&["demo"]);
    screen.shows("STRANDED").resize(160, 48).press("/speed\r");
    for text in ["╭ Speed up search", "gpt-5", "37%", "shop on fast-search"] {
        screen.shows(text);
    }
    assert!(!screen.text().contains("x kill"));
    screen.press("M").shows("can only be watched");
    screen.press("Y").shows("Copied codex resume");
    screen.press("L").shows("pytest -q").press("qq").exits(0);
}

#[test]
fn in_the_demo_an_admit_frees_its_run_and_the_report_has_every_runtime() {
    let user = User::without_openclaw();
    let mut screen = user.open(&["demo"]);
    screen.shows("6 STRANDED").press("/storage\ra");
    screen.shows("[y] Admit").press("y").shows(" Close ");
    screen.press("\r").shows("4 STRANDED");
    screen.press("7").shows("COST BY HOUR");
    screen.shows("claude-code").shows("codex").shows("openclaw");
    screen.press("q").exits(0);
}
