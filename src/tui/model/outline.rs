//! One report, laid out as a sorted tree with its inboxes.
//!
//! All the work that grows with a store is done here, on a worker thread, so that a key only has
//! to pass over flat arrays. Nothing recurses.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::inbox::Inbox;
use crate::model::{Code, Id, Report, Verdict};
use crate::present::cells::{self, Cell};
use crate::present::filter::{self, States};
use crate::support::clock::{MINUTE, Millis};

/// How long a run that settles before the operator's eyes keeps its place.
const KEEP_SETTLED_FOR: Millis = 5 * MINUTE;
/// How many finished runs stay in view beside the open runs of their swarm.
const MAX_SETTLED_SIBLINGS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortOrder {
    #[default]
    Harm,
    Newest,
    Name,
}

impl SortOrder {
    pub fn next(self) -> Self {
        match self {
            Self::Harm => Self::Newest,
            Self::Newest => Self::Name,
            Self::Name => Self::Harm,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Harm => "stranded first",
            Self::Newest => "newest first",
            Self::Name => "by name",
        }
    }
}

type SortRank = (Verdict, Reverse<Option<Code>>);

/// What decides the place of a run, together with everything under it.
#[derive(Clone, Copy, Debug)]
struct SubtreeSummary {
    worst: Verdict,
    /// As `worst`, but it outlasts a remedy, so that a freed run does not leap away.
    rank: SortRank,
    /// When it was last seen unsettled, if that was lately.
    open_at: Option<Millis>,
    newest: Millis,
}

impl SubtreeSummary {
    fn with(self, other: Self) -> Self {
        Self {
            worst: self.worst.max(other.worst),
            rank: self.rank.max(other.rank),
            open_at: self.open_at.max(other.open_at),
            newest: self.newest.max(other.newest),
        }
    }
}

/// A run, or at depth 0 a session that requested runs. Its subtree is the nodes up to `end`.
#[derive(Debug)]
pub struct OutlineNode {
    /// For a session, the row of one of its runs.
    pub row: usize,
    pub parent: usize,
    pub end: usize,
    pub depth: u32,
    pub verdict: Verdict,
    /// The gravest verdict in its subtree.
    pub worst: Verdict,
    /// Settled, and of no interest until asked for.
    pub hidden_by_default: bool,
    pub states: States,
    words: Range<usize>,
}

impl OutlineNode {
    pub fn is_session(&self) -> bool {
        self.depth == 0
    }
}

#[derive(Debug)]
pub struct SessionSummary {
    pub node: usize,
    pub inbox: Cell,
    pub pending: u32,
}

#[derive(Debug)]
pub struct Outline {
    pub report: Arc<Report>,
    pub order: SortOrder,
    pub nodes: Vec<OutlineNode>,
    pub sessions: HashMap<Id, SessionSummary>,
    /// The inboxes that hold something, or whose owners wait for something; the gravest first.
    pub inboxes: Vec<(Id, Inbox)>,
    /// Its place among the sources.
    pub rank: Verdict,
    /// The findings that are stranded now and were not in the outline before.
    pub new_strands: Vec<usize>,
    node_of_row: Vec<usize>,
    words: String,
    open: Vec<(Id, SortRank, Millis)>,
}

impl Outline {
    pub fn build(report: Arc<Report>, order: SortOrder, previous: Option<&Self>) -> Self {
        let (summaries, open) = summaries(&report, previous);
        let mut outline = Self {
            order,
            nodes: Vec::with_capacity(report.rows.len() * 9 / 8),
            sessions: HashMap::default(),
            inboxes: inboxes(&report),
            rank: summaries
                .iter()
                .map(|summary| summary.rank.0)
                .max()
                .unwrap_or(Verdict::Ok),
            new_strands: previous.map_or(Vec::new(), |previous| {
                new_strands(&report, &previous.report)
            }),
            node_of_row: vec![0; report.rows.len()],
            words: String::new(),
            open,
            report: Arc::clone(&report),
        };
        let mut sessions = HashMap::<&Id, (SubtreeSummary, Vec<usize>)>::default();
        for (index, row) in report
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.parent.is_none())
        {
            let (summary, roots) = sessions
                .entry(&row.run.requester)
                .or_insert((summaries[index], Vec::new()));
            *summary = summary.with(summaries[index]);
            roots.push(index);
        }
        let mut sessions: Vec<_> = sessions.into_iter().collect();
        sessions
            .sort_unstable_by_key(|(session, (summary, _))| sort_key(order, *summary, 0, session));
        for (session, (summary, roots)) in sessions {
            outline.add_session(session, summary, roots, &summaries);
        }
        for index in (0..outline.nodes.len()).rev() {
            let OutlineNode { parent, end, .. } = outline.nodes[index];
            outline.nodes[parent].end = outline.nodes[parent].end.max(end);
        }
        outline
    }

    fn add_session(
        &mut self,
        session: &Id,
        summary: SubtreeSummary,
        roots: Vec<usize>,
        summaries: &[SubtreeSummary],
    ) {
        let report = Arc::clone(&self.report);
        let top = self.nodes.len();
        let rows = roots.iter().map(|&root| &report.rows[root]);
        let pending = rows
            .map(|row| row.pending_descendants + u32::from(row.pending))
            .sum();
        let inbox = cells::session_inbox(&report, session);
        self.sessions.insert(
            session.clone(),
            SessionSummary {
                node: top,
                inbox,
                pending,
            },
        );
        self.nodes.push(OutlineNode {
            row: roots[0],
            parent: top,
            end: top + 1,
            depth: 0,
            verdict: Verdict::Ok,
            worst: summary.worst,
            hidden_by_default: summary.open_at.is_none(),
            states: States::default(),
            words: 0..0,
        });
        let mut stack = Vec::new();
        self.queue_siblings(&mut stack, roots, top, summaries);
        while let Some((row, parent, hidden_by_default)) = stack.pop() {
            let node = self.nodes.len();
            let start = self.words.len();
            filter::write_words(&report, row, &mut self.words);
            self.node_of_row[row] = node;
            self.nodes.push(OutlineNode {
                row,
                parent,
                end: node + 1,
                depth: self.nodes[parent].depth + 1,
                verdict: report.rows[row].verdict,
                worst: summaries[row].worst,
                hidden_by_default,
                states: States::of(&report, row),
                words: start..self.words.len(),
            });
            self.queue_siblings(&mut stack, report.children(row).collect(), node, summaries);
        }
    }

    /// Stacks a node's children so that they come off in order, each with whether it is history.
    fn queue_siblings(
        &self,
        stack: &mut Vec<(usize, usize, bool)>,
        mut rows: Vec<usize>,
        parent: usize,
        summaries: &[SubtreeSummary],
    ) {
        let report = &*self.report;
        let above = &self.nodes[parent];
        rows.sort_by_cached_key(|&row| {
            let run = report.run(row);
            sort_key(self.order, summaries[row], run.created_at, run.name())
        });
        let is_open = |row: usize| summaries[row].open_at.is_some();
        let family = rows
            .iter()
            .copied()
            .chain((!above.is_session()).then_some(above.row));
        let began = family
            .filter(|&row| is_open(row))
            .map(|row| report.run(row).created_at)
            .min();
        let mut room = MAX_SETTLED_SIBLINGS;
        let start = stack.len();
        for row in rows {
            let same_swarm =
                began.is_some_and(|began| report.run(row).last_moment() >= began - MINUTE);
            let companion = room > 0 && same_swarm && !is_open(row);
            room -= usize::from(companion);
            stack.push((row, parent, !is_open(row) && !companion));
        }
        stack[start..].reverse();
    }

    /// The lower-cased text that a filter searches.
    pub fn words(&self, node: &OutlineNode) -> &str {
        &self.words[node.words.clone()]
    }

    /// How many runs are under a node.
    pub fn below(&self, node: &OutlineNode) -> usize {
        let own = if node.is_session() {
            node.parent
        } else {
            self.node_of_row[node.row]
        };
        node.end - own - 1
    }

    /// A run's stable id, or a session's key.
    pub fn id(&self, node: usize) -> &Id {
        let node = &self.nodes[node];
        let run = self.report.run(node.row);
        if node.is_session() {
            &run.requester
        } else {
            &run.id
        }
    }

    pub fn node(&self, id: &str) -> Option<usize> {
        let run = self.report.index_of(id).map(|row| self.node_of_row[row]);
        run.or_else(|| Some(self.sessions.get(id)?.node))
    }

    pub fn inbox(&self, session: &str) -> Option<usize> {
        self.inboxes
            .iter()
            .position(|(owner, _)| **owner == *session)
    }
}

fn sort_key(
    order: SortOrder,
    summary: SubtreeSummary,
    created_at: Millis,
    name: &str,
) -> (Option<Reverse<SortRank>>, bool, Millis, &str) {
    match (order, summary.open_at) {
        (SortOrder::Harm, Some(_)) => (Some(Reverse(summary.rank)), false, created_at, name),
        (SortOrder::Harm, None) => (Some(Reverse(summary.rank)), true, -summary.newest, name),
        (SortOrder::Newest, _) => (None, false, -summary.newest, name),
        (SortOrder::Name, _) => (None, false, 0, name),
    }
}

/// Each row's standing, and the runs whose own standing the next outline should remember.
fn summaries(
    report: &Report,
    previous: Option<&Outline>,
) -> (Vec<SubtreeSummary>, Vec<(Id, SortRank, Millis)>) {
    let own = report.rows.iter().map(|row| SubtreeSummary {
        worst: row.verdict,
        rank: (row.verdict, Reverse(row.code)),
        open_at: (!row.settled).then_some(report.at),
        newest: row.run.created_at,
    });
    let mut summaries: Vec<_> = own.collect();
    for (id, rank, open_at) in previous.iter().flat_map(|previous| &previous.open) {
        let Some(summary) = report.index_of(id).map(|row| &mut summaries[row]) else {
            continue;
        };
        if report.at - open_at < KEEP_SETTLED_FOR
            && (summary.open_at.is_none() || rank.0 > summary.worst)
        {
            summary.rank = *rank;
            summary.open_at = Some(*open_at);
        }
    }
    let remembered = |(row, summary): (&crate::model::Row, &SubtreeSummary)| {
        Some((row.run.id.clone(), summary.rank, summary.open_at?))
    };
    let open = report
        .rows
        .iter()
        .zip(&summaries)
        .filter_map(remembered)
        .collect();
    for &row in report.downward.iter().rev() {
        if let Some(parent) = report.rows[row].parent {
            summaries[parent] = summaries[parent].with(summaries[row]);
        }
    }
    (summaries, open)
}

fn inboxes(report: &Report) -> Vec<(Id, Inbox)> {
    let waiting = |index: &usize| {
        let row = &report.rows[*index];
        !row.settled && (row.parent.is_none() || row.run.wake.is_some() || report.is_owed(*index))
    };
    let requesters = (0..report.rows.len())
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

fn new_strands(report: &Report, before: &Report) -> Vec<usize> {
    let was_stranded = |id| {
        before
            .index_of(id)
            .is_some_and(|row| before.rows[row].verdict == Verdict::Stranded)
    };
    let findings = report.findings.iter().enumerate();
    let new = findings
        .filter(|(_, finding)| finding.verdict == Verdict::Stranded && !was_stranded(&finding.id));
    new.map(|(number, _)| number).collect()
}
