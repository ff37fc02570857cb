mod incidents;
mod metrics;
mod run_alerts;
mod schedule;
