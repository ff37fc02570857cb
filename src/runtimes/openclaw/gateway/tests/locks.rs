//! The locks of releases up to 2026.9.6.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use super::*;
use crate::runtimes::openclaw::gateway::owner;
use crate::support::clock::{self, MINUTE};

/// A child process that is killed when this is dropped.
pub struct OtherProcess(pub Child);

impl OtherProcess {
    /// Locks the file as OpenClaw does. A process cannot see its own locks, so another must do it.
    fn try_lock(path: &Path) -> Option<Self> {
        files::open_private(path).unwrap();
        Self::try_lock_existing(path)
    }

    fn try_lock_existing(path: &Path) -> Option<Self> {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--nocapture", "hold_an_sqlite_lock"])
            .env("LOCK_FILE", path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut process = Self(child.unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        let has_lock = lines.any(|line| line.unwrap().ends_with("<held>"));
        has_lock.then_some(process)
    }

    /// A process that has the title of a gateway, and does nothing.
    #[cfg(target_os = "linux")]
    pub fn named_like_a_gateway() -> Self {
        use std::os::unix::process::CommandExt;

        let mut command = Command::new("cat");
        command.arg0("openclaw-gateway").stdin(Stdio::piped());
        let process = Self(command.spawn().unwrap());
        // The kernel shows the new command line a moment after `spawn` returns.
        while inspect::command_line(process.0.id()).is_empty() {
            std::thread::yield_now();
        }
        process
    }
}

impl Drop for OtherProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "OtherProcess runs this in a child process; it is not a test"]
fn hold_an_sqlite_lock() {
    let path = std::env::var_os("LOCK_FILE").unwrap();
    let lock = rusqlite::Connection::open(path).unwrap();
    lock.execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        .unwrap();
    println!("<held>");
    std::io::stdin().lines().count();
}

fn sqlite_locks(site: &TestSite) -> [PathBuf; 2] {
    let site = site.site();
    let in_state_dir = "tmp/openclaw-501/gateway.state.lock.sqlite";
    [
        site.temp_sqlite_lock(GATEWAY_LIFECYCLE),
        site.state_dir.join(in_state_dir),
    ]
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn either_sqlite_lock_shows_a_gateway_and_refuses_a_lock_out() {
    let site = TestSite::new();
    for path in sqlite_locks(&site) {
        let holder = OtherProcess::try_lock(&path).unwrap();
        let pid = holder.0.id();
        let up = Gateway::Up {
            pid: Some(pid),
            since: None,
        };
        assert_eq!(site.presence(), up);
        assert_eq!(
            error_text(site.link.lock_out(LockProtocol::StateDir)),
            format!("the gateway is running (pid {pid})")
        );
        drop(holder);
        assert_eq!(site.presence(), Gateway::Down);
    }
}

#[test]
fn a_lock_in_tmp_that_others_can_write_shows_no_gateway_but_still_stops_an_edit() {
    let site = TestSite::new();
    let [in_tmp, _] = sqlite_locks(&site);
    let _holder = OtherProcess::try_lock(&in_tmp).unwrap();
    set_mode(&in_tmp, 0o666);
    assert_eq!(site.presence(), Gateway::Down);
    assert!(error_text(site.link.lock_out(LockProtocol::StateDir)).contains("holds it"));
}

#[test]
fn an_owner_file_counts_only_for_its_own_process_and_directory() {
    let site = TestSite::new();
    assert_eq!(site.presence(), Gateway::Down);
    site.write_owner(json!({}));
    let up = Gateway::Up {
        pid: Some(std::process::id()),
        since: Some(7000),
    };
    assert_eq!(site.presence(), up);
    for stale in [
        json!({"startTime": 1}),
        json!({"pid": 0}),
        json!({"pid": "?"}),
        json!({"stateDir": site.root.path()}),
    ] {
        site.write_owner(stale.clone());
        assert_eq!(site.presence(), Gateway::Down, "{stale}");
    }
}

#[test]
fn an_owner_file_that_others_can_write_chooses_no_port() {
    let site = TestSite::new();
    set_mode(&site.write_owner(json!({})), 0o666);
    assert!(site.why_unknown().contains("another user"));
    assert!(error_text(site.link.memory_inbox("agent:a:main")).contains("another user"));
}

#[test]
fn a_legacy_owner_file_counts_only_if_it_is_private() {
    let test_site = TestSite::new();
    let mut site = test_site.site();
    let path = site.legacy_owner_file(&site.legacy_lock_folders()[0]);
    let owner = test_site.owner_with(json!({"configPath": site.config_path}));
    files::write_private(&path, owner.to_string().as_bytes()).unwrap();
    let private = owner::legacy_owners(&site).len();
    set_mode(&path, 0o666);
    let writable = owner::legacy_owners(&site).len();
    set_mode(&path, 0o600);
    site.uid += 1;
    let is_private_to_another_user = site.is_private(&path);
    std::fs::remove_file(path).unwrap();
    assert_eq!((private, writable), (1, 0));
    assert!(!is_private_to_another_user);
}

#[test]
fn another_openclaw_program_with_the_lock_makes_it_unknown() {
    let site = TestSite::new();
    site.write_owner(json!({"role": "sqlite-maintenance"}));
    assert!(site.why_unknown().contains("sqlite-maintenance"));
    let error = error_text(site.link.lock_out(LockProtocol::StateDir));
    assert!(error.starts_with("cannot tell that the gateway is down"));
}

#[test]
fn a_lease_from_another_host_counts_until_it_expires_and_only_with_an_owner_file() {
    let site = TestSite::new();
    let set_lease = |expires_at| {
        let payload = r#"'{"owner":{"host":"nas"}}' payload_json"#;
        let row = format!("SELECT 'gateway-owner' scope, {expires_at} expires_at, {payload}");
        site.set_table("state_leases", &row);
    };
    set_lease(clock::now() + 5 * MINUTE);
    assert_eq!(site.presence(), Gateway::Down);
    site.write_owner(json!({"startTime": 1}));
    assert!(site.why_unknown().contains("on nas"));
    set_lease(clock::now() - 1);
    assert_eq!(site.presence(), Gateway::Down);
}

fn set_boot(site: &TestSite, pid: u32, outcome: &str, completed_at: i64) {
    let row = format!(
        "SELECT {pid} pid, 1 started_at_ms, {outcome} outcome, {completed_at} completed_at_ms"
    );
    site.set_table("gateway_boot_lifecycle", &row);
}

#[test]
fn a_gateway_behind_a_virtual_machines_mount_is_unknown_while_its_port_answers() {
    let mut site = TestSite::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    site.write_owner(json!({"stateDir": "/home/node/.openclaw", "port": port}));
    set_boot(&site, 7, "'clean_stop'", 2);
    assert_eq!(site.presence(), Gateway::Down);

    set_boot(&site, 7, "NULL", 0);
    assert!(site.why_unknown().contains("/home/node/.openclaw"));
    assert!(site.link.lock_out(LockProtocol::StateDir).is_err());

    site.write_owner(json!({"stateDir": "/home/node/.openclaw"}));
    assert_eq!(site.presence(), Gateway::Down);
    site.link.variables = Variables::from_dotenv(&format!("OPENCLAW_GATEWAY_PORT={port}"));
    assert!(site.why_unknown().contains(&format!("port {port} answers")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_gateway_that_has_dropped_its_locks_to_restart_is_not_down() {
    let site = TestSite::new();
    files::create_private_dir(&site.link.files.dir.join("tmp/openclaw-501")).unwrap();
    let gateway = OtherProcess::named_like_a_gateway();
    let is_restarting = |outcome: &str, completed_at: i64| {
        set_boot(&site, gateway.0.id(), outcome, completed_at);
        let is_refused = site.link.lock_out(LockProtocol::StateDir).is_err();
        assert_eq!(site.presence() != Gateway::Down, is_refused);
        is_refused
    };
    assert!(is_restarting("NULL", 0));
    assert!(is_restarting("'planned_restart'", clock::now()));
    assert!(!is_restarting(
        "'planned_restart'",
        clock::now() - 11 * MINUTE
    ));
    assert!(!is_restarting("'clean_stop'", clock::now()));
    site.write_owner(json!({"stateDir": site.root.path()}));
    assert!(!is_restarting("NULL", 0), "it is a copy of the directory");
}

#[test]
fn a_lock_out_survives_our_own_polls_and_a_second_attempt() {
    let site = TestSite::new();
    site.write_owner(json!({"startTime": 1}));
    let lock_out = site.link.lock_out(LockProtocol::StateDir).unwrap();
    assert_eq!(site.presence(), Gateway::Down);
    let other_link = link_to(&site.link.files.dir.join("state/.."), site.root.path());
    assert!(error_text(other_link.lock_out(LockProtocol::StateDir)).contains("another edit"));
    for path in sqlite_locks(&site) {
        assert!(OtherProcess::try_lock_existing(&path).is_none());
    }
    lock_out.check().unwrap();
    drop(lock_out);
    for path in sqlite_locks(&site) {
        assert!(OtherProcess::try_lock_existing(&path).is_some());
    }
}

#[test]
fn a_lock_out_notices_that_its_file_was_deleted() {
    let site = TestSite::new();
    let lock_out = site.link.lock_out(LockProtocol::StateDir).unwrap();
    assert!(!site.link.files.dir.join("tmp").exists());
    std::fs::remove_file(&sqlite_locks(&site)[0]).unwrap();
    assert!(error_text(lock_out.check()).contains("was taken from us"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_legacy_gateway_is_kept_out_by_its_owner_file_and_its_port() {
    let site = TestSite::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let config = json!({"gateway": {"port": address.port()}});
    site.write("openclaw.json", &config);
    let error = error_text(site.link.lock_out(LockProtocol::TempFolder));
    assert!(error.contains("cannot hold the gateway's port"));
    drop(listener);

    let lock_out = site.link.lock_out(LockProtocol::TempFolder).unwrap();
    assert_eq!(
        owner::legacy_owners(&site.site())[0].pid,
        std::process::id()
    );
    assert!(TcpListener::bind(address).is_err());
    drop(lock_out);
    assert!(owner::legacy_owners(&site.site()).is_empty());
}
