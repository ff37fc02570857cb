//! Looks for each known defect in the installed code.
//!
//! A probe says "present" or "fixed" only about code that the probe recognises. Other code gives `None`.

use super::package::{BundleFile, Package};
use crate::runtimes::checkup::DefectStatus;
use DefectStatus::{Fixed, NotApplicable, Present};

const PAUSE_FUNCTION: &str = "markSubagentRunPausedAfterYield";
/// How many bytes before a call are searched for a check of the run's kind.
const GUARD_DISTANCE: usize = 300;

pub struct ProbeResult {
    pub status: DefectStatus,
    pub evidence: String,
}

fn result(status: DefectStatus, file: &BundleFile, observation: &str) -> Option<ProbeResult> {
    let evidence = format!("{}: {observation}", file.name);
    Some(ProbeResult { status, evidence })
}

fn registry(package: &Package) -> Option<BundleFile> {
    package.find_file("subagent-registry", &format!("function {PAUSE_FUNCTION}("))
}

/// The result for a release whose registry never mentions `field`.
fn if_registry_lacks(package: &Package, field: &str, observation: &str) -> Option<ProbeResult> {
    let registry = registry(package)?;
    if registry.code.contains(field) {
        return None;
    }
    result(NotApplicable, &registry, observation)
}

fn if_no_collectors(package: &Package) -> Option<ProbeResult> {
    if_registry_lacks(package, "collectorCompletion", "there are no collectors")
}

pub fn collector_yields(package: &Package) -> Option<ProbeResult> {
    if let Some(result) = if_no_collectors(package) {
        return Some(result);
    }
    let registry = registry(package)?;
    let code = &registry.code;
    let (_, from_definition) = code.split_once(&format!("function {PAUSE_FUNCTION}("))?;
    let (definition, _) = from_definition.split_once("return mutated; }")?;
    let call = format!("if ({PAUSE_FUNCTION}({{ entry,");
    let code_before_calls: Vec<&str> = code
        .match_indices(&call)
        .map(|(at, _)| &code[code.floor_char_boundary(at.saturating_sub(GUARD_DISTANCE))..at])
        .collect();
    let is_guarded = |before: &&str| before.ends_with("if (entry.collect !== true) { ");
    let is_unchecked = |before: &&str| !before.contains(".collect");
    if code_before_calls.is_empty() {
        None
    } else if code_before_calls.iter().all(is_guarded) {
        let observation = "a yield pauses a run only if it is not a collector";
        result(Fixed, &registry, observation)
    } else if !definition.contains(".collect") && code_before_calls.iter().any(is_unchecked) {
        let observation = "a yield pauses a run without asking whether it is a collector";
        result(Present, &registry, observation)
    } else {
        None
    }
}

pub fn schema_not_offered(package: &Package) -> Option<ProbeResult> {
    if let Some(result) = if_no_collectors(package) {
        return Some(result);
    }
    let tools = package.find_file("tool-resolution", "function resolveGatewayScopedTools(")?;
    if tools.code.contains("swarmOutputSchema") {
        let observation = "a CLI backend's tools are built with the collector's schema";
        result(Fixed, &tools, observation)
    } else if !tools.code.to_lowercase().contains("collector") {
        let observation = "a CLI backend's tools are built without the collector's schema";
        result(Present, &tools, observation)
    } else {
        None
    }
}

pub fn handoff_pending(package: &Package) -> Option<ProbeResult> {
    let marker = "function isGatewayAgentRunPending(";
    let delivery = package.find_file("subagent-announce-delivery", marker)?;
    let condition = "if (isGatewayAgentRunPending(directAnnounceResponse))";
    let (_, after_condition) = delivery.code.split_once(condition)?;
    let (branch, _) = after_condition.split_once("};")?;
    if branch.contains("completion_handoff_pending") {
        let observation = "a parent's unfinished turn fails the delivery";
        result(Present, &delivery, observation)
    } else if branch.contains("delivered: true") {
        let observation = "a parent's unfinished turn counts as a delivery";
        result(Fixed, &delivery, observation)
    } else {
        None
    }
}

pub fn never_woken(package: &Package) -> Option<ProbeResult> {
    if let Some(result) = if_registry_lacks(package, "requesterSettleWake", "there are no wakes") {
        return Some(result);
    }
    let marker = "function maybeWakeRequesterAfterAllChildrenSettled(";
    let wake = package.find_file("subagent-announce", marker)?;
    let fixed_condition = "|| !requesterYieldedAfterDelivery && requesterDepth >= 1)";
    let faulty_condition = "!requesterYieldedAfterDelivery || getSubagentDepthFromSessionStore(";
    if wake.code.contains(fixed_condition) {
        let observation = "a sub-agent's wake is dropped only if it has not yielded";
        result(Fixed, &wake, observation)
    } else if wake.code.contains(faulty_condition) {
        let observation = "the wake is dropped for every parent that is a sub-agent";
        result(Present, &wake, observation)
    } else {
        None
    }
}
