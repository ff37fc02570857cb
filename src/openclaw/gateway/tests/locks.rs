use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rusqlite::Connection;

use super::*;
use crate::support::clock::{self, MINUTE};

/// Another process that holds a coordinator as OpenClaw does. A process cannot see its own locks.
struct Holder(Child);

impl Holder {
    fn try_on(path: &Path) -> Option<Self> {
        files::create_private_dir(path.parent().unwrap()).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--nocapture", "holds_a_coordinator"])
            .env("COORDINATOR", path);
        let mut holder = Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(holder.0.stdout.as_mut().unwrap()).lines();
        lines
            .any(|line| line.unwrap().ends_with("<held>"))
            .then_some(holder)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "the body of a Holder, not a test"]
fn holds_a_coordinator() {
    let coordinator = Connection::open(std::env::var_os("COORDINATOR").unwrap()).unwrap();
    coordinator
        .execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        .unwrap();
    println!("<held>");
    std::io::stdin().lines().count();
}

impl Place {
    fn coordinators(&self) -> [PathBuf; 2] {
        let in_tree = self
            .link
            .state_dir
            .join("tmp/openclaw-501/gateway.state.lock.sqlite");
        [
            self.link.site().unwrap().coordinator("gateway-lifecycle"),
            in_tree,
        ]
    }

    fn presence(&self) -> Gateway {
        *self.link.last_search.lock() = None;
        self.link.presence(LockProtocol::StateDir)
    }
}

#[test]
fn either_coordinator_shows_a_gateway_and_refuses_a_lock_out() {
    let place = Place::new();
    for coordinator in place.coordinators() {
        let holder = Holder::try_on(&coordinator).unwrap();
        let pid = holder.0.id();
        assert_eq!(
            place.presence(),
            Gateway::Up {
                pid: Some(pid),
                since: None
            }
        );
        assert_eq!(
            message(place.link.lock_out(LockProtocol::StateDir)),
            format!("the gateway is running (pid {pid})")
        );
        drop(holder);
        assert_eq!(place.presence(), Gateway::Down);
    }
}

#[test]
fn an_owner_file_counts_only_for_its_own_process_and_directory() {
    let place = Place::new();
    assert_eq!(place.presence(), Gateway::Down);
    place.owner(json!({}));
    assert_eq!(
        place.presence(),
        Gateway::Up {
            pid: Some(std::process::id()),
            since: Some(7000)
        }
    );
    for stale in [
        json!({"startTime": 1}),
        json!({"pid": 0}),
        json!({"pid": "?"}),
        json!({"stateDir": place.root.path()}),
    ] {
        place.owner(stale.clone());
        assert_eq!(place.presence(), Gateway::Down, "{stale}");
    }
}

#[test]
fn another_writer_makes_it_unknown() {
    let place = Place::new();
    place.owner(json!({"role": "sqlite-maintenance"}));
    assert!(
        matches!(place.presence(), Gateway::Unknown(why) if why.contains("sqlite-maintenance"))
    );
    assert!(
        message(place.link.lock_out(LockProtocol::StateDir))
            .starts_with("cannot tell that the gateway is down")
    );
}

#[test]
fn a_lease_from_another_host_counts_until_it_expires_and_not_in_a_bare_copy() {
    let place = Place::new();
    let store = Connection::open(place.link.site().unwrap().database).unwrap();
    let lease = |expires_at| {
        let row = format!(
            r#"'gateway-owner' scope, {expires_at} expires_at, '{{"owner":{{"host":"nas"}}}}' payload_json"#
        );
        store
            .execute_batch(&format!(
                "DROP TABLE IF EXISTS state_leases; CREATE TABLE state_leases AS SELECT {row}"
            ))
            .unwrap();
        place.presence()
    };
    assert_eq!(lease(clock::now() + 5 * MINUTE), Gateway::Down);
    place.owner(json!({"startTime": 1}));
    assert!(
        matches!(lease(clock::now() + 5 * MINUTE), Gateway::Unknown(why) if why.contains("on nas"))
    );
    assert_eq!(lease(clock::now() - 1), Gateway::Down);
}

#[test]
#[cfg(target_os = "linux")]
fn a_gateway_that_has_let_go_of_its_locks_to_restart_is_not_down() {
    use std::os::unix::process::CommandExt;

    let place = Place::new();
    files::create_private_dir(&place.link.state_dir.join("tmp/openclaw-501")).unwrap();
    let mut gateway = Command::new("cat");
    gateway.arg0("openclaw-gateway").stdin(Stdio::piped());
    let gateway = Holder(gateway.spawn().unwrap());
    let store = Connection::open(place.link.site().unwrap().database).unwrap();
    let restarts = |outcome: &str, completed_at: i64| {
        let pid = gateway.0.id();
        let row = format!(
            "{pid} pid, 1 started_at_ms, {outcome} outcome, {completed_at} completed_at_ms"
        );
        let table = "gateway_boot_lifecycle";
        store
            .execute_batch(&format!(
                "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS SELECT {row}"
            ))
            .unwrap();
        let refused = place.link.lock_out(LockProtocol::StateDir).is_err();
        assert_eq!(place.presence() != Gateway::Down, refused);
        refused
    };
    assert!(restarts("NULL", 0));
    assert!(restarts("'planned_restart'", clock::now()));
    assert!(!restarts("'planned_restart'", clock::now() - 11 * MINUTE));
    assert!(!restarts("'clean_stop'", clock::now()));
    place.owner(json!({"stateDir": place.root.path()}));
    assert!(!restarts("NULL", 0), "a copy of a live gateway's directory");
}

#[test]
fn a_lock_out_holds_through_our_own_probes_and_a_second_attempt() {
    let place = Place::new();
    place.owner(json!({"startTime": 1}));
    let lock_out = place.link.lock_out(LockProtocol::StateDir).unwrap();
    let other = Link::new(
        &place.link.state_dir.join("state/.."),
        &Home::under(place.root.path()),
    );
    assert_eq!(other.presence(LockProtocol::StateDir), Gateway::Down);
    assert!(message(other.lock_out(LockProtocol::StateDir)).contains("another edit"));
    assert!(
        place
            .coordinators()
            .iter()
            .all(|path| Holder::try_on(path).is_none())
    );
    lock_out.check().unwrap();
    drop(lock_out);
    assert!(
        place
            .coordinators()
            .iter()
            .all(|path| Holder::try_on(path).is_some())
    );
}

#[test]
fn a_lock_out_notices_that_its_file_was_swept_away() {
    let place = Place::new();
    let lock_out = place.link.lock_out(LockProtocol::StateDir).unwrap();
    assert!(!place.link.state_dir.join("tmp").exists());
    std::fs::remove_file(&place.coordinators()[0]).unwrap();
    assert!(message(lock_out.check()).contains("was taken from us"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_early_gateway_is_kept_out_by_its_owner_file_and_its_port() {
    let place = Place::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    place.write(
        "openclaw.json",
        &json!({"gateway": {"port": address.port()}}),
    );
    assert!(
        message(place.link.lock_out(LockProtocol::TempFolder))
            .contains("cannot hold the gateway's port")
    );
    drop(listener);

    let site = place.link.site().unwrap();
    let lock_out = place.link.lock_out(LockProtocol::TempFolder).unwrap();
    assert_eq!(site.early_owners()[0].pid, std::process::id());
    assert!(std::net::TcpListener::bind(address).is_err());
    drop(lock_out);
    assert!(site.early_owners().is_empty());
}
