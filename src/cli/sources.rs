//! Which sources a command works on.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::App;
use crate::remote::{Host, Remote};
use crate::runtimes;
use crate::runtimes::engine;
use crate::runtimes::openclaw::{self, StateDirSearch};
use crate::source::{Access, Opened, Source};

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

    pub fn open_sources(&self, access: Access) -> Result<Vec<Opened>> {
        if let Some(bundle) = &self.global.opened_bundle {
            return Ok(bundle.sources.clone());
        }
        let mut sources = self.find_sources(access)?;
        for opened in &mut sources {
            opened.source = self.config.findings.apply_to(Arc::clone(&opened.source));
        }
        Ok(sources)
    }

    /// Naming any source turns off the search for the default ones.
    fn find_sources(&self, access: Access) -> Result<Vec<Opened>> {
        let global = &self.global;
        if !global.host.is_empty() {
            return self.on_named_hosts(access);
        }
        let named =
            !global.state_dir.is_empty() || global.profile.is_some() || global.swarm_dir.is_some();
        let mut state_dirs = global.state_dir.clone();
        let mut looked = Vec::new();
        if !named {
            state_dirs.clone_from(&self.config.state_dirs);
        }
        if global.profile.is_some() || (!named && state_dirs.is_empty()) {
            match openclaw::find_state_dir(global.profile.as_deref()) {
                StateDirSearch::Found(dir) => state_dirs.push(dir),
                StateDirSearch::Missing(dirs) => looked.extend(dirs),
            }
        }
        let mut sources = Vec::new();
        let settings = runtimes::OpenSettings {
            home: &self.home,
            access,
            allow_untested: global.allow_untested,
        };
        for dir in &state_dirs {
            add(&mut sources, runtimes::open_state_dir(dir, &settings));
        }
        if !named {
            for host in &self.config.hosts {
                self.add_host(&mut sources, host, access)?;
            }
        }
        let default_swarm_dir = engine::default_dir(&self.home);
        if let Some(dir) = &global.swarm_dir {
            add(&mut sources, runtimes::open_swarm_dir(dir, &settings));
        } else if !named && engine::has_store(&default_swarm_dir) {
            add(
                &mut sources,
                runtimes::open_swarm_dir(&default_swarm_dir, &settings),
            );
        }
        if sources.is_empty() {
            return nothing_found(&looked);
        }
        Ok(sources)
    }

    /// With `--host`, the directories that are named are on those hosts.
    fn on_named_hosts(&self, access: Access) -> Result<Vec<Opened>> {
        let global = &self.global;
        if global.profile.is_some() {
            bail!(
                "--profile is for this machine; with --host, name the profile's directory with --state-dir"
            );
        }
        let mut sources = Vec::new();
        for given in &global.host {
            let mut host = Host::named(given, &self.config.hosts);
            let has_dirs = !global.state_dir.is_empty() || global.swarm_dir.is_some();
            if has_dirs && host.name == *given {
                let swarm_dirs = Vec::from_iter(global.swarm_dir.clone());
                host = host.with_dirs(global.state_dir.clone(), swarm_dirs);
            } else if has_dirs {
                bail!(
                    "--host {given} names its directory, so --state-dir and --swarm-dir cannot; give each as --host HOST:DIR"
                );
            }
            self.add_host(&mut sources, &host, access)?;
        }
        Ok(sources)
    }

    fn add_host(&self, sources: &mut Vec<Opened>, host: &Host, access: Access) -> Result<()> {
        for source in Remote::all(host, self.clock, access, self.global.allow_untested)? {
            add(sources, source);
        }
        Ok(())
    }
}

fn add(sources: &mut Vec<Opened>, source: Opened) {
    if sources
        .iter()
        .all(|known| known.address() != source.address())
    {
        sources.push(source);
    }
}

fn nothing_found<T>(looked: &[PathBuf]) -> Result<T> {
    let places: String = looked
        .iter()
        .map(|dir| format!("\n  {}", dir.display()))
        .collect();
    bail!(
        "found no OpenClaw state directory. OPENCLAW_STATE_DIR is not set, and it looked in:{places}\n\
         Name one with --state-dir DIR or --host HOST, or try `unstrand demo`, which needs nothing installed."
    )
}
