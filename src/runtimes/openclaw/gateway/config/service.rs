//! The variables that a systemd or launchd service gives to the gateway.
//!
//! A file that cannot be read, or that another user can write, is skipped. The secret may still be
//! found elsewhere, and otherwise the login says which variable is missing.

use std::path::{Path, PathBuf};

use crate::runtimes::openclaw::gateway::site::{self, Site};
use crate::runtimes::openclaw::gateway::variables::{self, Variables};
use crate::support::files;

/// A name and its value. In a list, a later one replaces an earlier one of the same name.
type Assignment = (String, String);

/// The variables of each service that is installed for this state directory.
pub fn environments(site: &Site, own_variables: &Variables, dotenv: &Variables) -> Vec<Variables> {
    let mut found = Vec::new();
    for home in homes(site, own_variables) {
        let user_units = list(&home.join(".config/systemd/user"), "", ".service");
        let system_units = list(Path::new("/etc/systemd/system"), "openclaw", ".service");
        let units = user_units.iter().chain(&system_units);
        let plists = list(&home.join("Library/LaunchAgents"), "ai.openclaw.", ".plist");
        let services = units
            .filter_map(|unit| systemd_unit(unit, &home, site))
            .map(|service| without_managed_keys(service, dotenv))
            .chain(plists.iter().filter_map(|plist| launchd_plist(plist, site)));
        found.extend(services.filter(|service| is_for_site(service, &home, site)));
    }
    // These files are in the state directory, so they are found wherever the service itself is.
    let launchd_files = list(&site.state_dir.join("service-env"), "", ".env");
    for text in launchd_files.iter().filter_map(|path| read(path, site)) {
        found.push(shell_exports(&text).into_iter().collect());
    }
    if let Some(text) = read(&site.state_dir.join("gateway.systemd.env"), site) {
        found.push(systemd_environment_file(&text).into_iter().collect());
    }
    // A node's service has the secret of the gateway that it connects to, which may be another.
    found.retain(|service| service.get("OPENCLAW_SERVICE_KIND") != Some("node"));
    found
}

/// Our home directory, and the one that holds the state directory if that has a usual name.
pub fn homes(site: &Site, own_variables: &Variables) -> Vec<PathBuf> {
    let mut homes: Vec<PathBuf> = own_variables
        .get("HOME")
        .map(Into::into)
        .into_iter()
        .collect();
    let folder_name = site.state_dir.file_name().unwrap_or_default();
    if folder_name.to_string_lossy().starts_with(".openclaw") {
        homes.extend(site.state_dir.parent().map(Path::to_owned));
    }
    homes.dedup();
    homes
}

fn is_for_site(service: &Variables, home: &Path, site: &Site) -> bool {
    if let Some(state_dir) = service.get("OPENCLAW_STATE_DIR") {
        return site.is_at(&service.expand_home(state_dir));
    }
    let named_home = service.get("OPENCLAW_HOME").or_else(|| service.get("HOME"));
    let home = named_home.map_or(home, Path::new);
    match service.profile() {
        Some(profile) => site.is_at(&home.join(format!(".openclaw-{profile}"))),
        None => site.is_at(&home.join(".openclaw")),
    }
}

/// Under systemd, `.env` overrides the values that OpenClaw itself once copied into the service.
fn without_managed_keys(mut service: Variables, dotenv: &Variables) -> Variables {
    let managed = service.get("OPENCLAW_SERVICE_MANAGED_ENV_KEYS");
    let managed = managed.unwrap_or_default().to_owned();
    for name in managed.split(',').map(str::trim) {
        if dotenv.get(name).is_some() {
            service.remove(name);
        }
    }
    service
}

fn list(folder: &Path, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let mut paths = site::entries(folder, prefix).unwrap_or_default();
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths
}

fn read(path: &Path, site: &Site) -> Option<String> {
    if !site.is_trusted(path) {
        return None;
    }
    files::read_text(path, variables::MAX_BYTES).ok()
}

/// The variables of a unit and its drop-ins, or `None` if the unit is not OpenClaw's.
fn systemd_unit(unit: &Path, home: &Path, site: &Site) -> Option<Variables> {
    let mut text = read(unit, site)?;
    let has_usual_name = unit.file_name()?.to_str()?.starts_with("openclaw-gateway");
    let has_system_name = unit.file_name()? == "openclaw.service";
    if !has_usual_name && !has_system_name && !text.contains("OPENCLAW_SERVICE_MARKER") {
        return None;
    }
    for drop_in in list(&unit.with_added_extension("d"), "", ".conf") {
        text += "\n";
        text += &read(&drop_in, site).unwrap_or_default();
    }
    let mut inline = Vec::new();
    let mut from_files = Vec::new();
    for line in text.replace("\\\n", " ").lines() {
        let Some((setting, value)) = line.split_once('=') else {
            continue;
        };
        let value = expand_specifiers(value.trim(), home);
        // An empty value resets the setting.
        match setting.trim() {
            "Environment" if value.is_empty() => inline.clear(),
            "Environment" => inline.extend(systemd_assignments(&value)),
            "EnvironmentFile" if value.is_empty() => from_files.clear(),
            "EnvironmentFile" => {
                let path = value.trim_start_matches('-').trim_matches('"');
                let text = read(Path::new(&unescape(path)), site).unwrap_or_default();
                from_files.extend(systemd_environment_file(&text));
            }
            _ => {}
        }
    }
    // In systemd the files override the inline values, whatever the order of the lines.
    Some(inline.into_iter().chain(from_files).collect())
}

/// Replaces `%h` with the home directory, and `%%` with a percent sign.
fn expand_specifiers(value: &str, home: &Path) -> String {
    let home = home.to_string_lossy();
    let pieces = value.split("%%").map(|piece| piece.replace("%h", &home));
    pieces.collect::<Vec<_>>().join("%")
}

fn systemd_assignments(value: &str) -> Vec<Assignment> {
    // OpenClaw does not quote a value for an apostrophe, which a shell would take as a quote.
    if !value.contains([' ', '"']) && !value.starts_with('\'') {
        return assignment(value).into_iter().collect();
    }
    shell_exports(value)
}

fn systemd_environment_file(text: &str) -> Vec<Assignment> {
    let lines = text.lines().map(str::trim);
    let assignments = lines
        .filter(|line| !line.starts_with(['#', ';']))
        .filter_map(assignment);
    let unquote = |value: &str| {
        if value.starts_with(['"', '\'']) {
            shlex::split(value).unwrap_or_default().concat()
        } else {
            unescape(value)
        }
    };
    assignments
        .map(|(name, value)| (name, unquote(value.trim())))
        .collect()
}

/// Removes each backslash that escapes the next character.
fn unescape(text: &str) -> String {
    let pieces = text.split("\\\\").map(|piece| piece.replace('\\', ""));
    pieces.collect::<Vec<_>>().join("\\")
}

/// The assignments among the words of a shell script, such as `export NAME='value'`.
fn shell_exports(script: &str) -> Vec<Assignment> {
    let words = shlex::Shlex::new(script);
    words.filter_map(|word| assignment(&word)).collect()
}

fn assignment(text: &str) -> Option<Assignment> {
    let (name, value) = text.split_once('=')?;
    Some((name.trim().to_owned(), value.to_owned()))
}

/// Older releases wrote the variables into the plist itself, and an upgrade leaves them there.
fn launchd_plist(plist: &Path, site: &Site) -> Option<Variables> {
    let text = read(plist, site)?;
    let (_, rest) = text.split_once("<key>EnvironmentVariables</key>")?;
    let (dictionary, _) = rest.split_once("</dict>")?;
    let entries = dictionary.split("<key>").filter_map(|entry| {
        let (name, rest) = entry.split_once("</key>")?;
        let (value, _) = rest
            .trim()
            .strip_prefix("<string>")?
            .split_once("</string>")?;
        Some((name.to_owned(), unescape_xml(value)))
    });
    Some(entries.collect())
}

fn unescape_xml(text: &str) -> String {
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&apos;", "'")
        .replace("&amp;", "&")
}
