//! The stores on another host, as sources.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::host::Host;
use super::link::HostLink;
use super::protocol::{ClientSettings, OpenFrame, Question, StoreName};
use crate::model::activity::{LogCursor, LogPage, UsageScope};
use crate::model::detail::Detail;
use crate::model::plan::{Plan, Request};
use crate::model::spending::{Period, Spending, SpentRun};
use crate::model::{Id, Run, Snapshot};
use crate::source::entry::{Attribution, Entry, Progress};
use crate::source::ledger::CountedCalls;
use crate::source::{Access, AckChange, Address, Hint, HostReads, Opened, RemoteOperator, Source};
use crate::support::clock::Millis;

/// One host's connection, which is closed when this and all its sources have been dropped.
pub struct HostSources {
    link: Arc<HostLink>,
}

impl HostSources {
    /// Returns at once. Entries that have the same name share one connection.
    pub fn connect_all(hosts: &[Host], settings: &ClientSettings) -> Result<Vec<Arc<Self>>> {
        hosts.iter().try_for_each(Host::check)?;
        let mut merged: Vec<(&Host, Vec<StoreName>)> = Vec::new();
        for host in hosts {
            match merged
                .iter_mut()
                .find(|(known, _)| known.name == host.name && known.binary == host.binary)
            {
                Some((_, stores)) => stores.extend(host.store_names()),
                None => merged.push((host, host.store_names())),
            }
        }
        let links = merged.into_iter().map(|(host, stores)| {
            let open = OpenFrame {
                stores,
                found_earlier: Vec::new(),
                read_timeout: host.timeout.duration(),
                settings: settings.clone(),
            };
            HostLink::start(host.clone(), open)
        });
        Ok(links.map(|link| Arc::new(Self { link })).collect())
    }

    /// Waits until the host has listed its stores or has failed.
    pub fn wait_for_list(&self, deadline: Option<Instant>) {
        self.link.wait_for_first_attempt(deadline);
    }

    /// Before the host has listed its stores, these are the ones that were asked for.
    pub fn sources(self: &Arc<Self>, access: Access) -> Vec<Opened> {
        let stores = self.link.store_names().into_iter().map(|name| RemoteStore {
            address: name.address_on(&self.link.host.name),
            host: Arc::clone(self),
            name,
        });
        stores
            .map(|store| Opened::remote(Arc::new(store), access))
            .collect()
    }
}

impl Drop for HostSources {
    fn drop(&mut self) {
        self.link.close();
    }
}

struct RemoteStore {
    host: Arc<HostSources>,
    name: StoreName,
    address: Address,
}

impl RemoteStore {
    fn ask<Answer: DeserializeOwned>(&self, question: Question) -> Result<Answer> {
        self.host.link.ask(&self.name, question, &mut drop)
    }

    fn ask_for_entries(&self, question: Question) -> Result<Vec<Entry>> {
        if self.host.link.has_no_store(&self.name) {
            return Ok(Vec::new());
        }
        let entries: Vec<Entry> = self.ask(question)?;
        Ok(entries
            .into_iter()
            .map(|entry| self.with_our_address(entry))
            .collect())
    }

    /// The host knows its store by its local address.
    fn with_our_address(&self, entry: Entry) -> Entry {
        Entry {
            source: Address {
                runtime: entry.source.runtime,
                ..self.address.clone()
            },
            ..entry
        }
    }
}

impl Source for RemoteStore {
    fn address(&self) -> &Address {
        &self.address
    }

    fn runtime(&self) -> &str {
        let named = self.host.link.runtime(&self.name);
        named.unwrap_or(&self.address.runtime)
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.host.link.snapshot(&self.name)
    }

    fn subscribe(&self, hint: Hint) {
        self.host.link.subscribe(&self.name, hint);
    }

    fn reconnect(&self) {
        self.host.link.retry_now();
    }

    fn detail(&self, run: &Run) -> Result<Detail> {
        let run_id = run.run_id.clone();
        self.ask(Question::Detail { run_id })
    }

    fn request_usage(&self, scope: UsageScope) {
        self.host.link.request_usage(&self.name, scope);
    }

    fn spending(&self, period: Period, counted: &mut CountedCalls) -> Result<Spending> {
        let report_id = counted.report_id;
        self.ask(Question::Spending { period, report_id })
    }

    fn deleted_runs(&self, name: &str) -> Result<Vec<SpentRun>> {
        self.ask(Question::DeletedRuns { name: name.into() })
    }

    fn log(&self, run: &Run, from: &LogCursor) -> Result<LogPage> {
        let question = Question::Log {
            run_id: run.run_id.clone(),
            from: from.clone(),
        };
        self.ask(question)
    }
}

impl HostReads for RemoteStore {
    fn plan(&self, request: &Request) -> Result<Plan> {
        self.ask(Question::Plan(request.clone()))
    }

    fn journal(&self) -> Result<Vec<Entry>> {
        self.ask_for_entries(Question::Journal)
    }

    fn staged(&self) -> Result<Vec<Entry>> {
        self.ask_for_entries(Question::Staged)
    }

    fn history(&self, from: Millis, until: Millis) -> Result<Option<Value>> {
        if self.host.link.has_no_store(&self.name) {
            return Ok(None);
        }
        self.ask(Question::History { from, until })
    }
}

impl RemoteOperator for RemoteStore {
    fn carry_out(
        &self,
        entry_id: &str,
        plan: &Plan,
        effect_timeout: Duration,
        by: &Attribution,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Entry> {
        let question = Question::CarryOut {
            entry_id: entry_id.into(),
            plan: plan.clone(),
            effect_timeout,
            by: by.clone(),
        };
        Ok(self.with_our_address(self.host.link.ask(&self.name, question, progress)?))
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

    fn acknowledge(&self, ids: Vec<Id>, change: AckChange, by: &Attribution) -> Result<()> {
        let by = by.clone();
        self.ask(Question::Acknowledge { ids, change, by })
    }

    fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        let session = session.into();
        self.ask(Question::MemoryInbox { session })
    }
}
