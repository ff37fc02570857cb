//! The rows: loading what a transition needs, and saving what it changed.

use anyhow::{Context, Result};
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use super::spec::Brief;
use crate::engine::state::inbox::{Event, Mailbox};
use crate::engine::state::lifecycle::Swarm;
use crate::engine::state::run::{Job, Phase};
use crate::support::clock::Millis;

/// What a transition is given besides the live runs and the head of each queue.
#[derive(Clone, Copy, Default)]
pub struct Need<'a> {
    pub run: Option<&'a str>,
    pub whole_queue: bool,
}

/// A run that has started and not finished.
pub struct Live {
    pub root: String,
    pub token: Option<String>,
    pub deadline: Option<Millis>,
}

pub struct Counters {
    pub revision: i64,
    pub run: i64,
    pub event: i64,
}

fn decode<T: DeserializeOwned>(row: &Row) -> Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?).context("a row of the swarm's store is damaged")
}

fn all<T: DeserializeOwned>(db: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    statement.query_and_then(params, decode)?.collect()
}

/// Changes whenever another connection has committed.
pub fn data_version(db: &Connection) -> Result<i64> {
    let mut statement = db.prepare_cached("PRAGMA data_version")?;
    Ok(statement.query_row([], |row| row.get(0))?)
}

pub fn counters(db: &Connection) -> Result<Counters> {
    let mut statement = db.prepare_cached("SELECT revision, run, event FROM counters")?;
    Ok(statement.query_row([], |row| {
        Ok(Counters {
            revision: row.get(0)?,
            run: row.get(1)?,
            event: row.get(2)?,
        })
    })?)
}

pub fn job(db: &Connection, id: &str) -> Result<Option<Job>> {
    Ok(all(db, "SELECT job FROM runs WHERE id = ?", [id])?.pop())
}

pub fn has_ended(db: &Connection, id: &str) -> Result<bool> {
    let mut statement = db.prepare_cached("SELECT ended_at IS NOT NULL FROM runs WHERE id = ?")?;
    let ended = statement.query_row([id], |row| row.get(0)).optional()?;
    Ok(ended.unwrap_or(true))
}

/// The runs under an outside parent that are unfinished, or ended at or after `since`.
pub fn jobs_under(db: &Connection, root: &str, since: Millis) -> Result<Vec<Job>> {
    let sql =
        "SELECT job FROM runs WHERE root = ?1 AND coalesce(ended_at, ?2) >= ?2 ORDER BY number";
    all(db, sql, params![root, since])
}

/// Visits the runs written after a revision, one at a time, since results can be large.
pub fn each_changed(db: &Connection, revision: i64, mut visit: impl FnMut(Job)) -> Result<()> {
    let mut statement = db.prepare_cached("SELECT job FROM runs WHERE revision > ?")?;
    let mut jobs = statement.query_and_then([revision], decode)?;
    jobs.try_for_each(|job| job.map(&mut visit))
}

pub fn count(db: &Connection) -> Result<usize> {
    let mut statement = db.prepare_cached("SELECT count(*) FROM runs")?;
    Ok(statement.query_row([], |row| row.get::<_, u32>(0))? as usize)
}

pub fn live(db: &Connection) -> Result<Vec<Live>> {
    let mut statement = db.prepare_cached("SELECT root, token, deadline FROM runs WHERE live")?;
    let rows = statement.query_map([], |row| {
        Ok(Live {
            root: row.get(0)?,
            token: row.get(1)?,
            deadline: row.get(2)?,
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// How many of a requester's children have not finished.
pub fn unfinished_children(db: &Connection, swarm: &Swarm, child: &Job) -> Result<u32> {
    // Its lanes are its name, alone or followed by a line break.
    let sql = "SELECT count(*) FROM runs WHERE root = ?1 AND lane >= ?2 AND lane < ?2 || char(11)";
    let mut statement = db.prepare_cached(sql)?;
    let queued: u32 = statement.query_row([&child.root(), child.requester()], |row| row.get(0))?;
    let siblings = swarm
        .jobs
        .iter()
        .filter(|job| job.requester() == child.requester());
    Ok(queued + siblings.filter(|job| is_live(job)).count() as u32)
}

pub fn brief(db: &Connection, job: &Job) -> Result<Brief> {
    let brief = all(
        db,
        "SELECT brief FROM briefs WHERE number = ?",
        [job.number],
    )?
    .pop();
    brief.with_context(|| format!("the task of run {} is missing", job.id))
}

pub fn put_brief(db: &Connection, number: i64, brief: &Brief) -> Result<()> {
    let mut statement = db.prepare_cached("INSERT INTO briefs VALUES (?, ?)")?;
    statement.execute(params![number, serde_json::to_string(brief)?])?;
    Ok(())
}

/// The events under one outside parent, or under all.
pub fn events(db: &Connection, root: Option<&str>) -> Result<Vec<Event>> {
    let sql = "SELECT event FROM events WHERE root = coalesce(?, root) ORDER BY number";
    all(db, sql, [root])
}

/// Nothing, if the event has left its inbox.
pub fn event_text(db: &Connection, number: i64) -> Result<Option<String>> {
    let mut statement = db.prepare_cached("SELECT text FROM events WHERE number = ?")?;
    Ok(statement.query_row([number], |row| row.get(0)).optional()?)
}

fn is_live(job: &Job) -> bool {
    job.starts > 0 && job.finish().is_none()
}

pub fn load(db: &Connection, root: &str, need: Need, now: Millis) -> Result<Swarm> {
    let mut jobs: Vec<Job> = all(db, "SELECT job FROM runs WHERE root = ? AND live", [root])?;
    let mut next_lane =
        db.prepare_cached("SELECT min(lane) FROM runs WHERE root = ? AND lane > ?")?;
    let mut queue =
        db.prepare_cached("SELECT job FROM runs WHERE root = ? AND lane = ? ORDER BY number")?;
    let mut lane = String::new();
    while let Some(next) = next_lane.query_row([root, &lane], |row| row.get(0))? {
        lane = next;
        for (place, job) in (1..).zip(queue.query_and_then([root, &lane], decode::<Job>)?) {
            let job = job?;
            let enough = place >= job.limits.concurrent && !need.whole_queue;
            jobs.push(job);
            if enough {
                break;
            }
        }
    }
    if let Some(id) = need.run {
        jobs.extend(job(db, id)?.filter(|job| *job.root() == *root));
    }
    jobs.sort_by_key(|job| job.number);
    jobs.dedup_by_key(|job| job.number);
    Ok(Swarm {
        now,
        jobs,
        mailbox: Mailbox {
            events: events(db, Some(root))?,
            last_number: counters(db)?.event,
            posted: Vec::new(),
        },
        stopped: Vec::new(),
    })
}

/// Writes what differs. Transitions only add runs at the end, so the two lists line up.
pub fn save(db: &Connection, root: &str, before: &Swarm, after: &Swarm) -> Result<()> {
    if before.jobs == after.jobs && before.mailbox == after.mailbox {
        return Ok(());
    }
    let revision = counters(db)?.revision + 1;
    let mut put = db.prepare_cached("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (index, job) in after.jobs.iter().enumerate() {
        if before.jobs.get(index) != Some(job) {
            put.execute(params![
                job.number,
                &*job.id,
                root,
                (job.phase == Phase::Queued && job.starts == 0).then(|| job.lane()),
                is_live(job),
                job.token(),
                job.deadline(),
                job.finish().map(|finish| finish.at),
                revision,
                serde_json::to_string(job)?,
            ])?;
        }
    }
    save_events(db, root, &before.mailbox, &after.mailbox)?;
    let newest = after.jobs.last().map_or(0, |job| job.number);
    db.prepare_cached("UPDATE counters SET revision = ?, run = max(run, ?), event = ?")?
        .execute([revision, newest, after.mailbox.last_number])?;
    Ok(())
}

fn save_events(db: &Connection, root: &str, before: &Mailbox, after: &Mailbox) -> Result<()> {
    let mut gone: HashMap<i64, &Event> = before.events.iter().map(|it| (it.number, it)).collect();
    for event in &after.events {
        if gone.remove(&event.number) == Some(event) {
            continue;
        }
        let encoded = serde_json::to_string(event)?;
        match after
            .posted
            .iter()
            .find(|(number, _)| *number == event.number)
        {
            Some((number, text)) => db
                .prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
                .execute(params![number, root, encoded, text])?,
            None => db
                .prepare_cached("UPDATE events SET event = ? WHERE number = ?")?
                .execute(params![encoded, event.number])?,
        };
    }
    for number in gone.keys() {
        db.prepare_cached("DELETE FROM events WHERE number = ?")?
            .execute([number])?;
    }
    Ok(())
}

/// Forgets some of the runs that ended before a time, and gives them. Unread events stay.
pub fn prune(db: &Connection, before: Millis) -> Result<Vec<Job>> {
    let old: Vec<Job> = all(
        db,
        "SELECT job FROM runs WHERE ended_at < ? LIMIT 8",
        [before],
    )?;
    for job in &old {
        db.execute("DELETE FROM runs WHERE number = ?", [job.number])?;
        db.execute("DELETE FROM briefs WHERE number = ?", [job.number])?;
    }
    Ok(old)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::state::lifecycle::histories::{self, ROOT};

    proptest! {
        #![proptest_config(histories::config(24))]

        #[test]
        fn transitions_on_the_loaded_part_do_what_they_would_on_the_whole(history in histories::histories()) {
            let db = crate::engine::format::in_memory();
            let mut whole = Swarm::default();
            for step in &history {
                let chosen = step.on(&whole);
                let need = Need {
                    run: chosen.run.as_ref().map(|job| &*job.id),
                    whole_queue: chosen.needs_whole_queue(),
                };
                let before = load(&db, ROOT, need, whole.now).unwrap();
                let mut part = before.clone();
                chosen.apply(&mut part);
                chosen.apply(&mut whole);
                prop_assert_eq!(part.advance(), whole.advance());
                save(&db, ROOT, &before, &part).unwrap();
            }
            prop_assert_eq!(jobs_under(&db, ROOT, 0).unwrap(), whole.jobs);
            prop_assert_eq!(events(&db, None).unwrap(), whole.mailbox.events);
        }
    }
}
