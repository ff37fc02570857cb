//! Sets aside the findings in sessions that are dead, and that nobody has touched for a day.
//!
//! People close sessions all the time, and do not come back for what was left in them. Such a run
//! keeps its verdict and its remedy, but is in no count and raises no alert.

use super::{Liveness, Report, Verdict};
use crate::support::clock::{DAY, Millis};

pub const ABANDONED_AFTER: Millis = DAY;

impl Report {
    pub fn set_abandoned_aside(&mut self) {
        for session in self.sessions() {
            if matches!(self.rows[session].liveness, Liveness::Alive { .. }) {
                continue;
            }
            let rows: Vec<usize> = self
                .descendants(session, |_| true)
                .chain([session])
                .collect();
            let touched_at = rows.iter().map(|&row| self.touched_at(row)).max();
            let abandoned_at = touched_at.unwrap_or(0) + ABANDONED_AFTER;
            if self.at >= abandoned_at {
                rows.into_iter().for_each(|row| self.abandon(row));
            } else if !self.rows[session].settled {
                self.recheck_at = Some(self.recheck_at.unwrap_or(abandoned_at).min(abandoned_at));
            }
        }
        let (abandoned, open) = std::mem::take(&mut self.findings)
            .into_iter()
            .partition(|finding| self.rows[finding.index].abandoned);
        self.findings = open;
        self.abandoned_findings = abandoned;
        let all = self.findings.iter().chain(&self.abandoned_findings);
        for (position, finding) in all.enumerate() {
            for &row in finding.blocks.iter().chain([&finding.index]) {
                self.rows[row].finding = Some(position);
            }
        }
    }

    fn touched_at(&self, index: usize) -> Millis {
        let active_at = self.activity(index).and_then(|now| now.last_active_at);
        self.run(index).last_moment().max(active_at.unwrap_or(0))
    }

    /// Takes the row out of the counts.
    fn abandon(&mut self, index: usize) {
        let row = &mut self.rows[index];
        row.abandoned = row.verdict != Verdict::Ok;
        row.settled = true;
        let counts = &mut self.counts;
        counts.suspect -= usize::from(row.verdict == Verdict::Suspect);
        counts.stranded -= usize::from(row.verdict == Verdict::Stranded);
        counts.owed -= usize::from(row.owed);
        let says_running = row.run.is_running();
        if says_running && !row.superseded && !row.run.is_session() {
            counts.running -= 1;
            counts.cut_off -= usize::from(row.cut_off_at.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Context, Execution, Role, Run};
    use crate::support::clock::{HOUR, MINUTE};
    use crate::testing::*;

    fn session(key: &str, idle_for: Millis) -> Run {
        Run {
            id: key.into(),
            session: key.into(),
            role: Role::Session {
                is_interactive: true,
            },
            execution: Execution::Idle {
                since: NOW - idle_for,
            },
            ..Run::default()
        }
    }

    fn judged(context: Context) -> Report {
        let stranded = |name: &str, age| Run {
            requester: name.into(),
            ..collector(&format!("{name}-child")).yielded(age)
        };
        let runs = [
            session("old", 2 * DAY),
            stranded("old", 3 * DAY),
            session("touched", 23 * HOUR),
            stranded("touched", 2 * DAY),
            session("recent", 2 * DAY),
            stranded("recent", MINUTE),
        ];
        let mut report = report(context, runs);
        report.set_abandoned_aside();
        report
    }

    #[test]
    fn a_strand_in_a_session_that_has_been_dead_for_a_day_keeps_its_finding_and_is_not_counted() {
        let report = judged(down());
        let abandoned: Vec<bool> = report.runs().iter().map(|row| row.abandoned).collect();
        assert_eq!(abandoned, [true, false, false]);
        assert_eq!((report.counts.stranded, report.findings.len()), (2, 2));
        assert_eq!(report.recheck_at, Some(NOW + HOUR));
        for index in 0..3 {
            assert_eq!(report.finding_of(index).unwrap().index, index);
            assert_eq!(report.rows[index].verdict, Verdict::Stranded);
        }
    }

    #[test]
    fn nothing_is_abandoned_while_its_process_lives() {
        assert_eq!(judged(up()).counts.stranded, 3);
    }
}
