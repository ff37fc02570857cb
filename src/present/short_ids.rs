//! The part of each id that tells it from the others of its source.

use foldhash::HashMap;

use crate::model::Report;

const LENGTH: usize = 8;

/// Some runtimes begin every id with the time, so their ids differ only at the end.
#[derive(Clone, Copy, Debug)]
pub enum IdPart {
    Start,
    End,
    Whole,
}

impl IdPart {
    pub fn of(self, id: &str) -> &str {
        match self {
            Self::Start => &id[..id.ceil_char_boundary(LENGTH)],
            Self::End => &id[id.floor_char_boundary(id.len().saturating_sub(LENGTH))..],
            Self::Whole => id,
        }
    }

    /// The first part that is unique, for each row of the report.
    pub fn for_rows(report: &Report) -> Vec<Self> {
        let ids = report.rows.iter().map(|row| &*row.run.id);
        let mut parts = vec![Self::Whole; report.rows.len()];
        for part in [Self::End, Self::Start] {
            let mut uses = HashMap::<&str, usize>::default();
            for id in ids.clone() {
                *uses.entry(part.of(id)).or_default() += 1;
            }
            for (id, chosen) in ids.clone().zip(&mut parts) {
                if uses[part.of(id)] == 1 {
                    *chosen = part;
                }
            }
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Lookup;
    use crate::testing::*;

    #[test]
    fn ids_with_a_common_start_show_their_ends_and_are_found_by_them() {
        let ids = ["7c39be18-1", "20270101_0610_ab12cd", "20270101_0610_ef34ab"];
        let report = report(up(), ids.map(announce));
        let parts = IdPart::for_rows(&report);
        for (row, short) in ["7c39be18", "0_ab12cd", "0_ef34ab"].into_iter().enumerate() {
            assert_eq!(parts[row].of(ids[row]), short);
            assert!(matches!(report.lookup(short), Lookup::Found { rows, .. } if rows == [row]));
        }
    }
}
