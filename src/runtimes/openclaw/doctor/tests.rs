//! These tests make up their packages. `tests/real` has the real ones.

use std::fs;

use super::*;
use crate::runtimes::checkup::DefectStatus::{Fixed, NotApplicable, Present, Unknown};
use crate::runtimes::checkup::WorkaroundAdvice::{Drop, Keep};
use crate::runtimes::checkup::{CheckStatus, Defect, DefectStatus};
use crate::support::files;
use crate::support::home::Home;

const PAUSE: &str = "function markSubagentRunPausedAfterYield(p) { return mutated; }";
const CALL: &str = "if (markSubagentRunPausedAfterYield({\n\tentry, endedAt })) save();";

fn package(dir: &Path, registry: &str) -> Package {
    let manifest = br#"{"name": "openclaw", "version": "2026.9.2"}"#;
    files::write_private(&dir.join("package.json"), manifest).unwrap();
    files::write_private(
        &dir.join("dist/subagent-registry-x.js"),
        registry.as_bytes(),
    )
    .unwrap();
    Package::at(dir).unwrap()
}

fn statuses(defects: &[Defect]) -> Vec<DefectStatus> {
    defects.iter().map(|defect| defect.status).collect()
}

#[test]
fn a_package_is_judged_by_its_code_and_not_by_its_number() {
    let guarded = format!("if (entry.collect !== true) {{\n{CALL} }}");
    for (registry, expected) in [
        (format!("{PAUSE} collectorCompletion {CALL}"), Present),
        (format!("{PAUSE} collectorCompletion {guarded}"), Fixed),
        (
            format!("{PAUSE} collectorCompletion {CALL} {guarded}"),
            Present,
        ),
        (
            format!("{PAUSE} collectorCompletion if (!entry.collect) {CALL}"),
            Unknown,
        ),
        (format!("{PAUSE} collectorCompletion"), Unknown),
        (format!("{PAUSE} {CALL}"), NotApplicable),
        ("rewritten".into(), Unknown),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let defects = defects::judge(
            Some(&package(dir.path(), &registry)),
            Some("2026.9.2"),
            None,
        );
        assert_eq!(defects[0].status, expected, "{registry}");
    }
}

#[test]
fn with_no_package_only_a_tested_release_is_judged() {
    let judge = |release| defects::judge(None, Some(release), None);
    assert_eq!(
        statuses(&judge("2026.9.2")),
        [Present, Present, Fixed, Present]
    );
    assert_eq!(statuses(&judge("2027.1.1")), [Unknown; 4]);
    for (release, advice) in [("2026.9.2", Keep), ("2027.1.1", Keep), ("2026.9.6", Drop)] {
        let workarounds = workarounds::advise(
            &judge(release),
            Some(&model::judge(Default::default(), &OpenClawRuntime, 0)),
        );
        assert_eq!(
            workarounds
                .iter()
                .map(|workaround| workaround.advice)
                .collect::<Vec<_>>(),
            [advice; 3]
        );
    }
}

#[test]
fn the_deadline_stays_while_an_inherited_collector_is_stranded() {
    use crate::testing::{NOW, collector};
    let runs = vec![collector("c").yielded(60_000).into()];
    let snapshot = crate::model::Snapshot {
        runs,
        ..Default::default()
    };
    let report = model::judge(snapshot.into(), &OpenClawRuntime, NOW);
    let defects = defects::judge(None, Some("2026.9.6"), Some(&report));
    assert_eq!((defects[0].status, defects[0].findings), (Fixed, 1));
    assert_eq!(workarounds::advise(&defects, None)[2].advice, Keep);
    let workarounds = workarounds::advise(&defects, Some(&report));
    assert_eq!(
        workarounds
            .iter()
            .map(|workaround| workaround.advice)
            .collect::<Vec<_>>(),
        [Drop, Drop, Keep]
    );
}

#[test]
fn the_gateways_own_package_is_found_and_a_corrupt_store_is_a_fault() {
    let root = tempfile::tempdir().unwrap();
    let installed = package(&root.path().join("my apps/openclaw"), "");
    let state_dir = root.path().join("state-dir");
    let shim = format!(
        "#!/bin/sh\nexec /bin/node '{}/openclaw.mjs' \"$@\"\n",
        installed.dir.display()
    );
    files::write_private(&state_dir.join("tmp/agent-cli/openclaw"), shim.as_bytes()).unwrap();
    fs::create_dir(state_dir.join("state")).unwrap();
    fs::write(state_dir.join("state/openclaw.sqlite"), [7; 4096]).unwrap();

    let home = Home::under(root.path());
    let checkup = super::checkup(
        &state_dir,
        &CheckupOptions {
            report: None,
            home: &home,
            at: 0,
            read_only: false,
            allow_untested: false,
            package: None,
        },
    )
    .unwrap();
    assert_eq!(
        checkup.package.as_ref().unwrap()["dir"],
        json!(installed.dir)
    );
    assert!(!checkup.readable && !checkup.is_clear());
    assert_eq!(
        (checkup.checks[0].name, checkup.checks[0].status),
        ("store", CheckStatus::Fault)
    );
    assert!(
        checkup.checks[0].detail.contains("not a database"),
        "{checkup:?}"
    );
}

#[test]
fn a_handoff_is_fixed_only_where_the_fix_is_seen() {
    for (answer, expected) in [
        (
            r#"delivered: false, reason: "completion_handoff_pending""#,
            Present,
        ),
        ("delivered: true", Fixed),
        (r#"delivered: false, reason: "reworded""#, Unknown),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let package = package(dir.path(), "");
        let code = format!(
            "function isGatewayAgentRunPending() {{}} if (isGatewayAgentRunPending(directAnnounceResponse)) return {{ {answer} }};"
        );
        fs::write(dir.path().join("dist/subagent-announce-delivery.js"), code).unwrap();
        assert_eq!(
            defects::judge(Some(&package), None, None)[2].status,
            expected
        );
    }
}
