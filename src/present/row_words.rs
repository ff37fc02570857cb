//! The text that a filter searches, for every row of a report.

use std::sync::Arc;

use super::filter;
use crate::model::Report;

#[derive(Debug)]
pub struct RowWords {
    text: String,
    /// Where each row's text begins, and then where the last one ends.
    starts: Vec<usize>,
}

impl RowWords {
    /// Copies the text of each row that is as it was in the previous report.
    pub fn new(report: &Report, previous: Option<(&Report, &Self)>) -> Self {
        let mut text = String::with_capacity(previous.map_or(0, |(_, words)| words.text.len()));
        let mut starts = Vec::with_capacity(report.rows.len() + 1);
        for (index, row) in report.rows.iter().enumerate() {
            starts.push(text.len());
            let known = previous.and_then(|(before, words)| {
                let earlier = report.index_in(before, index)?;
                let is_same = Arc::ptr_eq(&before.rows[earlier].run, &row.run)
                    && before.codes_of(earlier).eq(report.codes_of(index));
                is_same.then(|| words.of(earlier))
            });
            match known {
                Some(known) => text.push_str(known),
                None => filter::write_words(report, index, &mut text),
            }
        }
        starts.push(text.len());
        Self { text, starts }
    }

    pub fn of(&self, row: usize) -> &str {
        &self.text[self.starts[row]..self.starts[row + 1]]
    }
}
