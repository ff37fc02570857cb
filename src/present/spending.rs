//! How fast tokens and money are spent. The rates come from the growth of each run's usage between
//! reports, so they begin when the monitor opens.

use std::ops::AddAssign;
use std::sync::Arc;

use foldhash::HashMap;

use super::activity;
use crate::model::activity::Usage;
use crate::model::{Id, Report};
use crate::support::clock::{MINUTE, Millis, SECOND};

/// The time that one bar of the sparkline covers.
const BAR_TIME: Millis = 15 * SECOND;
pub const MAX_BARS: usize = 40;
/// One large call in the first seconds must not pass for the rate of a whole minute.
const MIN_RATE_TIME: Millis = 20 * SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub tokens: f64,
    /// What has no price is left out.
    pub dollars: f64,
}

impl Spent {
    pub fn of(usage: Usage) -> Self {
        Self {
            tokens: usage.tokens().unwrap_or(0) as f64,
            dollars: usage.cost_usd.unwrap_or(0.0),
        }
    }

    /// The dollars, or else the tokens, such as `$0.31` or `12k`.
    pub fn brief(self) -> String {
        if self.dollars > 0.0 {
            activity::dollars(self.dollars)
        } else {
            activity::tokens(self.tokens as u64)
        }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.dollars += other.dollars;
    }
}

#[derive(Clone, Debug)]
struct Purchase {
    at: Millis,
    run: Id,
    spent: Spent,
}

/// What one source has spent in the last minutes.
#[derive(Clone, Debug)]
pub struct RecentSpending {
    watched_since: Millis,
    purchases: Vec<Purchase>,
}

impl RecentSpending {
    pub fn start(report: &Report) -> Self {
        Self {
            watched_since: report.at,
            purchases: Vec::new(),
        }
    }

    /// Adds what was spent between the two reports.
    pub fn continued(&self, before: &Report, report: &Report) -> Self {
        let mut next = self.clone();
        let oldest = report.at - BAR_TIME * MAX_BARS as Millis;
        next.purchases.retain(|purchase| purchase.at > oldest);
        let usage_of = |report: &Report| Arc::as_ptr(&report.context().activities.usage);
        if usage_of(before) == usage_of(report) {
            return next;
        }
        for (index, row) in report.rows.iter().enumerate() {
            let Some(now) = report.usage(index).map(Spent::of) else {
                continue;
            };
            let earlier = report.index_in(before, index);
            let earlier = match earlier.and_then(|earlier| before.usage(earlier)) {
                Some(usage) => Spent::of(usage),
                None if row.run.first_created_at()
                    >= self.watched_since.max(report.at - MINUTE) =>
                {
                    Spent::default()
                }
                // An old transcript was summed for the first time, so nothing was spent just now.
                None => continue,
            };
            if now.tokens > earlier.tokens && !row.superseded {
                next.purchases.push(Purchase {
                    at: report.at,
                    run: row.run.id.clone(),
                    spent: Spent {
                        tokens: now.tokens - earlier.tokens,
                        dollars: (now.dollars - earlier.dollars).max(0.0),
                    },
                });
            }
        }
        next
    }

    fn of_last_minute(&self, now: Millis) -> impl Iterator<Item = &Purchase> {
        let newest_first = self.purchases.iter().rev();
        newest_first.take_while(move |purchase| purchase.at > now - MINUTE)
    }

    /// What is spent in a minute. In the first minute of watching, it is worked out from a shorter time.
    pub fn rate(&self, now: Millis) -> Spent {
        let mut spent = Spent::default();
        for purchase in self.of_last_minute(now) {
            spent += purchase.spent;
        }
        let watched = (now - self.watched_since).clamp(MIN_RATE_TIME, MINUTE);
        let scale = MINUTE as f64 / watched as f64;
        Spent {
            tokens: spent.tokens * scale,
            dollars: spent.dollars * scale,
        }
    }

    /// What each row has spent in the last minute, if it has spent something.
    pub fn rates_by_row(&self, report: &Report) -> HashMap<usize, Spent> {
        let mut rates = HashMap::<_, Spent>::default();
        for purchase in self.of_last_minute(report.at) {
            if let Some(row) = report.index_of(&purchase.run) {
                *rates.entry(row).or_default() += purchase.spent;
            }
        }
        rates
    }

    /// Adds the tokens to the bars of a sparkline. The last bar is the present.
    pub fn add_to_bars(&self, bars: &mut [f64], now: Millis) {
        for purchase in &self.purchases {
            let age = (now / BAR_TIME - purchase.at / BAR_TIME).max(0) as usize;
            if let Some(bar) = bars.iter_mut().nth_back(age) {
                *bar += purchase.spent.tokens;
            }
        }
    }
}
