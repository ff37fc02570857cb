//! OpenClaw's known defects: whether this install has them, and on what evidence.

use super::package::Package;
use super::probes::{self, ProbeResult};
use crate::model::{Code, Report};
use crate::runtimes::checkup::{Defect, DefectStatus};
use crate::runtimes::openclaw::release::Feature;
use DefectStatus::{Fixed, NotApplicable, Present, Unknown};

struct KnownDefect {
    code: Code,
    summary: &'static str,
    probe: fn(&Package) -> Option<ProbeResult>,
    /// What the real gateways of `TESTED_RELEASES` did.
    tested: [DefectStatus; 3],
    needs_collectors: bool,
}

const TESTED_RELEASES: [&str; 3] = ["2026.6.1", "2026.9.2", "2026.9.6"];

const KNOWN_DEFECTS: [KnownDefect; 4] = [
    KnownDefect {
        code: Code::CollectorYielded,
        summary: "a collector that yields is never admitted, and its parent waits forever",
        probe: probes::collector_yields,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    KnownDefect {
        code: Code::SchemaNotOffered,
        summary: "a collector on a CLI backend is not offered structured_output, and is labelled failed",
        probe: probes::schema_not_offered,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    KnownDefect {
        code: Code::HandoffPending,
        summary: "a handoff that the parent has accepted is counted as a failed delivery",
        probe: probes::handoff_pending,
        tested: [Present, Fixed, Fixed],
        needs_collectors: false,
    },
    KnownDefect {
        code: Code::NeverWoken,
        summary: "a sub-agent that yields for its own children is never woken",
        probe: probes::never_woken,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
];

/// Judges by the package's code if there is a package, and otherwise by the release's number.
pub fn judge(
    package: Option<&Package>,
    release: Option<&str>,
    report: Option<&Report>,
) -> Vec<Defect> {
    let judge = |known: &KnownDefect| {
        let ProbeResult { status, evidence } = match package {
            Some(package) => by_code(known, package),
            None => without_package(known, release, report),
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
    KNOWN_DEFECTS.iter().map(judge).collect()
}

fn by_code(known: &KnownDefect, package: &Package) -> ProbeResult {
    (known.probe)(package).unwrap_or_else(|| ProbeResult {
        status: Unknown,
        evidence: format!(
            "the code of {} is not in a form that this unstrand knows",
            package.release
        ),
    })
}

fn without_package(
    known: &KnownDefect,
    release: Option<&str>,
    report: Option<&Report>,
) -> ProbeResult {
    let mut tested = TESTED_RELEASES.into_iter().zip(known.tested);
    if let Some((release, status)) = tested.find(|(tested, _)| Some(*tested) == release) {
        let evidence = format!("by its number alone: this is what a real {release} does");
        return ProbeResult { status, evidence };
    }
    let lacks_collectors = report.is_some_and(|report| !report.context().has(Feature::Collectors));
    if lacks_collectors && known.needs_collectors {
        return ProbeResult {
            status: NotApplicable,
            evidence: "the store is of a release with no collectors or wakes".into(),
        };
    }
    ProbeResult {
        status: Unknown,
        evidence: "no package to read, and not a release that was tested; give --package".into(),
    }
}
