//! The pane for a selected group.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{joined, styled};
use super::text_page::TextPage;
use super::words;
use crate::present::outline::{GroupSummary, Outline};
use crate::present::{activity, cells};
use crate::support::text::count;

/// A group can have thousands of members, and no pane is higher than this.
const MAX_MEMBERS: usize = 200;

/// Writes the group's progress and its members, and returns the pane's title.
pub fn describe(
    text_page: &mut TextPage,
    outline: &Outline,
    node: usize,
    group: &GroupSummary,
) -> Line<'static> {
    let theme = text_page.theme;
    let report = &*outline.report;
    let counts = activity::group_progress(group.progress).into_iter();
    let progress = joined(counts.map(|count| theme.toned(count).into()), ", ");
    let total = Span::raw(format!("{}: ", count(group.progress.total, "run")));
    text_page.short_field("Progress", [total].into_iter().chain(progress.spans));
    if let Some(usage) = words::usage(outline.nodes[node].total) {
        text_page.field("Usage", &usage, Style::new());
    }
    text_page.field(
        "Parent",
        &report.run(outline.nodes[node].row).requester,
        Style::new(),
    );
    let members = outline
        .below(node)
        .iter()
        .filter(|member| member.parent == node);
    for (number, member) in members.take(MAX_MEMBERS).enumerate() {
        let run = report.run(member.row);
        let name = styled(
            format!("{:<24} ", words::name(run)),
            theme.verdict(member.verdict),
        );
        let error = run
            .error()
            .map(|error| styled(format!("  {}", words::excerpt(error, 200)), theme.suspect));
        let spans = [name, theme.cell(cells::execution(run))];
        text_page.short_field(
            if number == 0 { "Runs" } else { "" },
            spans.into_iter().chain(error),
        );
    }
    vec![
        theme.muted_text("group "),
        styled(words::excerpt(&group.name, 80), Style::new().bold()),
    ]
    .into()
}
