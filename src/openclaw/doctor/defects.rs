//! OpenClaw's known defects: whether this install has them, and on what evidence.
//!
//! A probe says "present" or "fixed" only on code that it recognises. Any other is unknown.

use serde::Serialize;

use super::package::Package;
use super::probes::{self, Presence, Verdict};
use crate::model::{Code, Report};
use crate::openclaw::release::Feature;
use Presence::{Fixed, NotApplicable, Present, Unknown};

#[derive(Debug, Serialize)]
pub struct Defect {
    /// That of the finding which it causes.
    pub code: &'static str,
    pub summary: &'static str,
    pub status: Presence,
    pub evidence: String,
    /// How many findings with this code the store has now. An upgrade heals none of them.
    pub findings: usize,
}

struct Known {
    code: Code,
    summary: &'static str,
    probe: fn(&Package) -> Option<Verdict>,
    /// What the real gateways of `TESTED` did.
    tested: [Presence; 3],
    needs_collectors: bool,
}

const TESTED: [&str; 3] = ["2026.6.1", "2026.9.2", "2026.9.6"];

const KNOWN: [Known; 4] = [
    Known {
        code: Code::CollectorYielded,
        summary: "a collector that yields is never admitted, and its parent waits forever",
        probe: probes::collector_yields,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    Known {
        code: Code::SchemaNotOffered,
        summary: "a collector on a CLI backend is not offered structured_output, and is labelled failed",
        probe: probes::schema_not_offered,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    Known {
        code: Code::HandoffPending,
        summary: "a handoff that the parent has accepted is counted as a failed delivery",
        probe: probes::handoff_pending,
        tested: [Present, Fixed, Fixed],
        needs_collectors: false,
    },
    Known {
        code: Code::NeverWoken,
        summary: "a sub-agent that yields for its own children is never woken",
        probe: probes::never_woken,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
];

/// By the package's code where there is a package, and otherwise by the release's number.
pub fn judge(
    package: Option<&Package>,
    release: Option<&str>,
    report: Option<&Report>,
) -> Vec<Defect> {
    let is_early = report.is_some_and(|report| !report.context().has(Feature::Collectors));
    let judge = |known: &Known| {
        let tested = TESTED
            .into_iter()
            .zip(known.tested)
            .find(|(tested, _)| Some(*tested) == release);
        let (status, evidence) = match (package, tested) {
            (Some(package), _) => (known.probe)(package).unwrap_or_else(|| {
                (
                    Unknown,
                    format!(
                        "the code of {} is not in a form that this unstrand knows",
                        package.release
                    ),
                )
            }),
            (None, Some((release, status))) => (
                status,
                format!("by its number alone: this is what a real {release} does"),
            ),
            _ if is_early && known.needs_collectors => (
                NotApplicable,
                "the store is of a release with no collectors or wakes".into(),
            ),
            _ => (
                Unknown,
                "no package to read, and not a release that was tested; give --package".into(),
            ),
        };
        let rows = report.into_iter().flat_map(|report| &report.rows);
        Defect {
            code: known.code.name(),
            summary: known.summary,
            status,
            evidence,
            findings: rows.filter(|row| row.code == Some(known.code)).count(),
        }
    };
    KNOWN.iter().map(judge).collect()
}
