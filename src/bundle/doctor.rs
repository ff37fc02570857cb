//! The part of `doctor`'s report that a bundle may hold.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::pseudonyms::Pseudonyms;
use crate::model::Report;
use crate::runtimes;
use crate::runtimes::checkup::CheckupOptions;
use crate::source::Address;
use crate::support::home::Home;

/// Nothing logs in. The sentences name paths, so they are kept only with `--include-text`.
pub fn report(
    address: &Address,
    home: &Home,
    report: &Arc<Report>,
    names: &mut Pseudonyms,
) -> Result<Value> {
    let options = CheckupOptions {
        home,
        report: Some(Arc::clone(report)),
        at: report.at,
        read_only: true,
        allow_untested: false,
        package: None,
    };
    let checkup = runtimes::checkup(address, &options)?;
    let release = checkup
        .release
        .as_deref()
        .map(|release| names.release(release));
    let mut sentence = |text: &str| names.keeps_text().then(|| names.text(text));
    let mut checks = Vec::new();
    for check in &checkup.checks {
        let detail = sentence(&check.detail);
        checks.push(json!({"name": check.name, "status": check.status, "detail": detail}));
    }
    let mut defects = Vec::new();
    for defect in &checkup.defects {
        defects.push(json!({
            "code": defect.code,
            "summary": defect.summary,
            "status": defect.status,
            "findings": defect.findings,
            "evidence": sentence(&defect.evidence),
        }));
    }
    Ok(json!({"release": release, "checks": checks, "defects": defects}))
}
