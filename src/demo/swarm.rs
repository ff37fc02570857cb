//! A live swarm on the real engine, whose children are a shell script. The demo is their parent.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::runtimes::engine::tools::{Caller, ToolClient};
use crate::runtimes::engine::{Engine, EngineSettings};
use crate::support::files::write_private;

/// Ends every process of the swarm when dropped.
pub struct LiveSwarm {
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

struct SwarmParent {
    engine: Engine,
    client: ToolClient,
    stopped: Arc<AtomicBool>,
}

impl LiveSwarm {
    pub fn start(dir: &Path) -> Result<Self> {
        let script = dir.join("child.sh");
        write_private(&script, include_bytes!("child.sh"))?;
        let client = ToolClient {
            caller: Caller::outside("release")?,
            settings: EngineSettings {
                max_concurrent: NonZeroU32::MIN.saturating_add(2),
                ..EngineSettings::default()
            },
            config: None,
            command: vec![
                "/bin/sh".into(),
                script.display().to_string(),
                std::process::id().to_string(),
            ],
            directory: dir.into(),
        };
        let stopped = Arc::new(AtomicBool::new(false));
        let parent = SwarmParent {
            engine: Engine::open(dir)?,
            client,
            stopped: Arc::clone(&stopped),
        };
        let thread = Some(std::thread::spawn(move || {
            for result in [parent.lead(), parent.cancel_all()] {
                if let Err(error) = result {
                    tracing::warn!("the demo's swarm: {error:#}");
                }
            }
        }));
        Ok(Self { stopped, thread })
    }
}

impl Drop for LiveSwarm {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl SwarmParent {
    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let reply = self
            .engine
            .call(&self.client, tool, arguments, &|| self.is_stopped());
        ensure!(!reply.is_error, "{}", reply.body);
        if let Some(receipt) = reply.receipt {
            self.engine.acknowledge(receipt)?;
        }
        Ok(reply.body)
    }

    /// Starts the same work again whenever all of it has ended.
    fn lead(&self) -> Result<()> {
        while !self.is_stopped() {
            if self.call("subagents", json!({}))?["active"] == json!([]) {
                self.spawn_all()?;
            }
            self.call("sessions_yield", json!({"timeoutSeconds": 10}))?;
        }
        Ok(())
    }

    fn spawn_all(&self) -> Result<()> {
        self.call(
            "sessions_spawn",
            json!({"task": "Write the changelog.", "label": "changelog"}),
        )?;
        let watch = "Watch the log. This never ends by itself: kill it, or admit what it has said.";
        self.call(
            "sessions_spawn",
            json!({"task": watch, "label": "tail-logs", "runTimeoutSeconds": 90}),
        )?;
        for part in ["api", "docs", "web", "cli", "tests"] {
            let task = format!("Lint {part}/.");
            let label = format!("lint-{part}");
            self.call(
                "sessions_spawn",
                json!({"task": task, "label": label, "collect": true, "groupId": "lint"}),
            )?;
        }
        Ok(())
    }

    fn cancel_all(&self) -> Result<()> {
        let listed = self.call("subagents", json!({}))?;
        // Cancel the queued runs first. Otherwise, ending a run would start the next one.
        for task in listed["tasks"].as_array().into_iter().flatten().rev() {
            self.call(
                "subagents",
                json!({"action": "cancel", "taskId": task["taskId"]}),
            )?;
        }
        self.engine.await_supervisors();
        Ok(())
    }
}
