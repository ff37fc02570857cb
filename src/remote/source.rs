//! One store on another host, as a source.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;

use super::host::Host;
use super::link::HostLink;
use super::protocol::{OpenFrame, PeerFeatures, ProtocolFeature, Question};
use crate::formats::{DetailV1, EntryV1, Format, LogPageV1, PlanV1};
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
                kind: Format::encode(&self.address.kind),
                dir: self.address.dir.clone(),
                at: (self.clock != Clock::System).then(|| self.clock.now()),
                features: PeerFeatures::ours(),
                allow_untested: self.allow_untested,
            };
            HostLink::start(self.host.clone(), open)
        })
    }

    fn ask<Answer: DeserializeOwned>(&self, question: Question) -> Result<Answer> {
        self.link().ask(question, &mut drop)
    }

    fn ask_for_entries(&self, question: Question) -> Result<Vec<Entry>> {
        let entries: Vec<EntryV1> = self.ask(question)?;
        Ok(entries
            .into_iter()
            .map(|it| self.with_our_address(it))
            .collect())
    }

    /// The host knows its store by its local address.
    fn with_our_address(&self, entry: EntryV1) -> Entry {
        Entry {
            source: self.address.clone(),
            ..entry.decode()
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
        Ok(self.ask::<DetailV1>(Question::Detail { run_id })?.decode())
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
            from: Format::encode(from),
        };
        Ok(self.ask::<LogPageV1>(question)?.decode())
    }
}

impl HostReads for Remote {
    fn plan(&self, request: &Request) -> Result<Plan> {
        let features = self.link().host_features()?;
        for intent in &request.intents {
            if !features.knows(intent.action) {
                bail!(self.link().too_old(intent.action.word()));
            }
        }
        let plan: PlanV1 = self.ask(Question::Plan(Format::encode(request)))?;
        Ok(plan.decode())
    }

    fn journal(&self) -> Result<Vec<Entry>> {
        self.ask_for_entries(Question::Journal)
    }

    fn staged(&self) -> Result<Vec<Entry>> {
        if self.link().host_features()?.has(ProtocolFeature::Staged) {
            self.ask_for_entries(Question::Staged)
        } else {
            self.journal()
        }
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
            plan: Format::encode(plan),
            by: Format::encode(by),
        };
        Ok(self.with_our_address(self.link().ask(question, progress)?))
    }

    fn close(&self, entry: &Entry) -> Result<()> {
        self.ask(Question::Close(Format::encode(entry)))
    }

    fn undo(&self, entry_id: &str, by: &Attribution) -> Result<Entry> {
        let question = Question::Undo {
            entry_id: entry_id.into(),
            by: Format::encode(by),
        };
        Ok(self.with_our_address(self.ask(question)?))
    }

    fn apply(&self, by: &Attribution) -> Result<Option<Entry>> {
        let by = Format::encode(by);
        let entry: Option<EntryV1> = self.ask(Question::Apply { by })?;
        Ok(entry.map(|entry| self.with_our_address(entry)))
    }

    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        let session = session.into();
        self.ask(Question::MemoryInbox { session })
    }
}
