//! What went wrong in the last turn of a run or a session that has stopped.

use serde::{Deserialize, Serialize};

use crate::model::Id;
use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastTurn {
    pub incomplete: Option<Incomplete>,
    pub refused_spawns: Option<RefusedSpawns>,
    /// The id and the time of each spawn in the background that no later message names.
    pub unheard_spawns: Vec<(Id, Millis)>,
    /// The run has ended its turn with words that tell of a server.
    #[serde(default)]
    pub has_left_server: bool,
    pub cut_off_call: Option<CutOffCall>,
    /// The time and the error of a session's last model call, if that failed.
    pub model_failure: Option<(Millis, Box<str>)>,
    /// The source takes this out, and sets `repeats` from it.
    #[serde(skip)]
    pub answer: Option<AnswerDigest>,
    /// Only the last run of such a series has this.
    pub repeats: Option<RepeatedWork>,
    /// The error of its last call, not counting spawns. The source takes this out, and sets
    /// `handed_down` from it.
    #[serde(skip)]
    pub last_call_error: Option<Box<str>>,
    /// Only the first run of such a line has this.
    pub handed_down: Option<HandedDown>,
}

/// A run, its child, that child's child and so on have each stopped at the same error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandedDown {
    pub count: u32,
    /// The error is not yet safe for a terminal.
    pub error: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AnswerDigest {
    pub hash: u64,
    pub bytes: usize,
}

/// One parent has spawned the same work again and again, and got the same answer each time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepeatedWork {
    pub count: u32,
    pub since: Millis,
}

/// The call that a run was in when it was cut off. Its text is not yet safe for a terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CutOffCall {
    pub tool: Box<str>,
    /// The call's main argument.
    pub detail: Option<Box<str>>,
}

/// Why a run has no whole answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Incomplete {
    NoAnswer,
    /// The model said nothing, and the runtime stored words of its own as the result.
    MadeUp,
    TokenLimit,
    /// The run ended between a tool call and the model's next reply.
    InWork,
    /// The model answered, went on, and then did not repeat the answer.
    Replaced,
    /// The last words only say that the work goes on, or what the model will do next.
    Announcement,
    /// The last words only say that the model waits for other work.
    Waiting,
    /// The last words expect the result of a command that still ran in the background.
    LeftCommand,
    /// The last words only point to an earlier message.
    PointsBack,
    /// The model made no call, and wrote what looks like a prompt.
    PromptAsAnswer,
    /// The model only read, and then said no more than that it is done.
    OnlyDone,
    /// The model made no call, and only said that it is ready for a task.
    NoTask,
    /// The model answered, and the runtime has kept an empty result.
    NotKept,
    /// The last words are a tool call, which never ran.
    CallAsText,
    /// Every call failed, the last one with this error. It is not yet safe for a terminal.
    NoCallWorked(Box<str>),
}

/// The last spawns, which all failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedSpawns {
    pub count: u32,
    /// The start of the last one's error. It is not yet safe for a terminal.
    pub error: Box<str>,
    pub at: Millis,
    /// The turn then ended so that it could wait for children.
    pub has_yielded: bool,
}
