//! Finds the state directory the way OpenClaw does.

use std::path::PathBuf;

use crate::runtimes::Place;
use crate::support::home;

/// The state directory of the profile that `--profile` names.
pub fn profile_dir(profile: &str) -> PathBuf {
    match profile {
        "default" => own_home().join(".openclaw"),
        _ => own_home().join(format!(".openclaw-{profile}")),
    }
}

pub fn usual_places() -> Vec<Place> {
    let home = own_home();
    if let Some(named) = home::path_variable("OPENCLAW_STATE_DIR") {
        let under_home = named.strip_prefix("~").map(|rest| home.join(rest));
        return vec![Place::Always(under_home.unwrap_or(named))];
    }
    let usual = [".openclaw", ".clawdbot"].map(|name| home.join(name));
    match usual.iter().find(|dir| dir.exists()) {
        Some(dir) => vec![Place::Always(dir.clone())],
        None => usual.map(Place::IfStore).into(),
    }
}

fn own_home() -> PathBuf {
    home::dir_from_variable("OPENCLAW_HOME", "~")
}
