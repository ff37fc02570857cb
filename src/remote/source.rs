//! One store on another host, as a source.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::host::Host;
use super::link::HostLink;
use super::protocol::{OpenFrame, Question};
use crate::model::activity::{LogCursor, LogPage, UsageScope};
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
    allow_untested: bool,
    /// Nothing connects until something is asked.
    link: OnceLock<Arc<HostLink>>,
}

impl Remote {
    /// A source for each of the host's stores.
    pub fn all(
        host: &Host,
        clock: Clock,
        access: Access,
        allow_untested: bool,
    ) -> Result<Vec<Opened>> {
        host.check()?;
        let open = |address| {
            let remote = Self {
                host: host.clone(),
                address,
                clock,
                allow_untested,
                link: OnceLock::new(),
            };
            Opened::remote(Arc::new(remote), access)
        };
        Ok(host.addresses().into_iter().map(open).collect())
    }

    fn link(&self) -> &HostLink {
        self.link.get_or_init(|| {
            let open = OpenFrame {
                kind: self.address.kind,
                dir: self.address.dir.clone(),
                at: (self.clock != Clock::System).then(|| self.clock.now()),
                allow_untested: self.allow_untested,
            };
            HostLink::start(self.host.clone(), open)
        })
    }

    fn ask<Answer: DeserializeOwned>(&self, question: Question) -> Result<Answer> {
        self.link().ask(question, &mut drop)
    }

    fn ask_for_entries(&self, question: Question) -> Result<Vec<Entry>> {
        let entries: Vec<Entry> = self.ask(question)?;
        Ok(entries
            .into_iter()
            .map(|it| self.with_our_address(it))
            .collect())
    }

    /// The host knows its store by its local address.
    fn with_our_address(&self, entry: Entry) -> Entry {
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
        Some(self)
    }
}

impl ActivityFeed for Remote {
    fn request_usage(&self, scope: UsageScope) {
        self.link().request_usage(scope);
    }

    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage> {
        let question = Question::Log {
            run_id: run.run_id.clone(),
            from: from.clone(),
        };
        self.ask(question)
    }
}

impl HostReads for Remote {
    fn plan(&self, request: &Request) -> Result<Plan> {
        self.ask(Question::Plan(request.clone()))
    }

    fn journal(&self) -> Result<Vec<Entry>> {
        self.ask_for_entries(Question::Journal)
    }

    fn staged(&self) -> Result<Vec<Entry>> {
        self.ask_for_entries(Question::Staged)
    }
}

impl Delegate for Remote {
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
        Ok(self.with_our_address(self.link().ask(question, progress)?))
    }

    fn close(&self, entry: &Entry) -> Result<()> {
        self.ask(Question::Close(entry.clone()))
    }

    fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry> {
        let question = Question::Undo {
            entry_id: entry_id.into(),
            by: by.clone(),
        };
        Ok(self.with_our_address(self.ask(question)?))
    }

    fn apply(&self, by: &Attribution) -> Result<Option<Entry>> {
        let by = by.clone();
        let entry: Option<Entry> = self.ask(Question::Apply { by })?;
        Ok(entry.map(|entry| self.with_our_address(entry)))
    }

    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        let session = session.into();
        self.ask(Question::MemoryInbox { session })
    }
}
