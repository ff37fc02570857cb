//! What this machine can tell about a gateway's process.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::site::Site;
use crate::support::platform::{IS_LINUX, inspect};

/// Where a pid has its meaning. OpenClaw writes this into owner files since 2026.10.1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProcessNamespace {
    pub host: String,
    pub platform: String,
    /// The id of the kernel's boot.
    pub identity: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid_ns_inode: Option<String>,
}

/// How another process's namespace relates to ours.
#[derive(Debug, PartialEq)]
pub enum Whereabouts {
    Here,
    /// The process was on this machine, which has rebooted since.
    EarlierBoot,
    /// The process is on another host or in a container, so its pid means nothing here.
    Elsewhere,
}

impl ProcessNamespace {
    /// This process's namespace, if the system tells us every part.
    pub fn ours() -> Option<&'static Self> {
        static OURS: LazyLock<Option<ProcessNamespace>> = LazyLock::new(ProcessNamespace::read);
        OURS.as_ref()
    }

    #[cfg(target_os = "linux")]
    fn read() -> Option<Self> {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let link = fs::read_link("/proc/self/ns/pid").ok()?;
        let inode = link.to_str()?.strip_prefix("pid:[")?.strip_suffix(']')?;
        Some(Self {
            host: host_name(),
            platform: "linux".into(),
            identity: boot_id.trim().into(),
            pid_ns_inode: Some(inode.into()),
        })
    }

    #[cfg(target_os = "macos")]
    fn read() -> Option<Self> {
        let mut sysctl = std::process::Command::new("/usr/sbin/sysctl");
        let output = sysctl.args(["-n", "kern.bootsessionuuid"]).output().ok()?;
        let boot_id = String::from_utf8(output.stdout).ok()?;
        output.status.success().then(|| Self {
            host: host_name(),
            platform: "darwin".into(),
            identity: boot_id.trim().to_lowercase(),
            pid_ns_inode: None,
        })
    }

    pub fn whereabouts(&self) -> Whereabouts {
        let Some(ours) = Self::ours() else {
            return Whereabouts::Elsewhere;
        };
        let is_same_boot = self.identity.eq_ignore_ascii_case(&ours.identity);
        // A Mac changes its host name with the network that it is on.
        let is_same_host = self.host == ours.host || (is_same_boot && !IS_LINUX);
        if !is_same_host || self.platform != ours.platform || self.pid_ns_inode != ours.pid_ns_inode
        {
            Whereabouts::Elsewhere
        } else if is_same_boot {
            Whereabouts::Here
        } else {
            Whereabouts::EarlierBoot
        }
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// OpenClaw sets its process title, but the child of a wrapper script may still show as Node.
pub fn is_openclaw(pid: u32) -> bool {
    let arguments = inspect::command_line(pid);
    let Some(program) = arguments.first().and_then(|path| path.rsplit('/').next()) else {
        return false;
    };
    let has_gateway_argument = arguments.iter().any(|argument| argument == "gateway");
    program.starts_with("openclaw") || (matches!(program, "node" | "bun") && has_gateway_argument)
}

/// An OpenClaw process that has the store open.
pub fn store_holder(site: &Site) -> Option<u32> {
    // 2026.5.28 has no state database, but keeps its task database open.
    let task_database = site.state_dir.join("tasks/runs.sqlite");
    let store = if site.database.exists() {
        &site.database
    } else {
        &task_database
    };
    inspect::holders(store, is_openclaw).first().copied()
}

/// Whether anything listens on the port in the network of this process. That is known only on Linux.
pub fn is_listening(pid: u32, port: u16) -> Option<bool> {
    const LISTEN: &str = "0A";
    let tables = Path::new("/proc").join(pid.to_string()).join("net");
    let mut sockets = fs::read_to_string(tables.join("tcp")).ok()?;
    sockets += &fs::read_to_string(tables.join("tcp6")).unwrap_or_default();
    let suffix = format!(":{port:04X}");
    Some(sockets.lines().any(|line| {
        let fields: Vec<&str> = line.split_whitespace().take(4).collect();
        matches!(fields[..], [_, local, _, LISTEN] if local.ends_with(&suffix))
    }))
}
