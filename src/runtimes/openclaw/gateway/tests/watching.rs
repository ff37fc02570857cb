//! What a snapshot says about the gateway's start, its last stop and its config.

use super::*;
use crate::model::GatewayStop;
use crate::model::native::openclaw::Readiness;
use crate::support::clock::{self, MINUTE, Millis, SECOND};

fn iso(at: Millis) -> String {
    jiff::Timestamp::from_millisecond(at).unwrap().to_string()
}

fn write_log(site: &TestSite, lines: &[(Millis, &str)]) {
    let path = site.root.path().join("gateway.log");
    let line = |(at, message): &(Millis, &str)| json!({"1": message, "time": iso(*at)}).to_string();
    let text: Vec<String> = lines.iter().map(line).collect();
    files::write_private(&path, text.join("\n").as_bytes()).unwrap();
    site.write("openclaw.json", &json!({"logging": {"file": path}}));
}

#[test]
fn only_this_starts_log_lines_say_whether_it_is_ready() {
    let site = TestSite::new();
    let since = clock::now() - MINUTE;
    site.write_owner(json!({"createdAt": iso(since)}));
    let mut lines = vec![(since - SECOND, "gateway ready")];
    let mut readiness_after = |at, message| {
        lines.push((at, message));
        write_log(&site, &lines);
        site.context().native.openclaw.readiness
    };
    assert_eq!(
        readiness_after(since + 1, "an agent says: gateway ready"),
        Readiness::Unknown
    );
    assert_eq!(
        readiness_after(since + 2, "http server listening (1 plugin)"),
        Readiness::Starting
    );
    assert_eq!(
        readiness_after(since + 3, "gateway ready"),
        Readiness::ReadyAt(since + 3)
    );
}

#[test]
fn the_line_before_the_lock_shows_a_start_while_later_lines_are_not_yet_written() {
    let site = TestSite::new();
    let since = clock::now() - MINUTE;
    site.write_owner(json!({"createdAt": iso(since)}));
    let readiness_with_line_at = |at| {
        write_log(&site, &[(at, "starting...")]);
        site.context().native.openclaw.readiness
    };
    assert_eq!(readiness_with_line_at(since - 30), Readiness::Starting);
    let earlier_gateway = since - 2 * MINUTE;
    assert_eq!(readiness_with_line_at(earlier_gateway), Readiness::Unknown);
    let second_gateway = since + SECOND;
    assert_eq!(readiness_with_line_at(second_gateway), Readiness::Unknown);
}

#[test]
fn a_gateway_is_not_called_starting_forever() {
    let site = TestSite::new();
    let since = clock::now() - 16 * MINUTE;
    site.write_owner(json!({"createdAt": iso(since)}));
    write_log(&site, &[(since + 1, "starting HTTP server...")]);
    assert_eq!(site.context().native.openclaw.readiness, Readiness::Unknown);
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_log_a_closed_port_shows_that_it_is_starting() {
    let site = TestSite::new();
    write_log(&site, &[]);
    let gateway = super::locks::OtherProcess::named_like_a_gateway();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let readiness_with_port = |port: u16| {
        let pid = gateway.0.id();
        let since = iso(clock::now());
        site.write_owner(json!({"pid": pid, "startTime": null, "port": port, "createdAt": since}));
        site.context().native.openclaw.readiness
    };
    assert_eq!(readiness_with_port(1), Readiness::Starting);
    let open_port = listener.local_addr().unwrap().port();
    assert_eq!(readiness_with_port(open_port), Readiness::Unknown);
}

#[test]
fn the_last_stop_is_that_of_the_latest_gateway_that_no_longer_runs() {
    let site = TestSite::new();
    let set_boots = |rows: &str| {
        let columns =
            "column1 pid, column2 started_at_ms, column3 completed_at_ms, column4 outcome";
        let query = format!("SELECT {columns} FROM (VALUES {rows})");
        site.set_table("gateway_boot_lifecycle", &query);
    };
    let stop = |started_at, has_crashed, last_alive_at| {
        Some(GatewayStop {
            started_at,
            has_crashed,
            last_alive_at,
        })
    };
    assert_eq!(site.context().native.openclaw.last_stop, None);
    site.set_table("audit_events", "SELECT 2500 occurred_at UNION SELECT 8000");
    set_boots("(0, 1000, 3000, 'clean_stop'), (0, 4000, 4001, 'startup_failed')");
    assert_eq!(
        site.context().native.openclaw.last_stop,
        stop(1000, false, 3000)
    );
    set_boots("(0, 1000, NULL, NULL), (0, 7001, NULL, NULL)");
    assert_eq!(
        site.context().native.openclaw.last_stop,
        stop(7001, true, 8000)
    );
    site.write_owner(json!({}));
    assert_eq!(
        site.context().native.openclaw.last_stop,
        stop(1000, true, 2500)
    );
}

#[test]
fn a_change_of_the_config_is_followed() {
    let site = TestSite::new();
    let mut watcher = GatewayWatcher::default();
    let mut announce_timeout = || {
        let mut context = release::V2026_9_6.context();
        watcher.fill(&site.link, &mut context);
        context.native.openclaw.announce_timeout
    };
    assert_eq!(announce_timeout(), None);
    let subagents = json!({"announceTimeoutMs": 600_000});
    let config = json!({"agents": {"defaults": {"subagents": subagents}}});
    site.write("openclaw.json", &config);
    assert_eq!(announce_timeout(), Some(600_000));
}
