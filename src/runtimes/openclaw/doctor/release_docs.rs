//! Keeps the manual in agreement with the release table. `UPDATE_DOCS=1` rewrites the manual.

use std::fs;

use strum::{EnumMessage, IntoEnumIterator};

use crate::runtimes::openclaw::release::{Feature, RELEASES};

/// Compares the text between `<!-- NAME -->` and `<!-- end -->` in a file.
fn assert_block(file: &str, name: &str, expected: &str) {
    let text = fs::read_to_string(file).unwrap();
    let start = format!("<!-- {name} -->\n");
    let (before, rest) = text.split_once(&start).expect("the block is missing");
    let (found, after) = rest.split_once("<!-- end -->").unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(
            file,
            format!("{before}{start}{expected}<!-- end -->{after}"),
        )
        .unwrap();
    } else {
        assert_eq!(found, expected, "run this with UPDATE_DOCS=1");
    }
}

fn names(features: &[Feature]) -> String {
    let name = |feature| format!("`{}`", <&str>::from(feature));
    features.iter().map(name).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_page_of_proofs_has_every_row_and_every_feature() {
    let mut rows = "| Releases | From schema | Evidence | Gains | Loses |\n".to_owned();
    rows += "|---|---|---|---|---|\n";
    for row in RELEASES {
        rows += &format!("| {} | {} | {} ", row.name(), row.schema, row.evidence());
        rows += &format!("| {} | {} |\n", names(row.gains), names(row.loses));
    }
    assert_block("docs/proven.md", "releases", &rows);

    let mut features = "| Feature | Means |\n|---|---|\n".to_owned();
    let in_no_row = [Feature::UntestedEdits, Feature::SteerToolForbidden];
    for feature in Feature::iter().filter(|feature| !in_no_row.contains(feature)) {
        let meaning = feature.get_documentation().unwrap().trim();
        features += &format!(
            "| {} | {} |\n",
            names(&[feature]),
            meaning.replace('\n', " ")
        );
    }
    assert_block("docs/proven.md", "features", &features);
}

#[test]
fn the_readme_says_what_is_read_and_what_is_proven() {
    let oldest = RELEASES[0].first;
    let newest = RELEASES.last().unwrap().last;
    let proven: Vec<&str> = RELEASES
        .iter()
        .flat_map(|row| row.proven_on)
        .copied()
        .collect();
    let mut text = format!(
        "It reads OpenClaw {oldest} to {newest}, and is tested against real gateways of {}.\n",
        proven.join(", ")
    );
    let after_last_proven = RELEASES.iter().rposition(|row| row.is_proven()).unwrap() + 1;
    if let Some(row) = RELEASES.get(after_last_proven) {
        text += &format!(
            "Releases from {} on were only read in OpenClaw's source, so an edit there needs `--allow-untested`.\n",
            row.first
        );
    }
    assert_block("README.md", "releases", &text);
}

#[test]
fn the_rows_are_in_order_and_claim_only_what_the_tests_have() {
    assert!(RELEASES.is_sorted_by(|earlier, later| earlier.schema < later.schema));
    let lock_tests = fs::read_to_string("tests/real/test_gateway_locks.py").unwrap();
    let stores = fs::read_to_string("tests/stores/verdicts.toml").unwrap();
    for row in RELEASES {
        for release in row.proven_on {
            assert!(lock_tests.contains(&format!("\"{release}\"")), "{release}");
        }
        for release in row.captured_from {
            assert!(stores.contains(&format!("[\"{release}-")), "{release}");
        }
    }
}
