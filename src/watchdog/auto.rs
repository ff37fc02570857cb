//! Automatic remedies: which findings may have one, and which plans may go ahead unattended.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Auto;
use crate::model::plan::{Action, Plan};
use crate::model::{Code, Finding, Id, Report, Verdict};
use crate::support::clock::{DAY, HOUR, Millis};

/// A try is remembered for as long as its run is stored, and at least this long.
const MEMORY: Millis = 7 * DAY;

/// A run's one try. It is saved before the remedy begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Try {
    pub id: Id,
    pub session: Id,
    pub at: Millis,
}

impl Try {
    pub fn is_worth_keeping(&self, report: &Report, now: Millis) -> bool {
        now < self.at + MEMORY || report.index_of(&self.id).is_some()
    }
}

fn is_harmless(action: Action) -> bool {
    matches!(action, Action::Admit | Action::Redeliver | Action::Resume)
}

impl Auto {
    pub fn is_on(&self) -> bool {
        !self.codes.is_empty()
    }

    pub fn has_budget<'a>(&self, tries: impl Iterator<Item = &'a Try>, now: Millis) -> bool {
        tries.filter(|tried| now < tried.at + HOUR).count() < self.per_hour
    }

    /// Whether the finding is opted in, old enough and untried. `at` is the time on its source.
    pub fn is_due(&self, report: &Report, finding: &Finding, tries: &[Try], at: Millis) -> bool {
        // Other suspects may be fine; these are suspect only because their harm is done.
        let is_certain = finding.verdict == Verdict::Stranded
            || matches!(finding.code, Code::SchemaNotOffered | Code::SchemaRejected);
        let session = &report.run(finding.index).session;
        self.codes.contains(&finding.code)
            && is_certain
            && at - finding.since >= self.min_age.0
            && !(tries.iter()).any(|tried| tried.id == finding.id || tried.session == *session)
    }

    /// Fails with the reason to leave this action to an operator.
    pub fn allow_action(action: Action) -> Result<()> {
        ensure!(
            is_harmless(action),
            "its remedy is to {} it, which is never automatic",
            action.word()
        );
        Ok(())
    }

    /// Fails with the reason to leave this plan to an operator.
    pub fn allow_plan(&self, plan: &Plan) -> Result<()> {
        if let Some(refusal) = plan.refusals.first() {
            anyhow::bail!("{}", refusal.why);
        }
        for step in &plan.steps {
            Self::allow_action(step.intent.action)?;
            let guessed = step
                .intent
                .answer
                .iter()
                .any(|answer| answer.origin.is_guess());
            ensure!(
                self.admit_guesses || !guessed,
                "its answer is only a guess; --auto-admit-guesses (admit_guesses) allows that"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::detail::{Answer, Detail, Origin};
    use crate::model::plan::{Intent, Request};
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    fn opted_in() -> Auto {
        Auto {
            codes: vec![Code::CollectorYielded],
            per_hour: 1,
            ..Auto::default()
        }
    }

    #[test]
    fn a_finding_is_due_once_opted_in_and_old_enough_and_only_once() {
        let report = report(up(), [collector("c").yielded(MINUTE)]);
        let due =
            |auto: Auto, tries: &[Try], at| auto.is_due(&report, &report.findings[0], tries, at);
        let tried = [Try {
            id: "its former id".into(),
            session: session_of("c"),
            at: NOW,
        }];
        assert!(due(opted_in(), &[], NOW));
        assert!(!due(Auto::default(), &[], NOW));
        assert!(!due(opted_in(), &[], NOW - 1));
        assert!(!due(opted_in(), &tried, NOW + DAY));
        assert!(!opted_in().has_budget(tried.iter(), NOW + HOUR - 1));
        assert!(opted_in().has_budget(tried.iter(), NOW + HOUR));
    }

    #[test]
    fn a_guess_needs_its_own_opt_in_and_a_kill_is_never_allowed() {
        let report = report(up(), [collector("c").yielded(MINUTE)]);
        let allows = |admit_guesses, action, origin| {
            let request = Request {
                intents: vec![Intent::new(action, report.run(0))],
                stage: false,
            };
            let text = "42".into();
            let detail = Detail {
                answers: vec![Answer { text, origin }],
                ..Detail::default()
            };
            let plan = crate::runtimes::plan(&report, &request, &|_| Ok(detail.clone()));
            assert_eq!(plan.steps.len(), 1);
            let auto = Auto {
                admit_guesses,
                ..opted_in()
            };
            auto.allow_plan(&plan).is_ok()
        };
        assert!(allows(false, Action::Admit, Origin::Record));
        assert!(!allows(false, Action::Admit, Origin::BeforeYield));
        assert!(allows(true, Action::Admit, Origin::BeforeYield));
        assert!(!allows(true, Action::Kill, Origin::Record));
    }
}
