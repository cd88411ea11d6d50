//! Prometheus metrics and OpenTelemetry traces.

mod metrics;
mod traces;

pub use metrics::{Load, Metrics, RemoteGauges};
pub use traces::{Trace, Traces};
