use super::*;
use crate::model::native::openclaw::OpenClawRun;

#[test]
fn a_stranded_collector_is_killed_by_a_turn_and_not_by_a_cancel() {
    let step = first_step(up(), Action::Kill, [stranded()], &with_answers(&[])).unwrap();
    assert!(matches!(
        calls(&step)[..],
        [GatewayCall::SendAndAbort {
            task_id: Some(_),
            ..
        }]
    ));
}

#[test]
fn a_kill_takes_open_descendants_through_settled_ones_as_one_step() {
    let runs = [
        announce("lead"),
        announce("done").under("lead").settled(MINUTE),
        collector("queued").under("done").queued(0),
        announce("other"),
    ];
    let report = report(down(), runs);
    let plan = plan_for(
        &report,
        Action::Kill,
        &["queued", "lead"],
        &Detail::default(),
    );
    assert_eq!(labels(&plan), ["lead"]);
    assert_eq!(touched(&plan), ["queued", "lead"]);
}

#[test]
fn dismiss_leaves_healthy_work_alone() {
    assert!(
        first_step(down(), Action::Dismiss, [announce("a")], &with_answers(&[]))
            .unwrap_err()
            .why
            .contains("not dead")
    );
    assert!(
        first_step(
            down(),
            Action::Dismiss,
            [announce("a").settled(HOUR)],
            &with_answers(&[])
        )
        .unwrap_err()
        .why
        .contains("settled")
    );
}

#[test]
fn an_effect_is_not_seen_until_a_collector_has_its_record() {
    let effect = Effect::Stopped {
        ids: vec!["c".into()],
    };
    assert_eq!(
        effect.confirmation(&report(up(), [collector("c").killed(0)])),
        None
    );
    assert!(
        effect
            .confirmation(&report(
                up(),
                [collector("c").killed(0).recorded("killed", None)]
            ))
            .is_some()
    );
}

fn live_kill<const N: usize>(runs: [Run; N], ids: &[&str]) -> Plan {
    plan_for(&report(up(), runs), Action::Kill, ids, &Detail::default())
}

#[test]
fn queued_runs_are_killed_first_and_the_lost_work_is_counted_once() {
    let runs = [collector("a"), collector("b"), collector("q").queued(0)];
    let plan = live_kill(runs, &["a", "b", "q"]);
    assert_eq!(labels(&plan), ["q", "a", "b"]);
    assert!(plan.steps[0].risks.is_empty());
    for step in &plan.steps[1..] {
        assert_eq!(step.risks, ["The work of 2 running runs is lost."]);
    }
}

#[test]
fn the_queues_under_two_leads_end_before_either_lead() {
    let runs = [
        announce("one"),
        collector("one-queued").under("one").queued(0),
        announce("two"),
        collector("two-queued").under("two").queued(0),
    ];
    let plan = live_kill(runs, &["one", "two"]);
    assert_eq!(touched(&plan), ["one-queued", "two-queued", "one", "two"]);
    assert!(plan.steps.iter().all(|step| step.calls.len() == 1));
}

#[test]
fn a_queued_run_that_the_plan_leaves_is_a_risk() {
    let plan = live_kill([collector("a"), collector("q").queued(0)], &["a"]);
    assert!(has_risk(
        &plan.steps[0],
        "1 queued run that this plan leaves may start"
    ));
}

#[test]
fn a_group_is_its_open_members_and_a_session_is_all_its_open_children() {
    let runs = [
        collector("running"),
        collector("queued").queued(0),
        collector("done").settled(MINUTE),
        announce("lead").settled(MINUTE),
        collector("nested").under("lead"),
    ];
    let report = report(up(), runs);
    assert_eq!(group_runs(&report, MAIN, "g"), [1, 0]);
    assert_eq!(session_runs(&report, MAIN), [1, 3, 0]);
}

#[test]
fn a_kill_names_the_result_that_it_may_leave_stranded() {
    let runs = [
        announce("slow").under("lead"),
        announce("quick").under("lead").ended(MINUTE).handed_off(),
        announce("lead").yielded(HOUR),
    ];
    let step = &live_kill(runs, &["slow"]).steps[0];
    assert_eq!(
        (step.next[0].action, &*step.next[0].id),
        (Action::Redeliver, "quick")
    );
    assert!(has_risk(step, "handoff-lost"));
}

#[test]
fn without_the_ledger_a_run_is_cancelled_by_its_run_id_in_the_name_of_its_parent() {
    let lead = announce("lead").yielded(MINUTE).with_task("running");
    let context = up_on(&Release::for_schema(40));
    let step = first_step(context, Action::Kill, [lead], &Detail::default()).unwrap();
    let [GatewayCall::Stop(stop)] = &calls(&step)[..] else {
        panic!("{step:?}");
    };
    assert_eq!(
        (&stop.task_id, stop.controller.as_deref()),
        (&None, Some(MAIN))
    );
    assert!(stop.fallback_message.is_some() && has_risk(&step, "a turn is started"));
}

#[test]
fn a_queue_is_killed_from_its_end() {
    let runs = [
        collector("running"),
        collector("first").queued(2 * MINUTE),
        collector("last").queued(MINUTE),
    ];
    let plan = live_kill(runs, &["running", "first", "last"]);
    assert_eq!(labels(&plan), ["last", "first", "running"]);
}

#[test]
fn a_relaunched_run_is_aborted_in_the_session_of_its_turn() {
    let relaunched = Run {
        native: OpenClawRun {
            work_session: Some("recovery".into()),
            ..OpenClawRun::default()
        }
        .into(),
        ..announce("a")
    };
    let step = first_step(up(), Action::Kill, [relaunched], &Detail::default()).unwrap();
    let [GatewayCall::Stop(stop)] = &calls(&step)[..] else {
        panic!("{step:?}");
    };
    assert_eq!(stop.work_session.as_deref(), Some("recovery"));
}
