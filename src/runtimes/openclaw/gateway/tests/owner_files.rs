//! The lock of releases after 2026.9.6. No such gateway has run these cases.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::*;
use crate::runtimes::openclaw::gateway::process::ProcessNamespace;

const CONTAINERS_FILE: &str = "tmp/openclaw-1000/state.0123456789abcdef.lock";

/// Our own namespace, with one field replaced.
fn namespace_with(field: &str, value: &str) -> Value {
    let mut namespace = json!(ProcessNamespace::ours().unwrap());
    namespace[field] = json!(value);
    namespace
}

fn set_age(path: &Path, seconds: u64) {
    let modified = SystemTime::now() - Duration::from_secs(seconds);
    fs::File::open(path)
        .unwrap()
        .set_modified(modified)
        .unwrap();
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Writes the main and the shared file of an owner on this machine.
fn write_both_files(site: &TestSite, fields: Value) -> [PathBuf; 2] {
    let mut owner = site.owner_with(fields);
    if owner.get("processNamespace").is_none() {
        owner["processNamespace"] = json!(ProcessNamespace::ours());
    }
    let paths = own_files(site);
    for path in &paths {
        site.write(path.to_str().unwrap(), &owner);
    }
    paths
}

fn own_files(site: &TestSite) -> [PathBuf; 2] {
    let site = site.site();
    let hash = hex::encode(Sha256::digest(site.database.to_str().unwrap()));
    let folder = site.state_dir.join(format!("tmp/openclaw-{}", site.uid));
    [
        folder.join(format!("state.{}.lock", &hash[..16])),
        folder.join("gateway.state.lock"),
    ]
}

#[test]
fn the_main_file_alone_shows_a_gateway() {
    let site = TestSite::new();
    let [_, shared] = write_both_files(&site, json!({}));
    fs::remove_file(shared).unwrap();
    let up = Gateway::Up {
        pid: Some(std::process::id()),
        since: Some(7000),
    };
    assert_eq!(site.presence(), up);
}

#[test]
fn a_foreign_owner_is_up_while_fresh_and_unknown_once_old_and_is_never_edited_under() {
    let mut other_host = namespace_with("host", "nas");
    other_host["identity"] = json!("another boot");
    let namespaces = [
        other_host,
        namespace_with("pidNsInode", "1"),
        namespace_with("platform", "freebsd"),
        Value::Null,
    ];
    for namespace in namespaces {
        let site = TestSite::new();
        let fields =
            json!({"pid": 7, "stateDir": "/home/node/.openclaw", "processNamespace": namespace});
        let file = site.write(CONTAINERS_FILE, &site.owner_with(fields));
        let is_editable = || {
            [LockProtocol::StateDir, LockProtocol::OwnerFiles]
                .iter()
                .any(|protocol| site.link.lock_out(*protocol).is_ok())
        };
        set_age(&file, 80);
        let up = Gateway::Up {
            pid: None,
            since: Some(7000),
        };
        assert_eq!(site.presence(), up, "{namespace}");
        assert!(!is_editable());
        set_age(&file, 100);
        assert!(site.why_unknown().contains("last renewed"), "{namespace}");
        assert!(!is_editable() && file.exists());
    }
}

#[test]
fn a_running_gateway_outweighs_the_old_file_of_a_container() {
    let site = TestSite::new();
    let foreign = json!({"processNamespace": namespace_with("pidNsInode", "1")});
    let name = "tmp/openclaw-0/state.0000000000000000.lock";
    set_age(&site.write(name, &site.owner_with(foreign)), 100);
    write_both_files(&site, json!({}));
    assert!(site.presence().is_up());
}

#[test]
fn a_main_file_that_is_not_written_yet_is_already_a_lock() {
    let site = TestSite::new();
    files::write_private(&own_files(&site)[0], b"").unwrap();
    assert!(site.why_unknown().contains("cannot be read"));
    assert!(site.link.lock_out(LockProtocol::OwnerFiles).is_err());
}

#[test]
fn the_files_of_a_dead_owner_are_reclaimed() {
    let site = TestSite::new();
    let earlier_boot = json!({"processNamespace": namespace_with("identity", "another boot")});
    let copied = json!({"stateDir": site.root.path()});
    for dead in [json!({"startTime": 1}), earlier_boot, copied] {
        let paths = write_both_files(&site, dead.clone());
        assert_eq!(site.presence(), Gateway::Down, "{dead}");
        drop(site.link.lock_out(LockProtocol::OwnerFiles).unwrap());
        assert_eq!(fs::read_dir(paths[0].parent().unwrap()).unwrap().count(), 0);
    }
}

#[test]
fn our_files_are_those_of_maintenance_and_are_renewed_and_then_removed() {
    let site = TestSite::new();
    let lock_out = site.link.lock_out(LockProtocol::OwnerFiles).unwrap();
    let [main, shared] = own_files(&site);
    let mut owner = read_json(&main);
    let fields: Vec<&str> = owner
        .as_object()
        .unwrap()
        .keys()
        .map(|key| &**key)
        .collect();
    assert_eq!(
        fields.join(" "),
        "pid ownerId createdAt configPath stateDir role startTime processNamespace"
    );
    assert_eq!(owner["role"], "sqlite-maintenance");
    assert_eq!(owner["pid"], std::process::id());
    assert_eq!(owner["processNamespace"], json!(ProcessNamespace::ours()));
    owner["role"] = json!("agent-embedded");
    assert_eq!(read_json(&shared), owner);
    let folder = main.parent().unwrap();
    assert_eq!(
        folder.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
    assert_eq!(site.presence(), Gateway::Down);

    for path in [&main, &shared] {
        set_age(path, 3600);
        let age = || path.metadata().unwrap().modified().unwrap().elapsed();
        let is_renewed = (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            age().unwrap_or_default() < Duration::from_secs(600)
        });
        assert!(is_renewed);
    }
    lock_out.check().unwrap();
    drop(lock_out);
    assert!(!site.link.files.dir.join("tmp").exists());
}

#[test]
fn a_replaced_file_stops_the_edit_and_is_left_to_its_new_owner() {
    let site = TestSite::new();
    let lock_out = site.link.lock_out(LockProtocol::OwnerFiles).unwrap();
    let [main, shared] = own_files(&site);
    site.write(main.to_str().unwrap(), &site.owner_with(json!({})));
    assert!(error_text(lock_out.check()).contains("was taken from us"));
    drop(lock_out);
    assert!(main.exists() && !shared.exists());
}

#[test]
fn a_lock_that_fails_halfway_leaves_no_file_of_ours() {
    let site = TestSite::new();
    let [main, shared] = own_files(&site);
    files::write_private(&shared, b"").unwrap();
    let error = error_text(site.link.lock_out(LockProtocol::OwnerFiles));
    assert!(error.contains("names no owner"), "{error}");
    assert_eq!(fs::read_dir(main.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_newer_gateway_that_starts_on_an_older_store_stops_the_edit() {
    let site = TestSite::new();
    let lock_out = site.link.lock_out(LockProtocol::StateDir).unwrap();
    let foreign = json!({"processNamespace": namespace_with("pidNsInode", "1")});
    site.write(CONTAINERS_FILE, &site.owner_with(foreign));
    assert_eq!(error_text(lock_out.check()), "the gateway is running");
}
