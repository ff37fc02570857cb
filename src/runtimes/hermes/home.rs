//! Where Hermes keeps its files, and how its command is told to use one of those places.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::runtimes::Place;
use crate::support::clock::Millis;
use crate::support::{files, home, shell};

pub const HOME_VARIABLE: &str = "HERMES_HOME";
const USUAL_HOME: &str = "~/.hermes";
const PROFILES: &str = "profiles";

/// The home, and each profile in it.
pub fn usual_places() -> Vec<Place> {
    let root = home::dir_from_variable(HOME_VARIABLE, USUAL_HOME);
    let profiles = root.join(PROFILES);
    let mut dirs: Vec<PathBuf> = files::entries(&profiles).collect();
    dirs.extend(files::is_closed(&profiles).then_some(profiles));
    dirs.sort();
    dirs.insert(0, root);
    dirs.into_iter().map(Place::IfStore).collect()
}

pub fn is_store(dir: &Path) -> bool {
    database(dir).is_file()
}

pub fn database(dir: &Path) -> PathBuf {
    dir.join("state.db")
}

/// Hermes saves a request in this folder when it gives up on the model.
pub fn failed_requests(dir: &Path) -> PathBuf {
    dir.join("sessions")
}

/// When each session last gave up on its model. Only the names and times of the files are read,
/// because a saved request has its headers.
pub fn model_failures(dir: &Path) -> HashMap<String, Millis> {
    let mut failures = HashMap::<String, Millis>::default();
    for path in files::list(&failed_requests(dir), "json").unwrap_or_default() {
        if let Some(session) = session_of_request(&path)
            && let Some(at) = files::modified_at(&path)
        {
            let latest = failures.entry(session.into()).or_default();
            *latest = at.max(*latest);
        }
    }
    failures
}

/// The name is `request_dump_SESSION_DATE_TIME_MICROSECONDS.json`.
fn session_of_request(path: &Path) -> Option<&str> {
    let name = path.file_stem()?.to_str()?;
    name.strip_prefix("request_dump_")?.rsplitn(4, '_').nth(3)
}

/// The start of a command that works on this home, if [`HOME_VARIABLE`] names the home too.
pub fn command(dir: &Path) -> Vec<String> {
    // Without a profile's name, Hermes would switch to the profile that `hermes profile use` chose.
    let profile = profile_name(dir).or(dir.join("active_profile").exists().then_some("default"));
    let mut words = vec!["hermes".to_owned()];
    if let Some(profile) = profile {
        words.extend(["-p".into(), profile.into()]);
    }
    words
}

/// The same for a person's shell.
pub fn start_command(dir: &Path) -> String {
    let words = shell::join(command(dir));
    let root = profile_name(dir).and(dir.ancestors().nth(2)).unwrap_or(dir);
    let usual = home::expand(Path::new(USUAL_HOME));
    if usual.canonicalize().is_ok_and(|usual| usual == root) {
        return words;
    }
    let root = shell::quote(&root.to_string_lossy());
    format!("{HOME_VARIABLE}={root} {words}")
}

fn profile_name(dir: &Path) -> Option<&str> {
    let is_profile = dir.parent()?.file_name()? == PROFILES;
    dir.file_name().filter(|_| is_profile)?.to_str()
}
