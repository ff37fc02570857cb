//! The remedy commands that we print for the operator to run.

use crate::model::plan::Action;
use crate::model::{Context, Finding, Needs};
use crate::runtimes::untested_edit_warning;
use crate::source::Address;
use crate::source::entry::Entry;
use crate::support::shell;

/// The command as text, quoted for a shell. With a `source`, it works from anywhere.
pub fn remedy(action: Action, id: &str, source: Option<&Address>) -> String {
    shell::join(remedy_argv(action, id, source))
}

/// The command that takes back this entry, and no other, from anywhere.
pub fn undo(entry_id: &str, source: &Address) -> String {
    let words = ["unstrand", "undo", entry_id].map(String::from);
    shell::join(words.into_iter().chain(source.flags()))
}

/// The commands that complete this entry, from anywhere. The entry's own text cannot name the
/// source, because a host does not know the name by which it is reached.
pub fn follow_ups(entry: &Entry) -> Vec<String> {
    let mut commands = Vec::new();
    if entry.staged().next().is_some() {
        let words = ["unstrand", "apply"].map(String::from);
        commands.push(shell::join(words.into_iter().chain(entry.source.flags())));
    }
    let results = entry.results.iter();
    for result in results.filter(|result| result.tell_parent_by.is_some()) {
        commands.push(remedy(
            Action::Resume,
            &result.intent.id,
            Some(&entry.source),
        ));
    }
    commands
}

/// The command that clears a finding, or a sentence that says why there is none.
pub fn recovery(finding: &Finding, context: &Context, source: &Address) -> Result<String, String> {
    let action = finding.action.word();
    match &finding.needs {
        Err(why) => Err(format!("Cannot {action} it: {why}.")),
        Ok(_) if source.runtime == Address::BUNDLE => Err(format!(
            "The remedy is `{action}`, on the machine that this bundle came from."
        )),
        Ok(_) => Ok(shell::join(recovery_argv(finding, context, source))),
    }
}

/// The command is empty if the remedy is impossible, and has `--allow-untested` if it relies on that opt-in.
pub fn recovery_argv(finding: &Finding, context: &Context, source: &Address) -> Vec<String> {
    let is_edit = match finding.needs {
        Ok(Needs::GatewayDown) => true,
        Ok(Needs::Either) => !context.gateway.is_up(),
        Ok(Needs::GatewayUp) => false,
        Err(_) => return Vec::new(),
    };
    let mut argv = remedy_argv(finding.action, &finding.id, Some(source));
    if is_edit && untested_edit_warning(context).is_some() {
        argv.insert(2, "--allow-untested".into());
    }
    argv
}

fn remedy_argv(action: Action, id: &str, source: Option<&Address>) -> Vec<String> {
    // A shell cannot pass on a NUL or a final line feed. The start of an id selects its run too.
    let id = id.split('\0').next().unwrap_or(id).trim_end_matches('\n');
    let flags = source.map(Address::flags).unwrap_or_default();
    let mut argv = vec!["unstrand".to_owned(), action.word().to_owned()];
    // An id is whatever its creator chose, and must not be read as a flag.
    if id.starts_with('-') {
        argv.extend(flags);
        argv.extend(["--".to_owned(), id.to_owned()]);
    } else {
        argv.push(id.to_owned());
        argv.extend(flags);
    }
    argv
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_never_read_as_a_flag_or_as_shell() {
        let resume = |id| remedy(Action::Resume, id, None);
        assert_eq!(resume("run 1;true"), "unstrand resume 'run 1;true'");
        assert_eq!(resume("--yes"), "unstrand resume -- --yes");
        assert_eq!(resume("a\0b"), "unstrand resume a");
    }
}
