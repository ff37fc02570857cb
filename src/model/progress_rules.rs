//! Rules about a running run that makes no progress. They read only its activity, so every runtime
//! that reports activity can use them.

use super::action::Action;
use super::activity::{Activity, Doing, Pattern};
use super::rule::{Case, Check};
use super::{Code, Execution, Liveness};
use crate::support::clock::Millis;
use crate::support::text::{clip, span};

/// The run's activity, or else the answer of a rule that has no activity to look at.
fn live_activity<'a>(case: &'a Case, code: &'static [Code]) -> Result<&'a Activity, Check> {
    if !case.run.is_running() || case.row.superseded {
        return Err(Check::Healthy);
    }
    let Some(activity) = case.report.activity(case.index) else {
        return Err(Check::Deferred(code));
    };
    // A run that nothing executes was cut off, whatever its transcript shows.
    if case.row.liveness == Liveness::Gone || activity.doing.is_none() {
        return Err(Check::Deferred(code));
    }
    Ok(activity)
}

/// Whether the run has children to wait for. Each of them has a verdict of its own.
fn has_open_children(case: &Case) -> bool {
    case.report
        .children(case.index)
        .map(|child| case.report.run(child))
        .any(|run| run.is_unended() || run.lacks_record())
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
        "Has waited {} for a person to approve `{}`. Approve or deny it where it was asked, or kill the run.",
        span(case.report.at - since),
        clip(command, 200)
    );
    Check::suspect(Code::NeedsApproval, since, Action::Kill, sentence)
}

/// The run's last answered calls only repeat earlier ones.
pub fn looping(case: &Case) -> Check {
    let activity = match live_activity(case, &[Code::Looping]) {
        Ok(activity) => activity,
        Err(answer) => return answer,
    };
    let Some(repetition) = &activity.repetition else {
        return Check::Healthy;
    };
    if repetition.count < case.context.thresholds.looping_calls
        || (repetition.waits_for_children && has_open_children(case))
        || repetition.over_at.is_some_and(|over_at| case.past(over_at))
    {
        return Check::Healthy;
    }
    let tool = clip(&repetition.tool, 40);
    let count = repetition.count;
    let mut sentence = match repetition.pattern {
        _ if repetition.is_mixed => {
            format!("Has made {count} calls in a row that brought nothing new.")
        }
        Pattern::SameCall => format!(
            "Has called {tool} {count} times in a row with the same arguments, and got the same result each time."
        ),
        Pattern::Cycle(length) => format!(
            "Has made {count} calls that go round the same {length}, and got the same results each time."
        ),
        Pattern::SameFailure => format!(
            "Has called {tool} {count} times in different words, and each call failed in the same way."
        ),
        Pattern::SameReply => format!(
            "Has given the same reply {count} times in a row, and is made to go on each time."
        ),
    };
    if let Some(detail) = &repetition.detail {
        sentence += &format!(" The last call was `{tool} {detail}`.");
    }
    if let Some(error) = &repetition.error {
        sentence += &format!(" The error is: {error}");
    }
    Check::suspect(Code::Looping, repetition.since, Action::Kill, sentence)
}

/// The run has not ended, and nothing shows that it is getting anywhere or has a reason to wait.
pub fn stalled(case: &Case) -> Check {
    let mut siblings = case.report.spawned_by(&case.run.requester).iter();
    let cause = match case.run.execution {
        Execution::Yielded(_) if case.row.pending_descendants == 0 => {
            if super::outcome_rules::last_turn(case).is_some_and(|turn| turn.has_left_server) {
                return Check::Healthy;
            }
            "It ended its turn to wait for work of its own in the background, and nothing has woken it."
        }
        Execution::Queued if !siblings.any(|&row| case.report.run(row).is_live()) => {
            "It has not begun its first turn, and none of its siblings is at work."
        }
        _ => return silent(case),
    };
    silent_since(case, case.run.last_moment(), || cause.into())
}

/// The run is in a tool or waits for the model, and has made no progress for a long time.
pub fn silent(case: &Case) -> Check {
    const DEFERRED: &[Code] = &[Code::Silent];
    let activity = match live_activity(case, DEFERRED) {
        Ok(activity) => activity,
        Err(answer) => return answer,
    };
    if case.row.liveness == Liveness::Unknown {
        return Check::Deferred(DEFERRED);
    }
    let is_polling = activity
        .repetition
        .iter()
        .any(|calls| calls.waits_for_children);
    if (activity.waits_for_children || is_polling) && has_open_children(case) {
        return Check::Healthy;
    }
    let since = activity
        .last_progress_at
        .unwrap_or(0)
        .max(case.run.last_moment());
    silent_since(case, since, || cause_of_stall(activity, case.report.at))
}

fn silent_since(case: &Case, since: Millis, cause: impl FnOnce() -> String) -> Check {
    let mut due = since + case.context.thresholds.silent_after;
    // No run makes progress while its machine sleeps.
    if let Some(sleep) = &case.context.last_sleep
        && (since..due).contains(&sleep.start)
    {
        due += sleep.end - sleep.start;
    }
    if !case.past(due) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Has made no progress for {}. {}",
        span(case.report.at - since),
        cause()
    );
    Check::suspect(Code::Silent, since, Action::Kill, sentence)
}

fn cause_of_stall(activity: &Activity, now: Millis) -> String {
    if activity.is_suspended {
        return "Its program is suspended, as by Ctrl-Z. `fg` in its terminal continues it.".into();
    }
    if let Some(doing) = &activity.doing
        && let Some(tool) = doing.tool()
    {
        return match doing.detail() {
            Some(detail) => format!("It is in the tool {}: `{detail}`.", clip(tool, 40)),
            None => format!("It is in the tool {}.", clip(tool, 40)),
        };
    }
    let Some(failure) = &activity.model_failure else {
        return "It is waiting for the model.".into();
    };
    let error = clip(failure.error.trim_end_matches('.'), 200);
    match failure.retry_at.filter(|&retry_at| retry_at > now) {
        Some(retry_at) => format!(
            "Its last model call failed: {error}. The next try is due in {}.",
            span(retry_at - now)
        ),
        None => format!("Its last model call failed: {error}."),
    }
}
