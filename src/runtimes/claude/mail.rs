//! What a parent's transcript shows about the ends of its children.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::line::{self, LaunchResult, ReplyBlock, Said, TranscriptEntry};
use crate::model::plan::notices;
use crate::storage::decode;
use crate::support::clock::Millis;
use crate::transcript::ResultEvent;
use crate::transcript::claude::{self, LineStart, NO_MODEL};

pub const NOTIFICATION: &str = "<task-notification>";
const TEAMMATE_MESSAGE: &str = "<teammate-message teammate_id=";
/// Claude Code cuts the last words of a teammate at a few thousand characters.
const CUT_RESULT: &str = "[result truncated";
const LAUNCHING_TOOLS: [&str; 3] = ["Agent", "Task", "Workflow"];

/// A line of these kinds is parsed only if it holds one of these texts.
static IN_PROMPTS: LazyLock<[Finder; 3]> =
    LazyLock::new(|| [NOTIFICATION, TEAMMATE_MESSAGE, notices::RESULTS_OPENING].map(Finder::new));
static IN_REPLIES: LazyLock<[Finder; 4]> =
    LazyLock::new(|| [r#""Agent""#, r#""Task""#, r#""Workflow""#, NO_MODEL].map(Finder::new));

#[derive(Default, Serialize, Deserialize)]
pub struct Mail {
    /// A key is the id of a sub-agent, a workflow's task or a call, or a teammate's name.
    mentions: HashMap<Box<str>, Vec<Mention>>,
    /// The task ids of each run of a workflow.
    workflow_tasks: HashMap<Box<str>, Vec<Box<str>>>,
    /// Where each run of a workflow was first launched.
    workflow_launches: HashMap<Box<str>, u64>,
    teammate_labels: HashMap<Box<str>, Box<str>>,
    open_launches: HashSet<String>,
    /// Where the model's last reply is.
    last_reply: u64,
    /// Where the last damaged line is.
    pub last_gap: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mention {
    pub news: News,
    /// A workflow's journal has no times.
    pub at: Option<Millis>,
    pub position: u64,
    /// The parent's next request holds the mention. Otherwise it was only queued.
    pub is_given: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum News {
    Result,
    /// The child has finished, and its result is left out or cut.
    NoResult,
    /// A teammate has ended its turn. The notice has its last words, if there were any.
    Idle,
    Failed,
    Killed,
    /// The child ended its turn while a command of its own ran in the background.
    Parked,
    /// A person has rewound the session to before its result.
    Rewound,
    /// The child was cut off. Claude Code says this of a finished child too.
    Unfinished,
    /// One of our remedies quotes the child's result, or says how the child ended.
    Relayed,
}

impl Mail {
    pub fn mentions(&self, key: &str) -> &[Mention] {
        self.mentions.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn tasks_of_workflow(&self, run: &str) -> &[Box<str>] {
        self.workflow_tasks.get(run).map_or(&[], Vec::as_slice)
    }

    pub fn launch_of_workflow(&self, run: &str) -> Option<u64> {
        self.workflow_launches.get(run).copied()
    }

    pub fn teammate_label(&self, name: &str) -> Option<&str> {
        self.teammate_labels.get(name).map(|label| &**label)
    }

    /// Whether the model has answered a request that held the line at this position.
    pub fn has_reply_after(&self, position: u64) -> bool {
        self.last_reply > position
    }

    pub fn add(&mut self, position: u64, line: &[u8]) {
        let has_any = |texts: &[Finder]| texts.iter().any(|text| text.find(line).is_some());
        let is_whole = line.starts_with(b"{") && line.trim_ascii_end().ends_with(b"}");
        match claude::line_start(line) {
            _ if !is_whole => {
                self.last_gap = Some(position);
                return;
            }
            LineStart::Bulk => return,
            LineStart::Results if self.open_launches.is_empty() => return,
            LineStart::User if self.open_launches.is_empty() && !has_any(&*IN_PROMPTS) => return,
            LineStart::Assistant if !has_any(&*IN_REPLIES) => {
                self.last_reply = position;
                return;
            }
            _ => {}
        }
        match TranscriptEntry::parse(&decode::text(line)) {
            Some(entry) => self.add_entry(position, &entry),
            None => self.last_gap = Some(position),
        }
    }

    fn add_entry(&mut self, position: u64, entry: &TranscriptEntry) {
        let (found, is_given) = match entry.said() {
            Said::Prompt { text, .. } => (news_in(&text), true),
            Said::Queued(text) => (news_in(&text), false),
            Said::Results(results) => (self.close_launches(position, entry, &results), true),
            Said::WorkflowAgentEnded { id, has_failed } => (vec![(id, ending(has_failed))], false),
            Said::Reply(block) => {
                self.last_reply = position;
                return self.add_launches(block);
            }
            _ => return,
        };
        for (key, news) in found {
            self.mentions.entry(key).or_default().push(Mention {
                news,
                at: entry.sent_at(),
                position,
                is_given,
            });
        }
    }

    fn add_launches(&mut self, block: ReplyBlock) {
        let calls = block.calls.into_iter();
        for call in calls.filter(|call| LAUNCHING_TOOLS.contains(&call.tool.as_str())) {
            if let Some(name) = line::argument(&call, "name")
                && let Some(label) = line::argument(&call, "description")
            {
                self.teammate_labels.insert(name.into(), label.into());
            }
            self.open_launches.extend(call.id);
        }
    }

    fn close_launches(
        &mut self,
        position: u64,
        entry: &TranscriptEntry,
        results: &[ResultEvent],
    ) -> Vec<(Box<str>, News)> {
        let mut found = Vec::new();
        for result in results {
            let call_id = result.call_id.as_ref();
            let Some(call_id) = call_id.and_then(|id| self.open_launches.take(id)) else {
                continue;
            };
            let news = match entry.launch_result(result) {
                LaunchResult::InBackground(workflow) => {
                    if let Some((run, task)) = workflow {
                        self.workflow_launches
                            .entry(run.clone())
                            .or_insert(position);
                        self.workflow_tasks.entry(run).or_default().push(task);
                    }
                    continue;
                }
                LaunchResult::Ended(agent) => {
                    found.extend(agent.map(|id| (id, ending(result.is_error))));
                    ending(result.is_error)
                }
                LaunchResult::Rejected => News::Killed,
                LaunchResult::Unfinished => News::Unfinished,
            };
            found.push((call_id.into(), news));
        }
        found
    }
}

fn ending(has_failed: bool) -> News {
    if has_failed {
        News::Failed
    } else {
        News::Result
    }
}

/// Each child that the text is about, with what the text says of that child.
fn news_in(text: &str) -> Vec<(Box<str>, News)> {
    // Our message quotes results, which could hold any of the tags below.
    let relayed = notices::relayed_ids(text);
    if !relayed.is_empty() {
        return Vec::from_iter(relayed.iter().map(|id| ((**id).into(), News::Relayed)));
    }
    let mut found = Vec::new();
    for notification in text.split(NOTIFICATION).skip(1) {
        let header = notification.split("<result>").next().unwrap_or_default();
        if let Some(news) = notified_news(header, header.len() < notification.len()) {
            found.extend(values_of("task-id", header).map(|id| (id.into(), news)));
        }
    }
    if found.is_empty() {
        found.extend(text.split(TEAMMATE_MESSAGE).skip(1).filter_map(team_news));
    }
    found
}

fn notified_news(header: &str, has_result: bool) -> Option<News> {
    let summary = values_of("summary", header).next().unwrap_or_default();
    // A summary begins with the child's description in quotes, and that can hold any words.
    let after_label = summary.rsplit('"').next().unwrap_or_default();
    Some(match values_of("status", header).next()? {
        "stopped" => News::Unfinished,
        _ if after_label.contains("didn't finish") => News::Unfinished,
        "completed" if after_label.contains("waiting on its own background work") => News::Parked,
        "completed" if header.contains("<note>A rewind removed") => News::Rewound,
        "completed" if has_result => News::Result,
        "completed" => News::NoResult,
        "killed" => News::Killed,
        _ => News::Failed,
    })
}

/// `message` begins with the teammate's name in quotes.
fn team_news(message: &str) -> Option<(Box<str>, News)> {
    let name = message.split('"').nth(1)?;
    let news = if message.contains(r#""type":"shutdown_approved""#) {
        News::Killed
    } else if message.contains(r#""type":"idle_notification""#) {
        if message.contains(CUT_RESULT) {
            News::NoResult
        } else {
            News::Idle
        }
    } else {
        News::Result
    };
    Some((name.into(), news))
}

fn values_of<'a>(tag: &str, text: &'a str) -> impl Iterator<Item = &'a str> {
    let parts = Vec::from_iter(text.split(&format!("<{tag}>")).skip(1));
    parts.into_iter().filter_map(|rest| rest.split("</").next())
}
