//! Tests with a state directory, lock holders and a gateway that the tests make up. `tests/real`
//! has the real ones.

mod fake_gateway;
mod locks;
mod owner_files;
mod rpc;
mod tls;
mod watching;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::site::{GATEWAY_LIFECYCLE, STATE_LIFECYCLE, Site};
use super::variables::Variables;
use super::{GatewayLink, GatewayWatcher};
use crate::model::{Context, Gateway};
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::release::{self, LockProtocol};
use crate::support::files;
use crate::support::home::Home;
use crate::support::platform::inspect;

const TOKEN: &str = "hunter2-token";

/// A state directory in a temporary folder.
struct TestSite {
    root: tempfile::TempDir,
    link: GatewayLink,
}

impl TestSite {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().canonicalize().unwrap().join("openclaw");
        files::create_private_dir(&state_dir.join("state")).unwrap();
        let link = link_to(&state_dir, root.path());
        Self { root, link }
    }

    fn site(&self) -> Site {
        self.link.site().unwrap()
    }

    /// OpenClaw ends its owner files with white space, so this does too.
    fn write(&self, name: &str, content: &Value) -> PathBuf {
        let path = self.link.files.dir.join(name);
        files::write_private(&path, format!("{content}\n\t \t").as_bytes()).unwrap();
        path
    }

    /// The owner file's content for a gateway that is this process, with these fields replaced.
    fn owner_with(&self, fields: Value) -> Value {
        let pid = std::process::id();
        let mut owner = json!({
            "pid": pid,
            "startTime": inspect::start_mark(pid),
            "createdAt": "1970-01-01T00:00:07Z",
            "stateDir": self.link.files.dir,
        });
        let fields = fields.as_object().unwrap().clone();
        owner.as_object_mut().unwrap().extend(fields);
        owner
    }

    /// Writes the owner file of a gateway from 2026.8 to 2026.9.6.
    fn write_owner(&self, fields: Value) -> PathBuf {
        let owner = self.owner_with(fields);
        self.write("tmp/openclaw-501/gateway.state.lock", &owner)
    }

    /// Replaces a table of the store with one that has the rows of this query.
    fn set_table(&self, table: &str, query: &str) {
        let store = rusqlite::Connection::open(self.site().database).unwrap();
        let sql = format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {query}");
        store.execute_batch(&sql).unwrap();
    }

    /// What a command that starts now would see.
    fn context(&self) -> Context {
        *self.link.last_search.lock() = None;
        let mut context = release::V2026_9_6.context();
        GatewayWatcher::default().fill(&self.link, &mut context);
        context
    }

    fn presence(&self) -> Gateway {
        self.context().gateway
    }

    fn why_unknown(&self) -> String {
        match self.presence() {
            Gateway::Unknown(why) => why,
            other => panic!("the gateway is {other:?}"),
        }
    }
}

impl Drop for TestSite {
    fn drop(&mut self) {
        for name in [GATEWAY_LIFECYCLE, STATE_LIFECYCLE] {
            let _ = std::fs::remove_file(self.site().temp_sqlite_lock(name));
        }
    }
}

/// A link that sees none of the variables of the process that runs the tests.
fn link_to(state_dir: &Path, root: &Path) -> GatewayLink {
    let state_files = StateFiles::new(state_dir).into();
    let mut link = GatewayLink::new(state_files, &root.join("own"), &Home::under(root));
    link.variables = Variables::default();
    link
}

fn error_text<T>(outcome: Result<T>) -> String {
    format!("{:#}", outcome.err().expect("it should have failed"))
}
