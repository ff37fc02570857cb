//! Finds, locks out and calls the gateway of one state directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use super::client::{GatewayClient, GatewayRefusal, Login, Scope};
use super::config::GatewayConfig;
use super::device::Device;
use super::kill_watch::KillWatch;
use super::lock_out::LockOut;
use super::presence::{self, RunningGateway};
use super::site::Site;
use super::variables::Variables;
use super::{calls, methods};
use crate::model::plan::CallError;
use crate::model::plan::native::openclaw::GatewayCall;
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::relayed;
use crate::runtimes::openclaw::release::LockProtocol;
use crate::source::Address;
use crate::support::home::Home;

/// How long a login or a call may take. A gateway in trouble is often slow.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);

/// Only a call logs in to the gateway or reads its secret.
pub struct GatewayLink {
    pub(super) files: Arc<StateFiles>,
    /// The folder for our own files about this store.
    pub(super) own_dir: PathBuf,
    pub(super) variables: Variables,
    pub(super) timeout: Duration,
    pub(super) last_search: Mutex<Option<LocklessSearch>>,
    key_path: PathBuf,
}

/// What a search for a gateway without locks found.
pub(super) struct LocklessSearch {
    at: Instant,
    protocol: LockProtocol,
    found: Result<Option<RunningGateway>, String>,
}

impl GatewayLink {
    pub fn new(files: Arc<StateFiles>, own_dir: &Path, home: &Home) -> Self {
        Self {
            files,
            own_dir: own_dir.to_owned(),
            variables: Variables::of_process(),
            timeout: CALL_TIMEOUT,
            last_search: Mutex::new(None),
            key_path: home.state.join("device.json"),
        }
    }

    /// A link that shares its open files with no reader.
    pub fn of(address: &Address, home: &Home) -> Self {
        let files = Arc::new(StateFiles::new(&address.dir));
        Self::new(files, &address.own_dir(home), home)
    }

    /// Fails unless the gateway is down, and then keeps the gateway from starting.
    pub fn lock_out(&self, protocol: LockProtocol) -> Result<LockOut> {
        let site = self.site()?;
        let mut lock_out = LockOut::take(site.clone(), protocol, &|| {
            self.find_without_locks(&site, protocol)
        })?;
        if protocol == LockProtocol::TempFolder {
            // Without a config a gateway refuses to start, so there is no port to hold.
            let mut port = None;
            if site.config_path.exists() {
                port = Some(self.config(&site, None)?.port());
            }
            lock_out.add_legacy_locks(port)?;
        }
        lock_out.check()?;
        Ok(lock_out)
    }

    /// `before` journals each request, which is sent only if that succeeds.
    pub fn perform(
        &self,
        calls: &[GatewayCall],
        before: calls::Before,
        keep_waiting: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (mut client, gateway) = self.log_in(Scope::Write)?;
        let outcome = self.make_calls(&mut client, calls, before, keep_waiting);
        // This comes last, because the step is planned again before its first request is sent, and
        // must come out the same.
        self.record_methods(&client, &gateway);
        outcome
    }

    fn make_calls(
        &self,
        client: &mut GatewayClient,
        calls: &[GatewayCall],
        before: calls::Before,
        keep_waiting: &dyn Fn() -> bool,
    ) -> Result<()> {
        // The mark comes first, so that the aborted run has a finding if this process dies.
        if let [GatewayCall::Interrupt { run_id, .. }] = calls {
            relayed::add_interrupted(&self.own_dir, run_id)?;
        }
        let [kills @ .., GatewayCall::KeepStopped { session }] = calls else {
            return calls::perform(client, calls, before, keep_waiting);
        };
        calls::perform(client, kills, before, keep_waiting)?;
        let watch = KillWatch {
            files: &self.files,
            own_dir: &self.own_dir,
            lead_session: session,
        };
        watch
            .abort_until_at_rest(client, before, keep_waiting)
            .map_err(|error| {
                let why = format!("the gateway may have woken the lead ({error:#}); kill it again");
                CallError::Failed(why).into()
            })
    }

    /// The system events that wait for a session in the gateway's memory, if a call shows them.
    pub fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        calls::system_events(&mut self.connect(Scope::Read)?, session)
    }

    /// The path of the config that a login would use. Fails if no secret can be found.
    pub fn check_config(&self) -> Result<PathBuf> {
        let site = self.site()?;
        let running = self.find(&site, LockProtocol::TempFolder).ok().flatten();
        let running = running.unwrap_or_default();
        let config = self.config(&site, Some(&running))?;
        config.secrets(&site, &running)?;
        Ok(config.path)
    }

    /// The values to mask in text that leaves this machine. There is no login.
    pub fn secret_values(&self) -> Result<Vec<String>> {
        let site = self.site()?;
        let running = self.find(&site, LockProtocol::TempFolder).ok().flatten();
        let running = running.unwrap_or_default();
        let config = self.config(&site, Some(&running))?;
        Ok(config.all_secret_values(&site, &running))
    }

    pub fn connect(&self, scope: Scope) -> Result<GatewayClient> {
        let (client, gateway) = self.log_in(scope)?;
        self.record_methods(&client, &gateway);
        Ok(client)
    }

    fn record_methods(&self, client: &GatewayClient, gateway: &RunningGateway) {
        if client.lists_methods()
            && let Err(error) = methods::record(&self.own_dir, gateway, |name| client.offers(name))
        {
            tracing::warn!("cannot record the gateway's methods: {error:#}");
        }
    }

    fn log_in(&self, scope: Scope) -> Result<(GatewayClient, RunningGateway)> {
        self.try_each_secret(scope).inspect_err(|error| {
            let store = self.files.dir.display();
            tracing::warn!("the login to the gateway of {store} failed: {error:#}");
        })
    }

    fn try_each_secret(&self, scope: Scope) -> Result<(GatewayClient, RunningGateway)> {
        let site = self.site()?;
        // The secret goes to a port only while this store's gateway runs. The search for the
        // oldest protocol also finds the gateways of all later ones.
        let running = self
            .find(&site, LockProtocol::TempFolder)?
            .context("the gateway is not running")?;
        let config = self.config(&site, Some(&running))?;
        let secrets = config.secrets(&site, &running)?;
        let device = Arc::new(Device::load_or_create(&self.key_path)?);
        let mut outcome = Err(anyhow!("no gateway secret was found"));
        for secret in secrets {
            let login = Login {
                port: config.port_of(&running),
                certificate: config.tls_certificate(&site, &running)?,
                secret,
                device: Arc::clone(&device),
                timeout: self.timeout,
            };
            outcome = GatewayClient::connect(&login, scope);
            let refusal = outcome
                .as_ref()
                .err()
                .and_then(|error| error.downcast_ref());
            if !refusal.is_some_and(GatewayRefusal::is_wrong_secret) {
                break;
            }
        }
        Ok((outcome?, running))
    }

    pub(super) fn site(&self) -> Result<Site> {
        Site::find(&self.files.dir, &self.variables)
    }

    /// The file that the operator names, or else the one that the gateway's owner file names.
    pub(super) fn config_path<'a>(
        &self,
        site: &'a Site,
        gateway: Option<&'a RunningGateway>,
    ) -> &'a Path {
        if self.variables.get("OPENCLAW_CONFIG_PATH").is_some() {
            return &site.config_path;
        }
        let named_by_gateway = gateway.and_then(|gateway| gateway.config_path.as_ref());
        named_by_gateway.unwrap_or(&site.config_path)
    }

    pub(super) fn config(
        &self,
        site: &Site,
        gateway: Option<&RunningGateway>,
    ) -> Result<GatewayConfig> {
        let path = self.config_path(site, gateway).to_owned();
        GatewayConfig::read(path, site, &self.variables)
    }

    fn find_without_locks(
        &self,
        site: &Site,
        protocol: LockProtocol,
    ) -> Result<Option<RunningGateway>> {
        let published_port = || self.config(site, None).ok()?.published_port();
        presence::without_locks(site, protocol, &self.files, &published_port)
    }

    /// The running gateway. An error says why we cannot tell. This is cheap enough for every poll.
    pub(super) fn find(
        &self,
        site: &Site,
        protocol: LockProtocol,
    ) -> Result<Option<RunningGateway>> {
        let by_locks = presence::by_locks(site, protocol)?;
        let mut last_search = self.last_search.lock();
        if by_locks.is_some() {
            *last_search = None;
            return Ok(by_locks);
        }
        last_search
            .take_if(|last| last.protocol != protocol || last.at.elapsed() > SEARCH_INTERVAL);
        let search = last_search.get_or_insert_with(|| {
            let found = self.find_without_locks(site, protocol);
            LocklessSearch {
                at: Instant::now(),
                protocol,
                found: found.map_err(|error| format!("{error:#}")),
            }
        });
        search.found.clone().map_err(anyhow::Error::msg)
    }
}
