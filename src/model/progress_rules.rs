//! Rules about a running run that makes no progress. They read only its activity, so every runtime
//! that reports activity can use them.

use super::action::Action;
use super::activity::{Activity, Doing};
use super::rule::{Case, Check, Diagnosis};
use super::{Code, Execution, Gateway, Verdict};
use crate::support::clock::Millis;
use crate::support::text::{clip, span};

/// The tool in which a parent waits for its collectors.
const WAIT_TOOL: &str = "agents_wait";

/// The run's activity, or else the answer of a rule that has no activity to look at.
fn live_activity<'a>(case: &'a Case, code: &'static [Code]) -> Result<&'a Activity, Check> {
    if !matches!(case.run.execution, Execution::Running { .. }) || case.row.superseded {
        return Err(Check::Healthy);
    }
    let Some(activity) = case.report.activity(case.index) else {
        return Err(Check::Deferred(code));
    };
    // A run that has not moved since the gateway started was cut off, and is not doing anything now.
    let is_from_before_boot = activity
        .last_active_at
        .zip(case.context.booted_at)
        .is_some_and(|(active_at, booted_at)| active_at < booted_at);
    if case.context.gateway == Gateway::Down || is_from_before_boot {
        return Err(Check::Deferred(code));
    }
    Ok(activity)
}

/// Whether the run is only waiting for its children. Each of them has a verdict of its own.
fn waits_for_children(case: &Case, tool: Option<&str>) -> bool {
    let is_awaited = |child| {
        let run = case.report.run(child);
        run.is_unended() || run.lacks_record()
    };
    tool == Some(WAIT_TOOL) && case.report.children(case.index).any(is_awaited)
}

fn suspect(code: Code, since: Millis, sentence: String) -> Check {
    Check::Fault(Diagnosis::new(
        code,
        Verdict::Suspect,
        since,
        Action::Kill,
        sentence,
    ))
}

/// A tool call waits for a person to approve it.
pub fn needs_approval(case: &Case) -> Check {
    let activity = match live_activity(case, &[Code::NeedsApproval]) {
        Ok(activity) => activity,
        Err(answer) => return answer,
    };
    let Some(Doing::Approval {
        command,
        expires_at,
        ..
    }) = &activity.doing
    else {
        return Check::Healthy;
    };
    if expires_at.is_some_and(|expiry| case.past(expiry)) {
        return Check::Healthy;
    }
    let since = activity.since.unwrap_or(case.run.last_moment());
    let sentence = format!(
        "Has waited {} for a person to approve `{}`. Approve or deny it in OpenClaw, or kill the run.",
        span(case.report.at - since),
        clip(command, 200)
    );
    suspect(Code::NeedsApproval, since, sentence)
}

/// The run's last answered calls all have the same name, arguments and result.
pub fn looping(case: &Case) -> Check {
    let activity = match live_activity(case, &[Code::Looping]) {
        Ok(activity) => activity,
        Err(answer) => return answer,
    };
    let Some(repetition) = &activity.repetition else {
        return Check::Healthy;
    };
    let is_polling = waits_for_children(case, Some(&repetition.tool));
    if repetition.count < case.context.thresholds.looping_calls || is_polling {
        return Check::Healthy;
    }
    let sentence = format!(
        "Has called {} {} times in a row with the same arguments, and got the same result each time.",
        clip(&repetition.tool, 40),
        repetition.count
    );
    suspect(Code::Looping, repetition.since, sentence)
}

/// The run is in a tool or waits for the model, and has made no progress for a long time.
pub fn silent(case: &Case) -> Check {
    const DEFERRED: &[Code] = &[Code::Silent];
    let activity = match live_activity(case, DEFERRED) {
        Ok(activity) => activity,
        Err(answer) => return answer,
    };
    let is_gateway_live = matches!(
        case.context.gateway,
        Gateway::Up { .. } | Gateway::NotNeeded
    );
    let place = match &activity.doing {
        None => return Check::Deferred(DEFERRED),
        Some(_) if !is_gateway_live => return Check::Deferred(DEFERRED),
        Some(doing) if waits_for_children(case, doing.tool()) => return Check::Healthy,
        Some(Doing::Model) => "It is waiting for the model".to_owned(),
        Some(Doing::Tool { name } | Doing::Approval { tool: name, .. }) => {
            format!("It is in the tool {}", clip(name, 40))
        }
    };
    let since = activity
        .last_progress_at
        .unwrap_or(0)
        .max(case.run.last_moment());
    if !case.past(since + case.context.thresholds.silent_after) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Has made no progress for {}. {place}.",
        span(case.report.at - since)
    );
    suspect(Code::Silent, since, sentence)
}
