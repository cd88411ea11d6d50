//! Moves and surveys: starting one, and following it.

use axum::response::Response;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::endpoint::{AdminRequest, Endpoint, Handler, page_response, paging_parameters};
use super::openapi::{page_with, schema_of};
use crate::audit::SettingChange;
use crate::ownership::{Job, Move, MovePlan, MoveRequest, Survey, SurveyRequest, Work};
use crate::protocol::{Result, json_response, to_json};

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "Move a table, or a namespace and its mounts, to another owner; with dry-run, only plan it";
    let [mut start_move, moves, one_move] =
        endpoints_of::<Move>("Move", summary, schema_of::<MoveRequest>(), |request| Box::pin(start_move(request)));
    start_move.replies.push((StatusCode::OK, Some(schema_of::<MovePlan>())));
    let summary =
        "Walk the remotes for tables in several places, mirrors that lag or diverged, and overlapping locations";
    let [survey, surveys, one_survey] =
        endpoints_of::<Survey>("Survey", summary, schema_of::<SurveyRequest>(), |request| {
            Box::pin(async move {
                let survey = request.document::<SurveyRequest>()?.checked(&request.gateway.snapshot())?;
                start(request, survey).await
            })
        });
    vec![start_move, moves, one_move, Endpoint { takes_no_body: true, ..survey }, surveys, one_survey]
}

fn endpoints_of<W: Work>(type_name: &str, summary: &str, body: Value, start: Handler) -> [Endpoint; 3] {
    let (noun, job) = (W::KIND, json!({"$ref": format!("#/components/schemas/Job_{type_name}")}));
    let start =
        Endpoint::new(Method::POST, &format!("{noun}s"), &format!("start{type_name}"), summary, Value::Null, start);
    let summary = format!("List the {noun}s, newest first");
    let list = Endpoint::new(
        Method::GET,
        &format!("{noun}s"),
        &format!("list{type_name}s"),
        &summary,
        page_with(&job),
        |request| Box::pin(list::<W>(request)),
    );
    let summary = format!("Show one {noun}, which runs until it is done or has failed");
    let get = Endpoint::new(
        Method::GET,
        &format!("{noun}s/{{id}}"),
        &format!("get{type_name}"),
        &summary,
        job.clone(),
        |request| {
            Box::pin(async move {
                Ok(json_response(StatusCode::OK, to_json(&request.gateway.ownership.job::<W>(request.id()?).await?)))
            })
        },
    );
    [
        Endpoint { body: Some(body), replies: vec![(StatusCode::ACCEPTED, Some(job))], ..start },
        Endpoint { query: paging_parameters(), ..list },
        get,
    ]
}

async fn list<W: Work>(request: AdminRequest<'_>) -> Result<Response> {
    let before = request.page_token()?;
    let size = request.page_size()?;
    let jobs = request.gateway.ownership.jobs::<W>(before, size).await?;
    Ok(page_response(&jobs, jobs.last().filter(|_| jobs.len() == size).map(|job| job.id.to_string()).as_deref()))
}

async fn start_move(request: AdminRequest<'_>) -> Result<Response> {
    let asked: MoveRequest = request.document()?;
    let (is_dry_run, order) = (asked.dry_run, asked.checked(&request.gateway.snapshot())?);
    if is_dry_run {
        return Ok(json_response(StatusCode::OK, to_json(&request.gateway.ownership.plan_move(&order).await)));
    }
    start(request, order).await
}

/// The job takes the request's id, and is stored together with its record.
async fn start<W: Work>(request: AdminRequest<'_>, work: W) -> Result<Response> {
    let job = Job::new(request.trail.record.request_id, Some(request.caller.principal.clone()), work);
    let change = SettingChange { resource: format!("{}s/{}", W::KIND, job.id), before: Value::Null, after: json!(job) };
    request.trail.record.change = Some(Box::new(change));
    let mut transaction = request.gateway.store().begin().await?;
    job.insert(&mut transaction).await?;
    request.trail.record_within(&request.gateway.log.ledger, &mut transaction, StatusCode::ACCEPTED).await?;
    transaction.commit().await?;
    request.gateway.ownership.start_jobs();
    Ok(json_response(StatusCode::ACCEPTED, to_json(&job)))
}
