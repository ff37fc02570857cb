//! What an earlier process has read changes no answer, and leaves no agent's text on disk.

use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::homes::SavedHome;
use crate::stores;

fn own_state(home: &SavedHome) -> PathBuf {
    home.user.home.path().join(".local/state/unstrand")
}

/// `report` comes last, because it writes the caches. With `--at` it would not.
fn answers(home: &SavedHome) -> [Value; 2] {
    let list = home.run(&["list", "--json", "--usage"]).json();
    let mut report = home.user.run(&["report", "--json"]).json();
    report["until"].take();
    [list, report]
}

fn transcripts(home: &SavedHome) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = stores::files(home.user.home.path());
    files.retain(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let with_text = |path: PathBuf| (path.clone(), fs::read(path).unwrap());
    files.into_iter().map(with_text).collect()
}

fn assert_same_without_caches(home: &SavedHome, name: &str) {
    let with_caches = answers(home);
    fs::remove_dir_all(own_state(home)).unwrap();
    assert_eq!(with_caches, answers(home), "{name}");
}

fn check_homes_of(program: &str) {
    for name in stores::home_names(program) {
        let home = SavedHome::restore(program, &name);
        let first = answers(&home);
        assert!(own_state(&home).join("cache").is_dir(), "{name}");
        assert_eq!(first, answers(&home), "{name}");
        for file in stores::files(&own_state(&home)) {
            let bytes = fs::read(&file).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                !text.contains("Do the job") && !text.contains("RESULT("),
                "{file:?}"
            );
        }

        // Each transcript loses its last third, and then grows back.
        let whole = transcripts(&home);
        for (path, text) in &whole {
            let lines = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'));
            fs::write(path, lines[..lines.len() - lines.len() / 3].concat()).unwrap();
        }
        assert_same_without_caches(&home, &name);
        for (path, text) in &whole {
            fs::write(path, text).unwrap();
        }
        assert_same_without_caches(&home, &name);
    }
}

#[test]
fn caches_change_no_answer_on_codex() {
    check_homes_of("codex");
}

#[test]
fn caches_change_no_answer_on_claude_code() {
    check_homes_of("claude-code");
}

#[test]
fn a_childs_file_that_changes_alone_changes_no_answer_either() {
    for (program, name) in [("codex", "redelivered"), ("claude-code", "exit-running")] {
        let home = SavedHome::restore(program, name);
        let id = home.truth["runs"][0]["id"].as_str().unwrap();
        let mut files = stores::files(home.user.home.path());
        files.retain(|path| path.to_str().unwrap().contains(id));
        assert!(!files.is_empty());
        for path in files {
            let text = fs::read(&path).unwrap();
            answers(&home);
            fs::remove_file(&path).unwrap();
            let list = || home.run(&["list", "--json"]).json();
            let with_caches = list();
            fs::remove_dir_all(own_state(&home)).unwrap();
            assert_eq!(with_caches, list(), "{path:?}");
            answers(&home);
            fs::write(&path, text).unwrap();
            assert_same_without_caches(&home, name);
        }
    }
}

#[test]
fn nothing_of_a_store_is_cached_if_a_project_is_excluded_or_nothing_is_recorded() {
    let home = SavedHome::restore("claude-code", "healthy-terminal");
    home.user.run(&["report", "--no-history"]).exits(0);
    assert!(!own_state(&home).join("cache").exists());
    home.user.run(&["report"]).exits(0);
    assert_eq!(stores::files(&own_state(&home).join("cache")).len(), 1);
    let config = home.user.home.path().join("config.toml");
    fs::write(&config, "exclude_projects = ['/elsewhere']").unwrap();
    home.user
        .run(&["report", "--config", config.to_str().unwrap()])
        .exits(0);
    let cached = stores::files(&own_state(&home).join("cache"));
    assert_eq!(cached, Vec::<PathBuf>::new());
}

#[test]
fn a_file_that_is_edited_in_place_is_read_again_even_if_it_keeps_its_time() {
    for (program, name, old, new) in [
        ("codex", "healthy", r#"/project""#, r#"/project-renamed""#),
        (
            "codex",
            "healthy",
            r#""input_tokens":"#,
            r#""INPUT_TOKENS":"#,
        ),
        (
            "claude-code",
            "nested",
            r#""input_tokens":"#,
            r#""INPUT_TOKENS":"#,
        ),
    ] {
        let home = SavedHome::restore(program, name);
        let before = answers(&home);
        for (path, text) in transcripts(&home) {
            let modified = path.metadata().unwrap().modified().unwrap();
            fs::write(&path, String::from_utf8(text).unwrap().replace(old, new)).unwrap();
            fs::File::open(path)
                .unwrap()
                .set_modified(modified)
                .unwrap();
        }
        assert_ne!(answers(&home), before, "{program} {new}");
        assert_same_without_caches(&home, new);
    }
}

#[test]
fn a_last_line_that_is_cut_off_gives_the_same_answer_with_a_ledger() {
    let home = SavedHome::restore("claude-code", "nested");
    answers(&home);
    for (path, text) in transcripts(&home) {
        fs::write(path, [&text[..], br#"{"type":"assis"#].concat()).unwrap();
    }
    assert_same_without_caches(&home, "nested");
}

#[test]
fn a_file_that_was_moved_away_and_back_can_still_be_cut() {
    let home = SavedHome::restore("codex", "healthy");
    let archive = home.user.home.path().join(".codex/archived_sessions");
    fs::create_dir_all(&archive).unwrap();
    answers(&home);
    let files = transcripts(&home);
    for (path, _) in &files {
        fs::rename(path, archive.join(path.file_name().unwrap())).unwrap();
    }
    answers(&home);
    for (path, text) in &files {
        let lines = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'));
        fs::write(
            archive.join(path.file_name().unwrap()),
            lines[..lines.len() / 2].concat(),
        )
        .unwrap();
    }
    assert_same_without_caches(&home, "healthy");
}

#[test]
fn an_older_copy_of_a_project_hides_nothing_whatever_its_name() {
    let home = SavedHome::restore("claude-code", "nested");
    let projects = home.user.home.path().join(".claude/projects");
    let mut files = transcripts(&home);
    files.retain(|(path, _)| path.starts_with(&projects));
    let usage = || home.user.run(&["report", "--json", "--no-history"]).json()["usage"].take();
    let whole = usage();
    // The order in which folders are listed depends on their names.
    for name in ('a'..='h').map(String::from) {
        for (path, text) in &files {
            let inside: PathBuf = path
                .strip_prefix(&projects)
                .unwrap()
                .iter()
                .skip(1)
                .collect();
            let copy = projects.join(&name).join(inside);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            let lines = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'));
            fs::write(&copy, lines[..lines.len() / 2].concat()).unwrap();
            fs::File::open(copy)
                .unwrap()
                .set_modified(UNIX_EPOCH)
                .unwrap();
        }
        assert_eq!(usage(), whole, "{name}");
    }
}

#[test]
fn a_teammate_counts_once_after_the_file_of_its_lead_is_deleted() {
    let home = SavedHome::restore("claude-code", "team-in-panes");
    let before = home.watched_input_tokens();
    assert!(before > 0);
    let mut files = transcripts(&home);
    files.retain(|(path, _)| path.to_str().unwrap().contains("595c73a5272d"));
    assert!(!files.is_empty());
    files
        .iter()
        .for_each(|(path, _)| fs::remove_file(path).unwrap());
    assert_eq!(home.watched_input_tokens(), before);
}
