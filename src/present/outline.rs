//! One report as a sorted tree of sessions, groups and runs, with its inboxes.
//!
//! In the monitor, a worker thread builds it. All work that grows with the store happens here, so that a key press
//! only has to pass over flat arrays. Nothing recurses, because a tree can be thousands deep.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::cells::{self, StateCell};
use super::filter::States;
use super::order::{
    Measure, RecentlyOpen, SortFacts, SortOrder, SubtreeSummary, Summaries, Urgency,
};
use super::row_words::RowWords;
use super::short_ids::IdPart;
use super::source_facts::RunCounts;
use super::spending::{RecentSpending, Spent};
use super::{groups, outage, words};
use crate::model::groups::{GroupProgress, RunGroup};
use crate::model::inbox::Inbox;
use crate::model::totals::{UsageTotal, UsageTotals};
use crate::model::{Id, Report, Verdict};
use crate::support::clock::{DAY, HOUR, MINUTE, Millis};

/// How many settled runs are shown beside the open runs that they were started with.
const MAX_SETTLED_SIBLINGS: usize = 3;
/// How many of one parent's failed runs are shown without being asked for.
const MAX_FAILED_SIBLINGS: usize = 10;
/// How long a session in which nothing runs is shown without being asked for.
const SHOW_SESSION_FOR: Millis = HOUR;

#[derive(Debug)]
pub enum NodeKind {
    /// A top-level session.
    Session,
    /// A parent that its runtime does not list, such as a shell that has started jobs.
    OutsideParent,
    Group(Box<GroupSummary>),
    Run,
}

#[derive(Debug)]
pub struct GroupSummary {
    /// Identifies the node across reports. Two parents can use the same group name.
    node_id: Id,
    pub name: Box<str>,
    pub progress: GroupProgress,
    pub estimated_end: Option<Millis>,
}

/// A node's subtree is the nodes from itself up to `end`.
#[derive(Debug)]
pub struct OutlineNode {
    pub kind: NodeKind,
    /// For an outside parent or a group, the row of one of its runs.
    pub row: usize,
    pub parent: usize,
    pub end: usize,
    pub depth: u32,
    pub verdict: Verdict,
    pub urgency: Urgency,
    /// The greatest urgency in its subtree.
    pub worst: Urgency,
    /// Most nodes are single runs, whose usage the report has. See [`Outline::total_of`].
    total: Option<Box<UsageTotal>>,
    /// What the node's subtree spends in a minute, if it spends anything.
    pub rate: Option<Box<Spent>>,
    /// When a run in its subtree last moved.
    pub last_active_at: Option<Millis>,
    pub runs_below: usize,
    /// A kill would change a run under the node.
    pub has_open_runs: bool,
    pub pending: u32,
    /// What waits for a session or an outside parent, if anything does.
    pub inbox: Option<Box<StateCell>>,
    /// The node is settled, and is shown only on request.
    pub hidden_by_default: bool,
    /// The node belongs to a swarm that is open or has ended recently. The waterfall keeps such nodes.
    pub is_recent: bool,
    pub states: States,
}

impl OutlineNode {
    pub fn is_root(&self) -> bool {
        self.depth == 0
    }

    pub fn has_own_row(&self) -> bool {
        matches!(self.kind, NodeKind::Run | NodeKind::Session)
    }

    pub fn is_run(&self) -> bool {
        matches!(self.kind, NodeKind::Run)
    }
}

#[derive(Debug)]
pub struct Outline {
    pub report: Arc<Report>,
    pub order: SortOrder,
    pub nodes: Vec<OutlineNode>,
    /// One for each node of a top list. The lists of several sources are merged by these.
    pub measures: Vec<Measure>,
    /// The inboxes that hold something, or whose sessions have open runs. The worst comes first.
    pub inboxes: Vec<(Id, Inbox)>,
    /// The urgency by which the source is sorted among other sources.
    pub rank: Urgency,
    pub total: UsageTotal,
    pub counts: RunCounts,
    pub spending: RecentSpending,
    /// Says which runs a stop or a restart of the gateway has cut off.
    pub outage: Option<String>,
    /// The strands and approvals that the previous outline did not have, as indexes of findings.
    pub new_trouble: Vec<usize>,
    id_parts: Vec<IdPart>,
    node_of_row: Vec<usize>,
    node_of_heading: HashMap<Id, usize>,
    words: RowWords,
    recently_open: Vec<RecentlyOpen>,
}

impl Outline {
    pub fn build(report: Arc<Report>, order: SortOrder, previous: Option<&Self>) -> Self {
        // What a preview lacked is not new.
        let previous = previous.filter(|previous| !previous.is_preview());
        let recently_open = previous.map_or(&[][..], |previous| &previous.recently_open);
        let groups = report.groups();
        let spending = match previous {
            Some(previous) => previous.spending.continued(&previous.report, &report),
            None => RecentSpending::start(&report),
        };
        let mut builder = TreeBuilder {
            rates: spending.rates_by_row(&report),
            report: &report,
            order,
            summaries: Summaries::of(&report, recently_open),
            totals: UsageTotals::of(&report),
            groups: groups
                .iter()
                .map(|group| ((&*group.requester, &*group.id), group))
                .collect(),
            nodes: Vec::with_capacity(report.runs().len() * 9 / 8),
            measures: Vec::new(),
            stack: Vec::new(),
        };
        builder.build();
        let mut outline = Self {
            order,
            nodes: builder.nodes,
            measures: builder.measures,
            inboxes: inboxes(&report),
            rank: builder.summaries.source_rank(),
            total: builder.totals.source,
            outage: outage::sentence(&report),
            counts: RunCounts::of(&report),
            id_parts: match previous.filter(|previous| has_same_ids(&report, &previous.report)) {
                Some(previous) => previous.id_parts.clone(),
                None => IdPart::for_rows(&report),
            },
            new_trouble: previous.map_or(Vec::new(), |previous| {
                new_trouble(&report, &previous.report)
            }),
            node_of_row: vec![0; report.rows.len()],
            node_of_heading: HashMap::default(),
            words: RowWords::new(
                &report,
                previous.map(|previous| (&*previous.report, &previous.words)),
            ),
            recently_open: builder.summaries.recently_open,
            report: Arc::clone(&report),
            spending,
        };
        for (index, node) in outline.nodes.iter().enumerate() {
            if node.has_own_row() {
                outline.node_of_row[node.row] = index;
            } else {
                outline
                    .node_of_heading
                    .insert(outline.id(index).clone(), index);
            }
        }
        outline
    }

    pub fn is_preview(&self) -> bool {
        self.report.context().is_preview
    }

    /// The lower-cased text that a filter searches.
    pub fn words(&self, node: &OutlineNode) -> &str {
        self.words.of(node.row)
    }

    /// The usage of the node's subtree.
    pub fn total_of(&self, node: &OutlineNode) -> UsageTotal {
        node.total
            .as_deref()
            .copied()
            .unwrap_or_else(|| self.report.own_total(node.row))
    }

    pub fn short_id(&self, row: usize) -> &str {
        self.id_parts[row].of(&self.report.run(row).id)
    }

    /// The nodes under a node, at any depth.
    pub fn below(&self, node: usize) -> &[OutlineNode] {
        &self.nodes[node + 1..self.nodes[node].end]
    }

    /// The highest rows of the node's subtree.
    pub fn top_rows(&self, node: usize, includes_node: bool) -> Vec<usize> {
        let mut rows = Vec::new();
        let mut at = node + usize::from(!includes_node);
        while at < self.nodes[node].end {
            let next = &self.nodes[at];
            rows.extend(next.has_own_row().then_some(next.row));
            at = if next.has_own_row() { next.end } else { at + 1 };
        }
        rows
    }

    /// The id that identifies a node across reports.
    pub fn id(&self, node: usize) -> &Id {
        let node = &self.nodes[node];
        let run = self.report.run(node.row);
        match &node.kind {
            NodeKind::OutsideParent => &run.requester,
            NodeKind::Group(group) => &group.node_id,
            NodeKind::Run | NodeKind::Session => &run.id,
        }
    }

    pub fn name(&self, node: usize) -> String {
        let node = &self.nodes[node];
        let run = self.report.run(node.row);
        match &node.kind {
            NodeKind::OutsideParent => words::session(&run.requester),
            NodeKind::Group(group) => words::excerpt(&group.name, 120),
            NodeKind::Run | NodeKind::Session => words::name(run),
        }
    }

    pub fn node(&self, id: &str) -> Option<usize> {
        let run = self.report.index_of(id).map(|row| self.node_of_row[row]);
        run.or_else(|| self.node_of_heading.get(id).copied())
    }

    pub fn inbox(&self, session: &str) -> Option<usize> {
        self.inboxes
            .iter()
            .position(|(owner, _)| **owner == *session)
    }
}

/// What becomes one node: a run or a session, or the runs directly under a heading.
enum Branch<'a> {
    OutsideParent(&'a str, Vec<usize>),
    Group(&'a str, Vec<usize>),
    Run(usize),
}

impl Branch<'_> {
    fn rows(&self) -> &[usize] {
        match self {
            Self::OutsideParent(_, rows) | Self::Group(_, rows) => rows,
            Self::Run(row) => std::slice::from_ref(row),
        }
    }
}

/// A node that has its place among its siblings, and has not been added yet.
struct PendingNode<'a> {
    branch: Branch<'a>,
    summary: SubtreeSummary,
    parent: Option<usize>,
    hidden_by_default: bool,
}

struct TreeBuilder<'a> {
    report: &'a Report,
    order: SortOrder,
    summaries: Summaries,
    totals: UsageTotals<'a>,
    /// The keys are the parent's session and the group's name.
    groups: HashMap<(&'a str, &'a str), &'a RunGroup>,
    rates: HashMap<usize, Spent>,
    nodes: Vec<OutlineNode>,
    measures: Vec<Measure>,
    stack: Vec<PendingNode<'a>>,
}

impl<'a> TreeBuilder<'a> {
    fn build(&mut self) {
        self.push_siblings(self.roots(), None);
        while let Some(pending) = self.stack.pop() {
            self.add(pending);
        }
        for index in (0..self.nodes.len()).rev() {
            let node = &self.nodes[index];
            if node.is_root() {
                continue;
            }
            let (end, rate, parent) = (node.end, node.rate.as_deref().copied(), node.parent);
            let runs = node.runs_below + usize::from(node.is_run());
            let is_open = node.has_open_runs
                || (node.is_run()
                    && self.report.is_open(node.row)
                    && !self.report.rows[node.row].abandoned);
            let parent = &mut self.nodes[parent];
            parent.has_open_runs |= is_open;
            parent.end = parent.end.max(end);
            parent.runs_below += runs;
            if let Some(rate) = rate {
                **parent.rate.get_or_insert_default() += rate;
            }
        }
    }

    fn roots(&self) -> Vec<Branch<'a>> {
        if self.order.is_flat() {
            return (0..self.report.rows.len()).map(Branch::Run).collect();
        }
        let mut sessions = HashMap::<&str, Vec<usize>>::default();
        for (index, row) in self.report.runs().iter().enumerate() {
            if row.parent.is_none() && self.report.session_of(index).is_none() {
                sessions.entry(&row.run.requester).or_default().push(index);
            }
        }
        sessions
            .into_iter()
            .map(|(key, rows)| Branch::OutsideParent(key, rows))
            .chain(self.report.sessions().map(Branch::Run))
            .collect()
    }

    fn add(&mut self, pending: PendingNode<'a>) {
        let report = self.report;
        let index = self.nodes.len();
        let row = pending.branch.rows()[0];
        let total = self.total_of(&pending.branch);
        if self.order.is_flat() {
            self.measures
                .push(self.order.key(&self.sort_facts(&pending)).1);
        }
        let mut node = OutlineNode {
            kind: NodeKind::Run,
            row,
            parent: pending.parent.unwrap_or(index),
            end: index + 1,
            depth: pending
                .parent
                .map_or(0, |parent| self.nodes[parent].depth + 1),
            verdict: Verdict::Ok,
            urgency: Urgency::Healthy,
            worst: pending.summary.worst(),
            total: (total != report.own_total(row)).then(|| total.into()),
            last_active_at: pending.summary.last_active_at,
            rate: None,
            is_recent: pending.summary.is_recent(report.at, DAY),
            pending: report.rows[row].pending_descendants,
            inbox: None,
            has_open_runs: false,
            runs_below: 0,
            hidden_by_default: pending.hidden_by_default,
            states: States::default(),
        };
        let children = match pending.branch {
            Branch::OutsideParent(_, rows) => {
                let children = rows.iter().map(|&child| &report.rows[child]);
                node.kind = NodeKind::OutsideParent;
                node.pending = children
                    .map(|child| child.pending_descendants + u32::from(child.pending))
                    .sum();
                self.in_groups(rows)
            }
            Branch::Group(name, rows) => {
                let parent = &*report.run(row).requester;
                let group = self.groups.get(&(parent, name));
                node.kind = NodeKind::Group(Box::new(GroupSummary {
                    node_id: format!("{parent}\0{name}").into(),
                    name: name.into(),
                    progress: group.map(|group| group.progress).unwrap_or_default(),
                    estimated_end: group.and_then(|group| groups::estimated_end(report, group)),
                }));
                rows.into_iter().map(Branch::Run).collect()
            }
            Branch::Run(row) => {
                if report.run(row).is_session() {
                    node.kind = NodeKind::Session;
                }
                node.states = States::of(report, row);
                node.verdict = report.rows[row].verdict;
                node.urgency = Urgency::of(&report.rows[row]);
                node.rate = self.rates.get(&row).copied().map(Box::new);
                if self.order.is_flat() {
                    Vec::new()
                } else {
                    self.in_groups(report.children(row))
                }
            }
        };
        let session = match node.kind {
            NodeKind::Session => Some(&report.run(row).session),
            NodeKind::OutsideParent => Some(&report.run(row).requester),
            NodeKind::Group(_) | NodeKind::Run => None,
        };
        let is_owed = |branch: &Branch| branch.rows().iter().any(|&row| report.is_owed(row));
        let may_wait = self.order.is_flat()
            || !report.context().inputs.is_empty()
            || children.iter().any(is_owed);
        let session = session.filter(|_| may_wait);
        node.inbox = session.map(|session| Box::new(cells::session_inbox(report, session)));
        self.nodes.push(node);
        if !children.is_empty() {
            self.push_siblings(children, Some(index));
        }
    }

    /// Puts the members of each group together. Every other run is a branch of its own.
    fn in_groups(&self, rows: impl IntoIterator<Item = usize>) -> Vec<Branch<'a>> {
        let mut branches = Vec::new();
        let mut groups = BTreeMap::<&str, Vec<usize>>::new();
        for row in rows {
            match self.report.run(row).group() {
                Some(name) => groups.entry(name).or_default().push(row),
                None => branches.push(Branch::Run(row)),
            }
        }
        // A heading for one run would only take room.
        groups.retain(|_, rows| {
            if let [only] = rows[..] {
                branches.push(Branch::Run(only));
            }
            rows.len() > 1
        });
        branches.extend(
            groups
                .into_iter()
                .map(|(name, rows)| Branch::Group(name, rows)),
        );
        branches
    }

    /// Sorts the branches, and pushes them so that the first one is popped first.
    fn push_siblings(&mut self, branches: Vec<Branch<'a>>, parent: Option<usize>) {
        let mut siblings: Vec<_> = branches
            .into_iter()
            .map(|branch| PendingNode {
                summary: self.summaries.of_rows(branch.rows()),
                branch,
                parent,
                hidden_by_default: false,
            })
            .collect();
        siblings.sort_by_cached_key(|sibling| self.order.key(&self.sort_facts(sibling)));
        if self.order.is_flat() {
            for sibling in &mut siblings {
                sibling.hidden_by_default = !sibling.summary.is_recent(self.report.at, DAY);
            }
        } else {
            self.hide_settled(&mut siblings, parent);
        }
        self.stack.extend(siblings.into_iter().rev());
    }

    fn total_of(&self, branch: &Branch) -> UsageTotal {
        match *branch {
            Branch::Run(row) if self.order.is_flat() => self.report.own_total(row),
            _ => self.totals.siblings(branch.rows()),
        }
    }

    fn sort_facts(&self, sibling: &PendingNode<'a>) -> SortFacts<'a> {
        let report = self.report;
        let row = sibling.branch.rows()[0];
        SortFacts {
            row,
            summary: sibling.summary,
            spent: Spent::of(self.total_of(&sibling.branch).usage),
            rate: self.rates.get(&row).copied().unwrap_or_default(),
            duration: report.rows[row]
                .duration(report.at)
                .filter(|_| !report.run(row).is_idle())
                .unwrap_or(0),
            is_idle: report.run(row).is_idle()
                && report.children(row).all(|child| report.rows[child].settled),
            created_at: self.created_at(&sibling.branch),
            name: match sibling.branch {
                Branch::OutsideParent(name, _) | Branch::Group(name, _) => name,
                Branch::Run(row) => report.run(row).name(),
            },
        }
    }

    /// Hides the settled siblings, except recent sessions, recent failures, and a few that ran beside the open ones.
    fn hide_settled(&self, siblings: &mut [PendingNode], parent: Option<usize>) {
        let open_since = parent.and_then(|parent| self.open_since(siblings, &self.nodes[parent]));
        let mut failed_room = if parent.is_some() {
            MAX_FAILED_SIBLINGS
        } else {
            usize::MAX
        };
        let mut settled_room = MAX_SETTLED_SIBLINGS;
        for sibling in siblings
            .iter_mut()
            .filter(|sibling| !sibling.summary.is_open())
        {
            let ended_at = sibling.summary.last_active_at;
            let ran_beside = open_since.is_some_and(|since| ended_at >= Some(since - MINUTE));
            let is_session = self.report.run(sibling.branch.rows()[0]).is_session();
            if is_session && sibling.summary.is_recent(self.report.at, SHOW_SESSION_FOR) {
                continue;
            }
            if sibling.summary.has_recent_failure && failed_room > 0 {
                failed_room -= 1;
            } else if ran_beside && settled_room > 0 {
                settled_room -= 1;
            } else {
                sibling.hidden_by_default = true;
            }
        }
    }

    /// When the oldest open run among the siblings and their parent was created.
    fn open_since(&self, siblings: &[PendingNode], parent: &OutlineNode) -> Option<Millis> {
        let rows = siblings.iter().flat_map(|sibling| sibling.branch.rows());
        let family = rows.chain(parent.is_run().then_some(&parent.row));
        let open = family.filter(|&&row| self.summaries.of_rows(&[row]).is_open());
        open.map(|&row| self.report.run(row).created_at).min()
    }

    fn created_at(&self, branch: &Branch) -> Millis {
        let times = branch
            .rows()
            .iter()
            .map(|&row| self.report.run(row).created_at);
        times.min().unwrap_or(0)
    }
}

fn has_same_ids(report: &Report, before: &Report) -> bool {
    let mut rows = 0..report.rows.len();
    rows.len() == before.rows.len() && rows.all(|row| report.index_in(before, row) == Some(row))
}

fn inboxes(report: &Report) -> Vec<(Id, Inbox)> {
    let waiting = |index: &usize| {
        let row = &report.rows[*index];
        !row.settled && (row.parent.is_none() || row.wake.is_some() || report.is_owed(*index))
    };
    let requesters = (0..report.runs().len())
        .filter(waiting)
        .map(|index| &report.run(index).requester);
    let sessions: BTreeSet<_> = requesters
        .chain(report.context().inputs.iter().map(|input| &input.session))
        .collect();
    let mut inboxes: Vec<_> = sessions
        .into_iter()
        .map(|session| (session.clone(), Inbox::of(report, session)))
        .collect();
    inboxes.sort_by_cached_key(|(_, inbox)| {
        let senders = inbox
            .items
            .iter()
            .map(|item| item.from.as_ref().and_then(|from| report.index_of(from)));
        Reverse(
            senders
                .map(|row| row.map_or(Verdict::Ok, |row| report.rows[row].verdict))
                .max(),
        )
    });
    inboxes
}

fn new_trouble(report: &Report, before: &Report) -> Vec<usize> {
    let mut new = Vec::new();
    for (number, finding) in report.findings.iter().enumerate() {
        let urgency = Urgency::of(&report.rows[finding.index]);
        let earlier = before.index_of(&finding.id);
        let earlier = earlier.map(|row| Urgency::of(&before.rows[row]));
        if urgency >= Urgency::Stranded && earlier != Some(urgency) {
            new.push(number);
        }
    }
    new
}
