//! A source together with what this process may do to it.

use std::sync::Arc;

use anyhow::Result;

use super::address::Address;
use super::errors::Refused;
use super::local::{Access, LocalSource, ReadSettings};
use super::store::Store;
use super::traits::{HostReads, RemoteOperator, Source};

#[derive(Clone)]
pub struct Opened {
    pub source: Arc<dyn Source>,
    /// `None` for a runtime that has no remedies.
    pub reads: Option<Reads>,
    /// Also `None` under `--read-only` and `--dry-run`.
    control: Option<Control>,
}

/// What planning and reading the journal need.
#[derive(Clone)]
pub enum Reads {
    Local(Arc<LocalSource>),
    Remote(Arc<dyn HostReads>),
}

/// The only way to log in to a source's gateway, or to change the source.
#[derive(Clone)]
pub enum Control {
    Local(Arc<LocalSource>),
    Remote(Arc<dyn RemoteOperator>),
}

impl Opened {
    /// A source that has no remedies.
    pub fn view_only(source: Arc<dyn Source>) -> Self {
        Self {
            source,
            reads: None,
            control: None,
        }
    }

    pub fn local(store: Arc<dyn Store>, access: Access, settings: &ReadSettings) -> Self {
        let source = Arc::new(LocalSource::new(store, access, settings));
        Self {
            reads: Some(Reads::Local(source.clone())),
            control: (access == Access::ReadWrite).then(|| Control::Local(source.clone())),
            ..Self::view_only(source)
        }
    }

    pub fn can_act(&self) -> bool {
        self.control.is_some()
    }

    pub fn remote(host: Arc<dyn RemoteOperator>, access: Access) -> Self {
        Self {
            reads: Some(Reads::Remote(host.clone())),
            control: (access == Access::ReadWrite).then(|| Control::Remote(host.clone())),
            ..Self::view_only(host)
        }
    }

    /// A copy of a source that brings its own journal, and can never be changed.
    pub fn recorded(copy: Arc<dyn HostReads>) -> Self {
        Self {
            reads: Some(Reads::Remote(copy.clone())),
            ..Self::view_only(copy)
        }
    }

    /// Only the readers, which cannot log in or write.
    pub fn sources(all: &[Self]) -> Vec<Arc<dyn Source>> {
        all.iter().map(|opened| opened.source.clone()).collect()
    }

    pub fn address(&self) -> &Address {
        self.source.address()
    }

    pub fn control(&self) -> Result<&Control, Refused> {
        self.control.as_ref().ok_or_else(Refused::read_only)
    }

    /// See [`super::Operator::memory_inbox`]. It logs in, so call it only when the operator asks.
    pub fn memory_inbox(&self, session: &str) -> Result<Option<Vec<String>>> {
        match &self.control {
            Some(Control::Local(store)) => store.operator()?.memory_inbox(session),
            Some(Control::Remote(host)) => host.memory_inbox(session),
            None => {
                let why = "unstrand is read-only here, and asking the gateway would pair a device";
                Err(Refused(why.into()).into())
            }
        }
    }
}
