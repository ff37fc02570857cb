//! What the operator must know whichever run is selected.

use super::Screen;
use super::source_state::SourceState;
use crate::model::Gateway;
use crate::model::plan::Action as Remedy;
use crate::present::cells::Tone;
use crate::support::text::{count, span};
use crate::tui::action::KeyAction;

pub struct Banner {
    pub tone: Tone,
    pub text: String,
}

impl Screen {
    /// The most urgent first. In a fleet, a source's troubles stand on its own row.
    pub fn banners(&self) -> Vec<Banner> {
        let only = Some(&self.lists.sources)
            .filter(|sources| sources.len() == 1)
            .map(|sources| &sources[0]);
        let stale = only
            .filter(|source_state| source_state.outline.is_some())
            .and_then(|source_state| source_state.trouble.as_ref());
        let stale = stale.map(|trouble| {
            format!(
                "Stale for {}: {}",
                span(self.now - trouble.since),
                trouble.cause
            )
        });
        let context = only
            .and_then(SourceState::report)
            .map(|report| report.context());
        let unknown = context.and_then(|context| match &context.gateway {
            Gateway::Unknown(why) => Some(format!("Cannot tell whether the gateway is up: {why}")),
            _ => None,
        });
        let warnings = context
            .into_iter()
            .flat_map(|context| context.warnings.iter().cloned());
        let toned = |tone| move |text| Banner { tone, text };
        let notes = self
            .unreported()
            .into_iter()
            .chain(self.staged())
            .chain(unknown)
            .chain(warnings);
        stale
            .into_iter()
            .map(toned(Tone::Bad))
            .chain(notes.map(toned(Tone::Warning)))
            .collect()
    }

    fn unreported(&self) -> Option<String> {
        if self.is_demo {
            return None;
        }
        let first = self
            .journal
            .unreported(self.now)
            .min_by_key(|admit| admit.deadline)?;
        let who = match self.journal.unreported(self.now).count() {
            1 => first.result.label.clone(),
            all => count(all, "run"),
        };
        let next = match self.keymap.key_of(KeyAction::Nudge) {
            _ if !self.accepts_calls(first.source) => "start the gateway".into(),
            Some(key) => format!("{key} tells it"),
            None => format!("{} tells it", Remedy::Resume.word()),
        };
        let left = span(first.deadline - self.now);
        Some(format!(
            "{who}: admitted, parent not yet told; {left} left; {next}"
        ))
    }

    fn staged(&self) -> Option<String> {
        let staged = self.journal.staged();
        (staged > 0).then(|| {
            format!(
                "{} staged: run `unstrand apply` while the gateway is down",
                count(staged, "edit")
            )
        })
    }
}
