//! One source on the screen: its latest outline, the operator's folds and marks, and its lines.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::outline::{Node, Outline};
use crate::model::inbox::ItemKind;
use crate::model::{Id, Report, Verdict};
use crate::monitor::Trouble;
use crate::present::filter::Filter;
use crate::source::Address;

/// Which runs the operator wants to see.
#[derive(Debug, Default)]
pub struct Lens {
    pub filter: Filter,
    pub stranded_only: bool,
    pub history: bool,
}

impl Lens {
    pub fn narrows(&self) -> bool {
        self.stranded_only || !self.filter.is_empty()
    }

    /// A filter searches history too.
    pub fn admits(&self, outline: &Outline, node: &Node) -> bool {
        if !self.narrows() {
            return self.history || !node.history;
        }
        !node.is_session()
            && (!self.stranded_only || node.verdict == Verdict::Stranded)
            && self.filter.admits(outline.words(node), node.states)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Source,
    Node(usize),
    /// Stands for the settled runs that are folded away.
    History,
    Inbox(usize),
    /// An inbox, and an item in it.
    Letter(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub source: usize,
    pub item: Item,
    /// Bit `n` is set where its ancestor at depth `n`, or itself, has a sibling further down.
    pub rails: u32,
    pub folded: bool,
}

/// Names an item in a way that outlasts a report.
#[derive(Clone, Debug, PartialEq)]
pub enum Anchor {
    Fixed(Item),
    Node(Id),
    Inbox(Id),
    Letter(Id, Option<Id>, ItemKind),
}

/// What the gateway said that it holds in memory for a session; `None` where no call shows it.
pub type Memory = Result<Option<Vec<String>>, String>;

pub struct Feed {
    pub address: Address,
    pub name: String,
    pub trouble: Option<Trouble>,
    pub outline: Option<Arc<Outline>>,
    /// A report that has not been outlined yet.
    pub waiting: Option<Arc<Report>>,
    pub outlining: bool,
    /// A run's text is being read.
    pub reading: bool,
    pub collapsed: bool,
    pub folded: HashSet<Id>,
    pub marks: HashSet<Id>,
    pub memory: HashMap<Id, (crate::support::clock::Millis, Memory)>,
    pub tree: Vec<Line>,
    pub mail: Vec<Line>,
    /// How many runs the lens admits.
    pub admitted: usize,
}

impl Feed {
    pub fn new(address: Address) -> Self {
        Self {
            name: address.short(),
            address,
            trouble: None,
            outline: None,
            waiting: None,
            outlining: false,
            reading: false,
            collapsed: false,
            folded: HashSet::default(),
            marks: HashSet::default(),
            memory: HashMap::default(),
            tree: Vec::new(),
            mail: Vec::new(),
            admitted: 0,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.outline.as_ref().map(|outline| &*outline.report)
    }

    /// A source that cannot be read stands among the suspects.
    pub fn rank(&self) -> Verdict {
        let floor = if self.trouble.is_some() {
            Verdict::Suspect
        } else {
            Verdict::Ok
        };
        self.outline
            .as_ref()
            .map_or(floor, |outline| outline.rank.max(floor))
    }

    pub fn anchor(&self, item: Item) -> Anchor {
        match (item, self.outline.as_deref()) {
            (Item::Node(node), Some(outline)) => Anchor::Node(outline.id(node).clone()),
            (Item::Inbox(inbox), Some(outline)) => Anchor::Inbox(outline.inboxes[inbox].0.clone()),
            (Item::Letter(inbox, letter), Some(outline)) => {
                let (session, inbox) = &outline.inboxes[inbox];
                Anchor::Letter(
                    session.clone(),
                    inbox.items[letter].from.clone(),
                    inbox.items[letter].kind,
                )
            }
            _ => Anchor::Fixed(item),
        }
    }

    pub fn item(&self, anchor: &Anchor) -> Option<Item> {
        let outline = self.outline.as_deref();
        match anchor {
            Anchor::Fixed(item) => Some(*item),
            Anchor::Node(id) => outline?.node(id).map(Item::Node),
            Anchor::Inbox(session) => outline?.inbox(session).map(Item::Inbox),
            Anchor::Letter(session, from, kind) => {
                let inbox = outline?.inbox(session)?;
                let items = &outline?.inboxes[inbox].1.items;
                let letter = items
                    .iter()
                    .position(|item| item.from == *from && item.kind == *kind);
                // Not the next letter: a remedy's key must never land on another run.
                Some(letter.map_or(Item::Inbox(inbox), |letter| Item::Letter(inbox, letter)))
            }
        }
    }

    /// The row of the run that an item is, or comes from.
    pub fn row(&self, item: Item) -> Option<usize> {
        let outline = self.outline.as_deref()?;
        match item {
            Item::Node(node) => Some(&outline.nodes[node])
                .filter(|node| !node.is_session())
                .map(|node| node.row),
            Item::Letter(inbox, letter) => outline
                .report
                .index_of(outline.inboxes[inbox].1.items[letter].from.as_ref()?),
            _ => None,
        }
    }

    /// The session whose inbox an item is about.
    pub fn session(&self, item: Item) -> Option<&Id> {
        let outline = self.outline.as_deref()?;
        match item {
            Item::Node(node) => Some(&outline.report.run(outline.nodes[node].row).requester),
            Item::Inbox(inbox) | Item::Letter(inbox, _) => Some(&outline.inboxes[inbox].0),
            Item::Source | Item::History => None,
        }
    }

    /// Works out its lines anew. The `pinned` node stays, whatever the lens says of it.
    pub fn relist(&mut self, source: usize, lens: &Lens, pinned: Option<Item>) {
        (self.tree, self.mail, self.admitted) = (Vec::new(), Vec::new(), 0);
        let Some(outline) = self
            .outline
            .clone()
            .filter(|_| lens.filter.admits_source(&self.name))
        else {
            return;
        };
        let line = |item| Line {
            source,
            item,
            rails: 0,
            folded: false,
        };
        let places = self.place(&outline, lens, pinned);
        let (mut index, mut rails) = (0, 0);
        while let Some((node, place)) = outline.nodes.get(index).zip(places.get(index)) {
            if place.shown {
                let bit = 1_u32.checked_shl(node.depth).unwrap_or(0);
                rails = if place.last {
                    rails & !bit
                } else {
                    rails | bit
                };
                self.tree.push(Line {
                    rails,
                    folded: place.folded,
                    ..line(Item::Node(index))
                });
            }
            index = if place.shown && !place.folded {
                index + 1
            } else {
                node.end
            };
        }
        if !lens.narrows() && self.admitted < outline.report.rows.len() {
            self.tree.push(line(Item::History));
        }
        for (number, (_, inbox)) in outline.inboxes.iter().enumerate() {
            let admitted = |letter: &usize| {
                let node = inbox.items[*letter]
                    .from
                    .as_ref()
                    .and_then(|from| outline.node(from));
                !lens.narrows() || node.is_some_and(|node| places[node].shown)
            };
            let letters: Vec<_> = (0..inbox.items.len()).filter(admitted).collect();
            if !lens.narrows() || !letters.is_empty() {
                self.mail.push(line(Item::Inbox(number)));
            }
            for &letter in &letters {
                let rails = u32::from(Some(&letter) != letters.last()) << 1;
                self.mail.push(Line {
                    rails,
                    ..line(Item::Letter(number, letter))
                });
            }
        }
    }

    /// A node is shown if the lens admits it or anything under it.
    fn place(&mut self, outline: &Outline, lens: &Lens, pinned: Option<Item>) -> Vec<Place> {
        let mut places = vec![Place::default(); outline.nodes.len()];
        for (index, node) in outline.nodes.iter().enumerate().rev() {
            let admitted = lens.admits(outline, node);
            self.admitted += usize::from(admitted && !node.is_session());
            if admitted || places[index].has_children || pinned == Some(Item::Node(index)) {
                places[index].shown = true;
                if !node.is_session() {
                    places[index].last =
                        !std::mem::replace(&mut places[node.parent].has_children, true);
                }
            }
        }
        for node in self.folded.iter().filter_map(|id| outline.node(id)) {
            places[node].folded = places[node].has_children;
        }
        places
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    shown: bool,
    has_children: bool,
    last: bool,
    folded: bool,
}
