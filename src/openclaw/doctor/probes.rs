//! Looks for each known defect in the installed code.

use serde::Serialize;

use super::package::{Chunk, Package};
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

pub type Verdict = (Presence, String);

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

pub fn collector_yields(package: &Package) -> Option<Verdict> {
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

pub fn schema_not_offered(package: &Package) -> Option<Verdict> {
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

pub fn handoff_pending(package: &Package) -> Option<Verdict> {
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

pub fn never_woken(package: &Package) -> Option<Verdict> {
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
