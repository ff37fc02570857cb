//! What the operator must know whichever run is selected.

use super::Screen;
use super::feed::Feed;
use crate::model::Gateway;
use crate::model::plan::Action as Remedy;
use crate::present::cells::Tone;
use crate::support::text::{count, span};
use crate::tui::action::Action;

pub struct Banner {
    pub tone: Tone,
    pub text: String,
}

impl Screen {
    /// The most urgent first. In a fleet, a source's troubles stand on its own row.
    pub fn banners(&self) -> Vec<Banner> {
        let only = Some(&self.board.feeds)
            .filter(|feeds| feeds.len() == 1)
            .map(|feeds| &feeds[0]);
        let stale = only
            .filter(|feed| feed.outline.is_some())
            .and_then(|feed| feed.trouble.as_ref());
        let stale = stale.map(|trouble| {
            format!(
                "Stale for {}: {}",
                span(self.now - trouble.since),
                trouble.cause
            )
        });
        let context = only.and_then(Feed::report).map(|report| report.context());
        let unknown = context.and_then(|context| match &context.gateway {
            Gateway::Unknown(why) => Some(format!("Cannot tell whether the gateway is up: {why}")),
            _ => None,
        });
        let warnings = context
            .into_iter()
            .flat_map(|context| context.warnings.iter().cloned());
        let toned = |tone| move |text| Banner { tone, text };
        let notes = self
            .untold()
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

    fn untold(&self) -> Option<String> {
        let first = self
            .journal
            .untold(self.now)
            .min_by_key(|untold| untold.deadline)?;
        let who = match self.journal.untold(self.now).count() {
            1 => first.result.label.clone(),
            all => count(all, "run"),
        };
        let up = self.board.feeds[first.source]
            .report()
            .is_some_and(|report| report.context().gateway.is_up());
        let next = match self.keymap.key_of(Action::Nudge) {
            _ if !up => "start the gateway".into(),
            Some(key) => format!("{key} tells it"),
            None => format!("{} tells it", Remedy::Resume.word()),
        };
        Some(format!(
            "{who}: admitted, parent not yet told; {} left; {next}",
            span(first.deadline - self.now)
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
