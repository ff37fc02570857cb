//! `sessions_send` and `sessions_yield`: into an inbox, and waiting on one.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Call, Fields, Forbidden, POLL, Reply};
use crate::engine::Engine;
use crate::engine::state::inbox::{HANDOFF_PENDING, Path, State};
use crate::engine::state::run::{Job, Mode, run_of};
use crate::engine::store::{self, Need};
use crate::model::Id;
use crate::model::admission::CollectedStatus;
use crate::support::files::open_private;

/// How long to wait for another reader of the same inbox, which only has a reply to write.
const OTHER_READER: Duration = Duration::from_secs(2);

/// Events that an outside parent is being given. Dropped, they stay and are given again.
pub struct Receipt {
    session: Id,
    events: Vec<i64>,
    /// Keeps a second reader from being given them meanwhile.
    _lock: File,
}

impl Engine {
    pub fn acknowledge(&self, receipt: Receipt) -> Result<()> {
        self.change(&receipt.session, Need::default(), |swarm| {
            swarm.mailbox.acknowledge(&receipt.session, &receipt.events);
            Ok(())
        })
    }
}

impl Call<'_> {
    pub(super) fn yield_turn(&self, mut fields: Fields) -> Result<Reply> {
        let message = fields.text("message")?.or(fields.text("acknowledgment")?);
        let timeout = fields.timeout()?;
        fields.finish()?;
        let Some(token) = self.token() else {
            return self.read_inbox(timeout);
        };
        self.engine.change(&self.root, Need::default(), |swarm| {
            let noted = swarm.yield_turn(token, message.as_deref().unwrap_or(""));
            noted.map_err(|why| anyhow!(why))
        })?;
        let message = message.as_deref().unwrap_or("Turn yielded.");
        Ok(Reply::ending_turn(
            json!({"status": "yielded", "message": message}),
        ))
    }

    fn read_inbox(&self, timeout: Duration) -> Result<Reply> {
        let db = &self.engine.db;
        let found = self.block(timeout, || self.take_inbox())?;
        let (inbox, receipt) = found.unzip();
        let held = store::events(db, Some(&self.root))?;
        let held = held
            .iter()
            .filter(|it| it.session == self.session && it.state == State::Held);
        let unfinished = store::jobs_under(db, &self.root, i64::MAX)?;
        let announcing = unfinished.iter().filter(|job| job.mode == Mode::Announce);
        let body = json!({
            "status": "yielded",
            "timedOut": inbox.is_none(),
            "inbox": inbox.unwrap_or_default(),
            "held": held.count(),
            "pending": announcing
                .filter(|job| job.requester() == &*self.session)
                .map(|job| &job.id)
                .collect::<Vec<_>>(),
        });
        Ok(Reply {
            receipt,
            ..body.into()
        })
    }

    fn take_inbox(&self) -> Result<Option<(Vec<Value>, Receipt)>> {
        let db = &self.engine.db;
        let waiting = || -> Result<Vec<i64>> {
            let events = store::events(db, Some(&self.root))?.into_iter();
            let ours = events.filter(|it| it.session == self.session && it.state != State::Held);
            Ok(ours.map(|event| event.number).collect())
        };
        if waiting()?.is_empty() {
            return Ok(None);
        }
        let name = hex::encode(Sha256::digest(self.session.as_bytes()));
        let lock = open_private(&self.engine.dir.join("readers").join(name))?;
        let began = Instant::now();
        while lock.try_lock().is_err() {
            if began.elapsed() >= OTHER_READER {
                return Ok(None);
            }
            std::thread::sleep(POLL / 5);
        }
        let (events, mut inbox) = (waiting()?, Vec::new());
        for &number in &events {
            if let Some(text) = store::event_text(db, number)? {
                inbox.push(serde_json::from_str(&text)?);
            }
        }
        let receipt = Receipt {
            session: self.session.clone(),
            events,
            _lock: lock,
        };
        Ok((!inbox.is_empty()).then_some((inbox, receipt)))
    }

    pub(super) fn send(&self, mut fields: Fields) -> Result<Reply> {
        let message = fields
            .text("message")?
            .context("message is required, and must not be blank")?;
        let (key, label) = (fields.text("sessionKey")?, fields.name("label")?);
        let timeout = fields.timeout()?;
        fields.finish()?;
        let to = self.addressee(key, label)?;
        ensure!(
            to != self.session || self.job.is_none(),
            "sessionKey names the calling run itself"
        );
        let need = Need {
            run: run_of(&to),
            whole_queue: false,
        };
        let dispatch = self.engine.change(&self.root, need, |swarm| {
            swarm
                .send(&self.session, &to, &message)
                .map_err(|why| anyhow!(why))
        })?;

        let mut reply = json!({
            "status": "accepted",
            "runId": run_of(&to),
            "sessionKey": to,
            "targetDisposition": if dispatch.path == Path::Steered { "steered" } else { "queued" },
            "delivery": {
                "delivered": dispatch.path.is_delivered(),
                "path": dispatch.path,
                "duplicate": dispatch.duplicate,
            },
        });
        if !dispatch.path.is_delivered() {
            reply["delivery"]["reason"] = HANDOFF_PENDING.into();
        }
        // A run above the caller cannot answer while the caller is still working for it.
        let answers = self.job.as_ref().is_none_or(|job| !job.is_under(&to));
        if let Some(id) = run_of(&to).filter(|_| answers && !timeout.is_zero()) {
            let db = &self.engine.db;
            let answered =
                self.block(timeout, || match store::event_text(db, dispatch.number)? {
                    Some(_) => Ok(None),
                    None => store::job(db, id),
                })?;
            match answered {
                None => reply["status"] = "timeout".into(),
                Some(job) => describe_answer(&job, dispatch.number, &mut reply),
            }
        }
        Ok(reply.into())
    }

    /// A session under the same outside parent, by its key, its run's id or its label.
    fn addressee(&self, key: Option<String>, label: Option<String>) -> Result<Id> {
        let db = &self.engine.db;
        let job = match (key, label) {
            (Some(key), _) if *key == *self.root => return Ok(self.root.clone()),
            (Some(key), _) => store::job(db, run_of(&key).unwrap_or(&key))?
                .context("sessionKey names no session")?,
            (None, Some(label)) => {
                let mut jobs = store::jobs_under(db, &self.root, 0)?;
                jobs.retain(|job| job.label.as_deref() == Some(&label));
                let unfinished = jobs.iter().filter(|job| job.finish().is_none()).count();
                ensure!(
                    unfinished <= 1,
                    "label names {unfinished} unfinished runs; give a sessionKey"
                );
                let likeliest = jobs.into_iter().max_by_key(|job| job.finish().is_none());
                likeliest.context("label names no run")?
            }
            (None, None) => bail!("sessionKey or label is required"),
        };
        ensure!(
            job.root() == self.root,
            Forbidden("sessionKey names a run of another session".into())
        );
        Ok(job.session())
    }
}

fn describe_answer(job: &Job, message: i64, reply: &mut Value) {
    reply["reply"] = job.said.text.as_str().into();
    reply["status"] = "ok".into();
    if let Some(finish) = job
        .finish()
        .filter(|finish| finish.status != CollectedStatus::Done)
    {
        let cause = job
            .completion()
            .and_then(|mut it| it.get_mut("error").map(Value::take));
        reply["status"] = "error".into();
        reply["error"] = cause.unwrap_or(json!(finish.status));
    } else if job
        .finish()
        .is_some_and(|finish| finish.unread.contains(&message))
    {
        reply["status"] = "error".into();
        reply["error"] = "the run finished without reading the message".into();
        reply["delivery"]["delivered"] = false.into();
    }
}
