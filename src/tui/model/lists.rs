//! The lines of all sources, joined into one list for each view. A cursor stays on its run when the
//! lines change.

use std::cmp::Reverse;
use std::sync::Arc;

use super::list::CursorList;
use super::source_state::{ItemId, ListItem, ListLine, SourceState, ViewFilter, Zoom};
use super::trace::TracedSwarm;
use crate::model::totals::UsageTotal;
use crate::model::{Report, Verdict};
use crate::present::order::{Measure, Urgency};
use crate::present::outline::{Outline, OutlineNode};
use crate::present::source_facts::RunCounts;
use crate::support::text::count;

pub struct SourceLists {
    pub sources: Vec<SourceState>,
    pub filter: ViewFilter,
    /// The tree and the waterfall share their lines and their cursor.
    pub tree: CursorList<ListLine>,
    /// The positions in `tree` of the approvals and of the runs that cause strands.
    pub trouble: Vec<usize>,
    pub inbox: CursorList<ListLine>,
    pub source_list: CursorList<ListLine>,
}

/// The source and the item that a cursor is on.
type CursorPosition = Option<(usize, ItemId)>;

impl SourceLists {
    pub fn new(sources: Vec<SourceState>) -> Self {
        let mut lists = Self {
            sources,
            filter: ViewFilter::default(),
            tree: CursorList::default(),
            trouble: Vec::new(),
            inbox: CursorList::default(),
            source_list: CursorList::default(),
        };
        lists.source_list.lines = (0..lists.sources.len())
            .map(|source| ListLine::new(source, ListItem::Source))
            .collect();
        lists.reorder();
        lists
    }

    pub fn add(&mut self, source: SourceState) {
        self.sources.push(source);
        let heading = ListLine::new(self.sources.len() - 1, ListItem::Source);
        self.source_list.lines.push(heading);
        self.reorder();
    }

    pub fn is_fleet(&self) -> bool {
        self.sources.len() > 1
    }

    /// The name of the only source, or else their number.
    pub fn name(&self) -> String {
        match &self.sources[..] {
            [only] => only.name.clone(),
            all => count(all.len(), "source"),
        }
    }

    pub fn only_report(&self) -> Option<&Report> {
        self.sources.first().filter(|_| !self.is_fleet())?.report()
    }

    pub fn counts(&self) -> RunCounts {
        self.outlines()
            .map(|outline| outline.counts)
            .fold(RunCounts::default(), RunCounts::plus)
    }

    pub fn outlines(&self) -> impl Iterator<Item = &Outline> {
        self.sources
            .iter()
            .filter_map(|source_state| source_state.outline.as_deref())
    }

    /// The usage of all sources together.
    pub fn total(&self) -> UsageTotal {
        let mut total = UsageTotal::default();
        for outline in self.outlines() {
            total += outline.total;
        }
        total
    }

    pub fn marked(&self) -> usize {
        self.sources
            .iter()
            .map(|source_state| source_state.marks.len())
            .sum()
    }

    pub fn node(&self, line: &ListLine) -> Option<(&Outline, &OutlineNode)> {
        let outline = self.sources[line.source].outline.as_deref()?;
        match line.item {
            ListItem::Node(node) => Some((outline, &outline.nodes[node])),
            _ => None,
        }
    }

    fn measure(&self, line: &ListLine) -> Option<Measure> {
        let outline = self.sources[line.source].outline.as_deref()?;
        match line.item {
            ListItem::Node(node) => outline.measures.get(node).copied(),
            _ => None,
        }
    }

    fn urgency(&self, line: &ListLine) -> Urgency {
        self.node(line)
            .map_or(Urgency::Healthy, |(_, node)| node.urgency)
    }

    /// A run that only waits for another does not need a person itself.
    fn cause_urgency(&self, line: &ListLine) -> Urgency {
        let is_cause = |(report, row): (&Report, usize)| {
            let finding = report.finding_of(row);
            finding.is_some_and(|finding| finding.index == row)
        };
        match self.urgency(line) {
            urgency if urgency > Urgency::Healthy && self.run(line).is_some_and(is_cause) => {
                urgency
            }
            _ => Urgency::Healthy,
        }
    }

    pub fn run(&self, line: &ListLine) -> Option<(&Report, usize)> {
        let source_state = &self.sources[line.source];
        source_state.report().zip(source_state.row(line.item))
    }

    /// Shows a source's new outline, and returns the old one.
    pub fn accept(&mut self, source: usize, outline: Arc<Outline>) -> Option<Arc<Outline>> {
        let old = self.sources[source].outline.clone();
        self.change(source..source + 1, true, |lists| {
            let source_state = &mut lists.sources[source];
            source_state
                .marks
                .retain(|id| outline.report.index_of(id).is_some());
            source_state.folded.retain(|id| outline.node(id).is_some());
            source_state.outline = Some(outline);
        });
        old
    }

    /// Puts the sources in order again, after one became stale or fresh.
    pub fn reorder(&mut self) {
        self.change(0..0, true, |_| {});
    }

    /// Changes which runs are shown. If the selected run is no longer shown, the cursor moves to
    /// the first match.
    pub fn change_filter(&mut self, adjust: impl FnOnce(&mut ViewFilter)) {
        let kept = self.change(0..self.sources.len(), false, |lists| {
            adjust(&mut lists.filter);
            if lists.filter.is_active() {
                for source_state in &mut lists.sources {
                    source_state.folded.clear();
                    source_state.collapsed = false;
                }
            }
        });
        let matches = |line: &ListLine| {
            self.node(line).is_some_and(|(outline, node)| {
                node.has_own_row() && self.filter.admits(outline, node)
            })
        };
        if !kept || (self.filter.is_active() && !self.tree.selected().is_some_and(matches)) {
            let near = if self.filter.is_active() {
                0
            } else {
                self.tree.cursor
            };
            self.tree.cursor = self.tree.lines.iter().position(matches).unwrap_or(near);
        }
    }

    /// Applies `make`, then builds the lines of `sources` again. With `pin`, the selected run stays
    /// even if the filter now excludes it. Returns whether the tree's cursor kept its line.
    fn change(
        &mut self,
        sources: std::ops::Range<usize>,
        pin: bool,
        make: impl FnOnce(&mut Self),
    ) -> bool {
        let tree_position = self.position_of(&self.tree);
        let inbox_position = self.position_of(&self.inbox);
        make(self);
        let in_tree = self.find(tree_position);
        let in_inbox = self.find(inbox_position);
        for source in sources {
            let pinned = match in_tree {
                Some((selected, item)) if pin && selected == source => Some(item),
                _ => None,
            };
            self.sources[source].rebuild_lines(source, &self.filter, pinned);
        }
        let is_flat = self.outlines().any(|outline| outline.order.is_flat());
        // Only the tree has headings that can be unfolded again.
        let mut tree = self.gather(|source_state| &source_state.tree, !is_flat);
        if is_flat {
            tree.retain(|line| matches!(line.item, ListItem::Node(_)));
            tree.sort_by_key(|line| self.measure(line));
        }
        self.trouble = (0..tree.len())
            .filter(|&at| self.cause_urgency(&tree[at]) >= Urgency::Stranded)
            .collect();
        let inbox = self.gather(|source_state| &source_state.inbox, false);
        let is_at = |position, line: &ListLine| position == Some((line.source, line.item));
        self.tree.replace(tree, |line| is_at(in_tree, line));
        self.inbox.replace(inbox, |line| is_at(in_inbox, line));
        self.tree
            .selected()
            .is_some_and(|line| is_at(in_tree, line))
    }

    fn position_of(&self, list: &CursorList<ListLine>) -> CursorPosition {
        let line = list.selected()?;
        Some((line.source, self.sources[line.source].item_id(line.item)))
    }

    fn find(&self, position: CursorPosition) -> Option<(usize, ListItem)> {
        let (source, id) = position?;
        Some((source, self.sources[source].item(&id)?))
    }

    fn gather(
        &self,
        lines_of: fn(&SourceState) -> &Vec<ListLine>,
        can_fold: bool,
    ) -> Vec<ListLine> {
        let mut order: Vec<_> = self.sources.iter().enumerate().collect();
        order.sort_by_key(|(_, source_state)| Reverse(source_state.rank()));
        let mut lines = Vec::new();
        for (source, source_state) in order {
            let folded = can_fold && source_state.collapsed;
            let mut own = lines_of(source_state).as_slice();
            // With several sources, each heading already says how many runs its source has.
            if self.is_fleet()
                && let Some((last, rest)) = own.split_last()
                && last.item == ListItem::SettledRuns
            {
                own = rest;
            }
            if self.is_fleet()
                && (!self.filter.is_narrowed() || !own.is_empty() || source_state.failure.is_some())
            {
                lines.push(ListLine {
                    folded,
                    ..ListLine::new(source, ListItem::Source)
                });
            }
            if !folded {
                lines.extend_from_slice(own);
            }
        }
        lines
    }

    /// Puts the cursor on the cause of the worst finding, or else on the first row that is not idle.
    pub fn select_worst(&mut self) {
        let runs = self
            .tree
            .lines
            .iter()
            .enumerate()
            .filter(|(_, line)| self.run(line).is_some());
        let worst = runs.min_by_key(|(_, line)| {
            let is_idle = self
                .run(line)
                .is_some_and(|(report, row)| report.run(row).is_idle());
            (Reverse(self.cause_urgency(line)), is_idle)
        });
        self.tree.cursor = worst.map_or(0, |(at, _)| at);
    }

    /// Moves to the next approval or stranded run or, if there is none, to the next suspect run.
    /// Whatever hides such a run is unfolded. Returns whether there is one.
    pub fn select_stranded(&mut self, forward: bool) -> bool {
        self.select_next(Urgency::Stranded, forward) || self.select_next(Urgency::Suspect, forward)
    }

    fn select_next(&mut self, wanted: Urgency, forward: bool) -> bool {
        self.unfold_urgent(wanted);
        let at = self.tree.cursor;
        let all = self.tree.lines.len();
        let line_after = |steps: usize| {
            if forward {
                (at + steps) % all
            } else {
                (at + all - steps) % all
            }
        };
        let found = (1..=all)
            .map(line_after)
            .find(|&line| self.urgency(&self.tree.lines[line]) >= wanted);
        self.tree.cursor = found.unwrap_or(at);
        found.is_some()
    }

    /// Unfolds every source and node that hides a run that is at least this urgent.
    fn unfold_urgent(&mut self, wanted: Urgency) {
        let has_folds =
            |source_state: &SourceState| source_state.collapsed || !source_state.folded.is_empty();
        if !self.sources.iter().any(has_folds) {
            return;
        }
        self.change(0..self.sources.len(), true, |lists| {
            for source_state in &mut lists.sources {
                let Some(outline) = &source_state.outline else {
                    continue;
                };
                let hides_none = |node: usize| outline.nodes[node].worst < wanted;
                source_state.collapsed &= outline.rank < wanted;
                source_state
                    .folded
                    .retain(|id| outline.node(id).is_some_and(hides_none));
            }
        });
    }

    /// The swarm of the zoom, or else of the tree that the cursor is in, with its outline and its node.
    pub fn selected_swarm(&self) -> Option<(TracedSwarm, &Outline, usize)> {
        let line = self.tree.selected()?;
        let (ListItem::Node(mut index), Some((outline, _))) = (line.item, self.node(line)) else {
            return None;
        };
        while !outline.nodes[index].is_root() {
            index = outline.nodes[index].parent;
        }
        let zoomed = self
            .filter
            .zoom
            .as_ref()
            .and_then(|zoom| outline.node(&zoom.node));
        let node = zoomed.unwrap_or(index);
        let swarm = TracedSwarm {
            source: line.source,
            node: outline.id(node).clone(),
            includes_node: outline.nodes[node].is_run() || line.item == ListItem::Node(node),
        };
        Some((swarm, outline, node))
    }

    /// Shows only the node at the cursor with all under it. A run without children stands for its parent.
    pub fn zoom(&mut self) {
        let Some(&line) = self.tree.selected() else {
            return;
        };
        let (ListItem::Node(index), Some((outline, node))) = (line.item, self.node(&line)) else {
            return;
        };
        let index = if node.runs_below == 0 {
            node.parent
        } else {
            index
        };
        let zoom = Zoom {
            source: line.source,
            node: outline.id(index).clone(),
            name: outline.name(index),
        };
        self.change_filter(|filter| filter.zoom = Some(zoom));
    }

    /// Folds or unfolds the node at the cursor. Folding a leaf moves the cursor to its parent.
    pub fn fold(&mut self, close: bool) {
        let Some(line) = self.tree.selected().copied() else {
            return;
        };
        let source = line.source;
        let source_state = &self.sources[source];
        match (source_state.item_id(line.item), self.node(&line)) {
            (ItemId::Node(id), Some((_, node))) => {
                let below = self
                    .tree
                    .lines
                    .get(self.tree.cursor + 1)
                    .and_then(|next| self.node(next));
                if close && below.is_none_or(|(_, next)| next.depth <= node.depth) {
                    let parent = if node.is_root() {
                        ListItem::Source
                    } else {
                        ListItem::Node(node.parent)
                    };
                    self.tree
                        .select(|other| other.source == source && other.item == parent);
                    return;
                }
                self.change(source..source + 1, true, |lists| {
                    let folded = &mut lists.sources[source].folded;
                    if close {
                        folded.insert(id);
                    } else {
                        folded.remove(&id);
                    }
                });
            }
            (ItemId::Fixed(ListItem::Source), _) => {
                self.change(0..0, true, |lists| lists.sources[source].collapsed = close);
            }
            _ if close => {}
            _ => self.change_filter(|filter| filter.show_settled = true),
        }
    }

    /// Marks a run, or every run that is shown under a heading. If all are marked, it unmarks them.
    pub fn mark(&mut self, line: ListLine) {
        let source_state = &mut self.sources[line.source];
        let Some(outline) = &source_state.outline else {
            return;
        };
        let rows: Vec<_> = match (source_state.row(line.item), line.item) {
            (_, ListItem::Node(heading)) if !outline.nodes[heading].is_run() => {
                let scope = self.filter.scope(line.source, &source_state.name, outline);
                (heading + 1..outline.nodes[heading].end)
                    .filter(|index| scope.contains(index))
                    .map(|index| &outline.nodes[index])
                    .filter(|node| {
                        can_be_marked_in_bulk(outline, node) && self.filter.admits(outline, node)
                    })
                    .map(|node| node.row)
                    .collect()
            }
            (row, _) => row.into_iter().collect(),
        };
        let ids = rows.iter().map(|&row| &outline.report.run(row).id);
        if ids.clone().all(|id| source_state.marks.contains(id)) {
            for id in ids {
                source_state.marks.remove(id);
            }
        } else {
            source_state.marks.extend(ids.cloned());
        }
    }

    /// Marks every run that matches or, with no filter, every stranded run.
    pub fn mark_all(&mut self) {
        self.unmark();
        let filter = &self.filter;
        for (source, source_state) in self.sources.iter_mut().enumerate() {
            let Some(outline) = &source_state.outline else {
                continue;
            };
            let wanted = |node: &&OutlineNode| {
                if !can_be_marked_in_bulk(outline, node) {
                    false
                } else if filter.is_active() {
                    filter.admits(outline, node)
                } else {
                    node.verdict == Verdict::Stranded
                }
            };
            source_state.marks.extend(
                outline.nodes[filter.scope(source, &source_state.name, outline)]
                    .iter()
                    .filter(wanted)
                    .map(|node| outline.report.run(node.row).id.clone()),
            );
        }
    }

    pub fn unmark(&mut self) {
        self.sources
            .iter_mut()
            .for_each(|source_state| source_state.marks.clear());
    }
}

/// A session and an abandoned run are acted on only if they are chosen one by one.
fn can_be_marked_in_bulk(outline: &Outline, node: &OutlineNode) -> bool {
    node.is_run() && !outline.report.rows[node.row].abandoned
}
