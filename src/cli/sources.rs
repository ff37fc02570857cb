//! Which sources a command works on.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;

use super::{App, output};
use crate::monitor::SourceFeed;
use crate::remote::{ClientSettings, Host, HostSources};
use crate::runtimes::{self, OpenSettings, StoreSearch};
use crate::source::ledger::CostLedger;
use crate::source::{
    Access, Address, DeletedStore, ExcludedProjects, OpenStores, Opened, ReadSettings, Source,
};
use crate::storage::cache::CacheFile;
use crate::support::clock::Clock;
use crate::support::home::Home;

/// How often the monitor and the watchdog look for stores that have appeared.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

/// Freeing a large store run by run takes longer than the exit that follows a command.
pub fn skip_freeing<T>(mut sources: Vec<Arc<dyn Source>>, what_was_read: T) {
    // A link to a host must be closed.
    sources.retain(|source| source.address().host.is_none());
    std::mem::forget((sources, what_was_read));
}

impl App {
    /// For a command that only reads.
    pub fn sources(&self) -> Result<Vec<Arc<dyn Source>>> {
        Ok(Opened::sources(&self.open_sources(Access::ReadOnly)?))
    }

    /// The most that `--read-only` and the config allow.
    pub fn access(&self) -> Access {
        if self.repairer.is_read_only() {
            Access::ReadOnly
        } else {
            Access::ReadWrite
        }
    }

    pub fn read_settings(&self) -> ReadSettings {
        let excluded_projects = ExcludedProjects(self.config.exclude_projects.clone());
        let price_cache = CacheFile::new(&self.home, "prices");
        self.config.prices.list.load_cache(&price_cache);
        ReadSettings {
            open_stores: OpenStores::default(),
            thresholds: self.config.findings.thresholds(),
            prices: Arc::clone(&self.config.prices),
            ledger: CostLedger {
                path: Some(self.home.state.join("ledger.sqlite")),
                price_cache: Some(price_cache),
                is_recording: self.history().is_recording(),
                excluded_projects: excluded_projects.clone(),
            },
            excluded_projects,
        }
    }

    /// A dry run gets no way to log in or to write.
    pub fn access_for(&self, is_dry_run: bool) -> Access {
        if is_dry_run {
            Access::ReadOnly
        } else {
            self.access()
        }
    }

    /// The sources that are there now. There is at least one.
    pub fn open_sources(&self, access: Access) -> Result<Vec<Opened>> {
        self.find_sources(access, SourceFinder::new_sources)
    }

    /// The sources that are there now, and then the deleted stores whose costs the ledger has.
    pub fn sources_with_costs(&self) -> Result<Vec<Opened>> {
        self.find_sources(Access::ReadOnly, |finder| {
            [finder.new_sources(), finder.deleted_stores()].concat()
        })
    }

    fn find_sources(
        &self,
        access: Access,
        find: fn(&mut SourceFinder) -> Vec<Opened>,
    ) -> Result<Vec<Opened>> {
        let mut finder = self.source_finder(access)?;
        finder.wait_for_hosts(None);
        let sources = find(&mut finder);
        ensure!(!sources.is_empty(), self.explain_no_source());
        Ok(sources)
    }

    /// The sources that are there now, which may be none, and those that appear later. A host that
    /// has not listed its stores within `host_wait` begins as one source.
    pub fn source_feed(&self, access: Access, host_wait: Duration) -> Result<SourceFeed> {
        let mut finder = self.source_finder(access)?;
        finder.wait_for_hosts(Some(host_wait));
        let present = finder.new_sources();
        if present.is_empty() {
            output::complain(self.explain_no_source());
            output::note("Waiting for a store to appear. Ctrl-C quits.");
        }
        Ok(SourceFeed {
            present,
            deleted: finder.deleted_stores(),
            later: finder.keep_searching(),
        })
    }

    /// The sources that the command line names, if any. No host is contacted.
    pub fn named_addresses(&self) -> Result<Vec<Address>> {
        if !self.global.host.is_empty() {
            Ok(self.hosts()?.iter().flat_map(Host::addresses).collect())
        } else if self.global.names_a_directory() {
            Ok(self.store_search().stores(&self.home))
        } else {
            Ok(Vec::new())
        }
    }

    pub fn explain_no_source(&self) -> String {
        format!(
            "{}\nName one with --state-dir DIR or --host HOST, or try `unstrand demo`, which needs nothing installed.",
            self.store_search().explain_none(&self.home)
        )
    }

    /// The search for the stores on this machine.
    pub fn store_search(&self) -> StoreSearch {
        let global = &self.global;
        if global.names_a_directory() {
            let profile = global.profile.as_deref().map(runtimes::profile_dir);
            return StoreSearch {
                state_dirs: global.state_dir.iter().cloned().chain(profile).collect(),
                swarm_dir: global.swarm_dir.clone(),
                is_exact: true,
                runtimes: global.runtime.clone(),
            };
        }
        StoreSearch {
            state_dirs: self.config.state_dirs.clone(),
            runtimes: self.wanted_runtimes().to_vec(),
            ..StoreSearch::default()
        }
    }

    fn wanted_runtimes(&self) -> &[String] {
        if self.global.runtime.is_empty() {
            &self.config.runtimes
        } else {
            &self.global.runtime
        }
    }

    /// Begins to connect to the hosts.
    fn source_finder(&self, access: Access) -> Result<SourceFinder> {
        let global = &self.global;
        let mut finder = SourceFinder {
            bundled: Vec::new(),
            search: None,
            hosts: Vec::new(),
            known: HashSet::default(),
            local: Vec::new(),
            home: self.home.clone(),
            access,
            read: self.read_settings(),
            allow_untested: global.allow_untested,
        };
        if let Some(bundle) = &global.opened_bundle {
            finder.bundled.clone_from(&bundle.sources);
            return Ok(finder);
        }
        finder.search = global.host.is_empty().then(|| self.store_search());
        let settings = ClientSettings {
            at: (self.clock != Clock::System).then(|| self.clock.now()),
            allow_untested: global.allow_untested,
            thresholds: self.config.findings.thresholds(),
            runtimes: self.wanted_runtimes().to_vec(),
        };
        finder.hosts = HostSources::connect_all(&self.hosts()?, &settings)?;
        Ok(finder)
    }

    /// With `--host`, the directories that are named are on those hosts.
    pub fn hosts(&self) -> Result<Vec<Host>> {
        let global = &self.global;
        if !global.names_a_source() {
            return Ok(self.config.hosts.clone());
        }
        let mut hosts = Vec::new();
        for given in &global.host {
            let host = Host::named(given, &self.config.hosts);
            if global.profile.is_some() {
                bail!(
                    "--profile is for this machine; with --host, name the profile's directory with --state-dir"
                );
            } else if !global.names_a_directory() {
                hosts.push(host);
            } else if host.name == *given {
                let swarm_dirs = Vec::from_iter(global.swarm_dir.clone());
                hosts.push(host.with_dirs(global.state_dir.clone(), swarm_dirs));
            } else {
                bail!(
                    "--host {given} names its directory, so --state-dir and --swarm-dir cannot; give each as --host HOST:DIR"
                );
            }
        }
        Ok(hosts)
    }
}

/// Opens each source once, also one that appears later.
struct SourceFinder {
    bundled: Vec<Opened>,
    /// `None` if this machine's stores are not wanted.
    search: Option<StoreSearch>,
    hosts: Vec<Arc<HostSources>>,
    /// The flags of each source that has been opened. They name its journal.
    known: HashSet<Vec<String>>,
    /// The stores on this machine that have been opened.
    local: Vec<Address>,
    home: Home,
    access: Access,
    allow_untested: bool,
    read: ReadSettings,
}

impl SourceFinder {
    /// Waits until each host has listed its stores or has failed, or until `limit` has passed.
    fn wait_for_hosts(&self, limit: Option<Duration>) {
        let deadline = limit.map(|limit| Instant::now() + limit);
        for host in &self.hosts {
            host.wait_for_list(deadline);
        }
    }

    /// The sources that no earlier call has returned.
    fn new_sources(&mut self) -> Vec<Opened> {
        if !self.bundled.is_empty() {
            return std::mem::take(&mut self.bundled);
        }
        let settings = OpenSettings {
            home: &self.home,
            access: self.access,
            read: self.read.clone(),
            allow_untested: self.allow_untested,
        };
        let mut sources = Vec::new();
        for address in self
            .search
            .iter()
            .flat_map(|search| search.stores(&self.home))
        {
            // The path of an open store can have become a link to the store's new place.
            let leads_here = |open: &Address| Address::local(&open.runtime, &open.dir) == address;
            if self.known.insert(address.flags()) && !self.local.iter().any(leads_here) {
                sources.push(runtimes::open(&address, &settings));
                self.local.push(address);
            }
        }
        for opened in self.hosts.iter().flat_map(|host| host.sources(self.access)) {
            if self.known.insert(opened.address().flags()) {
                sources.push(opened);
            }
        }
        sources
    }

    fn deleted_stores(&self) -> Vec<Opened> {
        let places = self
            .search
            .iter()
            .flat_map(|search| search.empty_places(&self.home));
        let open = |address| {
            let settings = self.read.clone();
            Opened::view_only(Arc::new(DeletedStore { address, settings }))
        };
        let known = self.read.ledger.known_stores(places.collect());
        known.into_iter().map(open).collect()
    }

    /// Sends each source that appears from now on.
    fn keep_searching(mut self) -> Receiver<Opened> {
        let (sender, new_sources) = mpsc::channel();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(SEARCH_INTERVAL);
                for opened in self.new_sources() {
                    if sender.send(opened).is_err() {
                        return;
                    }
                }
            }
        });
        new_sources
    }
}
