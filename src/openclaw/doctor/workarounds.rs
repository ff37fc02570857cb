//! Which of the usual workarounds an install still needs.

use serde::Serialize;

use super::defects::Defect;
use super::probes::Presence::{Fixed, NotApplicable, Present, Unknown};
use crate::model::{Code, Report, Row};

#[derive(Debug, Serialize)]
pub struct Workaround {
    pub workaround: &'static str,
    /// `keep`, `drop` or `not-applicable`.
    pub advice: &'static str,
    pub why: String,
}

pub fn workarounds(defects: &[Defect], report: Option<&Report>) -> Vec<Workaround> {
    let advise = |workaround, code: Code| {
        let defect = defects.iter().find(|defect| defect.code == code.name());
        let status = defect.map_or(Unknown, |defect| defect.status);
        let (advice, why) = match status {
            Fixed => ("drop", format!("{} is fixed", code.name())),
            NotApplicable => ("not-applicable", "this release has no collectors".into()),
            Present | Unknown => ("keep", format!("{} is {}", code.name(), status.word())),
        };
        Workaround {
            workaround,
            advice,
            why,
        }
    };
    let mut deadline = advise(
        "give every wait loop its own deadline",
        Code::CollectorYielded,
    );
    let is_stranded = |row: &Row| row.run.lacks_record() && row.code.is_some();
    let doubt = match report {
        Some(report) => report
            .rows
            .iter()
            .any(is_stranded)
            .then_some("collectors in this store are stranded"),
        None => Some("this store cannot be checked for stranded collectors"),
    };
    if let Some(doubt) = doubt.filter(|_| deadline.advice == "drop") {
        deadline.advice = "keep";
        deadline.why += &format!(", but {doubt}; drop it once `unstrand audit` shows none");
    }
    vec![
        advise("never pass outputSchema", Code::SchemaNotOffered),
        advise(
            "tell every collector not to call sessions_yield",
            Code::CollectorYielded,
        ),
        deadline,
    ]
}
