use super::*;

#[test]
fn a_busy_sub_agent_is_interrupted_and_only_a_top_level_session_is_steered() {
    let step = |release, parent: Option<&str>| {
        let mut child = announce("child");
        if let Some(parent) = parent {
            child = child.under(parent);
        }
        let (child, context) = behind_a_busy_parent(child, release);
        let runs = [child, announce("lead"), collector("gatherer")];
        first_step(context, Action::Resume, runs, &with_answers(&[])).unwrap()
    };
    assert_eq!(
        step(&release::V2026_8_2, Some("gatherer")).route,
        Route::Staged
    );
    let call = |release, parent: Option<&str>| {
        let step = step(release, parent);
        let warned = step.risks.iter().any(|risk| risk.contains("revive"));
        assert_eq!(warned, parent.is_some());
        calls(&step).remove(0)
    };
    assert!(matches!(
        [
            call(&release::V2026_9_6, Some("lead")),
            call(&release::V2026_9_6, None),
            call(&release::V2026_8_2, Some("lead")),
        ],
        [
            GatewayCall::Interrupt { .. },
            GatewayCall::Steer { .. },
            GatewayCall::Interrupt { .. }
        ]
    ));
}

#[test]
fn a_relaunched_parent_is_aborted_where_it_works_and_revived_in_its_own_session() {
    let (child, context) =
        behind_a_busy_parent(announce("child").under("lead"), &release::V2026_8_2);
    let mut lead = announce("lead");
    lead.native.openclaw.work_session = Some("work".into());
    let step = first_step(context, Action::Resume, [child, lead], &with_answers(&[])).unwrap();
    let interrupt = calls(&step).remove(0);
    assert_eq!(json!(interrupt)["workSession"], "work");
    assert_eq!(
        json!(interrupt.resume_call())["session"],
        *session_of("lead")
    );
}

#[test]
fn a_parent_that_a_cut_off_resume_left_killed_is_found_and_revived() {
    let runs = || {
        [
            announce("child").under("lead").settled(HOUR),
            announce("lead").killed(10 * MINUTE).cleaned(),
        ]
    };
    assert!(report(up(), runs()).findings.is_empty());
    let mut context = up();
    context.native.openclaw.interrupted.push("lead".into());
    let findings = report(context.clone(), runs()).findings;
    assert_eq!(
        (findings[0].code.name(), findings[0].action),
        ("parent-not-run", Action::Resume)
    );
    let step = first_step(context, Action::Resume, runs(), &with_answers(&[])).unwrap();
    assert!(matches!(step.effect, Effect::Resumed { id, .. } if &*id == "lead"));
}

fn in_a_chat() -> Detail {
    let chat = Chat {
        channel: "signal".into(),
        to: "reader".into(),
        account: None,
        thread: None,
    };
    Detail {
        result: Some("Use /model x and $deploy".into()),
        parent: SessionRouting {
            chat: Some(chat),
            ..SessionRouting::default()
        },
        ..Detail::default()
    }
}

#[test]
fn only_the_reply_of_a_top_level_parent_goes_to_the_chat() {
    let chat_of = |child: Run| {
        let runs = [suspended(child), announce("lead").yielded(2 * HOUR)];
        let step = first_step(up(), Action::Redeliver, runs, &in_a_chat()).unwrap();
        let GatewayCall::Send { routing, .. } = &calls(&step)[0] else {
            panic!("{step:?}");
        };
        assert_eq!(
            routing.chat.is_some(),
            has_risk(&step, "chat reader on signal")
        );
        routing.chat.clone()
    };
    assert_eq!(chat_of(announce("child")), in_a_chat().parent.chat);
    assert_eq!(chat_of(announce("child").under("lead")), None);
}

#[test]
fn no_result_label_or_error_is_a_command_and_the_message_names_its_runs() {
    let child = Run {
        label: Some("a /think high".into()),
        ..failed(suspended(announce("child")))
    };
    let step = first_step(up(), Action::Redeliver, [child], &in_a_chat()).unwrap();
    let message = step.messages().next().unwrap();
    assert!(
        !message.contains(" /") && !message.contains('$'),
        "{message}"
    );
    let line: serde_json::Value = serde_json::from_str(message.lines().last().unwrap()).unwrap();
    assert_eq!(
        [&line["label"], &line["result"], &line["error"]],
        [
            "a /think high",
            "Use /model x and $deploy",
            "no /model here"
        ]
    );
    assert_eq!(
        crate::runtimes::openclaw::plans::relayed_ids(message),
        ["child"]
    );
}

#[test]
fn an_offline_redelivery_reads_no_result() {
    let report = report(down(), [suspended(announce("child"))]);
    let request = Request {
        intents: vec![Intent::new(Action::Redeliver, report.run(0))],
        stage: false,
    };
    let plan = crate::runtimes::plan(&report, &request, &|_| panic!("a result was read"));
    assert_eq!(plan.steps[0].route, Route::Edit);
}

#[test]
fn a_delivery_that_an_upgrade_suspended_is_not_redriven() {
    let attempts = Attempts {
        last_error: Some("store replaced".into()),
        suspended_reason: Some("permanent_failure".into()),
        ..Attempts::default()
    };
    let child = announce("child").ended(HOUR);
    let runs = [child.delivery(DeliveryStatus::Suspended, attempts)];
    let refusal = first_step(down(), Action::Redeliver, runs, &Detail::default()).unwrap_err();
    assert!(refusal.why.contains("start the gateway"), "{refusal:?}");
}

#[test]
fn a_refusal_says_what_openclaw_will_do_by_itself() {
    let never_edited = Context {
        edits_refused: Some("it is supervised".into()),
        ..up_on(&Release::for_schema(40))
    };
    let runs = [suspended(announce("child"))];
    let refusal = first_step(never_edited, Action::Dismiss, runs, &Detail::default()).unwrap_err();
    assert!(
        refusal.why.contains("after seven days, at 20"),
        "{refusal:?}"
    );
}

#[test]
fn a_consumed_result_is_never_sent_again() {
    let mut consumed = announce("consumed").under("lead").settled(MINUTE);
    consumed.delivery.disposition = crate::model::Disposition::Consumed;
    let lost = announce("lost").under("lead").ended(MINUTE).handed_off();
    let runs = [announce("lead").yielded(HOUR), consumed, lost];
    for context in [up(), down()] {
        let report = report(context, runs.clone());
        let plan = |action, id| plan_for(&report, action, &[id], &Detail::default());
        assert!(!touched(&plan(Action::Resume, "lead")).contains(&"consumed"));
        for action in [Action::Redeliver, Action::Resume] {
            assert!(
                plan(action, "consumed").refusals[0]
                    .why
                    .contains("consumed")
            );
        }
    }
}

#[test]
fn a_refusal_promises_no_expiry_at_a_time_that_has_passed() {
    let never_edited = Context {
        edits_refused: Some("it is supervised".into()),
        ..up_on(&Release::for_schema(40))
    };
    let attempts = Attempts {
        suspended_at: Some(NOW - 8 * 24 * HOUR),
        ..Attempts::default()
    };
    let child = announce("child").ended(9 * 24 * HOUR);
    let runs = [child.delivery(DeliveryStatus::Suspended, attempts)];
    let refusal = first_step(never_edited, Action::Dismiss, runs, &Detail::default()).unwrap_err();
    assert!(refusal.why.contains("over seven days old"), "{refusal:?}");
}

#[test]
fn a_result_that_is_not_whole_is_passed_on_only_once_the_operator_gives_it() {
    let cut = Detail {
        result: Some("The start…".into()),
        result_defect: Some(TextDefect::Cut),
        ..Detail::default()
    };
    for mut child in [
        suspended(announce("child")),
        announce("child").settled(HOUR),
    ] {
        child.completion.result_bytes = 4098;
        for context in [up(), down()] {
            assert!(first_step(context, Action::Resume, [child.clone()], &cut).is_err());
        }
        let intent = Intent {
            answer: Some(Answer::new("The whole text.", Origin::Operator)),
            ..Intent::new(Action::Admit, &child)
        };
        let request = Request {
            intents: vec![intent],
            stage: false,
        };
        let plan = crate::runtimes::plan(&report(up(), [child]), &request, &|_| Ok(cut.clone()));
        let message = plan.steps[0].messages().next().unwrap();
        assert!(
            message.contains(r#""result":"The whole text.""#),
            "{message}"
        );
    }
}

#[test]
fn a_consumed_result_without_a_reply_is_a_finding_whose_nudge_does_not_repeat_it() {
    let mut child = announce("child").settled(HOUR);
    child.delivery.disposition = crate::model::Disposition::Consumed;
    let judged = |receipt| {
        let mut context = up_on(&Release::for_schema(41));
        context.receipts.insert(child.run_id.clone(), receipt);
        report(context, [child.clone()])
    };
    assert!(judged(Receipt::AnsweredLater).findings.is_empty());
    let report = judged(Receipt::Unanswered);
    assert_eq!(report.findings[0].code.name(), "parent-not-run");
    let plan = plan_for(&report, Action::Resume, &["child"], &in_a_chat());
    let message = plan.steps[0].messages().next().unwrap();
    assert!(
        message.contains("child") && !message.contains("deploy"),
        "{message}"
    );
}
