//! How long the rules wait for the gateway before they blame it.

use crate::model::Input;
use crate::model::rule::Case;
use crate::openclaw::timing::{ONE_ATTEMPT, TWO_SWEEPS};
use crate::support::clock::Millis;

/// `moment`, or the start of the running gateway if that is later. A gateway cannot be late with
/// something before it has started.
pub fn not_before_start(case: &Case, moment: Millis) -> Millis {
    match case.context.booted_at {
        Some(boot) if case.context.gateway.is_up() => moment.max(boot),
        _ => moment,
    }
}

/// Whether the gateway should have given an idle session this input by now.
pub fn is_input_overdue(case: &Case, input: &Input) -> bool {
    let due = not_before_start(case, input.since.max(input.next_at.unwrap_or(0)));
    case.context.gateway.is_up()
        && !case.report.is_busy(&input.session)
        && case.past(due + ONE_ATTEMPT + TWO_SWEEPS)
}
