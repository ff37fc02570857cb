use super::*;

#[test]
fn the_route_follows_the_gateway_and_an_unknown_one_refuses_edits() {
    let route = |context| {
        first_step(context, Action::Admit, [stranded()], &with_answers(&["42"]))
            .map(|step| step.route)
    };
    assert_eq!(
        (route(up()), route(down())),
        (Ok(Route::Rpc), Ok(Route::Edit))
    );
    let supervised = Context {
        edits_refused: Some("it is supervised".into()),
        ..down()
    };
    assert!(
        route(supervised)
            .unwrap_err()
            .why
            .contains("it is supervised")
    );

    let mislabelled = || {
        collector("c")
            .settled(HOUR)
            .recorded("failed", Some(NOT_CALLED))
    };
    let only_by_edit = |context| {
        first_step(
            context,
            Action::Admit,
            [mislabelled()],
            &with_answers(&["42"]),
        )
    };
    let staged = only_by_edit(up()).unwrap();
    assert!(
        staged.route == Route::Staged && staged.risks.concat().contains("openclaw gateway stop")
    );
    let unknown = Context {
        gateway: Gateway::Unknown("no access".into()),
        ..down()
    };
    assert!(
        only_by_edit(unknown)
            .unwrap_err()
            .why
            .contains("cannot tell")
    );
}

#[test]
fn many_runs_are_planned_deepest_first_step() {
    let runs = [
        suspended(announce("top")),
        suspended(announce("deep").under("top")),
        announce("live"),
    ];
    let plan = plan_for(
        &report(down(), runs),
        Action::Redeliver,
        &["top", "live", "deep"],
        &with_answers(&[]),
    );
    let order: Vec<_> = plan.steps.iter().map(|step| &*step.label).collect();
    assert_eq!((order, plan.refusals.len()), (vec!["deep", "top"], 1));
}

#[test]
fn an_intent_lapses_with_its_generation() {
    let intents = vec![Intent::new(Action::Kill, &stranded())];
    let resumed = report(
        down(),
        [Run {
            run_id: "next".into(),
            ..collector("c")
        }],
    );
    let plan = crate::runtimes::plan(
        &resumed,
        &Request {
            intents,
            stage: false,
        },
        &|_| Ok(with_answers(&[])),
    );
    assert!(plan.steps.is_empty() && plan.refusals[0].why.contains("resumed or restarted"));
}

/// Plans a different action for each run, with the gateway down.
fn mixed_plan<const N: usize>(runs: [Run; N], actions: [Action; N]) -> Plan {
    let intents = actions.iter().zip(&runs);
    let request = Request {
        intents: intents
            .map(|(&action, run)| Intent::new(action, run))
            .collect(),
        stage: false,
    };
    let report = report(down(), runs);
    crate::runtimes::plan(&report, &request, &|_| Ok(with_answers(&["42"])))
}

#[test]
fn an_intent_that_another_step_would_undo_is_refused_by_name() {
    let lead = || announce("lead").yielded(HOUR);
    let runs = [lead(), stranded().under("lead")];
    let plan = mixed_plan(runs, [Action::Kill, Action::Admit]);
    assert_eq!(labels(&plan), ["lead"]);
    assert_eq!(plan.refusals[0].label, "c");
    assert!(plan.refusals[0].why.contains("the kill of lead"));

    let runs = [lead(), suspended(announce("child").under("lead"))];
    let plan = mixed_plan(runs, [Action::Resume, Action::Dismiss]);
    assert_eq!(plan.refusals[0].intent.action, Action::Dismiss);
}

#[test]
fn an_intent_with_the_same_outcome_is_part_of_the_other_step() {
    let runs = [
        announce("lead").yielded(HOUR),
        suspended(announce("child").under("lead")),
    ];
    let plan = mixed_plan(runs, [Action::Resume, Action::Redeliver]);
    assert_eq!((touched(&plan), plan.refusals.len()), (vec!["child"], 0));
}

#[test]
fn a_refused_edit_advises_starting_the_gateway_only_if_a_call_would_work() {
    let refusal = |run: Run| {
        let supervised = Context {
            edits_refused: Some("it is supervised".into()),
            ..down()
        };
        let step = first_step(supervised, Action::Admit, [run], &with_answers(&["42"]));
        step.unwrap_err().why
    };
    let mislabelled = collector("c")
        .settled(HOUR)
        .recorded("failed", Some(NOT_CALLED));
    assert!(refusal(stranded()).contains("Start the gateway"));
    assert!(!refusal(mislabelled).contains("Start the gateway"));
}
