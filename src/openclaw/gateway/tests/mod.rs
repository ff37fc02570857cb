//! A state directory, a lock holder and a gateway of our own making. `tests/real` has the real ones.

mod locks;
mod rpc;
mod stand_in;

use serde_json::{Value, json};

use super::*;
use crate::support::files;
use crate::support::platform::inspect;

const TOKEN: &str = "hunter2-token";

struct Place {
    root: tempfile::TempDir,
    link: Link,
}

impl Place {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let state_dir = root.path().canonicalize().unwrap().join("openclaw");
        files::create_private_dir(&state_dir.join("state")).unwrap();
        let link = Link {
            variables: Variables::new(),
            ..Link::new(&state_dir, &Home::under(root.path()))
        };
        Self { root, link }
    }

    fn write(&self, name: &str, content: &Value) -> PathBuf {
        let path = self.link.state_dir.join(name);
        files::write_private(&path, format!("{content}\n\t \t").as_bytes()).unwrap();
        path
    }

    /// Leaves the owner file of a gateway that is this very process, but for these fields.
    fn owner(&self, fields: Value) {
        let pid = std::process::id();
        let mut owner = json!({
            "pid": pid,
            "startTime": inspect::start_mark(pid),
            "createdAt": "1970-01-01T00:00:07Z",
            "stateDir": self.link.state_dir,
        });
        owner
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self.write("tmp/openclaw-501/gateway.state.lock", &owner);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        for part in ["gateway-lifecycle", "state-lifecycle"] {
            let _ = self
                .link
                .site()
                .map(|site| std::fs::remove_file(site.coordinator(part)));
        }
    }
}

fn message<T>(outcome: Result<T>) -> String {
    format!("{:#}", outcome.err().expect("it should have failed"))
}
