//! Probes and metrics. They need no token, call no remote and leave no record.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use http::header::CONTENT_TYPE;
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::audit::Trail;
use crate::gateway::Gateway;
use crate::protocol::{ApiError, Result};

const PING_TIMEOUT: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn router() -> Router<Arc<Gateway>> {
    let healthy = || Json(json!({"status": "ok"}));
    let ready = async move |State(gateway): State<Arc<Gateway>>| {
        Trail::unrecorded(is_ready(&gateway).await.map(|()| healthy()))
    };
    Router::new()
        .route("/healthz", get(async move || Trail::unrecorded(healthy())))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

async fn is_ready(gateway: &Gateway) -> Result<()> {
    if gateway.draining.is_cancelled() {
        return Err(ApiError::unavailable("The gateway is stopping"));
    }
    Ok(timeout(PING_TIMEOUT, gateway.store().ping()).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))?)
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> Response {
    let remotes: Vec<_> = gateway.snapshot().remotes.values().map(|remote| remote.gauges()).collect();
    let silence = gateway.settings().unconfirmed_for(Instant::now()).as_secs().try_into().unwrap_or(usize::MAX);
    let gauges = [
        ("metadata_cache_bytes", "Table metadata in memory", gateway.shared().metadata.bytes_held()),
        ("audit_backlog", "Requests in flight, and records that wait to be written", gateway.log.backlog()),
        ("audit_writable", "0 while the audit log cannot be written", gateway.log.is_writable().into()),
        ("database_silence_seconds", "Since the database last confirmed the settings", silence),
    ];
    let page = gateway.shared().metrics.render(&remotes, &gauges).map_err(ApiError::internal);
    Trail::unrecorded(page.map(|page| ([(CONTENT_TYPE, OPEN_METRICS)], page)))
}
