//! The remedy commands that we print for the operator to run.

use crate::model::plan::Action;
use crate::model::{Context, Finding, Needs};
use crate::openclaw::release::untested_edit_warning;
use crate::source::Address;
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

/// The command that clears a finding. It has `--allow-untested` if it relies on that opt-in.
pub fn recovery_argv(finding: &Finding, context: &Context, source: &Address) -> Vec<String> {
    let mut argv = remedy_argv(finding.action, &finding.id, Some(source));
    let is_edit = match finding.needs {
        Ok(Needs::GatewayDown) => true,
        Ok(Needs::Either) => !context.gateway.is_up(),
        Ok(Needs::GatewayUp) | Err(_) => false,
    };
    if is_edit && untested_edit_warning(context).is_some() {
        argv.insert(2, "--allow-untested".into());
    }
    argv
}

pub fn remedy_argv(action: Action, id: &str, source: Option<&Address>) -> Vec<String> {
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
