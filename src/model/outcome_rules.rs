//! Rules about runs whose records say that all is settled, although nothing got done. They apply to
//! every runtime, after its own rules.

use super::action::Action;
use super::activity::{Incomplete, LastTurn};
use super::rule::{Case, Check, Diagnosis, Rule};
use super::{Code, Run, Verdict};
use crate::support::clock::{DAY, Millis};
use crate::support::text::{clip, count};

pub const RULES: &[Rule] = &[no_answer, failing_again, spawns_refused];

/// The harm is done and nobody waits, so these findings end by themselves after this long.
pub const RECENT: Millis = DAY;
/// This many failures in a row are a series. One or two are ordinary.
const SERIES: usize = 3;

fn last_turn<'a>(case: &Case<'a>) -> Option<&'a LastTurn> {
    case.context.activities.last_turns.get(&case.run.id)
}

fn suspect(code: Code, since: Millis, action: Action, sentence: String) -> Diagnosis {
    Diagnosis::new(code, Verdict::Suspect, since, action, sentence)
}

/// The runs that the same parent spawned, the newest first.
fn siblings<'a>(case: &Case<'a>) -> impl Iterator<Item = (usize, &'a Run)> {
    let report = case.report;
    let rows = report.requested_by(&case.run.requester).iter().rev();
    rows.map(move |&row| (row, report.run(row)))
}

/// The run is recorded as a success, but its parent got no whole answer.
fn no_answer(case: &Case) -> Check {
    let (Some(incomplete), Some(ended_at)) = (
        last_turn(case).and_then(|turn| turn.incomplete),
        case.run.ended_at(),
    ) else {
        return Check::Healthy;
    };
    let was_done_again = siblings(case)
        .take_while(|(_, later)| later.created_at > ended_at)
        .any(|(_, later)| later.label.is_some() && later.label == case.run.label);
    if was_done_again || case.run.has_failed() || case.past(ended_at + RECENT) {
        return Check::Healthy;
    }
    let sentence = match incomplete {
        Incomplete::NoAnswer => "Ended without an answer, and is recorded as a success.",
        Incomplete::MadeUp => {
            "Ended without an answer. Its result is only words that its runtime put in its place."
        }
        Incomplete::TokenLimit => {
            "Its answer was cut off at the model's token limit, and is recorded as a success."
        }
    };
    Check::Fault(suspect(
        Code::NoAnswer,
        ended_at,
        Action::Retry,
        sentence.into(),
    ))
}

/// An agent has spawned one child after another, and each has failed in the same way.
fn failing_again(case: &Case) -> Check {
    let Some(error) = case.run.error() else {
        return Check::Healthy;
    };
    // A parent without a row is a person's shell, and that person sees each failure.
    let has_agent_as_parent =
        case.row.parent.is_some() || case.report.session_of(case.index).is_some();
    let mut ended = siblings(case).filter(|(_, run)| run.is_finished() && !run.is_killed());
    if !has_agent_as_parent || ended.next().is_none_or(|(newest, _)| newest != case.index) {
        return Check::Healthy;
    }
    let earlier: Vec<(usize, &Run)> = ended
        .take_while(|(_, run)| run.error().is_some_and(|other| is_same_error(error, other)))
        .collect();
    // Children that ran side by side are one try, because the parent could not yet know better.
    let mut tries = 1;
    let mut try_began_at = case.run.created_at;
    for (_, run) in &earlier {
        if run.last_moment() <= try_began_at {
            tries += 1;
            try_began_at = run.created_at;
        }
    }
    if tries < SERIES || case.past(case.run.last_moment() + RECENT) {
        return Check::Healthy;
    }
    let sentence = format!(
        "Is the last of {} of {} that failed in a row, each with: {}",
        count(earlier.len() + 1, "child"),
        case.parent_name(),
        clip(error, 200)
    );
    Check::Fault(suspect(
        Code::FailingAgain,
        try_began_at,
        Action::Retry,
        sentence,
    ))
}

/// Two errors are the same if they differ only in words with digits, such as ids and times.
fn is_same_error(one: &str, other: &str) -> bool {
    fn plain_words(error: &str) -> impl Iterator<Item = &str> {
        error
            .split_whitespace()
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
    }
    plain_words(one).eq(plain_words(other))
}

/// A spawn that is refused leaves no run, so only the parent's transcript shows it.
fn spawns_refused(case: &Case) -> Check {
    let Some(refused) = last_turn(case).and_then(|turn| turn.refused_spawns.as_ref()) else {
        return Check::Healthy;
    };
    let waits_for_nobody = refused.has_yielded && case.row.pending_descendants == 0;
    let is_series = refused.count as usize >= SERIES;
    if !case.run.is_session() || !(is_series || waits_for_nobody) || case.past(refused.at + RECENT)
    {
        return Check::Healthy;
    }
    let sentence = format!(
        "Could not spawn, {} in a row{}. The error is: {}",
        count(refused.count as usize, "time"),
        if waits_for_nobody {
            ", and now waits for nobody"
        } else {
            ""
        },
        refused.error
    );
    Check::Fault(suspect(
        Code::FailingAgain,
        refused.at,
        Action::Send,
        sentence,
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{Context, Execution, Outcome};
    use crate::support::clock::{HOUR, MINUTE};
    use crate::testing::*;

    /// A child of `lead` that ended this many minutes ago, with this error or else well.
    fn child(minutes: Millis, error: Option<&str>) -> Run {
        let mut run = announce(&format!("try-{minutes}"))
            .under("lead")
            .settled(minutes * MINUTE);
        if let (Execution::Ended(ending), Some(error)) = (&mut run.execution, error) {
            ending.outcome = Outcome::Error(Some(error.into()));
        }
        run
    }

    fn codes(context: Context, children: Vec<Run>) -> Vec<Code> {
        let report = report(context, children.into_iter().chain([announce("lead")]));
        report.findings.iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn three_tries_that_fail_alike_are_one_finding_until_a_try_succeeds() {
        let failing = || {
            vec![
                child(9, Some("no quota (r-1)")),
                child(6, Some("no quota (r-2)")),
                child(3, Some("no quota (r-3)")),
            ]
        };
        assert_eq!(codes(up(), failing()), [Code::FailingAgain]);
        assert_eq!(codes(up(), [failing(), vec![child(1, None)]].concat()), []);
        assert_eq!(
            codes(up(), [failing(), vec![child(1, Some("other"))]].concat()),
            []
        );
        assert_eq!(codes(up(), failing()[1..].to_vec()), []);
        let side_by_side = failing().into_iter().map(|run| Run {
            created_at: NOW - HOUR,
            ..run
        });
        assert_eq!(codes(up(), side_by_side.collect()), []);
    }

    #[test]
    fn a_success_without_an_answer_is_flagged_until_it_is_done_again_or_old() {
        let with_no_answer = |run: &Run| {
            let turn = LastTurn {
                incomplete: Some(Incomplete::NoAnswer),
                ..LastTurn::default()
            };
            let mut context = up();
            context.activities.last_turns =
                Arc::new([(run.id.clone(), turn)].into_iter().collect());
            context
        };
        let (wordless, old) = (child(9, None), child(25 * 60, None));
        assert_eq!(
            codes(with_no_answer(&wordless), vec![wordless.clone()]),
            [Code::NoAnswer]
        );
        assert_eq!(codes(with_no_answer(&old), vec![old]), []);
        let again = Run {
            label: wordless.label.clone(),
            ..child(1, None)
        };
        assert_eq!(codes(with_no_answer(&wordless), vec![wordless, again]), []);
    }
}
