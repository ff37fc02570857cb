//! The one event that reports the findings that are already open when sources are first read.

use std::collections::BTreeMap;

use super::event::{self, AlertKind, Event, EventFinding, EventId};
use crate::model::{Gateway, Report, Verdict};
use crate::monitor::Watched;
use crate::present::json;
use crate::support::clock::Millis;
use crate::support::text::count;

/// It lists the findings that are at least as bad as `least`. `has_alerting_finding` says whether any of
/// them would have been an alert of its own.
pub fn summary(
    at: Millis,
    sources: &[&Watched],
    least: Verdict,
    has_alerting_finding: bool,
    include_text: bool,
) -> Event {
    let reports: Vec<(&Watched, &Report)> = sources
        .iter()
        .filter_map(|watched| Some((*watched, watched.report.as_deref()?)))
        .collect();
    let mut findings = Vec::new();
    // The same findings give the same event id.
    let mut id_facts = Vec::new();
    for (watched, report) in &reports {
        let may_quote = event::may_quote(report, include_text);
        let mut open = Vec::new();
        for finding in &report.findings {
            if finding.verdict >= least {
                findings.push(EventFinding::new(
                    &watched.address,
                    report,
                    finding,
                    may_quote,
                ));
            }
            open.push((&finding.id, finding.since));
        }
        open.sort();
        id_facts.push((
            watched.address.flags(),
            report.context().gateway.word(),
            open,
        ));
    }

    let mut message = format!(
        "Now watching {}: {}",
        count(reports.len(), "source"),
        describe_findings(&findings)
    );
    let mut alert = has_alerting_finding;
    for (watched, report) in &reports {
        let gateway = &report.context().gateway;
        if matches!(gateway, Gateway::Down | Gateway::Unknown(_)) {
            message += &format!("; the gateway of {} is {}", watched.address, gateway.word());
            alert = true;
        }
    }
    message.push('.');
    for (watched, report) in &reports {
        for warning in &report.context().warnings {
            message += &format!(" Warning for {}: {warning}.", watched.address);
        }
    }
    let id = EventId::from_facts(AlertKind::Summary, &id_facts);
    Event {
        sources: Some(sources.iter().copied().map(json::source).collect()),
        findings: Some(findings),
        alert,
        ..Event::new(AlertKind::Summary, id, at, &message)
    }
}

fn describe_findings(findings: &[EventFinding]) -> String {
    let total = count(findings.len(), "finding");
    if findings.is_empty() {
        return total;
    }
    let mut by_code = BTreeMap::<&str, usize>::new();
    for finding in findings {
        *by_code.entry(finding.code.name()).or_default() += 1;
    }
    let counts = by_code.iter().map(|(code, open)| format!("{open} {code}"));
    format!(
        "{total} already open ({})",
        Vec::from_iter(counts).join(", ")
    )
}
