//! The gateway that owns a store: whether it runs, keeping it out, and calling it.

mod calls;
mod client;
mod config;
mod device;
mod lock_out;
mod presence;
mod site;
#[cfg(test)]
mod tests;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

pub use client::Scope;
use client::{Client, Login};
use config::{Config, Variables};
use device::Device;
pub use lock_out::LockOut;
use presence::Running;
use site::Site;

use crate::model::Gateway;
use crate::model::plan::Call;
use crate::openclaw::release::LockProtocol;
use crate::support::home::Home;

/// How long a login or a call may take. A gateway in trouble is often a slow one.
const PATIENCE: Duration = Duration::from_secs(60);
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);

/// Our dealings with the gateway of one state directory. Only a call connects to it, or reads its secret.
pub struct Link {
    state_dir: PathBuf,
    key_path: PathBuf,
    variables: Variables,
    patience: Duration,
    last_search: Mutex<Option<Search>>,
}

/// What a search for a gateway without locks found.
struct Search {
    at: Instant,
    found: Result<Option<Running>, String>,
}

impl Link {
    pub fn new(state_dir: &Path, home: &Home) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            key_path: home.state.join("device.json"),
            variables: config::environment(),
            patience: PATIENCE,
            last_search: Mutex::new(None),
        }
    }

    /// Cheap enough for every poll.
    pub fn presence(&self, protocol: LockProtocol) -> Gateway {
        match self.site().and_then(|site| self.find(&site, protocol)) {
            Ok(Some(Running { pid, since, .. })) => Gateway::Up { pid, since },
            Ok(None) => Gateway::Down,
            Err(error) => Gateway::Unknown(format!("{error:#}")),
        }
    }

    /// Fails unless the gateway is down, and then keeps it so.
    pub fn lock_out(&self, protocol: LockProtocol) -> Result<LockOut> {
        let site = self.site()?;
        let down = |found: Result<Option<Running>>| match found
            .context("cannot tell that the gateway is down")?
        {
            Some(Running { pid: Some(pid), .. }) => bail!("the gateway is running (pid {pid})"),
            Some(_) => bail!("the gateway is running"),
            None => Ok(()),
        };
        down(presence::by_locks(&site, protocol))?;
        let mut lock_out = LockOut::take(self.site()?)?;
        // Only now is this final: until the locks were ours, a gateway could come and go.
        down(presence::without_locks(&site, protocol))?;
        if protocol == LockProtocol::TempFolder {
            // With no config, a gateway refuses to start.
            let config = site
                .config_path
                .exists()
                .then(|| self.config(site.config_path.clone()))
                .transpose()?;
            lock_out.add_early_locks(config.map(|config| config.port()))?;
        }
        lock_out.check()?;
        Ok(lock_out)
    }

    /// How many collectors of a group may run at once. It reads the config.
    pub fn slots(&self) -> Option<u32> {
        self.config(self.site().ok()?.config_path).ok()?.slots()
    }

    /// `before` journals each request, which is sent only if that succeeds.
    pub fn perform(&self, calls: &[Call], before: calls::Before) -> Result<()> {
        let mut client = self.connect(Scope::Write)?;
        calls
            .iter()
            .try_for_each(|call| calls::perform(&mut client, call, before))
    }

    /// What `agents_wait` gives this session for a collector, as status and result.
    pub fn ask_as_requester(
        &self,
        session: &str,
        wait_id: &str,
    ) -> Result<Option<(String, String)>> {
        calls::wait_answer(&mut self.connect(Scope::Write)?, session, wait_id)
    }

    /// The system events that wait for a session in the gateway's memory, where it shows them.
    pub fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        calls::system_events(&mut self.connect(Scope::Read)?, session)
    }

    /// The config as a login would use it: its path, and whether it yields a secret.
    pub fn check_config(&self) -> Result<(PathBuf, Result<()>)> {
        let site = self.site()?;
        let running = self.find(&site, LockProtocol::TempFolder).ok().flatten();
        let config = self.config_of(site, &running.unwrap_or_default())?;
        Ok((config.path.clone(), config.secret().map(drop)))
    }

    pub fn connect(&self, scope: Scope) -> Result<Client> {
        let site = self.site()?;
        // The secret goes to a port only while this store's gateway runs.
        let running = self
            .find(&site, LockProtocol::TempFolder)?
            .context("the gateway is not running")?;
        let config = self.config_of(site, &running)?;
        ensure!(
            !config.uses_tls(),
            "gateway.tls is on, and unstrand connects only without TLS, on loopback; use --stage"
        );
        let (port, secret) = (
            running.port.unwrap_or_else(|| config.port()),
            config.secret()?,
        );
        let device = Arc::new(Device::at(&self.key_path)?);
        Client::connect(
            &Login {
                port,
                secret,
                device,
                patience: self.patience,
            },
            scope,
        )
    }

    fn site(&self) -> Result<Site> {
        Site::find(&self.state_dir, &self.variables)
    }

    fn config(&self, path: PathBuf) -> Result<Config> {
        Config::read(path, &self.state_dir, self.variables.clone())
    }

    /// The file that the gateway says it read, unless the operator names one.
    fn config_of(&self, site: Site, running: &Running) -> Result<Config> {
        let its_own = running
            .config_path
            .clone()
            .filter(|_| !self.variables.contains_key("OPENCLAW_CONFIG_PATH"));
        self.config(its_own.unwrap_or(site.config_path))
    }

    fn find(&self, site: &Site, protocol: LockProtocol) -> Result<Option<Running>> {
        let by_locks = presence::by_locks(site, protocol)?;
        let mut last = self.last_search.lock();
        last.take_if(|last| by_locks.is_some() || last.at.elapsed() > SEARCH_INTERVAL);
        if by_locks.is_some() {
            return Ok(by_locks);
        }
        let search = last.get_or_insert_with(|| {
            let found =
                presence::without_locks(site, protocol).map_err(|error| format!("{error:#}"));
            Search {
                at: Instant::now(),
                found,
            }
        });
        search.found.clone().map_err(anyhow::Error::msg)
    }
}
