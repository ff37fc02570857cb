//! What `openclaw.json` and the variables around that file say, resolved as OpenClaw resolves them.

mod json5_file;
mod known_secrets;
mod secret;
mod service;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

pub use secret::Secret;

use super::presence::RunningGateway;
use super::site::Site;
use super::variables::{self, Variables};
use crate::model::Context;
use crate::runtimes::openclaw::release::Feature;
use crate::support::clock::Millis;
use crate::support::{files, js};

const DEFAULT_PORT: u16 = 18789;
const PORT_VARIABLE: &str = "OPENCLAW_GATEWAY_PORT";
/// OpenClaw's Podman scripts read the published port from this variable.
const PODMAN_PORT_VARIABLE: &str = "OPENCLAW_PODMAN_GATEWAY_HOST_PORT";

pub struct GatewayConfig {
    pub path: PathBuf,
    tree: Value,
    /// This process's variables alone.
    own_variables: Variables,
    /// The variables of a gateway that was started by hand.
    by_hand: Variables,
    /// The variables of a gateway that a service started, for each service that was found.
    by_service: Vec<Variables>,
}

impl GatewayConfig {
    /// A missing file is an empty config, as for OpenClaw.
    pub fn read(path: PathBuf, site: &Site, own_variables: &Variables) -> Result<Self> {
        let dotenv = read_dotenv_files(site, own_variables)?;
        let with_dotenv = |service: &Variables| {
            let mut variables = own_variables.clone();
            variables.add_missing(service);
            variables.add_missing(&dotenv);
            variables
        };
        let mut by_hand = with_dotenv(&Variables::default());
        let services = service::environments(site, own_variables, &dotenv);
        let mut by_service: Vec<Variables> = services.iter().map(with_dotenv).collect();

        let mut tree = Value::Null;
        if path.exists() {
            let likeliest = by_service.first().unwrap_or(&by_hand);
            tree = json5_file::read(&path, &include_roots(likeliest))?;
        }
        for table in [&tree["env"], &tree["env"]["vars"]] {
            let texts = table
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
            let from_config: Variables = texts.collect();
            for variables in by_service.iter_mut().chain([&mut by_hand]) {
                variables.add_missing(&from_config);
            }
        }
        Ok(Self {
            path,
            tree,
            own_variables: own_variables.clone(),
            by_hand,
            by_service,
        })
    }

    /// The variables that the gateway most likely has.
    fn variables(&self) -> &Variables {
        self.by_service.first().unwrap_or(&self.by_hand)
    }

    pub fn profile(&self) -> Option<&str> {
        self.variables().profile()
    }

    /// The port that a gateway would listen on if it started now.
    pub fn port(&self) -> u16 {
        let from_file = js::whole_number(&self.tree["gateway"]["port"]).filter(|port| *port > 0);
        let configured = self.variables().port(PORT_VARIABLE).or(from_file);
        configured.unwrap_or_else(|| self.profile().map_or(DEFAULT_PORT, profile_port))
    }

    /// The port under which a container would publish the gateway's own.
    pub fn published_port(&self) -> Option<u16> {
        let variables = self.variables();
        self.own_variables
            .port(PORT_VARIABLE)
            .or_else(|| variables.port(PODMAN_PORT_VARIABLE))
            .or_else(|| variables.port(PORT_VARIABLE))
    }

    /// The port on loopback that leads to this gateway.
    pub fn port_of(&self, gateway: &RunningGateway) -> u16 {
        // A local gateway may have got its port from a flag, which overrides any file of variables.
        let from_variable = if gateway.foreign_state_dir.is_some() {
            self.published_port()
        } else {
            self.own_variables.port(PORT_VARIABLE)
        };
        from_variable
            .or(gateway.port)
            .unwrap_or_else(|| self.port())
    }

    /// The file with the gateway's certificate, if TLS is on.
    pub fn tls_certificate(
        &self,
        site: &Site,
        gateway: &RunningGateway,
    ) -> Result<Option<PathBuf>> {
        let tls = &self.tree["gateway"]["tls"];
        if tls["enabled"] != true {
            return Ok(None);
        }
        let configured = tls["certPath"].as_str().unwrap_or_default().trim();
        if configured.is_empty() {
            return Ok(Some(site.state_dir.join("gateway/tls/gateway-cert.pem")));
        }
        let path = self.variables().substitute(configured)?;
        let path = self.variables().expand_home(&path);
        Ok(Some(gateway.local_path(&path, site)))
    }

    /// How many collectors of a group may run at once. This is unknown without a config file, or if
    /// an agent has its own limit.
    pub fn slots(&self, release: &Context) -> Option<u32> {
        let limit =
            |scope: &Value| js::whole_number::<u32>(&scope["tools"]["swarm"]["maxConcurrent"]);
        let agents = self.tree["agents"]["entries"].as_object();
        let has_own_limit = |(_, agent)| limit(agent).is_some();
        if self.tree.is_null() || agents.into_iter().flatten().any(has_own_limit) {
            return None;
        }
        let default = if release.has(Feature::LargerGroups) {
            32
        } else {
            8
        };
        Some(limit(&self.tree).unwrap_or(default))
    }

    /// Whether the config keeps clients from calling `sessions_send`, as it does by default.
    pub fn forbids_steer_tool(&self) -> bool {
        let lists_tool = |list: &str| {
            let names = self.tree["gateway"]["tools"][list].as_array();
            names.is_some_and(|names| names.iter().any(|name| name == "sessions_send"))
        };
        !self.tree.is_null() && (!lists_tool("allow") || lists_tool("deny"))
    }

    /// How long one attempt at a delivery may take, if the config sets that.
    pub fn announce_timeout(&self) -> Option<Millis> {
        let setting = &self.tree["agents"]["defaults"]["subagents"]["announceTimeoutMs"];
        let timeout: Millis = js::whole_number(setting)?;
        // OpenClaw limits the timeout to what a JavaScript timer can hold.
        Some(timeout.clamp(1, i32::MAX.into()))
    }

    pub fn log_file(&self) -> Option<PathBuf> {
        let path = self.tree["logging"]["file"].as_str()?;
        let path = self.variables().substitute(path).ok()?;
        Some(self.variables().expand_home(&path))
    }

    /// The gateway's own secrets, and every other token, password and key in its config and store.
    pub fn all_secret_values(&self, site: &Site, gateway: &RunningGateway) -> Vec<String> {
        let mut values = Vec::new();
        for search in self.searches(site, gateway) {
            values.extend(known_secrets::in_config(&search));
            values.extend(known_secrets::in_variables(search.variables));
        }
        values.extend(known_secrets::in_store(&site.database).unwrap_or_default());
        for secret in self.secrets(site, gateway).unwrap_or_default() {
            if let Secret::Token(value) | Secret::Password(value) = secret {
                values.push(value);
            }
        }
        values
    }

    /// One search for each way to start the gateway.
    fn searches<'a>(
        &'a self,
        site: &'a Site,
        gateway: &'a RunningGateway,
    ) -> impl Iterator<Item = secret::SecretSearch<'a>> {
        let ways = self.by_service.iter().chain([&self.by_hand]);
        ways.map(move |variables| secret::SecretSearch {
            config_path: &self.path,
            tree: &self.tree,
            variables,
            site,
            gateway,
        })
    }

    /// The secrets that the gateway may have been started with, the most likely first. There is at
    /// least one. There are more if its service and `.env` disagree.
    pub fn secrets(&self, site: &Site, gateway: &RunningGateway) -> Result<Vec<Secret>> {
        let mut secrets = Vec::new();
        let mut first_error = None;
        for search in self.searches(site, gateway) {
            match search.find() {
                Ok(secret) if secrets.contains(&secret) => {}
                Ok(secret) => secrets.push(secret),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        match first_error {
            Some(error) if secrets.is_empty() => Err(error),
            _ => Ok(secrets),
        }
    }
}

fn read_dotenv_files(site: &Site, own_variables: &Variables) -> Result<Variables> {
    let mut paths = vec![site.state_dir.join(".env")];
    // OpenClaw reads this second file only for the default state directory.
    for home in service::homes(site, own_variables) {
        let fallback = home.join(".config/openclaw/gateway.env");
        if site.is_at(&home.join(".openclaw")) && site.is_trusted(&fallback) {
            paths.push(fallback);
        }
    }
    let mut variables = Variables::default();
    for path in paths.iter().filter(|path| path.is_file()) {
        let text = files::read_text(path, variables::MAX_BYTES)?;
        variables.add_missing(&Variables::from_dotenv(&text));
    }
    Ok(variables)
}

fn include_roots(variables: &Variables) -> Vec<PathBuf> {
    let roots = variables.get("OPENCLAW_INCLUDE_ROOTS").into_iter();
    let expand = |root: &Path| variables.expand_home(&root.to_string_lossy());
    roots
        .flat_map(std::env::split_paths)
        .map(|root| expand(&root))
        .collect()
}

/// A named profile's default port comes from the FNV-1a hash of its name.
fn profile_port(name: &str) -> u16 {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    20_000 + (hash % 40_000) as u16
}
