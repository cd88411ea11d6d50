//! All settings as one document: applying one, all or nothing, and exporting it.

use axum::response::Response;
use http::{Method, StatusCode};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use super::endpoint::{AdminRequest, Endpoint, flag_schema};
use super::openapi::schema_of;
use super::resources::unstored;
use crate::audit::{Outcome, Record};
use crate::auth::require_gateway_role;
use crate::feeds;
use crate::protocol::{ApiError, Result, Role, json_response, to_json};
use crate::settings::{
    Bundle, Change, Difference, Plan, Problem, Resource, Settings, for_each_resource, parse_document,
};

#[derive(Serialize, ToSchema)]
pub(super) struct Applied {
    changes: Vec<Difference>,
    /// How many of the given resources are as they were.
    unchanged: usize,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let section = |schema: Value| json!({"type": ["object", "null"], "additionalProperties": {"anyOf": [schema, {"type": "null"}]}});
    let sections: Map<_, _> =
        for_each_resource!(R => (R::PLURAL.to_owned(), section(schema_of::<R>()))).into_iter().collect();
    let bundle = json!({"type": "object", "properties": sections, "additionalProperties": false});
    let summary = "Create or replace many resources, all or none. A 400 also lists each of the `problems`";
    let apply = Endpoint::new(Method::POST, "apply", "applySettings", summary, schema_of::<Applied>(), |request| {
        Box::pin(apply(request))
    });
    let query = vec![
        ("dry-run", flag_schema("Only say what would change.")),
        ("prune", flag_schema("Delete all that is not given.")),
    ];
    let summary = "Show all resources in the form that apply takes, without secrets";
    let export = Endpoint::new(Method::GET, "export", "exportSettings", summary, bundle.clone(), |request| {
        let sections: IndexMap<_, _> = request.gateway.settings().current().bundle().into_iter().collect();
        Box::pin(async move { Ok(json_response(StatusCode::OK, to_json(&sections))) })
    });
    vec![Endpoint { body: Some(bundle), query, ..apply }, export]
}

async fn apply(request: AdminRequest<'_>) -> Result<Response> {
    let (is_dry_run, prunes, gateway) = (request.flag("dry-run")?, request.flag("prune")?, request.gateway);
    let bundle: Bundle = parse_document(&request.body)?;
    if prunes && bundle.values().all(|section| section.is_null() || *section == json!({})) {
        return Err(ApiError::bad_request("No resource is given, so prune would delete all. Nothing was changed"));
    }
    if is_dry_run {
        return Ok(respond(plan(bundle, prunes, &gateway.settings().current(), &request), true));
    }
    // So that a new webhook begins after all that has been answered.
    gateway.log.flush().await?;
    let change = gateway.settings().begin().await?;
    let plan = plan(bundle, prunes, change.settings(), &request);
    if plan.problems.is_empty() && !plan.differences.is_empty() {
        store(change, &plan, &request).await?;
    }
    Ok(respond(plan, false))
}

fn plan(bundle: Bundle, prunes: bool, current: &Settings, request: &AdminRequest<'_>) -> Plan {
    let mut plan = Plan::new(bundle, prunes, current, request.gateway.outbound().client.policy());
    let pruned = current.remotes.keys().filter(|name| !plan.settings.remotes.contains_key(*name));
    let needed = pruned.filter_map(|name| Some((name, request.gateway.ownership.routes.refuse_losing(name).err()?)));
    for (name, error) in needed.collect::<Vec<_>>() {
        plan.refuse(&format!("remotes/{name}"), error);
    }
    if plan.problems.is_empty() && require_gateway_role(&plan.settings, request.caller, Role::Admin, &mut None).is_err()
    {
        plan.refuse("grants", format!("{} would lose the role admin; keep a grant of it", request.caller.principal));
    }
    plan
}

/// Each change gets a record of its own, as if it had been made alone.
async fn store(mut change: Change<'_>, plan: &Plan, request: &AdminRequest<'_>) -> Result<()> {
    change.adopt(&plan.settings).await?;
    let feed_sections = for_each_resource!(R => R::READS_LOG.then_some(R::PLURAL));
    let mut records = Vec::new();
    for Difference { resource, before, after, operation, .. } in &plan.differences {
        if feed_sections.contains(&resource.split('/').next()) {
            feeds::follow_change(change.transaction(), resource, !after.is_null()).await?;
        }
        let mut record = Record::clone(&request.trail.record);
        (record.request_id, record.operation, record.outcome) =
            (Uuid::now_v7(), Some(operation.clone().into()), Outcome::Ok);
        records.push(record.changing(resource.clone(), before.clone(), after.clone()));
    }
    request.gateway.log.ledger.store_all_within(change.transaction(), records).await?;
    change.commit().await
}

fn respond(Plan { differences: mut changes, unchanged, problems, .. }: Plan, is_dry_run: bool) -> Response {
    if let Some(Problem { resource, message }) = problems.first() {
        let more = if problems.len() > 1 { format!(" (and {} more)", problems.len() - 1) } else { String::new() };
        let error = ApiError::bad_request(format!("Nothing was changed. {resource}: {message}{more}"));
        return error.respond_with(to_json(&json!({"error": error.model(), "problems": problems})));
    }
    for change in changes.iter_mut().filter(|_| is_dry_run) {
        change.secret = None;
    }
    unstored(json_response(StatusCode::OK, to_json(&Applied { changes, unchanged })))
}
