//! Which of the usual workarounds an install still needs.

use crate::model::{Code, Report, Row};
use crate::runtimes::checkup::{Defect, DefectStatus, Workaround, WorkaroundAdvice};

pub fn advise(defects: &[Defect], report: Option<&Report>) -> Vec<Workaround> {
    let no_schema = "never pass outputSchema";
    let no_yield = "tell every collector not to call sessions_yield";
    vec![
        for_defect(no_schema, Code::SchemaNotOffered, defects),
        for_defect(no_yield, Code::CollectorYielded, defects),
        wait_deadline_advice(defects, report),
    ]
}

fn for_defect(workaround: &'static str, code: Code, defects: &[Defect]) -> Workaround {
    let defect = defects.iter().find(|defect| defect.code == code.name());
    let status = defect.map_or(DefectStatus::Unknown, |defect| defect.status);
    let mut why = format!("{} is {status}", code.name());
    let advice = match status {
        DefectStatus::Fixed => WorkaroundAdvice::Drop,
        DefectStatus::Present | DefectStatus::Unknown => WorkaroundAdvice::Keep,
        DefectStatus::NotApplicable => {
            why = "this release has no collectors".into();
            WorkaroundAdvice::NotApplicable
        }
    };
    Workaround {
        workaround,
        advice,
        why,
    }
}

/// An upgrade does not free stranded collectors, so the deadline is needed until none is left.
fn wait_deadline_advice(defects: &[Defect], report: Option<&Report>) -> Workaround {
    let name = "give every wait loop its own deadline";
    let mut workaround = for_defect(name, Code::CollectorYielded, defects);
    let is_stranded = |row: &Row| row.run.lacks_record() && row.code.is_some();
    let reason_to_keep = match report {
        None => "this store cannot be checked for stranded collectors",
        Some(report) if report.runs().iter().any(is_stranded) => {
            "collectors in this store are stranded"
        }
        Some(_) => return workaround,
    };
    if workaround.advice == WorkaroundAdvice::Drop {
        workaround.advice = WorkaroundAdvice::Keep;
        workaround.why +=
            &format!(", but {reason_to_keep}; drop it once `unstrand audit` shows none");
    }
    workaround
}
