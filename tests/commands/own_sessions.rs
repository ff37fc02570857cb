//! People's own sessions reach an alert or an automatic remedy only if their runtime is named.

use serde_json::Value;

use crate::homes::SavedHome;
use crate::user::Done;

const STRANDED_HOMES: [(&str, &str); 2] = [("codex", "never-woken"), ("hermes", "pending")];

/// One look, with this config. The alert command prints each alert on standard error.
fn look(home: &SavedHome, config: &str, flags: &[&str]) -> Done {
    let path = home.user.home.path().join("config.toml");
    std::fs::write(&path, config).unwrap();
    let args = [
        "watch",
        "--once",
        "--exec",
        "cat",
        "--config",
        path.to_str().unwrap(),
    ];
    home.run(&[&args, flags].concat()).exits(0)
}

fn alert(done: &Done) -> Option<Value> {
    let line = done.err.lines().find(|line| line.starts_with('{'))?;
    Some(serde_json::from_str(line).unwrap())
}

#[test]
fn an_alert_is_sent_only_for_a_runtime_that_the_watchdog_was_given() {
    for (runtime, name) in STRANDED_HOMES {
        let home = SavedHome::restore(runtime, name);
        let named = format!("runtimes = ['{runtime}']");
        for config in ["", &named] {
            let done = look(&home, config, &[]);
            assert_eq!(alert(&done), None);
            done.says(&format!("--runtime {runtime}"))
                .says("already open");
        }
        assert!(alert(&look(&home, &format!("[watch]\n{named}"), &[])).is_some());

        let summary = |flags: &[&str]| {
            let done = look(&home, "", &[&["--runtime", runtime], flags].concat());
            alert(&done).unwrap()["findings"][0]["summary"].take()
        };
        let audit = home.run(&["audit", "--json"]).json();
        let mut findings = audit["findings"].as_array().unwrap().iter();
        let (plain, quoting) = (summary(&[]), summary(&["--include-text"]));
        assert!(
            findings
                .clone()
                .any(|finding| finding["summary"] == quoting)
        );
        assert!(findings.all(|finding| finding["summary"] != plain));
    }
}

#[test]
fn an_automatic_remedy_reaches_only_a_runtime_that_its_own_section_names() {
    for (runtime, name) in STRANDED_HOMES {
        let home = SavedHome::restore(runtime, name);
        let (_, code) = home.findings().remove(0);
        let flags = [
            "--runtime",
            runtime,
            "--auto",
            &code,
            "--auto-min-age",
            "0",
            "--dry-run",
        ];
        let is_planned = |config: &str| look(&home, config, &flags).out.contains("remedy-skipped");
        assert!(!is_planned(&format!("[watch]\nruntimes = ['{runtime}']")));
        assert!(is_planned(&format!(
            "[watch.auto]\nruntimes = ['{runtime}']"
        )));
    }
}
