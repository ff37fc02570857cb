use super::*;

fn retry(run: Run, task: &str) -> Result<Step, Box<Refusal>> {
    let detail = Detail {
        task: task.into(),
        ..Detail::default()
    };
    first_step(up(), Action::Retry, [run], &detail)
}

#[test]
fn only_a_failed_announce_child_is_retried() {
    let why = |run| retry(run, "task").unwrap_err().why;
    assert!(why(announce("a")).contains("has not ended"));
    assert!(why(announce("a").settled(HOUR)).contains("has not failed"));
    assert!(why(announce("a").killed(HOUR)).contains("was killed"));
    assert!(why(failed(collector("a").settled(HOUR))).contains("first record"));
}

#[test]
fn a_second_retry_repeats_the_task_and_not_the_first_notice() {
    let message = |task: &str| {
        let step = retry(failed(announce("a").settled(HOUR)), task).unwrap();
        step.messages().collect::<String>()
    };
    let first = message("Count the $ signs.");
    assert!(first.contains(r"Count the \u0024 signs."), "{first}");
    assert_eq!(message(&first), first);
}

#[test]
fn a_retry_is_seen_once_the_run_has_left_its_failure() {
    let failure = |age| failed(announce("a").settled(age));
    let effect = retry(failure(HOUR), "task").unwrap().effect;
    let state = |run| report(up(), [run]);
    assert_eq!(effect.confirmation(&state(failure(HOUR))), None);
    assert_eq!(effect.failure(&state(failure(HOUR))), None);
    assert!(effect.confirmation(&state(announce("a"))).is_some());
    assert!(effect.failure(&state(failure(0))).is_some());
}

fn send(release: &Release, run: Run, text: &str) -> Plan {
    let intent = Intent {
        message: Some(text.into()),
        ..Intent::new(Action::Send, &run)
    };
    let request = Request {
        intents: vec![intent],
        stage: false,
    };
    let report = report(up_on(release), [run]);
    crate::runtimes::plan(&report, &request, &|_| Ok(Detail::default()))
}

#[test]
fn a_message_is_sent_only_by_the_call_that_keeps_the_run() {
    let plan = send(&release::V2026_9_6, announce("a"), "Skip /model x");
    assert!(matches!(
        calls(&plan.steps[0])[..],
        [GatewayCall::Inject { .. }]
    ));
    let message = plan.steps[0].messages().next().unwrap();
    assert!(message.ends_with(r#""Skip \/model x""#), "{message}");

    let why = |release, run, text: &str| send(release, run, text).refusals.remove(0).why;
    assert!(why(&release::V2026_8_2, announce("a"), "hi").contains("without aborting"));
    assert!(why(&release::V2026_9_6, announce("a").settled(0), "hi").contains("overwrite"));
    assert!(why(&release::V2026_9_6, announce("a"), " ").contains("empty"));
    let too_long = "x".repeat((100 << 10) + 1);
    assert!(why(&release::V2026_9_6, announce("a"), &too_long).contains("100 KiB"));
}

#[test]
fn a_send_that_the_config_forbids_is_refused_before_any_message_is_typed() {
    let mut context = up_on(&release::V2026_9_6);
    let forbidden: &str = release::Feature::SteerToolForbidden.into();
    context.features.insert(forbidden.into());
    let refusal = first_step(context, Action::Send, [announce("a")], &Detail::default());
    assert!(refusal.unwrap_err().why.contains("gateway.tools.allow"));
}
