//! Every source's lines in one list for each view, with cursors that follow ids.

use std::cmp::Reverse;
use std::sync::Arc;

use super::feed::{Anchor, Feed, Item, Lens, Line};
use super::list::List;
use super::outline::{Node, Outline};
use crate::model::{Counts, Report, Verdict};

pub struct Board {
    pub feeds: Vec<Feed>,
    pub lens: Lens,
    /// The tree and the waterfall share their lines and their cursor.
    pub tree: List<Line>,
    pub mail: List<Line>,
    pub sources: List<Line>,
}

/// Where a cursor is: a source, and something in it.
type Spot = Option<(usize, Anchor)>;

impl Board {
    pub fn new(feeds: Vec<Feed>) -> Self {
        let (tree, mail, sources) = Default::default();
        let mut board = Self {
            feeds,
            lens: Lens::default(),
            tree,
            mail,
            sources,
        };
        board.sources.lines = (0..board.feeds.len())
            .map(|source| board.heading(source))
            .collect();
        board.change(0..0, false, |_| {});
        board
    }

    pub fn is_fleet(&self) -> bool {
        self.feeds.len() > 1
    }

    pub fn counts(&self) -> Counts {
        let all = self
            .feeds
            .iter()
            .filter_map(Feed::report)
            .map(|report| report.counts);
        all.fold(Counts::default(), |sum, one| Counts {
            runs: sum.runs + one.runs,
            running: sum.running + one.running,
            queued: sum.queued + one.queued,
            yielded: sum.yielded + one.yielded,
            owed: sum.owed + one.owed,
            suspect: sum.suspect + one.suspect,
            stranded: sum.stranded + one.stranded,
        })
    }

    pub fn marked(&self) -> usize {
        self.feeds.iter().map(|feed| feed.marks.len()).sum()
    }

    pub fn node(&self, line: &Line) -> Option<(&Outline, &Node)> {
        let outline = self.feeds[line.source].outline.as_deref()?;
        match line.item {
            Item::Node(node) => Some((outline, &outline.nodes[node])),
            _ => None,
        }
    }

    pub fn run(&self, line: &Line) -> Option<(&Report, usize)> {
        let feed = &self.feeds[line.source];
        feed.report().zip(feed.row(line.item))
    }

    /// Shows a source's new outline, and hands back the old one.
    pub fn accept(&mut self, source: usize, outline: Arc<Outline>) -> Option<Arc<Outline>> {
        let old = self.feeds[source].outline.clone();
        self.change(source..source + 1, true, |board| {
            let feed = &mut board.feeds[source];
            feed.marks
                .retain(|id| outline.report.index_of(id).is_some());
            feed.folded.retain(|id| outline.node(id).is_some());
            feed.outline = Some(outline);
        });
        old
    }

    /// Puts the sources in order again, after one became stale or fresh.
    pub fn reorder(&mut self) {
        self.change(0..0, true, |_| {});
    }

    /// Changes which runs are shown. A cursor whose run goes moves to the first one that matches.
    pub fn refocus(&mut self, adjust: impl FnOnce(&mut Lens)) {
        let kept = self.change(0..self.feeds.len(), false, |board| {
            adjust(&mut board.lens);
            for feed in board.feeds.iter_mut().filter(|_| board.lens.narrows()) {
                feed.folded.clear();
                feed.collapsed = false;
            }
        });
        let matches = |line: &Line| {
            self.node(line).is_some_and(|(outline, node)| {
                !node.is_session() && self.lens.admits(outline, node)
            })
        };
        if !kept || (self.lens.narrows() && !self.tree.selected().is_some_and(matches)) {
            let near = if self.lens.narrows() {
                0
            } else {
                self.tree.cursor
            };
            self.tree.cursor = self.tree.lines.iter().position(matches).unwrap_or(near);
        }
    }

    /// Makes a change and relists `sources`. Returns whether the tree's cursor kept its line.
    fn change(
        &mut self,
        sources: std::ops::Range<usize>,
        pin: bool,
        make: impl FnOnce(&mut Self),
    ) -> bool {
        let spot = |list: &List<Line>| -> Spot {
            list.selected()
                .map(|line| (line.source, self.feeds[line.source].anchor(line.item)))
        };
        let spots = [spot(&self.tree), spot(&self.mail)];
        make(self);
        let [in_tree, in_mail] = spots
            .map(|spot| spot.map(|(source, anchor)| (source, self.feeds[source].item(&anchor))));
        for source in sources {
            let pinned = in_tree
                .filter(|(selected, _)| pin && *selected == source)
                .and_then(|(_, item)| item);
            self.feeds[source].relist(source, &self.lens, pinned);
        }
        let (tree, mail) = (
            self.gather(|feed| &feed.tree),
            self.gather(|feed| &feed.mail),
        );
        let is = |spot, line: &Line| spot == Some((line.source, Some(line.item)));
        self.tree.replace(tree, |line| is(in_tree, line));
        self.mail.replace(mail, |line| is(in_mail, line));
        self.tree.selected().is_some_and(|line| is(in_tree, line))
    }

    fn heading(&self, source: usize) -> Line {
        Line {
            source,
            item: Item::Source,
            rails: 0,
            folded: self.feeds[source].collapsed,
        }
    }

    fn gather(&self, lines_of: fn(&Feed) -> &Vec<Line>) -> Vec<Line> {
        let mut order: Vec<_> = self.feeds.iter().enumerate().collect();
        order.sort_by_key(|(_, feed)| Reverse(feed.rank()));
        let mut lines = Vec::new();
        for (source, feed) in order {
            let own = lines_of(feed).as_slice();
            // In a fleet, a source's heading already says how many runs it has.
            let own = match own.split_last() {
                Some((
                    Line {
                        item: Item::History,
                        ..
                    },
                    rest,
                )) if self.is_fleet() => rest,
                _ => own,
            };
            if self.is_fleet()
                && (!self.lens.narrows() || !own.is_empty() || feed.trouble.is_some())
            {
                lines.push(self.heading(source));
            }
            if !feed.collapsed {
                lines.extend_from_slice(own);
            }
        }
        lines
    }

    /// Puts the cursor on the cause of the gravest finding, or else on the first run.
    pub fn select_gravest(&mut self) {
        let runs = self
            .tree
            .lines
            .iter()
            .enumerate()
            .filter_map(|(at, line)| Some((at, self.run(line)?)));
        let gravity = |(_, (report, row)): &(usize, (&Report, usize))| {
            Reverse(
                report
                    .finding_of(*row)
                    .filter(|finding| finding.index == *row)
                    .map(|finding| finding.verdict),
            )
        };
        self.tree.cursor = runs.min_by_key(gravity).map_or(0, |(at, _)| at);
    }

    /// Moves to the next stranded run, or suspect one if none is stranded, opening folds on the way.
    pub fn select_stranded(&mut self, forward: bool) -> bool {
        let wanted = if self.counts().stranded > 0 {
            Verdict::Stranded
        } else {
            Verdict::Suspect
        };
        if self
            .feeds
            .iter()
            .any(|feed| feed.collapsed || !feed.folded.is_empty())
        {
            self.change(0..self.feeds.len(), true, |board| {
                for feed in &mut board.feeds {
                    let Some(outline) = &feed.outline else {
                        continue;
                    };
                    feed.collapsed &= outline.rank < wanted;
                    feed.folded.retain(|id| {
                        outline
                            .node(id)
                            .is_some_and(|node| outline.nodes[node].worst < wanted)
                    });
                }
            });
        }
        let (at, all) = (self.tree.cursor, self.tree.lines.len());
        let mut onward = (1..=all).map(|steps| if forward { at + steps } else { at + all - steps } % all);
        let found = onward.find(|&line| {
            self.node(&self.tree.lines[line])
                .is_some_and(|(_, node)| node.verdict == wanted)
        });
        self.tree.cursor = found.unwrap_or(at);
        found.is_some()
    }

    /// Folds or unfolds the tree at the cursor. Folding what cannot be folded goes to its parent.
    pub fn fold(&mut self, shut: bool) {
        let Some(line) = self.tree.selected().copied() else {
            return;
        };
        let (source, feed) = (line.source, &self.feeds[line.source]);
        match (feed.anchor(line.item), self.node(&line)) {
            (Anchor::Node(id), Some((_, node))) => {
                let below = self
                    .tree
                    .lines
                    .get(self.tree.cursor + 1)
                    .and_then(|next| self.node(next));
                if shut && below.is_none_or(|(_, next)| next.depth <= node.depth) {
                    let parent = if node.is_session() {
                        Item::Source
                    } else {
                        Item::Node(node.parent)
                    };
                    self.tree
                        .select(|other| other.source == source && other.item == parent);
                    return;
                }
                self.change(source..source + 1, true, |board| {
                    let folded = &mut board.feeds[source].folded;
                    _ = if shut {
                        folded.insert(id)
                    } else {
                        folded.remove(&id)
                    };
                });
            }
            (Anchor::Fixed(Item::Source), _) => {
                _ = self.change(0..0, true, |board| board.feeds[source].collapsed = shut)
            }
            _ if shut => {}
            _ => self.refocus(|lens| lens.history = true),
        }
    }

    /// Marks a run, or every run that is shown under a session; again, it unmarks them.
    pub fn mark(&mut self, line: Line) {
        let feed = &mut self.feeds[line.source];
        let Some(outline) = &feed.outline else { return };
        let rows: Vec<_> = match (feed.row(line.item), line.item) {
            (None, Item::Node(session)) => {
                let below = outline.nodes[session + 1..outline.nodes[session].end].iter();
                below
                    .filter(|node| self.lens.admits(outline, node))
                    .map(|node| node.row)
                    .collect()
            }
            (row, _) => row.into_iter().collect(),
        };
        let ids = rows.iter().map(|&row| &outline.report.run(row).id);
        if ids.clone().all(|id| feed.marks.contains(id)) {
            ids.for_each(|id| _ = feed.marks.remove(id));
        } else {
            feed.marks.extend(ids.cloned());
        }
    }

    /// Marks every run that matches or, with no filter, every stranded run.
    pub fn mark_all(&mut self) {
        self.unmark();
        let lens = &self.lens;
        for feed in self
            .feeds
            .iter_mut()
            .filter(|feed| lens.filter.admits_source(&feed.name))
        {
            let Some(outline) = &feed.outline else {
                continue;
            };
            let wanted = |node: &&Node| {
                if lens.narrows() {
                    lens.admits(outline, node)
                } else {
                    node.verdict == Verdict::Stranded
                }
            };
            feed.marks.extend(
                outline
                    .nodes
                    .iter()
                    .filter(wanted)
                    .map(|node| outline.report.run(node.row).id.clone()),
            );
        }
    }

    pub fn unmark(&mut self) {
        self.feeds.iter_mut().for_each(|feed| feed.marks.clear());
    }
}
