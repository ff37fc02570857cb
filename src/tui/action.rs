//! The one table of what the operator can do. Keys, footer, help and read-only mode come from it.

use crate::model::plan::Action as Remedy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Move(Motion),
    Collapse,
    Expand,
    NextStranded,
    PreviousStranded,
    Open,
    Back,
    Show(Tab),
    NextTab,
    PreviousTab,
    Filter,
    StrandedOnly,
    History,
    Sort,
    Freeze,
    Mark,
    MarkAll,
    Copy,
    CopyCommand,
    Fetch,
    Acknowledge,
    Snooze,
    Recommended,
    Remedy(Remedy),
    Nudge,
    Undo,
    Confirm,
    Cancel,
    EditAnswer,
    NextAnswer,
    Stage,
    Redraw,
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// Where this leads from `at`, among the positions `0..=last`.
    pub fn apply(self, at: usize, last: usize, page: usize) -> usize {
        let at = at.min(last);
        match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => (at + 1).min(last),
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::PageDown => (at + page.max(1)).min(last),
            Self::Top => 0,
            Self::Bottom => last,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Runs,
    Inbox,
    Waterfall,
    Journal,
    Sources,
}

impl Tab {
    pub const ALL: [Self; 5] = [
        Self::Runs,
        Self::Inbox,
        Self::Waterfall,
        Self::Journal,
        Self::Sources,
    ];

    pub fn shows_tree(self) -> bool {
        matches!(self, Self::Runs | Self::Waterfall)
    }

    pub fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }
}

/// Where a key is heard. One key may mean one thing in the lists and another in a dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Lists,
    Dialog,
    Both,
}

impl Scope {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::Both || other == Self::Both
    }
}

pub struct Entry {
    pub action: Action,
    /// As spelled under `[screen.keys]`.
    pub name: &'static str,
    /// The default keys, separated by spaces.
    pub keys: &'static str,
    pub scope: Scope,
    pub help: &'static str,
}

pub struct Section {
    pub title: &'static str,
    /// Whether read-only mode removes the section.
    pub writes: bool,
    pub entries: &'static [Entry],
}

const fn entry(
    action: Action,
    name: &'static str,
    keys: &'static str,
    scope: Scope,
    help: &'static str,
) -> Entry {
    Entry {
        action,
        name,
        keys,
        scope,
        help,
    }
}

use Action as A;
use Scope::{Both, Dialog, Lists};

#[rustfmt::skip]
pub const SECTIONS: [Section; 6] = [
    Section { title: "Free a run", writes: true, entries: &[
        entry(A::Recommended,                "fix",           "r",            Both,   "the recommended remedy"),
        entry(A::Remedy(Remedy::Admit),      "admit",         "a",            Both,   "force-admit its answer"),
        entry(A::Remedy(Remedy::Kill),       "kill",          "x",            Both,   "kill it and its descendants"),
        entry(A::Remedy(Remedy::Redeliver),  "redeliver",     "d",            Both,   "send its result again"),
        entry(A::Remedy(Remedy::Resume),     "resume",        "R",            Both,   "wake it, or nudge its parent"),
        entry(A::Remedy(Remedy::Dismiss),    "dismiss",       "D",            Both,   "retire a dead run or wake"),
        entry(A::Nudge,                      "nudge",         "p",            Both,   "tell parents of an admit"),
        entry(A::Mark,                       "mark",          "space",        Lists,  "mark for a bulk remedy"),
        entry(A::MarkAll,                    "mark-all",      "*",            Lists,  "mark all that match"),
        entry(A::Undo,                       "undo",          "u",            Lists,  "undo a journal entry"),
    ]},
    Section { title: "In a dialog", writes: true, entries: &[
        entry(A::Confirm,                    "confirm",       "y",            Dialog, "carry out the plan"),
        entry(A::Cancel,                     "cancel",        "n",            Dialog, "leave everything as it is"),
        entry(A::EditAnswer,                 "edit",          "e",            Dialog, "edit the answer"),
        entry(A::NextAnswer,                 "next-answer",   "tab",          Dialog, "pick another answer"),
        entry(A::Stage,                      "stage",         "s",            Dialog, "stage it for the next stop"),
    ]},
    Section { title: "Find", writes: false, entries: &[
        entry(A::NextStranded,               "next",          "n",            Lists,  "next stranded run"),
        entry(A::PreviousStranded,           "previous",      "N",            Lists,  "previous stranded run"),
        entry(A::Filter,                     "filter",        "/",            Lists,  "filter: word is:stranded !word"),
        entry(A::StrandedOnly,               "stranded",      "s",            Lists,  "show stranded runs only"),
        entry(A::History,                    "history",       ".",            Lists,  "show settled history"),
        entry(A::Sort,                       "sort",          "o",            Lists,  "change the order"),
        entry(A::Freeze,                     "freeze",        "f",            Lists,  "freeze the screen"),
    ]},
    Section { title: "Move", writes: false, entries: &[
        entry(A::Move(Motion::Up),           "up",            "up k",         Both,   "up"),
        entry(A::Move(Motion::Down),         "down",          "down j",       Both,   "down"),
        entry(A::Move(Motion::PageUp),       "page-up",       "pgup ctrl-u",  Both,   "a page up"),
        entry(A::Move(Motion::PageDown),     "page-down",     "pgdn ctrl-d",  Both,   "a page down"),
        entry(A::Move(Motion::Top),          "top",           "home g",       Both,   "to the top"),
        entry(A::Move(Motion::Bottom),       "bottom",        "end G",        Both,   "to the bottom"),
        entry(A::Collapse,                   "fold",          "left h",       Both,   "fold, or go up a level"),
        entry(A::Expand,                     "unfold",        "right l",      Both,   "unfold"),
        entry(A::Open,                       "open",          "enter",        Both,   "open the detail"),
        entry(A::Back,                       "back",          "esc",          Both,   "close, unmark, unfilter"),
    ]},
    Section { title: "Views", writes: false, entries: &[
        entry(A::Show(Tab::Runs),            "runs",          "1",            Lists,  "the tree of runs"),
        entry(A::Show(Tab::Inbox),           "inbox",         "2 i",          Lists,  "all that is owed"),
        entry(A::Show(Tab::Waterfall),       "waterfall",     "3 w",          Lists,  "the runs over time"),
        entry(A::Show(Tab::Journal),         "journal",       "4 J",          Lists,  "what was done"),
        entry(A::Show(Tab::Sources),         "sources",       "5",            Lists,  "gateways and hosts"),
        entry(A::NextTab,                    "next-view",     "tab",          Lists,  "next view"),
        entry(A::PreviousTab,                "previous-view", "shift-tab",    Lists,  "previous view"),
    ]},
    Section { title: "More", writes: false, entries: &[
        entry(A::Copy,                       "copy",          "c",            Lists,  "copy the id, or open text"),
        entry(A::CopyCommand,                "copy-command",  "C",            Lists,  "copy the recovery command"),
        entry(A::Fetch,                      "fetch",         "m",            Lists,  "ask what the gateway holds"),
        entry(A::Acknowledge,                "acknowledge",   "A",            Lists,  "acknowledge, or take it back"),
        entry(A::Snooze,                     "snooze",        "z",            Lists,  "snooze for an hour"),
        entry(A::Redraw,                     "redraw",        "ctrl-l",       Both,   "paint the screen again"),
        entry(A::Help,                       "help",          "?",            Lists,  "this help"),
        entry(A::Quit,                       "quit",          "q",            Both,   "quit, or close what is open"),
    ]},
];
