//! Where a stopped sub-agent's result stands, or the notice of its end.

use super::evidence::{EndNotice, ParentEvidence};
use super::execution::is_executed_by;
use super::family::{HomeFiles, SubAgent};
use super::file::TranscriptFile;
use super::head_and_tail::TranscriptState;
use super::mail::News;
use super::registry::ProcessState;
use super::rules::HELD_BY_PANEL;
use crate::model::{Attempts, DeliveryStatus, Execution, Id, Outcome, Receipt, Run};

/// A sub-agent that has ended or was cut off.
pub struct StoppedAgent<'a> {
    pub home: &'a HomeFiles,
    pub agent: &'a SubAgent<'a>,
    pub file: &'a TranscriptFile,
    pub evidence: &'a ParentEvidence<'a>,
    /// The sub-agent that started this one. Its delivery is already set.
    pub lead: Option<&'a Run>,
}

struct ResultState<'a> {
    status: DeliveryStatus,
    receipt: Option<Receipt>,
    cause: Option<String>,
    /// The notice that a model has read.
    read: Option<EndNotice<'a>>,
}

impl<'a> ResultState<'a> {
    fn new(status: DeliveryStatus, receipt: Receipt) -> Self {
        Self {
            status,
            receipt: Some(receipt),
            cause: None,
            read: None,
        }
    }

    fn because(self, cause: impl Into<String>) -> Self {
        let cause = Some(cause.into());
        Self { cause, ..self }
    }

    fn read_in(self, notice: EndNotice<'a>) -> Self {
        let read = Some(notice);
        Self { read, ..self }
    }
}

impl<'a> StoppedAgent<'a> {
    /// Sets the run's delivery. Returns what its parent's transcript shows, if that can be known.
    pub fn apply(&self, run: &mut Run) -> Option<Receipt> {
        let state = self.state(run);
        run.delivery.status = state.status;
        if let Some(notice) = state.read {
            run.delivery.delivered_at = notice.mention.at.or(Some(run.last_moment()));
            if let Some(session) = notice.session.filter(|_| self.lead.is_none()) {
                run.requester = session.clone();
            }
        }
        let is_open = matches!(
            state.status,
            DeliveryStatus::Pending | DeliveryStatus::InProgress | DeliveryStatus::Failed
        );
        if !is_open {
            run.closed_at = Some(run.last_moment());
        }
        run.delivery.attempts = state.cause.map(|cause| {
            Box::new(Attempts {
                last_error: Some(cause.into()),
                ..Attempts::default()
            })
        });
        state.receipt
    }

    fn state(&self, run: &Run) -> ResultState<'a> {
        let mut given = self.given_notices(run);
        if let Some(rewound_at) = self.evidence.said(News::Rewound) {
            given.retain(|notice| notice.mention.at > Some(rewound_at));
            if given.is_empty() {
                return ResultState::new(DeliveryStatus::Discarded, Receipt::NotGiven);
            }
        } else if !given.iter().any(|notice| notice.is_read) && self.has_answer(run) {
            given.extend(self.evidence.find_quote(&run.id, self.file));
        }
        // Our remedy gives the session what a lead can no longer take.
        let (to_parent, to_session): (Vec<EndNotice>, Vec<EndNotice>) =
            given.into_iter().partition(|notice| {
                self.lead.is_none()
                    || notice.session.is_none()
                    || notice.mention.news == News::Relayed
            });
        if let Some(&notice) = to_parent.iter().find(|notice| notice.is_read) {
            let receipt = match notice.mention.news {
                News::Relayed => Receipt::Relayed,
                _ => Receipt::Replied,
            };
            return ResultState::new(DeliveryStatus::Delivered, receipt).read_in(notice);
        }
        if run.is_killed() || (self.agent.workflow.is_some() && self.evidence.has(News::Killed)) {
            return ResultState::new(DeliveryStatus::Discarded, Receipt::NotGiven);
        }
        if let Some(state) = self.under_stopped_lead(run, &to_session) {
            return state;
        }
        if self.evidence.has_gap(run.is_finished()) {
            return ResultState {
                receipt: None,
                ..ResultState::new(DeliveryStatus::Unknown, Receipt::NotGiven)
            };
        }
        let is_lead_over = self.lead.is_some_and(Run::is_over);
        let mut unanswered = to_parent.iter().chain(&to_session);
        match unanswered.find(|notice| notice.session.is_some() || !is_lead_over) {
            Some(notice) => self.unanswered(notice.session),
            None => self.not_given(run),
        }
    }

    fn has_answer(&self, run: &Run) -> bool {
        run.completion.result_bytes > 0
            && run
                .ending()
                .is_some_and(|ending| ending.outcome == Outcome::Ok)
    }

    /// The notices that say all there is to say about the run.
    fn given_notices(&self, run: &Run) -> Vec<EndNotice<'a>> {
        let is_enough = |news| match news {
            News::Result | News::Idle | News::Relayed => true,
            News::Parked | News::Rewound => false,
            News::NoResult | News::Failed | News::Killed | News::Unfinished => {
                !self.has_answer(run)
            }
        };
        let notices = self.evidence.notices.iter().copied();
        // A workflow that fails has still had the results of its agents.
        let is_workflow_over =
            |notice: &EndNotice| notice.is_of_workflow && notice.mention.news == News::Failed;
        notices
            .filter(|notice| {
                notice.mention.is_given
                    && (is_enough(notice.mention.news) || is_workflow_over(notice))
            })
            .collect()
    }

    /// Claude Code reports to the session once a lead is over.
    fn under_stopped_lead(
        &self,
        run: &Run,
        to_session: &[EndNotice<'a>],
    ) -> Option<ResultState<'a>> {
        let lead = self.lead.filter(|lead| lead.is_over())?;
        let unwanted = ResultState::new(DeliveryStatus::Discarded, Receipt::NotGiven);
        let has_lead_finished = lead
            .ending()
            .is_some_and(|ending| ending.outcome == Outcome::Ok);
        match to_session.iter().find(|notice| notice.is_read) {
            Some(&notice) if has_lead_finished && self.has_answer(run) => {
                let cause = "That parent was taken as finished, so only its session got the result";
                let state = ResultState::new(DeliveryStatus::Pending, Receipt::ParentIdle);
                Some(state.because(cause).read_in(notice))
            }
            Some(_) => Some(unwanted),
            None => {
                let was_given = self.evidence.is_reported();
                let is_settled = lead.closed_at.is_some() && !has_lead_finished;
                (is_settled && (was_given || !self.has_answer(run))).then_some(unwanted)
            }
        }
    }

    fn unanswered(&self, session: Option<&Id>) -> ResultState<'a> {
        let state = ResultState::new(DeliveryStatus::Pending, Receipt::Unanswered);
        let reader = session.and_then(|session| self.home.transcript_of(session));
        match reader.map(|file| &file.tail.turn) {
            Some(TranscriptState::Failed(error)) => {
                state.because(format!("Its turn failed: {error}"))
            }
            _ => state,
        }
    }

    fn not_given(&self, run: &Run) -> ResultState<'a> {
        let evidence = self.evidence;
        let lost = ResultState::new(DeliveryStatus::Failed, Receipt::NotGiven);
        let process = self.home.registry.process_of(self.agent.last_session());
        let is_ours_queued = evidence.notices.iter().any(|notice| {
            notice.mention.news == News::Relayed
                && process.is_some_and(|process| notice.mention.at >= Some(process.started_at))
        });
        if is_ours_queued {
            return ResultState::new(DeliveryStatus::InProgress, Receipt::NotGiven);
        }
        if let Execution::Interrupted { .. } = run.execution {
            return match &self.file.tail.turn {
                TranscriptState::Answered if evidence.has(News::Parked) => {
                    lost.because("It was waiting for a command of its own")
                }
                TranscriptState::Stopped(_) => lost.because("Claude Code stopped waiting for it"),
                _ => lost,
            };
        }
        if evidence.has(News::Unfinished) {
            return lost.because("On resuming, Claude Code said that it had not finished");
        }
        if evidence.has(News::NoResult) && self.has_answer(run) {
            return lost.because(
                "Claude Code said that it had finished, and left out some or all of the result",
            );
        }
        let Some(process) = process.filter(|_| is_executed_by(process, &self.file.tail)) else {
            return lost.because("The process of its session ended first");
        };
        let is_workflow_over = evidence.notices.iter().any(|notice| notice.is_of_workflow);
        if self.agent.workflow.is_some() && !is_workflow_over {
            return ResultState::new(DeliveryStatus::InProgress, Receipt::NotGiven);
        }
        let queued = ResultState::new(DeliveryStatus::Pending, Receipt::ParentIdle);
        match process.state {
            ProcessState::PanelOpen => queued.because(HELD_BY_PANEL),
            _ => queued,
        }
    }
}
