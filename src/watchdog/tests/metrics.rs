use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::run_alerts::with_costs;
use crate::model::{Report, Role};
use crate::monitor::{Acks, ReadFailure, Watched};
use crate::source::Address;
use crate::support::clock::{Clock, MINUTE};
use crate::support::home::Home;
use crate::testing::*;
use crate::watchdog::metrics::{SourceMetrics, render};

/// The label `source` is replaced by `S`.
fn metrics(report: Report, failure: Option<ReadFailure>) -> String {
    let source = SourceMetrics {
        watched: &Watched {
            address: Address::local("openclaw", Path::new("/a\"b")),
            report: Some(Arc::new(report)),
            failure,
        },
        data_age: Duration::from_millis(1500),
        unsent_alerts: 0,
        set_aside_alerts: 3,
    };
    let clock = Clock::Fixed(NOW);
    let acks = Acks::with_clock(&Home::under(Path::new("/nowhere")), clock);
    let text = render([source].into_iter(), &acks, clock).unwrap();
    text.replace(r#"source="/a\"b""#, "S")
}

#[track_caller]
fn assert_has(text: &str, samples: &[&str]) {
    for sample in samples {
        assert!(text.lines().any(|line| line == *sample), "{sample}\n{text}");
    }
}

#[test]
fn a_strand_shows_in_the_figures_and_an_unreadable_store_has_none() {
    let runs = || {
        [
            collector("c").yielded(MINUTE),
            collector("q").queued(MINUTE),
        ]
    };
    let samples = [
        r#"unstrand_runs{S,state="yielded"} 1.0"#,
        r#"unstrand_findings{S,code="collector-yielded"} 1.0"#,
        r#"unstrand_findings{S,code="ghost"} 0.0"#,
        r#"unstrand_oldest_finding_age_seconds{S,verdict="stranded"} 60.0"#,
        r#"unstrand_slots{S,state="leaked"} 1.0"#,
        "unstrand_stranded_runs{S} 2.0",
        "unstrand_data_age_seconds{S} 1.5",
        "unstrand_set_aside_alerts{S} 3.0",
    ];
    assert_has(&metrics(report(up(), runs()), None), &samples);
    let failure = ReadFailure {
        cause: "gone".into(),
        since: 0,
    };
    let text = metrics(report(up(), runs()), Some(failure));
    assert!(text.contains("unstrand_source_up{S} 0.0") && !text.contains("unstrand_runs"));
}

#[test]
fn an_unknown_figure_has_no_sample_and_a_groups_id_stays_text() {
    let mut member = collector("c");
    if let Role::Collector(collector) = &mut member.role {
        collector.group = Some("a\"} 9\n\u{1b}".into());
    }
    let text = metrics(
        report(with_costs(&[("c", 0.25)]), [member, announce("d")]),
        None,
    );
    let samples = [
        "unstrand_cost_usd{S} 0.25",
        "unstrand_cost_is_partial{S} 1.0",
        r#"unstrand_running_runs{S,doing="unknown"} 2.0"#,
        r#"unstrand_group_runs{S,group="a\"} 9 �",parent="agent:main:main",state="running"} 1.0"#,
    ];
    assert_has(&text, &samples);
    assert!(!text.contains("unstrand_tokens"));
}
