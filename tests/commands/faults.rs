//! Whatever cuts an edit short, the store is wholly before or wholly after, and the journal says which.

use std::process::Stdio;
use std::time::Instant;

use rusqlite::Connection;

use crate::user::{Done, User};

const KILL_THREE: [&str; 3] = ["kill", "release-lead", "--yes"];

fn killed(user: &User) -> usize {
    user.runs()
        .iter()
        .filter(|run| run["execution"]["outcome"] == "killed")
        .count()
}

#[test]
fn sigkill_at_any_moment() {
    const CUTS: u32 = 24;
    let user = User::new();
    let (before, began) = (user.rows(), Instant::now());
    user.run(&KILL_THREE).exits(0);
    // The cuts are spread over the time that an edit takes on this machine.
    let whole = began.elapsed();
    user.run(&["undo", "--yes"]).exits(0);
    for cut in 0..CUTS {
        let mut child = user
            .command(&KILL_THREE)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole * cut / CUTS);
        child.kill().unwrap();
        child.wait().unwrap();
        let last = user.journal().pop().unwrap();
        let status = &last["results"][0]["status"];
        assert!(status == "done" || status == "refused", "{last}");
        if last["kind"] == "remedy" && status == "done" {
            assert_eq!(killed(&user), 3);
            user.run(&["undo", "--yes"]).exits(0);
        }
        assert_eq!(user.rows(), before);
    }
}

#[test]
fn an_entry_that_was_cut_off_is_settled_from_the_rows() {
    let user = User::new();
    let copy = user.home.path().join("before.sqlite");
    std::fs::copy(user.database(), &copy).unwrap();
    let entry = user
        .run(&["kill", "release-lead", "--yes", "--json"])
        .json()["entries"][0]
        .clone();
    let page = entry["backup"]
        .as_str()
        .unwrap()
        .replace("backups", "journal")
        .replace(".sqlite", ".json");
    let cut_off = std::fs::read_to_string(&page)
        .unwrap()
        .replace(r#""status":"done""#, r#""status":"started""#);
    std::fs::write(&page, &cut_off).unwrap();
    user.run(&["journal"])
        .says("done: kill release-lead")
        .says("its rows were written");
    std::fs::rename(&copy, user.database()).unwrap();
    std::fs::write(&page, &cut_off).unwrap();
    user.run(&["journal"])
        .says("refused: kill release-lead")
        .says("nothing was changed");
}

#[test]
fn a_full_disk() {
    let user = User::new();
    user.multiply("auth-review", 500, "'agent:main:main'");
    let before = user.rows();
    // A write past this size fails as it would on a full disk. The backup is larger.
    Done::of(&mut user.limited("trap '' XFSZ; ulimit -f 200;", &KILL_THREE))
        .exits(1)
        .says("cannot make the backup");
    assert_eq!(
        (user.rows(), &user.journal()[0]["results"][0]["status"]),
        (before, &"refused".into())
    );
}

#[test]
fn a_second_unstrand() {
    let user = User::new();
    let racers: Vec<_> = (0..3)
        .map(|_| {
            user.command(&KILL_THREE)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    let winners = racers
        .into_iter()
        .filter_map(|mut racer| racer.wait().unwrap().success().then_some(()))
        .count();
    assert_eq!((winners, killed(&user)), (1, 3));
}

#[test]
fn apply_gives_up_at_its_time_limit() {
    let user = User::new();
    user.run(&["kill", "release-lead", "--stage", "--yes"])
        .exits(0);
    let writer = Connection::open(user.database()).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    user.run(&["apply", "--yes", "--timeout", "1"])
        .exits(1)
        .says("gave up");
    drop(writer);
    assert_eq!(killed(&user), 0);
    user.run(&["apply", "--yes"]).exits(0);
    assert_eq!(killed(&user), 3);
}
