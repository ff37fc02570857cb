//! One store on another host, as a source.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::Host;
use super::link::Link;
use super::protocol::{Open, Question};
use crate::model::detail::Detail;
use crate::model::plan::{Plan, Request};
use crate::model::{Run, Snapshot};
use crate::source::entry::{Attribution, Entry, Progress};
use crate::source::{Access, ActivityFeed, Address, Delegate, Hint, HostReads, Opened, Source};
use crate::support::clock::Clock;

pub struct Remote {
    host: Host,
    address: Address,
    clock: Clock,
    /// Nothing connects until something is asked.
    link: OnceLock<Arc<Link>>,
}

impl Remote {
    /// A source for each of the host's stores.
    pub fn all(host: &Host, clock: Clock, access: Access) -> Result<Vec<Opened>> {
        host.check()?;
        let source = |address| {
            let remote = Self {
                host: host.clone(),
                address,
                clock,
                link: OnceLock::new(),
            };
            Opened::remote(Arc::new(remote), access)
        };
        Ok(host.addresses().into_iter().map(source).collect())
    }

    fn link(&self) -> &Link {
        self.link.get_or_init(|| {
            let open = Open {
                kind: self.address.kind,
                dir: self.address.dir.clone(),
                at: (self.clock != Clock::System).then(|| self.clock.now()),
            };
            Link::start(self.host.clone(), open)
        })
    }

    fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        self.link().ask(question, &mut |_| {})
    }

    /// The host knows its store by its local address.
    fn as_seen_from_here(&self, entry: Entry) -> Entry {
        Entry {
            source: self.address.clone(),
            ..entry
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let Some(link) = self.link.get() {
            link.close();
        }
    }
}

impl Source for Remote {
    fn address(&self) -> &Address {
        &self.address
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.link().snapshot()
    }

    fn subscribe(&self, hint: Hint) {
        self.link().subscribe(hint);
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let run_id = run.run_id.clone();
        self.ask(Question::Detail { run_id })
    }

    fn activity_feed(&self) -> Option<&dyn ActivityFeed> {
        None
    }
}

impl HostReads for Remote {
    fn plan(&self, request: &Request) -> Result<Plan> {
        self.ask(Question::Plan(request.clone()))
    }

    fn journal(&self) -> Result<Vec<Entry>> {
        let entries: Vec<Entry> = self.ask(Question::Journal)?;
        let entries = entries.into_iter();
        Ok(entries.map(|entry| self.as_seen_from_here(entry)).collect())
    }
}

impl Delegate for Remote {
    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        let session = session.into();
        self.ask(Question::MemoryInbox { session })
    }

    fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        let question = Question::CarryOut {
            entry_id: entry_id.into(),
            plan: plan.clone(),
            by: by.clone(),
        };
        Ok(self.as_seen_from_here(self.link().ask(question, progress)?))
    }

    fn close(&self, entry: &Entry) -> Result<()> {
        self.ask(Question::Close(entry.clone()))
    }

    fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry> {
        let (entry_id, by) = (entry_id.into(), by.clone());
        Ok(self.as_seen_from_here(self.ask(Question::Undo { entry_id, by })?))
    }

    fn apply(&self, by: &Attribution) -> Result<Option<Entry>> {
        let entry: Option<Entry> = self.ask(Question::Apply { by: by.clone() })?;
        Ok(entry.map(|entry| self.as_seen_from_here(entry)))
    }
}
