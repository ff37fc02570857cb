//! What the store remembers of who has read a result, and what it may therefore delete.
//!
//! A job is the runs that `wait --group` gives together. A spawn adds to its group's job, unless
//! every result of that job was reported. A run without a group is a job of its own.

use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashSet;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};

use super::settings::EngineSettings;
use super::state::run::EngineRun;
use super::{Engine, environment, output_file, store, turn_file};
use crate::support::clock::{self, DAY, Millis};

/// Bookkeeping must not hold up a reply for long.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// One process looks for old environments at most this often.
const ERASE_INTERVAL: Duration = Duration::from_secs(60);

static LAST_ERASE: Mutex<Option<Instant>> = Mutex::new(None);

/// A finished run whose end was reported to a caller.
pub struct ReportedResult {
    number: i64,
    ended_at: Option<Millis>,
    is_whole: bool,
}

impl ReportedResult {
    pub fn new(run: &EngineRun, is_whole: bool) -> Self {
        Self {
            number: run.number,
            ended_at: run.end().map(|end| end.at),
            is_whole,
        }
    }

    /// This marks the run's revision, so a later result of the same run is unread again.
    pub(super) fn save(&self, db: &Connection) -> Result<()> {
        let sql = "UPDATE jobs SET reported_revision = revision, read_revision = iif(?3, revision, read_revision)
            FROM runs WHERE jobs.number = ?1 AND runs.number = ?1 AND ended_at = ?2";
        db.prepare_cached(sql)?
            .execute(params![self.number, self.ended_at, self.is_whole])?;
        Ok(())
    }
}

fn oldest_kept(settings: &EngineSettings) -> Millis {
    clock::now() - Millis::from(settings.keep_days.get()) * DAY
}

/// The group's latest job, unless all of its results were reported.
fn open_job(db: &Connection, group_key: Option<&str>) -> Result<Option<i64>> {
    let sql = "SELECT first_number FROM jobs JOIN runs USING (number)
        WHERE first_number = (SELECT max(first_number) FROM jobs WHERE group_key = ?)
        AND reported_revision IS NOT revision ORDER BY number DESC LIMIT 1";
    let mut query = db.prepare_cached(sql)?;
    Ok(query.query_row([group_key], |row| row.get(0)).optional()?)
}

/// Whether the group has had a job, and all results of its latest job were reported.
pub fn is_collected(db: &Connection, group_key: &str) -> Result<bool> {
    let mut query = db.prepare_cached("SELECT 1 FROM jobs WHERE group_key = ?")?;
    Ok(query.exists([group_key])? && open_job(db, Some(group_key))?.is_none())
}

/// Adds the runs of one spawn to their job. They all have the same group, or none.
pub fn add_to_job(db: &Connection, runs: &[EngineRun]) -> Result<()> {
    let Some(first) = runs.first() else {
        return Ok(());
    };
    let group_key = first.group().map(|_| first.queue_key());
    let open_job = open_job(db, group_key.as_deref())?;
    for run in runs {
        let job = match group_key {
            Some(_) => open_job.unwrap_or(first.number),
            None => run.number,
        };
        db.prepare_cached("INSERT INTO jobs (number, group_key, first_number) VALUES (?, ?, ?)")?
            .execute(params![run.number, group_key, job])?;
    }
    Ok(())
}

/// The number of the first run of this run's job. `None` in a store that has no jobs yet.
pub fn job_of(db: &Connection, number: i64) -> Option<i64> {
    let query = db.prepare_cached("SELECT first_number FROM jobs WHERE number = ?");
    let job = query.and_then(|mut query| query.query_row([number], |row| row.get(0)));
    job.ok()
}

/// The numbers of the reported runs that belong to the earlier jobs of this run's group.
pub fn runs_of_earlier_jobs(db: &Connection, member: &EngineRun) -> Result<HashSet<i64>> {
    let sql = "SELECT number FROM jobs JOIN runs USING (number)
        WHERE group_key = ?1 AND reported_revision = revision
        AND first_number < (SELECT max(first_number) FROM jobs WHERE group_key = ?1)";
    let numbers = store::query(db, sql, [member.queue_key()], |row| Ok(row.get("number")?))?;
    Ok(numbers.into_iter().collect())
}

/// Deletes each job whose runs are all old and read, and returns those runs.
pub fn prune(db: &Connection, settings: &EngineSettings) -> Result<Vec<EngineRun>> {
    let condition = "number IN (SELECT number FROM jobs WHERE first_number IN (
        SELECT first_number FROM jobs JOIN runs USING (number)
        WHERE first_number IN (
            SELECT first_number FROM runs CROSS JOIN jobs USING (number)
            WHERE ended_at < ?1 AND read_revision = revision)
        GROUP BY first_number
        HAVING min(coalesce(ended_at < ?1 AND read_revision = revision, false))))";
    let old = store::summaries(db, condition, [oldest_kept(settings)])?;
    for summary in &old {
        for table in ["runs", "briefs", "summaries", "jobs"] {
            db.prepare_cached(&format!("DELETE FROM {table} WHERE number = ?"))?
                .execute([summary.run.number])?;
        }
    }
    Ok(old.into_iter().map(|summary| summary.run).collect())
}

impl Engine {
    /// A failure loses nothing, because the results are then only kept for longer.
    pub fn mark_reported(&self, results: &[ReportedResult]) {
        if !results.is_empty()
            && let Err(error) = self.save_reported(results)
        {
            tracing::warn!("cannot record that results were read: {error:#}");
        }
    }

    fn save_reported(&self, results: &[ReportedResult]) -> Result<()> {
        let transaction = self.begin(BUSY_TIMEOUT)?;
        results
            .iter()
            .try_for_each(|result| result.save(&self.db))?;
        Ok(transaction.commit()?)
    }

    pub(super) fn remove_files_of(&self, pruned: &EngineRun) {
        environment::erase(&self.dir, &pruned.id);
        for token in (1..=pruned.starts).map(|start| pruned.token_of(start)) {
            turn_file::remove(&self.dir, &token);
            output_file::remove(&self.dir, &token);
        }
    }

    /// Erases the environments of runs that failed long ago, and the secrets that a crash has left.
    pub(super) fn erase_old_environments(&self, settings: &EngineSettings) -> Result<()> {
        let mut last_erase = LAST_ERASE.lock();
        if last_erase.is_some_and(|at| at.elapsed() < ERASE_INTERVAL) {
            return Ok(());
        }
        *last_erase = Some(Instant::now());
        drop(last_erase);

        let oldest_kept = oldest_kept(settings);
        let mut write_lock = None;
        let files = std::fs::read_dir(environment::folder(&self.dir));
        for file in files.into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if self.is_needed(&name, oldest_kept)? {
                continue;
            }
            // A spawn writes its files before its commit, and a retry can come at any time.
            if write_lock.is_none() {
                write_lock = Some(self.begin(BUSY_TIMEOUT)?);
            }
            if !self.is_needed(&name, oldest_kept)? {
                std::fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    fn is_needed(&self, file_name: &str, oldest_kept: Millis) -> Result<bool> {
        let (id, needed_since) = match file_name.split_once('.') {
            Some((id, _)) => (id, Millis::MAX),
            None => (file_name, oldest_kept),
        };
        let sql = "SELECT 1 FROM runs WHERE id = ?1 AND coalesce(ended_at, ?2) >= ?2";
        Ok(self
            .db
            .prepare_cached(sql)?
            .exists(params![id, needed_since])?)
    }
}
