//! What happens between a plan and its call or edit, on a source that changes when told to.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::plan::{Action, Edit, Intent, Step};
use crate::model::{Context, Id, Run, Snapshot};
use crate::openclaw::release;
use crate::source::rows::{RowChange, Side};
use crate::source::{Access, ActivityFeed, Address, Editor, Evidence, Hint, Kind, Operator};
use crate::support::clock::HOUR;
use crate::testing::*;

struct Shifting {
    address: Address,
    state: Mutex<Snapshot>,
    /// What somebody else does while we log in.
    during_login: Vec<Run>,
    called: Mutex<Vec<String>>,
    /// What the next calls bring about, in order. Without one, a call settles its collector.
    outcomes: Mutex<VecDeque<Vec<Run>>>,
    home: tempfile::TempDir,
}

impl Shifting {
    fn new<const N: usize>(runs: [Run; N], during_login: Vec<Run>) -> Arc<Self> {
        let home = tempfile::tempdir().unwrap();
        let (runs, context) = (runs.map(Arc::new).into(), up());
        Arc::new(Self {
            address: Address::local(Kind::OpenClaw, home.path()),
            state: Mutex::new(Snapshot { runs, context }),
            during_login,
            called: Mutex::default(),
            outcomes: Mutex::default(),
            home,
        })
    }

    fn replace(&self, new: Run) {
        let runs = &mut self.state.lock().runs;
        let old = runs.iter_mut().find(|old| old.id == new.id).unwrap();
        *old = Arc::new(new);
    }

    fn repairer(&self) -> Repairer {
        Repairer::new(&Home::under(self.home.path()), Clock::Fixed(NOW), false)
            .with_patience(Duration::ZERO)
    }

    fn opened(self: &Arc<Self>) -> Opened {
        Opened::local(self.clone(), Access::ReadWrite)
    }

    fn remedy(self: &Arc<Self>, action: Action, ids: &[&str], stage: bool) -> Vec<Status> {
        let intents = ids
            .iter()
            .map(|id| Intent::new(action, &collector(id)))
            .collect();
        let plan = self
            .repairer()
            .plan(&self.opened(), &Request { intents, stage })
            .unwrap();
        statuses(
            &self
                .repairer()
                .carry_out(&self.opened(), &plan, &operator(None), &mut drop)
                .unwrap(),
        )
    }
}

fn statuses(entry: &Entry) -> Vec<Status> {
    entry.results.iter().map(|result| result.status).collect()
}

fn killed(id: &str) -> Run {
    collector(id).killed(0).recorded("killed", None)
}

impl Source for Shifting {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(Arc::new(self.state.lock().clone()))
    }

    fn subscribe(&self, _: Hint) {}

    fn detail(&self, _: &Run) -> Result<Detail> {
        let answers = vec![Answer {
            text: "42".into(),
            origin: Origin::Record,
        }];
        Ok(Detail {
            answers,
            ..Detail::default()
        })
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        None
    }
}

impl Evidence for Shifting {
    fn has_message(&self, _: &str, _: &str, _: i64) -> Result<bool> {
        Ok(false)
    }

    fn compare(&self, _: &[RowChange]) -> Result<Side> {
        Ok(Side::MovedOn)
    }
}

impl Operator for Shifting {
    fn ask_as_requester(&self, _: &Run) -> Result<Option<(String, String)>> {
        Ok(None)
    }

    fn memory_inbox(&self, _: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    fn record_calls(&self, _: &[Id], _: &[Id]) -> Result<()> {
        Ok(())
    }

    fn perform(
        &self,
        step: &Step,
        _: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.during_login
            .iter()
            .for_each(|run| self.replace(run.clone()));
        before("send")?;
        self.called.lock().push(step.label.clone());
        let outcome = self.outcomes.lock().pop_front();
        for run in outcome.unwrap_or_else(|| vec![collector(&step.label).settled(0)]) {
            self.replace(run);
        }
        Ok(())
    }

    fn lock_out(&self) -> Result<Box<dyn Editor + '_>> {
        Ok(Box::new(self))
    }
}

impl Editor for &Shifting {
    fn back_up(&mut self, to: &Path) -> Result<()> {
        Ok(std::fs::write(to, "")?)
    }

    fn prepare(&mut self, _: &Report, edits: &[Edit]) -> Result<Vec<RowChange>> {
        edits
            .iter()
            .for_each(|edit| self.replace(killed(edit.id())));
        Ok(Vec::new())
    }

    fn commit(&mut self, _: &[RowChange]) -> Result<()> {
        Ok(())
    }
}

fn stranded() -> [Run; 2] {
    ["a", "b"].map(|id| collector(id).yielded(HOUR))
}

#[test]
fn a_run_that_finishes_during_the_login_is_sent_nothing_and_the_next_one_goes_ahead() {
    let source = Shifting::new(stranded(), vec![collector("a").settled(0)]);
    let statuses = source.remedy(Action::Admit, &["a", "b"], false);
    assert_eq!(statuses, [Status::Refused, Status::Done]);
    assert_eq!(*source.called.lock(), ["b"]);
}

#[test]
fn a_run_that_somebody_else_killed_is_not_reported_as_admitted() {
    let source = Shifting::new(stranded(), vec![killed("b")]);
    let statuses = source.remedy(Action::Admit, &["a", "b"], false);
    assert_eq!(statuses, [Status::Done, Status::Refused]);
}

fn child() -> Run {
    announce("child").under("lead")
}

fn busy_lead(outcomes: &[Vec<Run>]) -> Arc<Shifting> {
    let (owed, context) = behind_a_busy_parent(child(), &release::V2026_9_6);
    let source = Shifting::new([owed, announce("lead")], Vec::new());
    source.state.lock().context = context;
    source.outcomes.lock().extend(outcomes.iter().cloned());
    source
}

#[test]
fn an_interrupted_lead_is_sent_a_message_only_if_the_result_has_not_revived_it() {
    let hurry = |outcomes: &[Vec<Run>]| {
        let source = busy_lead(outcomes);
        let status = source.remedy(Action::Resume, &["child"], false)[0];
        (status, source.called.lock().len())
    };
    let revived = Run {
        run_id: "second".into(),
        ..announce("lead")
    };
    let dropped = vec![child().settled(0), announce("lead").killed(0)];
    assert_eq!(
        hurry(&[vec![child().settled(0), revived.clone()]]),
        (Status::Done, 1)
    );
    assert_eq!(hurry(&[dropped.clone(), vec![revived]]), (Status::Done, 2));
    assert_eq!(hurry(&[dropped, Vec::new()]), (Status::Failed, 2));
}

#[test]
fn a_resume_that_is_cut_off_with_the_lead_still_killed_is_settled_as_failed() {
    let source = busy_lead(&[vec![child().settled(0), announce("lead").killed(0)]]);
    let (repairer, intents) = (
        source.repairer(),
        vec![Intent::new(Action::Resume, &child())],
    );
    let request = Request {
        intents,
        stage: false,
    };
    let plan = repairer.plan(&source.opened(), &request).unwrap();
    let mut cut_off = |_| assert!(source.called.lock().is_empty(), "cut off after the abort");
    let remedy = || repairer.carry_out(&source.opened(), &plan, &operator(None), &mut cut_off);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(remedy)).is_err());

    let result = repairer
        .journal(&source.opened())
        .unwrap()
        .remove(0)
        .results
        .remove(0);
    assert_eq!(result.status, Status::Failed);
    assert!(result.seen.contains("aborted parent"), "{}", result.seen);
    assert!(result.touches.iter().any(|touch| touch.label == "lead"));
}

#[test]
fn apply_reaches_the_whole_batch_that_was_staged() {
    let source = Shifting::new(
        ["a", "b", "c"].map(|id| collector(id).queued(HOUR)),
        Vec::new(),
    );
    assert_eq!(source.remedy(Action::Kill, &["a"], true), [Status::Staged]);
    source.state.lock().context = Context::default();
    let entry = source
        .repairer()
        .apply(&source.opened(), &operator(None))
        .unwrap();
    assert_eq!(statuses(&entry.unwrap()), [Status::Done; 3]);
    assert!(
        source
            .snapshot()
            .unwrap()
            .runs
            .iter()
            .all(|run| run.is_killed())
    );
}
