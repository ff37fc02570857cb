//! The lines above the pane, which the operator must see whichever run is selected.

use super::Screen;
use super::source_state::SourceState;
use crate::model::Gateway;
use crate::model::plan::Action as Remedy;
use crate::support::clock::{Clock, date_time};

use crate::support::text::{count, span};
use crate::tui::action::{KeyAction, Tab};

/// The most urgent level comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BannerLevel {
    Alarm,
    Error,
    Warning,
}

pub struct Banner {
    pub level: BannerLevel,
    pub text: String,
    pub can_be_cleared: bool,
}

impl Banner {
    fn warning(text: String) -> Self {
        Self {
            level: BannerLevel::Warning,
            text,
            can_be_cleared: false,
        }
    }
}

impl Screen {
    /// The most urgent banner comes first.
    pub fn banners(&self) -> Vec<Banner> {
        let mut banners: Vec<_> = self.unreported().into_iter().map(Banner::warning).collect();
        banners.extend(
            self.lists
                .sources
                .iter()
                .filter_map(|source_state| self.outage(source_state)),
        );
        banners.extend(self.staged().map(Banner::warning));
        if let Clock::Fixed(at) = self.clock
            && !self.is_bundle
        {
            let text = format!(
                "As of {}, but the rows are today's: they cannot show the past.",
                date_time(at)
            );
            banners.push(Banner::warning(text));
        }
        if let Some(why) = &self.history.recording_error {
            banners.push(Banner::warning(format!("No history is recorded: {why}")));
        }
        // With several sources, each one's heading shows its problems.
        if let [only] = &self.lists.sources[..] {
            banners.extend(self.source_problems(only));
        }
        banners.sort_by_key(|banner| banner.level);
        banners
    }

    fn outage(&self, source_state: &SourceState) -> Option<Banner> {
        let outline = source_state.outline.as_ref()?;
        let mut text = outline.outage.clone()?;
        if self.lists.is_fleet() {
            text = format!("{}: {text}", source_state.name);
        }
        let Some(restart) = &outline.report.restart else {
            return Some(Banner {
                level: BannerLevel::Alarm,
                ..Banner::warning(text)
            });
        };
        let is_shown = self.tab == Tab::Runs && source_state.cleared_restart != Some(restart.at);
        is_shown.then(|| Banner {
            can_be_cleared: true,
            ..Banner::warning(text)
        })
    }

    fn source_problems(&self, source_state: &SourceState) -> Vec<Banner> {
        let Some(report) = source_state.report() else {
            return Vec::new();
        };
        let mut banners = Vec::new();
        if let Some(failure) = &source_state.failure {
            let text = format!(
                "Stale for {}: {}",
                span(self.now - failure.since),
                failure.cause
            );
            banners.push(Banner {
                level: BannerLevel::Error,
                ..Banner::warning(text)
            });
        }
        if let Gateway::Unknown(why) = &report.context().gateway {
            banners.push(Banner::warning(format!(
                "Cannot tell whether the gateway is up: {why}"
            )));
        }
        banners.extend(
            report
                .context()
                .warnings
                .iter()
                .cloned()
                .map(Banner::warning),
        );
        banners
    }

    fn unreported(&self) -> Option<String> {
        let first = self
            .journal
            .unreported(self.now)
            .filter(|admit| !self.lists.sources[admit.source].is_simulated)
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
