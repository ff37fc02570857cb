//! The state of the Report view.

use crate::history::CostReport;
use crate::support::clock::{DAY, HOUR, Millis};

pub const PERIODS: [(&str, Millis); 3] = [
    ("12 hours", 12 * HOUR),
    ("7 days", 7 * DAY),
    ("30 days", 30 * DAY),
];

#[derive(Default)]
pub struct CostReportView {
    /// The position in [`PERIODS`].
    pub period: usize,
    pub loaded: Option<CostReport>,
    pub is_reading: bool,
    pub read_at: Millis,
}

impl CostReportView {
    pub fn length(&self) -> Millis {
        PERIODS[self.period].1
    }

    /// The report, if it is for the chosen period.
    pub fn shown(&self) -> Option<&CostReport> {
        self.loaded
            .as_ref()
            .filter(|report| report.period.from == Some(report.period.until - self.length()))
    }

    pub fn choose_next(&mut self, is_longer: bool) {
        let steps = if is_longer { 1 } else { PERIODS.len() - 1 };
        self.period = (self.period + steps) % PERIODS.len();
    }
}
