//! All settings as one document: applying one, all or nothing, and exporting it.

use std::sync::Arc;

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
use crate::gateway::Gateway;
use crate::protocol::{ApiError, Caller, Result, Role, json_response, to_json};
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

/// The plan is made before the settings are locked, and made again only if they have changed meanwhile.
async fn apply(request: AdminRequest<'_>) -> Result<Response> {
    let (is_dry_run, settings) = (request.flag("dry-run")?, request.gateway.settings());
    settings.refresh().await.map_err(|cause| ApiError::unavailable(format!("Nothing was changed: {cause}")))?;
    let mut plan = plan_for(&request, settings.current()).await?;
    if !is_dry_run && plan.is_worth_storing() {
        // So that a new webhook begins after all that has been answered.
        request.gateway.log.flush().await?;
        let change = settings.begin().await?;
        if change.settings().revision != plan.settings.revision + 1 {
            plan = plan_for(&request, change.settings().clone().into()).await?;
        }
        if plan.is_worth_storing() {
            store(change, &plan, &request).await?;
        }
    }
    Ok(respond(plan, is_dry_run))
}

async fn plan_for(request: &AdminRequest<'_>, current: Arc<Settings>) -> Result<Plan> {
    let (gateway, caller, body, prunes) =
        (request.gateway.clone(), request.caller.clone(), request.body.clone(), request.flag("prune")?);
    let planning =
        tokio::task::spawn_blocking(move || plan(parse_document(&body)?, prunes, &current, &gateway, &caller));
    planning.await.map_err(ApiError::internal)?
}

fn plan(bundle: Bundle, prunes: bool, current: &Settings, gateway: &Gateway, caller: &Caller) -> Result<Plan> {
    if prunes && bundle.values().all(|section| section.is_null() || *section == json!({})) {
        return Err(ApiError::bad_request("No resource is given, so prune would delete all. Nothing was changed"));
    }
    let mut plan = Plan::new(bundle, prunes, current, gateway.outbound().client.policy());
    let pruned = current.remotes.keys().filter(|name| !plan.settings.remotes.contains_key(*name));
    let needed = pruned.filter_map(|name| Some((name, gateway.ownership.routes.refuse_losing(name).err()?)));
    for (name, error) in needed.collect::<Vec<_>>() {
        plan.refuse(&format!("remotes/{name}"), error);
    }
    if plan.problems.is_empty() && require_gateway_role(&plan.settings, caller, Role::Admin, &mut None).is_err() {
        plan.refuse("grants", format!("{} would lose the role admin; keep a grant of it", caller.principal));
    }
    Ok(plan)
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
