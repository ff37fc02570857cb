//! Decides which stores a client gets, and under which names.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::stream::{self, StoreStream};
use crate::remote::protocol::{HostFrame, OpenFrame, StoreName};
use crate::runtimes::{self, OpenSettings, StoreSearch};
use crate::source::{Access, Address, ReadSettings};
use crate::support::clock::Clock;
use crate::support::home::Home;

/// What the host's own command line and config say.
pub struct ServeSetup {
    pub home: Home,
    pub clock: Clock,
    pub read: ReadSettings,
    pub access: Access,
    /// If the search is exact, a forced command has confined its SSH key to those stores.
    pub search: StoreSearch,
    pub allowed_runtimes: Vec<String>,
}

pub struct ServedStores {
    setup: ServeSetup,
    open: OpenFrame,
    /// Each store that the client has been told of, or the reason why it is not served.
    stores: Mutex<BTreeMap<StoreName, Result<Arc<StoreStream>, String>>>,
    /// The stores that need no second look.
    found: Mutex<FoundStores>,
}

#[derive(Default)]
struct FoundStores {
    addresses: Vec<Address>,
    has_default: bool,
}

impl ServedStores {
    pub fn start(setup: ServeSetup, open: OpenFrame) -> Self {
        let served = Self {
            setup,
            open,
            stores: Mutex::default(),
            found: Mutex::default(),
        };
        let mut named = served.open.stores.clone();
        named.retain(|name| !name.is_default());
        named.extend_from_slice(&served.open.found_earlier);
        for name in &served.open.found_earlier {
            served.found.lock().addresses.push(served.address_of(name));
        }
        let named = named.into_iter().map(|name| {
            let address = served.address_of(&name);
            (name, served.check_allowed(&address).map(|()| address))
        });
        let mut stores: Vec<_> = named.collect();
        stores.extend(served.find_new());
        if stores.is_empty() {
            stores.push((StoreName::default(), Err(served.nothing_found())));
        }
        served.add(stores);
        served
    }

    /// Begins to serve the stores that have appeared.
    pub fn search(&self) {
        let new_stores = self.find_new();
        if !new_stores.is_empty() {
            // An error under the default name says that there is no store, which is no longer true.
            self.stores
                .lock()
                .retain(|name, store| store.is_ok() || !name.is_default());
            self.add(new_stores);
        }
    }

    pub fn get(&self, name: &StoreName) -> Result<Arc<StoreStream>> {
        let store = self.stores.lock().get(name).cloned();
        store
            .context("the host has no such store")?
            .map_err(anyhow::Error::msg)
    }

    pub fn report_stuck_reads(&self) -> io::Result<()> {
        let streams: Vec<_> = self.stores.lock().values().flatten().cloned().collect();
        streams
            .iter()
            .try_for_each(|stream| stream.report_if_stuck(self.open.read_timeout))
    }

    /// The first store that holds nobody's own sessions gets the default name. The client's choice
    /// of runtimes has no part in that, because acknowledgements are kept by name.
    fn find_new(&self) -> Vec<(StoreName, Result<Address>)> {
        if !self.open.stores.iter().any(StoreName::is_default) {
            return Vec::new();
        }
        let wanted = &self.open.settings.runtimes;
        let named = self.open.stores.iter().filter(|name| !name.is_default());
        let named = Vec::from_iter(named.map(|name| self.address_of(name)));
        let mut found = self.found.lock();
        let mut new_stores = Vec::new();
        for address in self.setup.search.stores(&self.setup.home) {
            if found.addresses.contains(&address) {
                continue;
            }
            found.addresses.push(address.clone());
            let mut name = StoreName::of(&address);
            if !found.has_default && !runtimes::is_personal(&address.runtime) {
                found.has_default = true;
                name = StoreName::default();
            }
            if !named.contains(&address)
                && self.setup.allowed_runtimes.contains(&address.runtime)
                && (wanted.is_empty() || wanted.contains(&address.runtime))
            {
                new_stores.push((name, Ok(address)));
            }
        }
        new_stores
    }

    /// The client is sent the list before any frame of a new store.
    fn add(&self, new_stores: Vec<(StoreName, Result<Address>)>) {
        let mut stores = self.stores.lock();
        let names = stores.keys().chain(new_stores.iter().map(|(name, _)| name));
        // A write fails only once the link is gone, and then the host ends.
        let _ = stream::send(&HostFrame::Stores(names.cloned().collect()));
        let settings = OpenSettings {
            home: &self.setup.home,
            access: self.setup.access,
            read: ReadSettings {
                thresholds: self.open.settings.thresholds,
                ..self.setup.read.clone()
            },
            // The client may be a watchdog, so `allow_untested` in this host's config must not apply.
            allow_untested: self.open.settings.allow_untested,
        };
        for (name, address) in new_stores {
            stores.entry(name.clone()).or_insert_with(|| match address {
                Ok(address) => Ok(StoreStream::start(
                    name,
                    runtimes::open(&address, &settings),
                )),
                Err(error) => {
                    let _ = stream::send(&HostFrame::ReadError(name, error.to_string()));
                    Err(error.to_string())
                }
            });
        }
    }

    fn address_of(&self, name: &StoreName) -> Address {
        if name.is_swarm_dir {
            Address::local(Address::ENGINE, &name.dir)
        } else {
            self.setup.search.address_of(&name.dir, &self.setup.home)
        }
    }

    fn check_allowed(&self, address: &Address) -> Result<()> {
        let ServeSetup { search, home, .. } = &self.setup;
        ensure!(
            !search.is_exact || search.stores(home).contains(address),
            "this key's forced command does not allow {address}"
        );
        ensure!(
            self.setup.allowed_runtimes.contains(&address.runtime),
            "this key's forced command does not allow {address}, because it lacks `--runtime {}`",
            address.runtime
        );
        Ok(())
    }

    fn nothing_found(&self) -> anyhow::Error {
        let allowed = &self.setup.allowed_runtimes;
        let mut text = self.setup.search.explain_none(&self.setup.home);
        if runtimes::names().count() > allowed.len() {
            text += &format!(
                "\nThis key's forced command allows only: {}.",
                allowed.join(", ")
            );
        }
        if !self.open.settings.runtimes.is_empty() {
            text += &format!(
                "\nYou asked only for: {}.",
                self.open.settings.runtimes.join(", ")
            );
        }
        anyhow::Error::msg(text)
    }
}
