//! What the monitor holds for one source: its latest outline, the operator's folds and marks, and
//! its lines.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::history::RunHistory;
use crate::model::activity::{Activity, ActivityTable};
use crate::model::inbox::ItemKind;
use crate::model::{Id, Report, Verdict};
use crate::monitor::ReadFailure;
use crate::present::facts::{Phrase, Tone};
use crate::present::filter::Filter;
use crate::present::order::Urgency;
use crate::present::outline::{NodeKind, Outline, OutlineNode};
use crate::present::source_facts;
use crate::source::Address;
use crate::support::clock::Millis;

/// Which runs the operator wants to see.
#[derive(Debug, Default)]
pub struct ViewFilter {
    pub query: Filter,
    pub stranded_only: bool,
    pub show_settled: bool,
    /// The waterfall also shows the settled runs of recent swarms, because gaps would mislead.
    pub whole_swarms: bool,
    pub zoom: Option<Zoom>,
}

/// The one node whose subtree is shown.
#[derive(Debug)]
pub struct Zoom {
    pub source: usize,
    pub node: Id,
    pub name: String,
}

impl ViewFilter {
    pub fn is_active(&self) -> bool {
        self.stranded_only || !self.query.is_empty()
    }

    pub fn is_narrowed(&self) -> bool {
        self.is_active() || self.zoom.is_some()
    }

    /// The nodes of a source that the zoom and the filter's sources leave.
    pub fn scope(&self, source: usize, name: &str, outline: &Outline) -> Range<usize> {
        match &self.zoom {
            _ if !self.query.admits_source(name) => 0..0,
            None => 0..outline.nodes.len(),
            Some(zoom) => match outline.node(&zoom.node) {
                Some(node) if zoom.source == source => node..outline.nodes[node].end,
                _ => 0..0,
            },
        }
    }

    /// Whether the node is shown. An active filter also searches the settled runs.
    pub fn admits(&self, outline: &Outline, node: &OutlineNode) -> bool {
        if !self.is_active() {
            return self.show_settled
                || self.zoom.is_some()
                || !node.hidden_by_default
                || (self.whole_swarms && node.is_recent);
        }
        let is_abandoned = node.urgency < Urgency::Stranded;
        let is_stranded = node.verdict == Verdict::Stranded && (self.show_settled || !is_abandoned);
        node.has_own_row()
            && (!self.stranded_only || is_stranded)
            && self.query.admits(
                outline.report.run(node.row),
                outline.words(node),
                node.states,
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListItem {
    Source,
    Node(usize),
    /// The line that counts the settled runs that are hidden.
    SettledRuns,
    Inbox(usize),
    /// The index of an inbox, and the index of an entry in it.
    InboxEntry(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct ListLine {
    pub source: usize,
    pub item: ListItem,
    /// Where to draw the tree's vertical lines. Bit `n` is set if the node at depth `n` on the path
    /// to this line has a sibling below it.
    pub rails: u32,
    pub folded: bool,
}

impl ListLine {
    pub fn new(source: usize, item: ListItem) -> Self {
        Self {
            source,
            item,
            rails: 0,
            folded: false,
        }
    }
}

/// Identifies a list item across reports. The indexes in [`ListItem`] hold for one report only.
#[derive(Clone, Debug, PartialEq)]
pub enum ItemId {
    Fixed(ListItem),
    Node(Id),
    Inbox(Id),
    InboxEntry(Id, Option<Id>, ItemKind),
}

/// The events that the gateway holds in memory for a session, or `None` if the gateway has no
/// call that lists them.
pub type GatewayMemory = Result<Option<Vec<String>>, String>;

/// The recorded timelines of the runs that are on the screen.
#[derive(Default)]
pub struct Timelines {
    pub by_run: HashMap<Id, RunHistory>,
    pub is_reading: bool,
    /// Something may have been recorded since they were read.
    pub is_outdated: bool,
}

pub struct SourceState {
    pub address: Address,
    pub name: String,
    /// No remedy can be carried out on the source.
    pub is_watched_only: bool,
    /// The source's gateway, if it has one, is not real, so no call can reach that.
    pub is_simulated: bool,
    /// The time of the restart whose line the operator has cleared.
    pub cleared_restart: Option<Millis>,
    pub failure: Option<ReadFailure>,
    pub outline: Option<Arc<Outline>>,
    /// The newest report, if no outline has been built from it yet.
    pub next_report: Option<Arc<Report>>,
    pub building_outline: bool,
    /// In a large store, this can be newer than the outline's report.
    pub activity: Arc<ActivityTable>,
    /// The newest activity, while the screen is frozen.
    pub next_activity: Option<Arc<ActivityTable>>,
    /// A worker is reading a run's text from this source.
    pub reading_detail: bool,
    pub collapsed: bool,
    pub folded: HashSet<Id>,
    pub marks: HashSet<Id>,
    pub memory: HashMap<Id, (Millis, GatewayMemory)>,
    pub timelines: Timelines,
    pub tree: Vec<ListLine>,
    pub inbox: Vec<ListLine>,
    /// How many runs the filter matches.
    pub matching_runs: usize,
    pub matching_sessions: usize,
}

impl SourceState {
    pub fn new(address: Address) -> Self {
        Self {
            name: address.short(),
            address,
            is_watched_only: false,
            is_simulated: false,
            cleared_restart: None,
            failure: None,
            outline: None,
            next_report: None,
            building_outline: false,
            activity: Arc::default(),
            next_activity: None,
            reading_detail: false,
            collapsed: false,
            folded: HashSet::default(),
            marks: HashSet::default(),
            memory: HashMap::default(),
            timelines: Timelines::default(),
            tree: Vec::new(),
            inbox: Vec::new(),
            matching_runs: 0,
            matching_sessions: 0,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.outline.as_ref().map(|outline| &*outline.report)
    }

    /// The newest that is known of a row's activity.
    pub fn activity_of(&self, row: usize) -> Option<&Activity> {
        let report = self.report()?;
        let reported = report.activity(row)?;
        match self.activity.get(&report.run(row).id) {
            Some(Ok(newest)) => Some(newest),
            _ => Some(reported),
        }
    }

    /// The sort key among sources. A source that cannot be read counts as suspect.
    pub fn rank(&self) -> Urgency {
        let rank = self.outline.as_ref().map(|outline| outline.rank);
        let floor = self.failure.as_ref().map(|_| Urgency::Suspect);
        rank.max(floor).unwrap_or_default()
    }

    pub fn gateway(&self) -> Phrase {
        match self.report() {
            _ if self.is_simulated => Tone::Good.of("simulated"),
            Some(report) => source_facts::gateway(report),
            None => Phrase::default(),
        }
    }

    pub fn item_id(&self, item: ListItem) -> ItemId {
        match (item, self.outline.as_deref()) {
            (ListItem::Node(node), Some(outline)) => ItemId::Node(outline.id(node).clone()),
            (ListItem::Inbox(inbox), Some(outline)) => {
                ItemId::Inbox(outline.inboxes[inbox].0.clone())
            }
            (ListItem::InboxEntry(inbox, entry), Some(outline)) => {
                let (session, inbox) = &outline.inboxes[inbox];
                ItemId::InboxEntry(
                    session.clone(),
                    inbox.items[entry].from.clone(),
                    inbox.items[entry].kind,
                )
            }
            _ => ItemId::Fixed(item),
        }
    }

    pub fn item(&self, item_id: &ItemId) -> Option<ListItem> {
        let outline = self.outline.as_deref();
        match item_id {
            ItemId::Fixed(item) => Some(*item),
            ItemId::Node(id) => outline?.node(id).map(ListItem::Node),
            ItemId::Inbox(session) => outline?.inbox(session).map(ListItem::Inbox),
            ItemId::InboxEntry(session, from, kind) => {
                let inbox = outline?.inbox(session)?;
                let items = &outline?.inboxes[inbox].1.items;
                let entry = items
                    .iter()
                    .position(|item| item.from == *from && item.kind == *kind);
                // If the entry is gone, select its inbox. On the next entry, a key could act on the
                // wrong run.
                Some(entry.map_or(ListItem::Inbox(inbox), |entry| {
                    ListItem::InboxEntry(inbox, entry)
                }))
            }
        }
    }

    /// The report row of the run that the item belongs to.
    pub fn row(&self, item: ListItem) -> Option<usize> {
        let outline = self.outline.as_deref()?;
        match item {
            ListItem::Node(node) => Some(&outline.nodes[node])
                .filter(|node| node.has_own_row())
                .map(|node| node.row),
            ListItem::InboxEntry(inbox, entry) => outline
                .report
                .index_of(outline.inboxes[inbox].1.items[entry].from.as_ref()?),
            _ => None,
        }
    }

    /// The session whose inbox the item belongs to.
    pub fn session(&self, item: ListItem) -> Option<&Id> {
        let outline = self.outline.as_deref()?;
        match item {
            ListItem::Node(node) => {
                let run = outline.report.run(outline.nodes[node].row);
                Some(if run.is_session() {
                    &run.session
                } else {
                    &run.requester
                })
            }
            ListItem::Inbox(inbox) | ListItem::InboxEntry(inbox, _) => {
                Some(&outline.inboxes[inbox].0)
            }
            ListItem::Source | ListItem::SettledRuns => None,
        }
    }

    /// Builds the source's lines again. The `pinned` item stays even if the filter excludes it.
    pub fn rebuild_lines(&mut self, source: usize, filter: &ViewFilter, pinned: Option<ListItem>) {
        self.tree.clear();
        self.inbox.clear();
        self.matching_runs = 0;
        self.matching_sessions = 0;
        let Some(outline) = self.outline.clone() else {
            return;
        };
        let scope = filter.scope(source, &self.name, &outline);
        if scope.is_empty() && filter.is_narrowed() {
            return;
        }
        let visibilities = self.visibility(&outline, filter, scope, pinned);
        self.add_tree_lines(source, &outline, &visibilities);
        if !filter.is_narrowed()
            && self.matching_runs + self.matching_sessions < outline.report.rows.len()
        {
            self.tree.push(ListLine::new(source, ListItem::SettledRuns));
        }
        self.add_inbox_lines(source, &outline, filter, &visibilities);
        self.tree.shrink_to_fit();
    }

    fn add_tree_lines(&mut self, source: usize, outline: &Outline, visibilities: &[Visibility]) {
        let mut index = 0;
        let mut rails = 0;
        while let Some(node) = outline.nodes.get(index) {
            let visibility = visibilities[index];
            if !visibility.shown {
                index = node.end;
                continue;
            }
            let bit = 1_u32.checked_shl(node.depth).unwrap_or(0);
            if visibility.last {
                rails &= !bit;
            } else {
                rails |= bit;
            }
            self.tree.push(ListLine {
                rails,
                folded: visibility.folded,
                ..ListLine::new(source, ListItem::Node(index))
            });
            index = if visibility.folded {
                node.end
            } else {
                index + 1
            };
        }
    }

    fn add_inbox_lines(
        &mut self,
        source: usize,
        outline: &Outline,
        filter: &ViewFilter,
        visibilities: &[Visibility],
    ) {
        for (number, (_, inbox)) in outline.inboxes.iter().enumerate() {
            let is_shown = |entry: &usize| {
                let sender = inbox.items[*entry].from.as_ref();
                let node = sender.and_then(|sender| outline.node(sender));
                !filter.is_narrowed() || node.is_some_and(|node| visibilities[node].shown)
            };
            let entries: Vec<_> = (0..inbox.items.len()).filter(is_shown).collect();
            if !filter.is_narrowed() || !entries.is_empty() {
                self.inbox
                    .push(ListLine::new(source, ListItem::Inbox(number)));
            }
            for &entry in &entries {
                let has_next = Some(&entry) != entries.last();
                self.inbox.push(ListLine {
                    rails: u32::from(has_next) << 1,
                    ..ListLine::new(source, ListItem::InboxEntry(number, entry))
                });
            }
        }
    }

    /// A node is shown if the filter matches it or any node under it.
    fn visibility(
        &mut self,
        outline: &Outline,
        filter: &ViewFilter,
        scope: Range<usize>,
        pinned: Option<ListItem>,
    ) -> Vec<Visibility> {
        let mut visibilities = vec![Visibility::default(); outline.nodes.len()];
        for (index, node) in outline.nodes.iter().enumerate().rev() {
            let matches = scope.contains(&index) && filter.admits(outline, node);
            self.matching_runs += usize::from(matches && node.is_run());
            self.matching_sessions +=
                usize::from(matches && matches!(node.kind, NodeKind::Session));
            if matches || visibilities[index].has_children || pinned == Some(ListItem::Node(index))
            {
                visibilities[index].shown = true;
                if !node.is_root() {
                    visibilities[index].last =
                        !std::mem::replace(&mut visibilities[node.parent].has_children, true);
                }
            }
        }
        for node in self.folded.iter().filter_map(|id| outline.node(id)) {
            visibilities[node].folded = visibilities[node].has_children;
        }
        visibilities
    }
}

#[derive(Clone, Copy, Default)]
struct Visibility {
    shown: bool,
    has_children: bool,
    /// No later sibling is shown.
    last: bool,
    folded: bool,
}
