//! Fills in what a snapshot says about the gateway. Nothing here logs in.

use std::time::{Duration, Instant};

use super::config::GatewayConfig;
use super::link::GatewayLink;
use super::presence::RunningGateway;
use super::site::Site;
use super::{boots, file_system, methods, readiness};
use crate::model::native::openclaw::Readiness;
use crate::model::{Context, Gateway, GatewayStop};
use crate::runtimes::openclaw::release::{Feature, LockProtocol};
use crate::support::clock::{self, END_OF_TIME, Millis};
use crate::support::files;

const READINESS_INTERVAL: Duration = Duration::from_secs(1);

/// Keeps the facts that are too costly to read at every poll.
#[derive(Default)]
pub struct GatewayWatcher {
    facts: Option<GatewayFacts>,
}

/// The facts are read again when any of this changes.
#[derive(PartialEq)]
struct Circumstances {
    gateway: Gateway,
    /// This shows a gateway that started and stopped between two polls.
    last_recorded_boot: Option<Millis>,
    config_modified_at: Option<Millis>,
}

struct GatewayFacts {
    circumstances: Circumstances,
    config: Option<GatewayConfig>,
    last_stop: Option<GatewayStop>,
    file_system_refusal: Option<String>,
    readiness: Readiness,
    readiness_read_at: Option<Instant>,
}

impl GatewayWatcher {
    pub fn fill(&mut self, link: &GatewayLink, context: &mut Context) {
        let site = match link.site() {
            Ok(site) => site,
            Err(error) => {
                context.gateway = Gateway::Unknown(format!("{error:#}"));
                return;
            }
        };
        let found = link.find(&site, LockProtocol::of(context));
        context.gateway = match &found {
            Ok(Some(running)) => Gateway::Up {
                pid: running.pid,
                since: running.since,
            },
            Ok(None) => Gateway::Down,
            Err(error) => Gateway::Unknown(format!("{error:#}")),
        };
        let running = found.ok().flatten();
        let circumstances = Circumstances {
            gateway: context.gateway.clone(),
            last_recorded_boot: context.native.openclaw.booted_at,
            config_modified_at: files::modified_at(link.config_path(&site, running.as_ref())),
        };
        let facts = match self.facts.take() {
            Some(facts) if facts.circumstances == circumstances => facts,
            earlier => GatewayFacts::read(link, &site, running.as_ref(), circumstances)
                .keeping_readiness_of(earlier),
        };
        let facts = self.facts.insert(facts);

        let config = facts.config.as_ref();
        context.slots = config.and_then(|config| config.slots(context));
        context.native.openclaw.announce_timeout = config.and_then(GatewayConfig::announce_timeout);
        if context.has(Feature::SteerTool) && config.is_some_and(GatewayConfig::forbids_steer_tool)
        {
            let forbidden: &str = Feature::SteerToolForbidden.into();
            context.features.insert(forbidden.into());
        }
        context.native.openclaw.last_stop = facts.last_stop;
        if facts.file_system_refusal.is_some() {
            context.edits_refused = facts.file_system_refusal.clone();
        }
        if let Some(running) = &running {
            context.native.openclaw.booted_at = running.since.or(context.native.openclaw.booted_at);
            context.native.openclaw.readiness = facts.readiness(running, &site);
            methods::apply(&link.own_dir, running, context);
        }
    }
}

impl GatewayFacts {
    fn read(
        link: &GatewayLink,
        site: &Site,
        running: Option<&RunningGateway>,
        circumstances: Circumstances,
    ) -> Self {
        let stopped_before = match circumstances.gateway {
            Gateway::Up { since, .. } => since,
            Gateway::Down => Some(END_OF_TIME),
            _ => None,
        };
        let last_stop = stopped_before.and_then(|before| {
            let read = link
                .files
                .read_state(|store| Ok(boots::last_stop(store, before)));
            read.ok().flatten()
        });
        Self {
            circumstances,
            config: link.config(site, running).ok(),
            last_stop,
            file_system_refusal: file_system::edit_refusal(&site.state_dir),
            readiness: Readiness::Unknown,
            readiness_read_at: None,
        }
    }

    /// A gateway stays ready when its config changes.
    fn keeping_readiness_of(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier
            && earlier.circumstances.gateway == self.circumstances.gateway
        {
            self.readiness = earlier.readiness;
        }
        self
    }

    fn readiness(&mut self, running: &RunningGateway, site: &Site) -> Readiness {
        let is_final = matches!(self.readiness, Readiness::ReadyAt(_));
        let is_recent = |read_at: Instant| read_at.elapsed() < READINESS_INTERVAL;
        if is_final || self.readiness_read_at.is_some_and(is_recent) {
            return self.readiness;
        }
        self.readiness_read_at = Some(Instant::now());
        let found = readiness::find(running, site, self.config.as_ref());
        self.readiness = match (self.readiness, found) {
            // Without a log, the moment at which we saw its port open is the best that we know.
            (Readiness::Starting, Readiness::Unknown) => Readiness::ReadyAt(clock::now()),
            (_, found) => found,
        };
        self.readiness
    }
}
