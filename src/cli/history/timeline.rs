//! A run's timeline, as `show` prints it.

use serde_json::{Value, json};

use crate::history::{History, Moment, MomentKind, RunHistory};
use crate::model::Report;
use crate::model::detail::Detail;
use crate::source::Address;
use crate::support::clock::date_time;
use crate::support::text::line;

pub struct Timeline {
    history: RunHistory,
    /// The message that has replaced the run's own task in its record.
    pub latest_input: Option<String>,
}

impl Timeline {
    /// This also puts the run's own task back into `detail`, and notes there if the history is unreadable.
    pub fn read(
        history: &History,
        source: &Address,
        report: &Report,
        index: usize,
        detail: &mut Detail,
    ) -> Self {
        let recorded = history.run(source, report, index).unwrap_or_else(|error| {
            detail.notes.push(format!("{error:#}"));
            RunHistory::unrecorded(report, index)
        });
        let own_task = recorded.replaced_task(&detail.task);
        let latest_input = own_task.map(|task| std::mem::replace(&mut detail.task, task.into()));
        Self {
            history: recorded,
            latest_input,
        }
    }

    pub fn as_text(&self, report: &Report, index: usize) -> String {
        let lines = self
            .history
            .in_words(report, index)
            .into_iter()
            .map(|(at, what)| format!("{}  {}\n", date_time(at), line(&what.text)));
        lines.collect()
    }

    pub fn as_json(&self) -> Vec<Value> {
        self.history.moments.iter().map(moment_json).collect()
    }
}

fn moment_json(moment: &Moment) -> Value {
    let at = moment.at;
    match &moment.kind {
        MomentKind::Transition(transition) => json!({"at": at, "event": <&str>::from(transition)}),
        MomentKind::Opened { code, verdict } => {
            json!({"at": at, "event": "opened", "code": code, "verdict": verdict})
        }
        MomentKind::Remedy(remedy) => json!({
            "at": at,
            "event": "remedy",
            "action": remedy.action,
            "who": remedy.who,
            "reason": remedy.reason,
            "status": remedy.status,
            "undone": remedy.is_undone,
            "entry": remedy.entry,
        }),
        MomentKind::Resolved { code, .. } => json!({"at": at, "event": "resolved", "code": code}),
    }
}
