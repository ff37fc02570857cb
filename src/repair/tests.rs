//! What happens between a plan and its call or edit, on a source that changes when told to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::{Repairer, operator, planning};
use crate::model::detail::{Answer, Detail, Origin};
use crate::model::plan::{
    Action, Call, CallError, Change, Edit, Intent, KillScope, Plan, Request, Route, SignalCall,
    Step,
};
use crate::model::process::Process;
use crate::model::{Id, Report, Run, Snapshot};
use crate::runtimes::openclaw::release;
use crate::source::entry::{Entry, Progress, Status};
use crate::source::rows::{RowChange, RowState};
use crate::source::{Access, Address, Editor, Opened, Operator, ReadSettings, Refused, Store};
use crate::support::clock::{Clock, HOUR, MINUTE, Millis};
use crate::support::home::Home;
use crate::support::signals::Interrupt;
use crate::testing::*;

struct FakeStore {
    address: Address,
    state: Mutex<Snapshot>,
    /// The runs as somebody else changes them while we log in.
    during_login: Mutex<Vec<Run>>,
    /// The labels of the steps whose calls were made.
    called: Mutex<Vec<String>>,
    /// How often anything but a step's calls logged in or wrote.
    other_logins: Mutex<usize>,
    /// The runs as the next calls leave them. Without an entry, a call settles its collector.
    outcomes: Mutex<VecDeque<Vec<Run>>>,
    /// The gateway declines the step with this label.
    declines: Mutex<Option<&'static str>>,
    /// The text that the gateway records as any run's result.
    recorded: Mutex<&'static str>,
    interrupt: Interrupt,
    home: tempfile::TempDir,
}

impl FakeStore {
    fn new<const N: usize>(runs: [Run; N]) -> Arc<Self> {
        let home = tempfile::tempdir().unwrap();
        Arc::new(Self {
            address: Address::local("openclaw", home.path()),
            state: Mutex::new(Snapshot {
                runs: runs.map(Arc::new).into(),
                context: with_session(MAIN, true, 0),
            }),
            during_login: Mutex::default(),
            called: Mutex::default(),
            other_logins: Mutex::default(),
            outcomes: Mutex::default(),
            declines: Mutex::default(),
            recorded: Mutex::new("42"),
            interrupt: Interrupt::default(),
            home,
        })
    }

    fn replace(&self, new: Run) {
        let runs = &mut self.state.lock().runs;
        match runs.iter_mut().find(|old| old.id == new.id) {
            Some(old) => *old = Arc::new(new),
            None => runs.push(Arc::new(new)),
        }
    }

    fn repairer(&self) -> Repairer {
        Repairer::new(&Home::under(self.home.path()), Clock::Fixed(NOW), false)
            .with_effect_timeout(Duration::ZERO)
            .with_interrupt(self.interrupt.clone())
    }

    fn opened(self: &Arc<Self>) -> Opened {
        Opened::local(self.clone(), Access::ReadWrite, &ReadSettings::default())
    }

    fn plan(self: &Arc<Self>, action: Action, ids: &[&str], stage: bool) -> Plan {
        let intents = ids.iter().map(|id| Intent::new(action, &collector(id)));
        let request = Request {
            intents: intents.collect(),
            stage,
        };
        self.repairer().plan(&self.opened(), &request).unwrap()
    }

    fn carry_out(self: &Arc<Self>, plan: &Plan, progress: &mut dyn FnMut(Progress)) -> Entry {
        let by = operator(None);
        let entry = self
            .repairer()
            .carry_out(&self.opened(), plan, &by, progress);
        entry.unwrap()
    }

    fn remedy(self: &Arc<Self>, action: Action, ids: &[&str]) -> Vec<Status> {
        statuses(&self.carry_out(&self.plan(action, ids, false), &mut drop))
    }

    /// Carries out a plan in a process that dies as soon as its first call has been made.
    fn cut_off_after_the_call(self: &Arc<Self>, plan: &Plan) {
        let mut cut_off = |_| assert!(self.called.lock().is_empty(), "cut off");
        let remedy = std::panic::AssertUnwindSafe(|| self.carry_out(plan, &mut cut_off));
        assert!(std::panic::catch_unwind(remedy).is_err());
    }
}

fn statuses(entry: &Entry) -> Vec<Status> {
    entry.results.iter().map(|result| result.status).collect()
}

fn killed(id: &str) -> Run {
    collector(id).killed(0).recorded("killed", None)
}

impl Store for FakeStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(Arc::new(self.state.lock().clone()))
    }

    fn folders_to_watch(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    fn events(&self, _: &Run) -> Result<Option<crate::transcript::Events<'_>>> {
        Ok(None)
    }

    fn detail(&self, _: &Run) -> Result<Detail> {
        let answer = Answer::new("42", Origin::Record);
        Ok(Detail {
            answers: vec![answer],
            result: Some(self.recorded.lock().to_string()),
            ..Detail::default()
        })
    }

    fn has_message(&self, _: &str, _: &str, _: Millis) -> Result<bool> {
        Ok(true)
    }

    fn operator(&self) -> Option<&dyn Operator> {
        Some(self)
    }

    fn compare(&self, _: &[RowChange]) -> Result<RowState> {
        Ok(RowState::Changed)
    }
}

impl Operator for FakeStore {
    fn perform(
        &self,
        step: &Step,
        _: &Report,
        before: &mut dyn FnMut(&str) -> Result<()>,
        _: &dyn Fn() -> bool,
    ) -> Result<()> {
        for run in self.during_login.lock().iter() {
            self.replace(run.clone());
        }
        if *self.declines.lock() == Some(&step.label) {
            bail!(CallError::Declined("not now".into()));
        }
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

    fn memory_inbox(&self, _: &str) -> Result<Option<Vec<String>>> {
        *self.other_logins.lock() += 1;
        Ok(None)
    }

    fn record_calls(&self, _: &[Id], _: &[Id]) -> Result<()> {
        *self.other_logins.lock() += 1;
        Ok(())
    }
}

impl Editor for &FakeStore {
    fn prepare(&mut self, _: &Report, edits: &[Edit]) -> Result<Vec<RowChange>> {
        for edit in edits {
            self.replace(killed(edit.id()));
        }
        Ok(Vec::new())
    }

    fn commit(&mut self, _: &[RowChange]) -> Result<()> {
        Ok(())
    }
}

fn two_stranded() -> Arc<FakeStore> {
    FakeStore::new(["a", "b"].map(|id| collector(id).yielded(HOUR)))
}

#[test]
fn a_run_that_finishes_during_the_login_is_sent_nothing_and_the_next_one_goes_ahead() {
    let store = two_stranded();
    store.during_login.lock().push(collector("a").settled(0));
    let statuses = store.remedy(Action::Admit, &["a", "b"]);
    assert_eq!(statuses, [Status::Refused, Status::Done]);
    assert_eq!(*store.called.lock(), ["b"]);
}

#[test]
fn a_run_that_somebody_else_killed_is_not_reported_as_admitted() {
    let store = two_stranded();
    store.during_login.lock().push(killed("b"));
    let statuses = store.remedy(Action::Admit, &["a", "b"]);
    assert_eq!(statuses, [Status::Done, Status::Refused]);
}

#[test]
fn an_admit_whose_turn_fails_is_failed() {
    let store = two_stranded();
    let failed = collector("a").ended(0).recorded("failed", None);
    store.outcomes.lock().push_back(vec![failed]);
    assert_eq!(store.remedy(Action::Admit, &["a"]), [Status::Failed]);
}

#[test]
fn an_interrupt_lets_the_step_finish_and_starts_no_other() {
    let store = two_stranded();
    let plan = store.plan(Action::Admit, &["a", "b"], false);
    let entry = store.carry_out(&plan, &mut |_| store.interrupt.set());
    assert_eq!(statuses(&entry), [Status::Done, Status::Refused]);
    assert!(entry.results[1].seen.contains("interrupted"));
    assert_eq!(*store.called.lock(), ["a"]);
}

#[test]
fn an_admit_that_records_another_text_fails_and_sends_the_parent_the_answer() {
    let store = two_stranded();
    *store.recorded.lock() = "43";
    let entry = store.carry_out(&store.plan(Action::Admit, &["a"], false), &mut drop);
    assert_eq!(statuses(&entry), [Status::Failed]);
    assert!(
        entry.results[0].seen.contains("sent the true answer"),
        "{entry:?}"
    );
    assert_eq!(*store.called.lock(), ["a", "a"]);
}

#[test]
fn a_kill_that_would_now_touch_another_run_is_refused() {
    let store = FakeStore::new([collector("a").running(HOUR)]);
    let plan = store.plan(Action::Kill, &["a"], false);
    store.replace(collector("new").under("a"));

    let entry = store.carry_out(&plan, &mut drop);
    assert_eq!(statuses(&entry), [Status::Refused]);
    assert!(entry.results[0].seen.contains("also touch"), "{entry:?}");
    assert!(entry.needs_new_plan());
    assert!(store.called.lock().is_empty());
}

#[test]
fn a_kill_ends_a_new_command_only_if_the_whole_run_was_to_end() {
    let store = FakeStore::new([collector("a").running(HOUR)]);
    let step = |change: Change, pid, whole_tree| {
        let mut step = store.plan(Action::Kill, &["a"], false).steps.remove(0);
        let process = Process { pid, mark: 1 };
        step.route = Route::Direct;
        step.touches[0].change = change;
        step.calls = vec![Call::Signal(SignalCall {
            process,
            whole_tree,
        })];
        step
    };
    let may_go_on = |change: Change, is_command| {
        let confirmed = step(change, 70, is_command);
        planning::ensure_not_grown(&confirmed, &step(change, 71, is_command)).is_ok()
    };
    assert!(may_go_on(Change::Killed, true));
    assert!(!may_go_on(Change::CommandEnded, true));
    assert!(!may_go_on(Change::Killed, false));
    let (program, command) = (
        step(Change::Killed, 70, false),
        step(Change::CommandEnded, 71, true),
    );
    assert!(planning::ensure_not_grown(&program, &command).is_err());
}

#[test]
fn the_kill_of_a_group_follows_the_queue_as_it_is_now() {
    let store = FakeStore::new([
        collector("ends").running(HOUR),
        collector("starts").queued(3 * MINUTE),
        collector("waits").queued(2 * MINUTE),
    ]);
    let mut plan = store.plan(Action::Kill, &["ends", "starts", "waits"], false);
    for step in &mut plan.steps {
        step.intent.scope = Some(KillScope::Group);
    }
    store.replace(collector("ends").settled(0));
    store.replace(collector("starts").yielded(0));
    store.replace(collector("joins").queued(MINUTE));
    let order = ["joins", "waits", "starts"];
    store
        .outcomes
        .lock()
        .extend(order.map(|id| vec![killed(id)]));

    assert_eq!(
        statuses(&store.carry_out(&plan, &mut drop)),
        [Status::Done; 4]
    );
    assert_eq!(*store.called.lock(), order);
}

#[test]
fn no_slot_is_freed_after_a_queued_run_has_survived_its_kill() {
    let store = FakeStore::new([
        collector("busy").running(HOUR),
        collector("first").queued(0),
        collector("second").queued(0),
    ]);
    *store.declines.lock() = Some("first");
    store.outcomes.lock().push_back(vec![killed("second")]);
    let statuses = store.remedy(Action::Kill, &["busy", "first", "second"]);
    assert_eq!(statuses, [Status::Refused, Status::Done, Status::Refused]);
    assert_eq!(*store.called.lock(), ["second"]);
}

#[test]
fn reading_the_journal_settles_a_call_without_a_login() {
    let store = two_stranded();
    store.outcomes.lock().push_back(vec![killed("a")]);
    store.cut_off_after_the_call(&store.plan(Action::Kill, &["a", "b"], false));
    *store.other_logins.lock() = 0;

    let entries = store.repairer().journal(&store.opened()).unwrap();
    assert_eq!(statuses(&entries[0]), [Status::Done, Status::Refused]);
    assert_eq!(*store.other_logins.lock(), 0);
}

#[test]
fn a_source_without_write_access_is_planned_for_and_never_called() {
    let store = two_stranded();
    let plan = store.plan(Action::Admit, &["a"], false);
    let read_only = Opened::local(store.clone(), Access::ReadOnly, &ReadSettings::default());
    let repairer = store.repairer();
    let by = operator(None);
    for error in [
        repairer.carry_out(&read_only, &plan, &by, &mut drop).err(),
        repairer.undo(&read_only, "entry", &by).err(),
        repairer.apply(&read_only, &by).err(),
        read_only.memory_inbox("session").err(),
    ] {
        assert!(error.unwrap().is::<Refused>());
    }
    assert_eq!(store.called.lock().len() + *store.other_logins.lock(), 0);
}

fn child() -> Run {
    announce("child").under("lead")
}

fn busy_lead(outcomes: &[Vec<Run>]) -> Arc<FakeStore> {
    let (owed, context) = behind_a_busy_parent(child(), &release::V2026_9_6);
    let store = FakeStore::new([owed, announce("lead")]);
    store.state.lock().context = context;
    store.outcomes.lock().extend(outcomes.iter().cloned());
    store
}

#[test]
fn an_interrupted_lead_is_sent_a_message_only_if_the_result_has_not_revived_it() {
    let status_and_calls = |outcomes: &[Vec<Run>]| {
        let store = busy_lead(outcomes);
        let status = store.remedy(Action::Resume, &["child"])[0];
        (status, store.called.lock().len())
    };
    let revived = Run {
        run_id: "second".into(),
        ..announce("lead")
    };
    let revived_by_result = vec![child().settled(0), revived.clone()];
    let not_revived = vec![child().settled(0), announce("lead").killed(0)];
    assert_eq!(status_and_calls(&[revived_by_result]), (Status::Done, 1));
    assert_eq!(
        status_and_calls(&[not_revived.clone(), vec![revived]]),
        (Status::Done, 2)
    );
    assert_eq!(
        status_and_calls(&[not_revived, Vec::new()]),
        (Status::Failed, 2)
    );
}

#[test]
fn a_resume_that_is_cut_off_with_the_lead_still_killed_is_settled_as_failed() {
    let store = busy_lead(&[vec![child().settled(0), announce("lead").killed(0)]]);
    store.cut_off_after_the_call(&store.plan(Action::Resume, &["child"], false));

    let entries = store.repairer().journal(&store.opened()).unwrap();
    let result = &entries[0].results[0];
    assert_eq!(result.status, Status::Failed);
    assert!(result.seen.contains("aborted parent"), "{}", result.seen);
    assert!(result.touches.iter().any(|touch| touch.label == "lead"));
}

#[test]
fn apply_reaches_the_whole_batch_that_was_staged() {
    let store = FakeStore::new(["a", "b", "c"].map(|id| collector(id).queued(HOUR)));
    let staged = store.carry_out(&store.plan(Action::Kill, &["a"], true), &mut drop);
    assert_eq!(statuses(&staged), [Status::Staged]);
    store.state.lock().context = down();

    let applied = store.repairer().apply(&store.opened(), &operator(None));
    assert_eq!(statuses(&applied.unwrap().unwrap()), [Status::Done; 3]);
    assert!(store.state.lock().runs.iter().all(|run| run.is_killed()));
}
