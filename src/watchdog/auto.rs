//! Automatic remedies: which findings may have one, and which plans may go ahead unattended.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::settings::AutoSettings;
use crate::model::plan::{Action, Plan};
use crate::model::{Code, Finding, Id, Report, Run, Verdict};
use crate::support::clock::{DAY, HOUR, Millis};

/// An attempt is remembered for as long as its run is stored, and at least this long.
const ATTEMPT_KEPT: Millis = 7 * DAY;

/// A run's only automatic remedy. The attempt is saved before the remedy begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemedyAttempt {
    pub id: Id,
    pub session: Id,
    pub at: Millis,
    /// The attempt was the brake's. A run gets one of those besides its one remedy.
    #[serde(default, rename = "isStop")]
    pub is_stop: bool,
}

impl RemedyAttempt {
    pub fn new(run: &Run, is_stop: bool, at: Millis) -> Self {
        Self {
            id: run.id.clone(),
            session: run.session.clone(),
            at,
            is_stop,
        }
    }

    pub fn is_worth_keeping(&self, report: &Report, now: Millis) -> bool {
        now < self.at + ATTEMPT_KEPT || report.index_of(&self.id).is_some()
    }
}

pub fn has_budget<'a>(
    settings: &AutoSettings,
    attempts: impl Iterator<Item = &'a RemedyAttempt>,
    now: Millis,
) -> bool {
    // If the clock was set far back, the attempts in the future do not count.
    let recent = attempts.filter(|attempt| (now - attempt.at).abs() < HOUR);
    recent.count() < settings.per_hour
}

/// Whether the finding is selected, old enough and not yet attempted. `at` is the source's time.
pub fn is_due(
    settings: &AutoSettings,
    report: &Report,
    finding: &Finding,
    attempts: &[RemedyAttempt],
    at: Millis,
) -> bool {
    // Other suspect runs may be fine. These two are only suspect because the harm is already done.
    let is_certain = finding.verdict == Verdict::Stranded
        || matches!(finding.code, Code::SchemaNotOffered | Code::SchemaRejected);
    let session = &report.run(finding.index).session;
    let is_same_run = |attempt: &RemedyAttempt| {
        !attempt.is_stop && (attempt.id == finding.id || attempt.session == *session)
    };
    settings.codes.contains(&finding.code)
        && settings.reaches(&report.context().runtime)
        && is_certain
        && at - finding.since >= settings.min_age.0
        && !attempts.iter().any(is_same_run)
}

/// Fails with the reason to leave this action to an operator.
pub fn check_action(action: Action) -> Result<()> {
    ensure!(
        matches!(action, Action::Admit | Action::Redeliver | Action::Resume),
        "its remedy is to {} it, which is never automatic",
        action.word()
    );
    Ok(())
}

/// Fails with the reason to leave this plan to an operator.
pub fn check_plan(settings: &AutoSettings, plan: &Plan) -> Result<()> {
    if let Some(refusal) = plan.refusals.first() {
        bail!("{}", refusal.why);
    }
    for step in &plan.steps {
        check_action(step.intent.action)?;
        let answer = step.intent.answer.as_ref();
        ensure!(
            settings.admit_guesses || !answer.is_some_and(|answer| answer.origin.is_guess()),
            "its answer is only a guess; --auto-admit-guesses (admit_guesses) allows that"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::detail::{Answer, Detail, Origin};
    use crate::model::plan::{Intent, Request};
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    fn opted_in() -> AutoSettings {
        AutoSettings {
            codes: vec![Code::CollectorYielded],
            per_hour: 1,
            ..AutoSettings::default()
        }
    }

    #[test]
    fn a_finding_is_due_once_opted_in_and_old_enough_and_only_once() {
        let report = report(up(), [collector("c").yielded(MINUTE)]);
        let due = |auto: AutoSettings, attempts: &[RemedyAttempt], at| {
            is_due(&auto, &report, &report.findings[0], attempts, at)
        };
        let attempted = [RemedyAttempt {
            id: "its former id".into(),
            session: session_of("c"),
            at: NOW,
            is_stop: false,
        }];
        assert!(due(opted_in(), &[], NOW));
        assert!(!due(AutoSettings::default(), &[], NOW));
        assert!(!due(opted_in(), &[], NOW - 1));
        assert!(!due(opted_in(), &attempted, NOW + DAY));
        assert!(!has_budget(&opted_in(), attempted.iter(), NOW + HOUR - 1));
        assert!(has_budget(&opted_in(), attempted.iter(), NOW + HOUR));
    }

    #[test]
    fn a_guess_needs_its_own_opt_in_and_a_kill_is_never_allowed() {
        let report = report(up(), [collector("c").yielded(MINUTE)]);
        let allows = |admit_guesses, action, origin| {
            let request = Request {
                intents: vec![Intent::new(action, report.run(0))],
                stage: false,
            };
            let detail = Detail {
                answers: vec![Answer::new("42", origin)],
                ..Detail::default()
            };
            let plan = crate::runtimes::plan(&report, &request, &|_| Ok(detail.clone()));
            assert_eq!(plan.steps.len(), 1);
            let auto = AutoSettings {
                admit_guesses,
                ..opted_in()
            };
            check_plan(&auto, &plan).is_ok()
        };
        assert!(allows(false, Action::Admit, Origin::Record));
        assert!(!allows(false, Action::Admit, Origin::BeforeYield));
        assert!(allows(true, Action::Admit, Origin::BeforeYield));
        assert!(!allows(true, Action::Kill, Origin::Record));
    }
}
