//! The table of everything that the operator can do. The keys, the footer, the help and read-only
//! mode are all derived from it.

use crate::model::plan::Action as Remedy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyAction {
    Move(Motion),
    Collapse,
    Expand,
    NextStranded,
    PreviousStranded,
    Open,
    OpenLog,
    OpenFeed,
    Back,
    Show(Tab),
    NextTab,
    PreviousTab,
    Filter,
    StrandedOnly,
    ShowSettled,
    Sort,
    Top,
    Zoom,
    HidePane,
    GrowPane,
    ClearNotices,
    Freeze,
    Mark,
    MarkAll,
    Copy,
    CopyCommand,
    CopyResume,
    JumpToPane,
    FetchMemory,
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
    GiveReason,
    Stage,
    ShowCalls,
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
    /// Returns the position after this motion from `at`, within `0..=last`.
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
    History,
    Report,
}

impl Tab {
    pub const ALL: [Self; 7] = [
        Self::Runs,
        Self::Inbox,
        Self::Waterfall,
        Self::Journal,
        Self::Sources,
        Self::History,
        Self::Report,
    ];

    pub fn shows_tree(self) -> bool {
        matches!(self, Self::Runs | Self::Waterfall)
    }

    pub fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }
}

/// Where a key applies. One key may mean one thing in the lists and another in a dialog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyScope {
    Lists,
    Dialog,
    Both,
}

impl KeyScope {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::Both || other == Self::Both
    }
}

pub struct ActionSpec {
    pub action: KeyAction,
    /// The action's name under `[screen.keys]` in the config.
    pub name: &'static str,
    /// The default keys, separated by spaces.
    pub keys: &'static str,
    pub scope: KeyScope,
    pub help: &'static str,
    /// The action was added after the first release. A config may already use its default keys
    /// for something else, and then it gives them up.
    pub gives_up_keys: bool,
}

pub struct ActionSection {
    pub title: &'static str,
    /// Whether read-only mode removes the section.
    pub writes: bool,
    pub actions: &'static [ActionSpec],
}

const fn spec(
    action: KeyAction,
    name: &'static str,
    keys: &'static str,
    scope: KeyScope,
    help: &'static str,
) -> ActionSpec {
    ActionSpec {
        action,
        name,
        keys,
        scope,
        help,
        gives_up_keys: false,
    }
}

impl ActionSpec {
    const fn added_later(self) -> Self {
        Self {
            gives_up_keys: true,
            ..self
        }
    }
}

use KeyAction as A;
use KeyScope::{Both, Dialog, Lists};

#[rustfmt::skip]
pub const SECTIONS: [ActionSection; 6] = [
    ActionSection { title: "Remedies", writes: true, actions: &[
        spec(A::Recommended,                "fix",           "r",            Both,   "apply the recommended remedy"),
        spec(A::Remedy(Remedy::Admit),      "admit",         "a",            Both,   "make its answer its result"),
        spec(A::Remedy(Remedy::Kill),       "kill",          "x",            Both,   "kill a run, group or session"),
        spec(A::Remedy(Remedy::Redeliver),  "redeliver",     "d",            Both,   "send its result again"),
        spec(A::Remedy(Remedy::Resume),     "resume",        "R",            Both,   "wake it, or tell its parent"),
        spec(A::Remedy(Remedy::Dismiss),    "dismiss",       "D",            Both,   "close a dead run or delivery"),
        spec(A::Remedy(Remedy::Retry),      "retry",         "t",            Both,   "run a failed run again").added_later(),
        spec(A::Remedy(Remedy::Send),       "send",          "M",            Lists,  "send a running run a message").added_later(),
        spec(A::Nudge,                      "nudge",         "p",            Both,   "tell parents of an admit"),
        spec(A::Mark,                       "mark",          "space",        Lists,  "mark for a bulk remedy"),
        spec(A::MarkAll,                    "mark-all",      "*",            Lists,  "mark all that match"),
        spec(A::Undo,                       "undo",          "u",            Lists,  "undo a journal entry"),
    ]},
    ActionSection { title: "In a dialog", writes: true, actions: &[
        spec(A::Confirm,                    "confirm",       "y",            Dialog, "carry out the plan"),
        spec(A::Cancel,                     "cancel",        "n",            Dialog, "leave everything as it is"),
        spec(A::EditAnswer,                 "edit",          "e",            Dialog, "edit the answer or message"),
        spec(A::NextAnswer,                 "next-answer",   "tab",          Dialog, "pick another answer"),
        spec(A::GiveReason,                 "reason",        "w",            Dialog, "say why, for the journal").added_later(),
        spec(A::ShowCalls,                  "calls",         "i",            Dialog, "show the calls and ids").added_later(),
        spec(A::Stage,                      "stage",         "s",            Dialog, "edit when the gateway stops"),
    ]},
    ActionSection { title: "Find", writes: false, actions: &[
        spec(A::NextStranded,               "next",          "n",            Lists,  "next run that needs you"),
        spec(A::PreviousStranded,           "previous",      "N",            Lists,  "previous run that needs you"),
        spec(A::Filter,                     "filter",        "/",            Lists,  "filter: word is:stranded !word"),
        spec(A::StrandedOnly,               "stranded",      "s",            Lists,  "show stranded runs only"),
        spec(A::ShowSettled,                "history",       ".",            Lists,  "show settled runs too"),
        spec(A::Sort,                       "sort",          "o",            Lists,  "change the order"),
        spec(A::Top,                        "top-list",      "T",            Lists,  "top by cost, rate, duration").added_later(),
        spec(A::Zoom,                       "zoom",          "Z",            Lists,  "show one swarm alone").added_later(),
        spec(A::Freeze,                     "freeze",        "f",            Lists,  "freeze, or stop following"),
    ]},
    ActionSection { title: "Move", writes: false, actions: &[
        spec(A::Move(Motion::Up),           "up",            "up k",         Both,   "up"),
        spec(A::Move(Motion::Down),         "down",          "down j",       Both,   "down"),
        spec(A::Move(Motion::PageUp),       "page-up",       "pgup ctrl-u",  Both,   "a page up"),
        spec(A::Move(Motion::PageDown),     "page-down",     "pgdn ctrl-d",  Both,   "a page down"),
        spec(A::Move(Motion::Top),          "top",           "home g",       Both,   "to the top"),
        spec(A::Move(Motion::Bottom),       "bottom",        "end G",        Both,   "to the bottom"),
        spec(A::Collapse,                   "fold",          "left h",       Both,   "fold, or go up a level"),
        spec(A::Expand,                     "unfold",        "right l",      Both,   "unfold"),
        spec(A::Open,                       "open",          "enter",        Both,   "open the detail"),
        spec(A::OpenLog,                    "log",           "L",            Lists,  "open the tool calls").added_later(),
        spec(A::Back,                       "back",          "esc",          Both,   "close, unmark, unfilter"),
    ]},
    ActionSection { title: "Views", writes: false, actions: &[
        spec(A::Show(Tab::Runs),            "runs",          "1",            Lists,  "the tree of runs"),
        spec(A::Show(Tab::Inbox),           "inbox",         "2 i",          Lists,  "undelivered results"),
        spec(A::Show(Tab::Waterfall),       "waterfall",     "3 w",          Lists,  "the runs over time"),
        spec(A::Show(Tab::Journal),         "journal",       "4 J",          Lists,  "what was done"),
        spec(A::Show(Tab::Sources),         "sources",       "5",            Lists,  "gateways and hosts"),
        spec(A::Show(Tab::History),         "incidents",     "6 H",          Lists,  "the week's incidents").added_later(),
        spec(A::Show(Tab::Report),          "report",        "7",            Lists,  "what the last days cost").added_later(),
        spec(A::OpenFeed,                   "feed",          "F",            Lists,  "the calls of all runs").added_later(),
        spec(A::HidePane,                   "hide-pane",     "v",            Lists,  "hide or show the pane").added_later(),
        spec(A::GrowPane,                   "zoom-pane",     "V",            Lists,  "zoom the pane, or back").added_later(),
        spec(A::NextTab,                    "next-view",     "tab",          Lists,  "next view"),
        spec(A::PreviousTab,                "previous-view", "shift-tab",    Lists,  "previous view"),
    ]},
    ActionSection { title: "More", writes: false, actions: &[
        spec(A::Copy,                       "copy",          "c",            Lists,  "copy the id, or open text"),
        spec(A::CopyCommand,                "copy-command",  "C",            Lists,  "copy the recovery command"),
        spec(A::CopyResume,                 "copy-resume",   "Y",            Lists,  "copy the resume command").added_later(),
        spec(A::JumpToPane,                 "tmux",          "W",            Lists,  "go to the session's tmux pane").added_later(),
        spec(A::FetchMemory,                "fetch",         "m",            Lists,  "ask what the gateway holds"),
        spec(A::Acknowledge,                "acknowledge",   "A",            Lists,  "acknowledge, or take it back"),
        spec(A::Snooze,                     "snooze",        "z",            Lists,  "snooze for an hour"),
        spec(A::ClearNotices,               "clear",         "X",            Lists,  "clear the line of a restart").added_later(),
        spec(A::Redraw,                     "redraw",        "ctrl-l",       Both,   "paint the screen again"),
        spec(A::Help,                       "help",          "?",            Lists,  "this help, and the legend"),
        spec(A::Quit,                       "quit",          "q",            Both,   "quit, or close what is open"),
    ]},
];
