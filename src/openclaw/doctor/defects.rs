//! OpenClaw's known defects: whether this install has them, and on what evidence.
//!
//! A probe says "present" or "fixed" only on code that it recognises. Any other is unknown.

use serde::Serialize;

use super::package::{Chunk, Package};
use crate::model::{Code, Report, Row};
use crate::openclaw::release::Feature;
use Presence::{Fixed, NotApplicable, Present, Unknown};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Presence {
    Present,
    Fixed,
    /// The release lacks the feature that has the defect.
    NotApplicable,
    Unknown,
}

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

#[derive(Debug, Serialize)]
pub struct Workaround {
    pub workaround: &'static str,
    /// `keep`, `drop` or `not-applicable`.
    pub advice: &'static str,
    pub why: String,
}

type Verdict = (Presence, String);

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
        probe: collector_yields,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    Known {
        code: Code::SchemaNotOffered,
        summary: "a collector on a CLI backend is not offered structured_output, and is labelled failed",
        probe: schema_not_offered,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
    Known {
        code: Code::HandoffPending,
        summary: "a handoff that the parent has accepted is counted as a failed delivery",
        probe: handoff_pending,
        tested: [Present, Fixed, Fixed],
        needs_collectors: false,
    },
    Known {
        code: Code::NeverWoken,
        summary: "a sub-agent that yields for its own children is never woken",
        probe: never_woken,
        tested: [NotApplicable, Present, Fixed],
        needs_collectors: true,
    },
];

impl Presence {
    pub fn word(self) -> &'static str {
        match self {
            Present => "present",
            Fixed => "fixed",
            NotApplicable => "n/a",
            Unknown => "unknown",
        }
    }
}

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

pub fn workarounds(defects: &[Defect], report: Option<&Report>) -> Vec<Workaround> {
    let advise = |workaround, code: Code| {
        let defect = defects.iter().find(|defect| defect.code == code.name());
        let status = defect.map_or(Unknown, |defect| defect.status);
        let (advice, why) = match status {
            Fixed => ("drop", format!("{} is fixed", code.name())),
            NotApplicable => ("not-applicable", "this release has no collectors".into()),
            Present | Unknown => ("keep", format!("{} is {}", code.name(), status.word())),
        };
        Workaround {
            workaround,
            advice,
            why,
        }
    };
    let mut deadline = advise(
        "give every wait loop its own deadline",
        Code::CollectorYielded,
    );
    let is_stranded = |row: &Row| row.run.lacks_record() && row.code.is_some();
    let doubt = match report {
        Some(report) => report
            .rows
            .iter()
            .any(is_stranded)
            .then_some("collectors in this store are stranded"),
        None => Some("this store cannot be checked for stranded collectors"),
    };
    if let Some(doubt) = doubt.filter(|_| deadline.advice == "drop") {
        deadline.advice = "keep";
        deadline.why += &format!(", but {doubt}; drop it once `unstrand audit` shows none");
    }
    vec![
        advise("never pass outputSchema", Code::SchemaNotOffered),
        advise(
            "tell every collector not to call sessions_yield",
            Code::CollectorYielded,
        ),
        deadline,
    ]
}

const PAUSE: &str = "markSubagentRunPausedAfterYield";

fn registry(package: &Package) -> Option<Chunk> {
    package.chunk("subagent-registry", &format!("function {PAUSE}("))
}

fn found(status: Presence, chunk: &Chunk, what: &str) -> Option<Verdict> {
    Some((status, format!("{}: {what}", chunk.name)))
}

/// The verdict for a release whose registry has never heard of `feature`.
fn lacks(package: &Package, feature: &str, what: &str) -> Option<Verdict> {
    let registry = registry(package).filter(|registry| !registry.code.contains(feature))?;
    found(NotApplicable, &registry, what)
}

fn collector_yields(package: &Package) -> Option<Verdict> {
    lacks(package, "collectorCompletion", "there are no collectors").or_else(|| {
        let registry = registry(package)?;
        let code = &registry.code;
        let (_, pause) = code.split_once(&format!("function {PAUSE}("))?;
        let pause_looks = pause
            .split_once("return mutated; }")?
            .0
            .contains(".collect");
        let call = format!("if ({PAUSE}({{ entry,");
        let callers: Vec<&str> = code
            .match_indices(&call)
            .map(|(at, _)| &code[..at])
            .collect();
        let guarded = |before: &&str| before.ends_with("if (entry.collect !== true) { ");
        let blind = |before: &&str| {
            !before[before.floor_char_boundary(before.len().saturating_sub(300))..]
                .contains(".collect")
        };
        match callers.is_empty() {
            false if callers.iter().all(guarded) => found(
                Fixed,
                &registry,
                "a yield pauses a run only if it is no collector",
            ),
            false if !pause_looks && callers.iter().any(blind) => found(
                Present,
                &registry,
                "a yield pauses a run without asking whether it is a collector",
            ),
            _ => None,
        }
    })
}

fn schema_not_offered(package: &Package) -> Option<Verdict> {
    lacks(package, "collectorCompletion", "there are no collectors").or_else(|| {
        let tools = package.chunk("tool-resolution", "function resolveGatewayScopedTools(")?;
        match (
            tools.code.contains("swarmOutputSchema"),
            tools.code.contains("ollector"),
        ) {
            (true, _) => found(
                Fixed,
                &tools,
                "a CLI backend's tools are built with the collector's schema",
            ),
            (false, false) => found(
                Present,
                &tools,
                "a CLI backend's tools are built without the collector's schema",
            ),
            (false, true) => None,
        }
    })
}

fn handoff_pending(package: &Package) -> Option<Verdict> {
    let delivery = package.chunk(
        "subagent-announce-delivery",
        "function isGatewayAgentRunPending(",
    )?;
    let (_, answer) = delivery
        .code
        .split_once("if (isGatewayAgentRunPending(directAnnounceResponse))")?;
    let (answer, _) = answer.split_once("};")?;
    if answer.contains("completion_handoff_pending") {
        found(
            Present,
            &delivery,
            "a parent's unfinished turn fails the delivery",
        )
    } else if answer.contains("delivered: true") {
        found(
            Fixed,
            &delivery,
            "a parent's unfinished turn counts as a delivery",
        )
    } else {
        None
    }
}

fn never_woken(package: &Package) -> Option<Verdict> {
    lacks(package, "requesterSettleWake", "there are no settle wakes").or_else(|| {
        let landmark = "function maybeWakeRequesterAfterAllChildrenSettled(";
        let wake = package.chunk("subagent-announce", landmark)?;
        if wake
            .code
            .contains("|| !requesterYieldedAfterDelivery && requesterDepth >= 1)")
        {
            found(
                Fixed,
                &wake,
                "a sub-agent's wake is dropped only if it has not yielded",
            )
        } else if wake
            .code
            .contains("!requesterYieldedAfterDelivery || getSubagentDepthFromSessionStore(")
        {
            found(
                Present,
                &wake,
                "the wake is dropped for every requester that is a sub-agent",
            )
        } else {
            None
        }
    })
}
