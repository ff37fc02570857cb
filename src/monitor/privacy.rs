//! What may be sent or kept of people's own sessions. A finding's sentence and a run's error can
//! quote a prompt, a command or a result.

use crate::model::{Finding, Report};
use crate::runtimes;

pub fn is_personal(report: &Report) -> bool {
    runtimes::is_personal(&report.context().runtime)
}

/// The finding's own sentence, or else the fixed sentence of its code.
pub fn summary_of(finding: &Finding, may_quote: bool) -> &str {
    if may_quote {
        &finding.summary
    } else {
        finding.code.meaning()
    }
}
