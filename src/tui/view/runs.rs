//! The Runs view: the tree of runs, with their four states, their activity and their cost.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, styled};
use super::table::{Column, ListTable, column};
use super::{placeholder, tree};
use crate::model::activity::Activity;
use crate::model::{Report, Verdict};
use crate::present::facts::{Phrase, Tone};
use crate::present::order::{SortOrder, Urgency};
use crate::present::outline::{GroupSummary, NodeKind, Outline, OutlineNode};
use crate::present::state_words::StateWord;
use crate::present::words::{self, ticking};
use crate::present::{activity, cells, groups};
use crate::support::clock::{MINUTE, Millis};
use crate::support::text::span;
use crate::tui::model::Screen;
use crate::tui::model::source_state::ListLine;
use crate::tui::theme::Theme;

/// A running run that has shown no activity for this long gets a warning colour.
const QUIET_WARNING: Millis = 5 * MINUTE;
const EXECUTION_WIDTH: u16 = 12;
/// With the blank start of the column after it.
const MAX_INBOX_WIDTH: usize = 11;
const VERDICT_WIDTH: u16 = 14;
/// On a narrower screen, what a run is doing takes the room of its empty cells.
const WIDE_SCREEN: u16 = 110;

// These are the positions of the columns in `columns` and in `RowCells`.
const RUN: usize = 0;
const PLACE: usize = 1;
const EXECUTION: usize = 2;
const COMPLETION: usize = 3;
const INBOX: usize = 4;
const PENDING: usize = 5;
const VERDICT: usize = 6;
const LAST: usize = 7;
const TOKENS: usize = 8;
const RATE: usize = 9;
const COST: usize = 10;
const AGE: usize = 11;
const ID: usize = 12;
const COLUMN_COUNT: usize = 13;

type RowCells = [Line<'static>; COLUMN_COUNT];

fn columns(width: u16, order: SortOrder) -> [Column; COLUMN_COUNT] {
    let is_wide = width >= WIDE_SCREEN;
    // A narrow screen has room for only one of the rate and the cost.
    let (rate_from, cost_from) = match order {
        SortOrder::TopRate => (0, WIDE_SCREEN),
        _ => (170, 76),
    };
    let place_from = if order.is_flat() { WIDE_SCREEN } else { 150 };
    [
        column("RUN", if is_wide { 22 } else { 18 }).growing(),
        column("RUNTIME, PROJECT", 22).shown_from(place_from),
        column("EXECUTION", EXECUTION_WIDTH),
        column("COMPLETION", if is_wide { 12 } else { 10 }),
        column("INBOX", if width < 76 { 7 } else { 5 }),
        column("PENDING", 7).right(),
        column("VERDICT, DOING", if is_wide { 30 } else { VERDICT_WIDTH }).growing(),
        column("LAST", 4).right().shown_from(WIDE_SCREEN),
        column("TOKENS", 6).right().shown_from(136),
        column("A MIN", 6).right().shown_from(rate_from),
        column("COST", if is_wide { 8 } else { 6 })
            .right()
            .shown_from(cost_from),
        column("AGE", 4).right().shown_from(180),
        column("ID", 8).shown_from(160),
    ]
}

pub fn draw(canvas: &mut Canvas, screen: &Screen, area: Rect) {
    let table = ListTable::new(area, columns(area.width, screen.order));
    table.draw(canvas, &screen.lists.tree, |canvas, area, line| {
        let Some((outline, node)) = screen.lists.node(line) else {
            return tree::heading(canvas, screen, area, line);
        };
        let row = TreeRow {
            theme: canvas.theme,
            screen,
            table: &table,
            area,
            line,
            outline,
            report: &outline.report,
            node,
            now: screen.row_time_of(&outline.report),
        };
        match &node.kind {
            NodeKind::Session | NodeKind::OutsideParent => row.draw_session(canvas),
            NodeKind::Group(group) => row.draw_group(canvas, group),
            NodeKind::Run => row.draw_run(canvas),
        }
        if screen.lists.sources[line.source].failure.is_some() {
            canvas.buffer.set_style(area, canvas.theme.muted.not_bold());
        }
    });
    tree::trouble_out_of_view(canvas, screen, area);
    if screen.lists.tree.lines.is_empty() {
        let what = "No runs yet. They appear here as agents spawn them.";
        placeholder::empty_list(canvas, screen, area, what);
    }
}

struct TreeRow<'a> {
    theme: &'a Theme,
    screen: &'a Screen,
    table: &'a ListTable<COLUMN_COUNT>,
    area: Rect,
    line: &'a ListLine,
    outline: &'a Outline,
    report: &'a Report,
    node: &'a OutlineNode,
    now: Millis,
}

impl TreeRow<'_> {
    fn draw_session(&self, canvas: &mut Canvas) {
        let theme = self.theme;
        let node = self.node;
        let mut cells = self.shared_cells();
        let inbox = node
            .inbox
            .as_deref()
            .filter(|inbox| inbox.word != StateWord::NothingOwed);
        cells[INBOX] = inbox
            .map(|inbox| theme.line(inbox.clone()))
            .unwrap_or_default();
        if node.pending > 0 {
            cells[PENDING] = self.pending(node.pending, &cells[INBOX]);
        }
        let has_columns = !self.table.cell(self.area, PLACE).is_empty();
        if has_columns {
            cells[RUN] = self.name(self.columns(RUN, RUN));
            cells[PLACE] = theme.line(self.place());
            if node.has_own_row() {
                cells[EXECUTION] = self.execution();
                // A key that is its own name is not shown twice.
                let run = self.report.run(node.row);
                if *run.name() != *run.id {
                    cells[ID] = theme.muted_text(self.outline.short_id(node.row)).into();
                }
            }
        } else {
            self.draw_name_and_place(canvas);
        }
        if inbox.is_none() && node.pending == 0 && !self.is_wide() {
            // The call that waits for approval says more than the verdict.
            let doing =
                cells::doing(self.report, node.row).filter(|_| node.urgency == Urgency::Approval);
            let state = doing.map_or_else(
                || self.session_state(has_columns),
                |phrase| theme.line(phrase),
            );
            canvas.put(self.columns(INBOX, VERDICT), state);
        } else {
            cells[VERDICT] = self.session_state(has_columns);
        }
        self.table.put(canvas, self.area, cells);
    }

    /// A long title takes the room of the runtime's name, which is also above the list. The project stays.
    fn draw_name_and_place(&self, canvas: &mut Canvas) {
        let area = self.columns(RUN, COMPLETION);
        let name = self.name(area);
        let mut place = self.place();
        if name.width() + 2 + place.width() > area.width.into() {
            place = words::project(self.report.run(self.node.row)).unwrap_or_default();
        }
        let place_width = (place.width() as u16).min(area.width / 2);
        let name_width = (name.width() as u16).min(area.width.saturating_sub(place_width + 2));
        let [name_area, place_area] = Layout::horizontal([Length(name_width), Fill(1)])
            .spacing(2)
            .areas(area);
        canvas.put(name_area, name);
        canvas.put(place_area, self.theme.muted_text(place));
    }

    /// The session's finding or what it is doing. Else its state, unless a column has that.
    fn session_state(&self, has_execution_column: bool) -> Line<'static> {
        if !self.node.has_own_row() {
            return self.theme.line(self.hidden_trouble().unwrap_or_default());
        }
        let run = self.report.run(self.node.row);
        let doing = self.doing();
        if self.verdict().is_some() || doing.is_some() {
            return self.verdict_and_doing(doing);
        }
        if has_execution_column {
            return Line::default();
        }
        let since = Tone::Quiet.of(ticking(self.now - run.last_moment()));
        self.theme.join([cells::execution(run).into(), since], " ")
    }

    fn draw_group(&self, canvas: &mut Canvas, group: &GroupSummary) {
        let theme = self.theme;
        let mut cells = self.shared_cells();
        cells[RUN] = self.name(self.columns(RUN, RUN));
        let trouble = self.hidden_trouble();
        let last = if trouble.is_some() { PENDING } else { VERDICT };
        cells[VERDICT] = theme.line(trouble.unwrap_or_default());
        self.table.put(canvas, self.area, cells);

        let progress = group.progress;
        let ended = (progress.done + progress.failed) as f64 / progress.total.max(1) as f64;
        let meter = words::meter(ended, if self.is_wide() { 12 } else { 5 });
        let mut counts = groups::progress(progress);
        counts.push(groups::time_left(group.estimated_end, self.now));
        let rest = canvas.put(
            self.columns(EXECUTION, last),
            styled(meter + " ", theme.accent),
        );
        canvas.put(rest, theme.join(counts, ", "));
    }

    fn draw_run(&self, canvas: &mut Canvas) {
        let theme = self.theme;
        let index = self.node.row;
        let row = &self.report.rows[index];
        let completion = cells::completion(&row.run);
        let inbox = cells::inbox(self.report, index, self.now);
        let has_empty_states = completion.word == StateWord::NotComplete
            && inbox.word == StateWord::NothingOwed
            && row.pending_descendants == 0;
        let mut cells = self.shared_cells();
        cells[RUN] = self.name(self.columns(RUN, RUN));
        cells[PLACE] = theme.muted_text(self.place()).into();
        cells[EXECUTION] = self.execution();
        let age = row.cut_off_at.unwrap_or(self.now) - row.run.first_created_at();
        cells[AGE] = theme.muted_text(ticking(age)).into();
        cells[ID] = theme.muted_text(self.outline.short_id(index)).into();
        match self.doing() {
            Some(doing) if has_empty_states && !self.is_wide() => {
                self.draw_doing_over_states(canvas, doing)
            }
            doing => {
                cells[COMPLETION] = theme.line(completion);
                cells[INBOX] = theme.line(inbox);
                cells[PENDING] = self.pending(row.pending_descendants, &cells[INBOX]);
                cells[VERDICT] = self.verdict_and_doing(doing);
            }
        }
        tree::mark(canvas, self.screen, self.area, self.line);
        self.table.put(canvas, self.area, cells);
    }

    fn draw_doing_over_states(&self, canvas: &mut Canvas, doing: Phrase) {
        let place = match self.verdict() {
            Some(verdict) => {
                canvas.put(self.columns(VERDICT, VERDICT), self.theme.span(verdict));
                self.columns(COMPLETION, PENDING)
            }
            None => {
                let mut quiet = self.last_activity();
                quiet.text.insert(0, ' ');
                canvas.put_right(self.columns(COMPLETION, VERDICT), self.theme.span(quiet))
            }
        };
        canvas.put(place, self.theme.span(doing));
    }

    /// The cells that describe a node together with everything under it.
    fn shared_cells(&self) -> RowCells {
        let theme = self.theme;
        let node = self.node;
        let mut cells = RowCells::default();
        cells[LAST] = theme.line(self.last_activity());
        let total = self.outline.total_of(node);
        let tokens = activity::token_sum(total.usage);
        cells[TOKENS] = theme.muted_text(tokens.unwrap_or("-".into())).into();
        if let Some(rate) = node.rate.as_deref()
            && self.now - self.report.at < MINUTE
        {
            cells[RATE] = theme.line(Tone::Active.of(rate.brief()));
        }
        cells[COST] = theme.line(activity::cost_within(
            total,
            self.columns(COST, COST).width.into(),
        ));
        cells
    }

    fn pending(&self, pending: u32, inbox: &Line) -> Line<'static> {
        // A zero gives its room to a long word of the inbox.
        if pending == 0 && inbox.width() > MAX_INBOX_WIDTH {
            return Line::default();
        }
        self.theme
            .line(words::number(pending as usize, Tone::Waiting))
    }

    fn execution(&self) -> Line<'static> {
        let row = &self.report.rows[self.node.row];
        let mut state = cells::execution(&row.run);
        if row.cut_off_at.is_some() {
            state.tone = Tone::Quiet;
        }
        let room = usize::from(EXECUTION_WIDTH).saturating_sub(state.text.len());
        let duration = match row.duration(self.now) {
            Some(duration) if row.run.is_unended() => ticking(duration),
            Some(duration) if words::exact(duration).len() < room => words::exact(duration),
            Some(duration) => span(duration),
            None => String::new(),
        };
        let duration = self.theme.muted_text(format!("{duration:>room$}"));
        vec![self.theme.span(state), duration].into()
    }

    /// A folded row shows the worst under it, so that folding never hides a fault.
    fn hidden_trouble(&self) -> Option<Phrase> {
        let node = self.node;
        if !self.line.folded || node.worst <= node.urgency {
            return None;
        }
        Some(match node.worst {
            Urgency::Approval => Tone::Warning.of("▸ approval"),
            Urgency::Stranded => Tone::Bad.of("▸ stranded"),
            Urgency::Suspect => Tone::Warning.of("▸ suspect"),
            Urgency::Freed | Urgency::Healthy => return None,
        })
    }

    /// `None` if there is nothing to say but `ok`.
    fn verdict(&self) -> Option<Phrase> {
        let row = &self.report.rows[self.node.row];
        let is_ok = row.verdict == Verdict::Ok && row.cut_off_at.is_none() && !row.run.has_failed();
        self.hidden_trouble().or_else(|| {
            (!is_ok)
                .then(|| tree::verdict(self.screen, self.line.source, self.report, self.node.row))
        })
    }

    fn verdict_and_doing(&self, doing: Option<Phrase>) -> Line<'static> {
        let mut phrases = Vec::from_iter(self.verdict());
        if let (Some(verdict), true) = (phrases.first_mut(), self.is_wide()) {
            verdict.text = format!("{:1$}", verdict.text, usize::from(VERDICT_WIDTH) - 2);
        }
        if self.is_wide() || phrases.is_empty() {
            match doing {
                Some(mut doing) => {
                    if let (false, Some(call)) = (
                        phrases.is_empty(),
                        doing.text.strip_prefix(activity::APPROVE),
                    ) {
                        doing.text = call.into();
                    }
                    phrases.push(doing)
                }
                None => phrases.extend(cells::problem(self.report, self.node.row)),
            }
        }
        // A verdict such as `blocked` is also the cause.
        phrases.dedup_by(|cause, verdict| verdict.text.starts_with(&cause.text));
        if phrases.is_empty() {
            phrases.push(Tone::Quiet.of("ok"));
        }
        self.theme.join(phrases, "  ")
    }

    fn activity(&self) -> Option<&Activity> {
        self.screen.lists.sources[self.line.source].activity_of(self.node.row)
    }

    fn doing(&self) -> Option<Phrase> {
        match self.activity() {
            Some(newest) => activity::doing_at(newest, self.report.at),
            None => cells::doing(self.report, self.node.row),
        }
    }

    fn last_activity(&self) -> Phrase {
        let row = &self.report.rows[self.node.row];
        let is_running = self.node.has_own_row() && row.run.is_running();
        // A running run shows its own time, so that busy children cannot hide that it hangs.
        let at = match is_running {
            true if row.cut_off_at.is_some() => None,
            true => self.activity().and_then(|activity| activity.last_active_at),
            false => self.node.last_active_at,
        };
        match at.map(|at| self.now - at) {
            None => Tone::Quiet.of("-"),
            Some(quiet) if is_running && quiet >= QUIET_WARNING => Tone::Warning.of(ticking(quiet)),
            Some(quiet) if is_running => ticking(quiet).into(),
            Some(quiet) => Tone::Quiet.of(ticking(quiet)),
        }
    }

    fn name(&self, place: Rect) -> Line<'static> {
        tree::name(self.theme, self.outline, self.node, self.line, place.width)
    }

    /// The runtime and the project.
    fn place(&self) -> String {
        let runtime = &self.report.context().runtime;
        match words::project(self.report.run(self.node.row)) {
            Some(project) => format!("{runtime} {project}"),
            None => runtime.clone(),
        }
    }

    fn is_wide(&self) -> bool {
        self.area.width >= WIDE_SCREEN
    }

    /// The part of the row from the column `first` to the column `last`.
    fn columns(&self, first: usize, last: usize) -> Rect {
        self.table
            .cell(self.area, first)
            .union(self.table.cell(self.area, last))
    }
}
