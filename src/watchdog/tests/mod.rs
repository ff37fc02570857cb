mod incidents;
mod metrics;
mod run_alerts;
mod schedule;

pub use run_alerts::with_costs;
