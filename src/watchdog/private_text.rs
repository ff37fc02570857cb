//! What an alert may say: secrets are masked, and a run's task and result are added only on request.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use foldhash::HashSet;

use super::background::collect_within;
use super::event::{Event, RunText};
use super::watched_source::WatchedSource;
use crate::model::{Id, Report, Run};
use crate::runtimes;
use crate::source::Source;
use crate::support::home::Home;
use crate::support::secrets::SecretMask;
use crate::support::text;

const MAX_TEXT_BYTES: usize = 2000;
/// A shorter line of a task is also in ordinary sentences.
const MIN_TASK_BYTES: usize = 12;
const MAX_TASK_LINES: usize = 1000;
/// An alert does not wait longer than this for a source's secrets or for a run's text.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// Every secret that a source's config has held since the start.
pub struct KnownSecrets {
    home: Home,
    mask: Arc<SecretMask>,
}

impl KnownSecrets {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            mask: Arc::default(),
        }
    }

    pub fn mask(&mut self, sources: &mut [WatchedSource]) -> Arc<SecretMask> {
        let mut jobs = Vec::new();
        // A source that has not answered may be on a dead mount, and so may its config.
        for source in sources
            .iter_mut()
            .filter(|source| source.report().is_some())
        {
            if std::mem::take(&mut source.may_have_new_secrets) {
                let address = source.address().clone();
                let home = self.home.clone();
                jobs.push(move |sender: Sender<_>| {
                    let _ = sender.send(runtimes::secret_values(&address, &home));
                });
            }
        }
        for values in collect_within(READ_TIMEOUT, jobs).into_iter().flatten() {
            Arc::make_mut(&mut self.mask).add(values);
        }
        Arc::clone(&self.mask)
    }
}

/// An error or a command that an alert quotes can repeat the run's task, so the task is masked there.
pub fn mask_tasks(events: &mut [Event], sources: Vec<(Arc<dyn Source>, Arc<Report>)>) {
    let mut jobs = Vec::new();
    for (source, report) in sources {
        let mut runs = Vec::new();
        for (position, event) in events.iter().enumerate() {
            let rows = event.quoted_runs().filter_map(|id| report.index_of(id));
            runs.extend(rows.map(|index| (position, index)));
        }
        jobs.push(move |sender: Sender<_>| {
            for (position, index) in runs {
                let run = report.run(index);
                let Ok(task) = source.task(run) else {
                    continue;
                };
                let mask = task_mask(&task, run.public_label().unwrap_or_default());
                if sender.send((position, run.id.clone(), mask)).is_err() {
                    return;
                }
            }
        });
    }
    let mut masked = HashSet::default();
    for (position, id, mask) in collect_within(READ_TIMEOUT, jobs) {
        events[position].mask_secrets(&mask);
        masked.insert((position, id));
    }
    for (position, event) in events.iter_mut().enumerate() {
        let is_unmasked = |id: &Id| !masked.contains(&(position, id.clone()));
        // Without its task, all that a run's error or finding quotes may be private.
        let errors: Vec<&str> = event
            .runs
            .iter()
            .flatten()
            .filter(|run| is_unmasked(&run.id))
            .filter_map(|run| run.error.as_deref())
            .collect();
        let mask = task_mask(&errors.join("\n"), "");
        event.mask_secrets(&mask);
        event.replace_summaries(is_unmasked);
    }
}

/// The event's text has already been masked and put on one line, so each line counts in those forms too.
fn task_mask(task: &str, label: &str) -> SecretMask {
    let lines = task.lines().map(str::trim);
    let lines = lines.filter(|line| is_distinct(line) && !label.contains(line));
    let mut forms = BTreeSet::new();
    for line in lines.take(MAX_TASK_LINES) {
        let masked = SecretMask::default().apply(line);
        forms.extend([line.into(), text::line(&masked).into_owned(), masked]);
    }
    SecretMask::new(forms.into_iter().collect())
}

/// A short name of a file or an address is in no ordinary sentence either.
fn is_distinct(line: &str) -> bool {
    let inside = line.trim_matches(|letter: char| !letter.is_alphanumeric());
    line.len() >= MIN_TASK_BYTES || inside.contains(['.', '/', '@', '_'])
}

/// Adds each run's task and result to its alert.
pub fn add_texts(
    events: &mut [Event],
    sources: Vec<(Arc<dyn Source>, Arc<Report>)>,
    mask: &Arc<SecretMask>,
) {
    let mut jobs = Vec::new();
    for (source, report) in sources {
        let name = source.address().to_string();
        let mut runs = Vec::new();
        for (position, event) in events.iter().enumerate() {
            if let Some(finding) = &event.finding
                && finding.source == name
                && !event.shortened
                && let Some(index) = report.index_of(&finding.id)
            {
                runs.push((position, index));
            }
        }
        let mask = Arc::clone(mask);
        jobs.push(move |sender: Sender<_>| {
            for (position, index) in runs {
                let text = read_text(&*source, report.run(index), &mask);
                if sender.send((position, text)).is_err() {
                    return;
                }
            }
        });
    }
    for (position, text) in collect_within(READ_TIMEOUT, jobs) {
        if let Some(finding) = &mut events[position].finding {
            finding.text = text;
        }
    }
}

fn read_text(source: &dyn Source, run: &Run, mask: &SecretMask) -> Option<RunText> {
    let detail = source.detail(run).ok()?;
    let answer = detail.answers.into_iter().next().map(|answer| answer.text);
    let result = detail.result.or(answer);
    Some(RunText {
        task: masked_start(&detail.task, mask),
        result: result.map(|result| masked_start(&result, mask)),
    })
}

/// The mask comes first, because a secret that was cut would no longer be recognised.
fn masked_start(text: &str, mask: &SecretMask) -> String {
    let mut masked = mask.apply(text);
    masked.truncate(masked.floor_char_boundary(MAX_TEXT_BYTES));
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_task_is_masked_if_it_is_a_name_and_not_if_it_is_ordinary_words() {
        let masked = |task, text| task_mask(task, "").apply(text);
        assert_eq!(
            masked("will.pdf", "wc: will.pdf: gone"),
            "wc: [secret]: gone"
        );
        assert_eq!(masked("run.", "It failed to run."), "It failed to run.");
    }
}
