//! How long the rules wait before they call the gateway late.

use crate::model::Input;
use crate::model::native::openclaw::Readiness;
use crate::model::rule::Case;
use crate::runtimes::openclaw::timing::{DEFAULT_ATTEMPT, SWEEP_GRACE};
use crate::support::clock::{Millis, SECOND};

/// While a gateway is starting, every deadline stays this far in the future.
const WHILE_STARTING: Millis = 5 * SECOND;

/// `moment`, or the time when the running gateway became ready if that is later. A gateway cannot
/// be late with something before it is ready.
pub fn delay_until_gateway_ready(case: &Case, moment: Millis) -> Millis {
    let own = &case.context.native.openclaw;
    let ready_at = match own.readiness {
        Readiness::Starting => return moment.max(case.report.at + WHILE_STARTING),
        Readiness::ReadyAt(at) => Some(at),
        Readiness::Unknown => own.booted_at,
    };
    match ready_at {
        Some(ready_at) if case.context.gateway.is_up() => moment.max(ready_at),
        _ => moment,
    }
}

/// How long one attempt at a delivery may take.
pub fn one_attempt(case: &Case) -> Millis {
    case.context
        .native
        .openclaw
        .announce_timeout
        .unwrap_or(DEFAULT_ATTEMPT)
}

/// Whether the gateway should have given an idle session this input by now.
pub fn is_input_overdue(case: &Case, input: &Input) -> bool {
    let due = delay_until_gateway_ready(case, input.since.max(input.next_at.unwrap_or(0)));
    case.context.gateway.is_up()
        && !case.report.is_busy(&input.session)
        && case.past(due + one_attempt(case) + SWEEP_GRACE)
}
