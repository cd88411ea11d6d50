//! Reading the log: searches, reports, exports and checks.

mod filter;
mod reach;
mod stream;

use axum::response::Response;
use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use self::filter::{filter_of, time, time_in, typed};
pub(super) use self::reach::Reach;
use super::endpoint::{AdminRequest, Endpoint, Handler, page_response, paging_parameters_with};
use super::openapi::{page_of, schema_of};
use crate::audit::{Checkpoint, Record, Traffic, Usage, Verdict};
use crate::feeds::Progress;
use crate::protocol::{ApiError, Result, Role, json_response, to_json};

const PAGE_SIZE: usize = 100;

#[derive(Serialize, ToSchema)]
#[schema(as = AuditStatus)]
pub(super) struct Status {
    /// The log's id, which is the Ed25519 key that signs its checkpoints.
    log: String,
    /// The oldest entry that is kept.
    first: i64,
    last: i64,
    /// False while this replica cannot write the log, and so holds records that searches do not show yet.
    writable: bool,
    /// When the log began, or the time through which retention has deleted it.
    #[schema(value_type = Option<String>, format = DateTime)]
    started: Option<Timestamp>,
    /// A JWS of the last entry's hash. Keep it where the gateway's operators cannot change it.
    checkpoint: String,
    feeds: Vec<Progress>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let endpoint = |path: &str, operation, summary, reply: Value, query: Vec<Vec<_>>, handler: Handler| Endpoint {
        role: Some(Role::Audit),
        query: query.concat(),
        ..Endpoint::new(Method::GET, path, operation, summary, reply, handler)
    };
    let after = |description| vec![("after", json!({"type": "integer", "minimum": 0, "description": description}))];
    let search = endpoint(
        "audit",
        "searchAudit",
        "Search the request log, newest first",
        page_of::<Record>(),
        vec![filter::parameters(), paging_parameters_with(PAGE_SIZE)],
        |request| Box::pin(search(request)),
    );
    let export = endpoint(
        "audit/export",
        "exportAudit",
        "Stream the log, oldest first. JSON Lines without a filter has every entry, and can be verified",
        Value::Null,
        vec![filter::parameters(), after("Begin after this entry."), stream::parameters()],
        |request| Box::pin(stream::answer(request)),
    );
    let held = (
        "checkpoint",
        json!({"type": "string", "description": "Checkpoints that were kept elsewhere, separated by commas."}),
    );
    let verify = endpoint(
        "audit/verify",
        "verifyAudit",
        "Check the log's chain and index, and name the first bad entry",
        schema_of::<Verdict>(),
        vec![after("Check only the entries after this one."), vec![held]],
        |request| Box::pin(verify(request)),
    );
    let summary = "Show the log's extent, its newest checkpoint, and how far webhooks and exports have come";
    let status = endpoint("audit/status", "getAuditStatus", summary, schema_of::<Status>(), Vec::new(), |request| {
        Box::pin(status(request))
    });
    let summary = "Count the requests of each principal for each table";
    let usage =
        endpoint("audit/usage", "reportUsage", summary, page_of::<Usage>(), vec![filter::parameters()], |request| {
            Box::pin(usage(request))
        });
    let summary = "Say who could reach a table at a time or during a period, by the settings of that time";
    let reach =
        endpoint("audit/reach", "reportReach", summary, page_of::<Reach>(), vec![reach::parameters()], |request| {
            Box::pin(reach::answer(request))
        });
    let export =
        Endpoint { replies: vec![(StatusCode::OK, None)], streams: &[stream::JSON_LINES, stream::CSV], ..export };
    let summary = "Count and time each remote's requests, at all replicas";
    let since = vec![vec![("since", time("By default an hour ago."))]];
    let traffic = endpoint("audit/traffic", "reportTraffic", summary, schema_of::<Traffic>(), since, |request| {
        Box::pin(traffic(request))
    });
    vec![search, export, verify, status, usage, reach, traffic]
}

async fn traffic(request: AdminRequest<'_>) -> Result<Response> {
    let since = time_in(&request, "since")?.unwrap_or_else(|| Timestamp::now() - SignedDuration::from_hours(1));
    Ok(json_response(StatusCode::OK, to_json(&request.gateway.log.view().await?.traffic(since).await?)))
}

async fn search(request: AdminRequest<'_>) -> Result<Response> {
    let before = request.page_token()?;
    let (size, view) = (request.page_size_or(PAGE_SIZE)?, request.gateway.log.view().await?);
    let (entries, next) = view.page(&filter_of(&request, &view).await?, before.unwrap_or(i64::MAX), size).await?;
    let lines: serde_json::Result<Vec<&RawValue>> =
        entries.iter().map(|entry| serde_json::from_slice(&entry.line)).collect();
    Ok(page_response(&lines.map_err(ApiError::internal)?, next.map(|next| next.to_string()).as_deref()))
}

fn after(request: &AdminRequest<'_>) -> Result<Option<i64>> {
    let parse = |text: String| text.parse().ok().filter(|sequence| *sequence >= 0);
    let invalid = || ApiError::bad_request("after must be the sequence number of an entry, or 0");
    request.parameter("after")?.map(|text| parse(text).ok_or_else(invalid)).transpose()
}

async fn verify(request: AdminRequest<'_>) -> Result<Response> {
    let tokens = typed::<String>(&request, "checkpoint", "text")?.unwrap_or_default();
    let held = tokens.split(',').filter(|token| !token.is_empty()).map(Checkpoint::parse).collect::<Option<_>>();
    let held = held.ok_or_else(|| ApiError::bad_request("checkpoint is not a validly signed checkpoint"))?;
    let log = &request.gateway.log;
    log.view().await?;
    let verdict = request.gateway.stopping.run_until_cancelled(log.ledger.verify(held, after(&request)?)).await;
    Ok(json_response(
        StatusCode::OK,
        to_json(&verdict.ok_or_else(|| ApiError::unavailable("The gateway is stopping"))??),
    ))
}

async fn status(request: AdminRequest<'_>) -> Result<Response> {
    let (log, feeds) = (&request.gateway.log, Progress::all(request.gateway.store()).await?);
    let view = log.view().await?;
    let (first, started) = (view.first(), view.start().map(|start| start.time));
    let status = Status {
        writable: log.is_writable(),
        log: log.ledger.id().to_owned(),
        first,
        last: view.last,
        started,
        checkpoint: view.checkpoint,
        feeds,
    };
    Ok(json_response(StatusCode::OK, to_json(&status)))
}

async fn usage(request: AdminRequest<'_>) -> Result<Response> {
    let view = request.gateway.log.view().await?;
    let filter = filter_of(&request, &view).await?;
    filter.since.map(|since| view.require_kept_since(since)).transpose()?;
    Ok(page_response(&view.usage(&filter).await?, None))
}
