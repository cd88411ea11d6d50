//! `GET /v1/config`, which the gateway writes itself.

use std::sync::Arc;

use axum::response::Response;
use futures_util::future::join_all;
use http::StatusCode;
use serde_json::json;

use super::Gateway;
use crate::audit::Trail;
use crate::auth::Access;
use crate::federation::Catalog;
use crate::ownership::KEY_LIFETIME;
use crate::protocol::{
    ApiError, Caller, Operation, Query, Result, Subject, VENDED_CREDENTIALS, json_response, to_json,
};
use crate::remote::{Authority, Privilege, Properties};
use crate::settings::{Client, unknown_name};
use crate::snapshot::Snapshot;
use crate::vending::catalog_config;

pub(super) async fn answer(
    gateway: &Gateway,
    snapshot: &Snapshot,
    caller: &Arc<Caller>,
    access: &Access<'_>,
    query: Query<'_>,
    trail: &mut Trail,
) -> Result<Response> {
    // Trino fetches the config as itself, and only then exchanges its token for a user's.
    let client = caller.principal.strip_prefix("client:").and_then(|name| snapshot.settings.find::<Client>(name));
    let acts_for_users = client.is_some_and(|client| client.may_impersonate);
    let name = match query.get("warehouse")?.filter(|name| !name.is_empty()) {
        Some(name) => name,
        None => implied_catalog(snapshot, caller, access)?.into(),
    };
    let catalog = match snapshot.catalogs.get(&name).filter(|_| acts_for_users) {
        Some(catalog) => catalog,
        None => usable_catalog(snapshot, caller, access, &name, trail)?,
    };
    trail.record.catalog = Some(catalog.name.clone());
    let mut names = catalog.remotes().clone();
    names.extend(catalog.remotes().iter().flat_map(|name| gateway.ownership.routes.reached_from(name)));
    let remotes = names.iter().filter_map(|name| snapshot.remotes.get(name));
    let authority = Authority::of(caller, Privilege::Reader).noted_in(trail);
    let profiles = join_all(remotes.map(|remote| remote.profile_if_known(&authority))).await;

    // An engine keeps this list for life, so a remote that is down now must not cost it a feature for good.
    let is_served = |operation: Operation| {
        // The gateway answers these two for any remote.
        matches!(operation, Operation::LoadCredentials | Operation::SignRequest)
            || profiles.iter().any(|profile| profile.as_ref().is_none_or(|profile| profile.serves(operation)))
    };
    let endpoints = Operation::ALL.iter().filter(|&&operation| operation.is_in_catalog() && is_served(operation));
    let (mut defaults, mut overrides) = match profiles.as_slice() {
        [Some(only)] => (catalog_config(&only.defaults), catalog_config(&only.overrides)),
        _ => (Properties::new(), Properties::new()),
    };
    // Spark asks for credentials only if it is told to.
    defaults.insert("header.X-Iceberg-Access-Delegation".to_owned(), VENDED_CREDENTIALS.to_owned());
    overrides.insert("prefix".to_owned(), catalog.name.to_string());
    let endpoints: Vec<_> = endpoints.map(|operation| operation.endpoint()).collect();
    Ok(json_response(
        StatusCode::OK,
        to_json(
            &json!({"defaults": defaults, "overrides": overrides, "endpoints": endpoints, "idempotency-key-lifetime": KEY_LIFETIME}),
        ),
    ))
}

/// The catalog `name`, if the caller has any grant in it.
pub(super) fn usable_catalog<'a>(
    snapshot: &'a Snapshot,
    caller: &Caller,
    access: &Access<'_>,
    name: &str,
    trail: &mut Trail,
) -> Result<&'a Catalog> {
    let Some(catalog) = snapshot.catalogs.get(name) else {
        let hint = unknown_name("warehouse", name, usable_catalogs(snapshot, access).into_iter());
        return Err(ApiError::not_found(Subject::Catalog.missing_type(), hint));
    };
    trail.record.catalog = Some(catalog.name.clone());
    if !access.uses(catalog) {
        return Err(ApiError::forbidden(format!("{} has no grant in the catalog '{name}'", caller.principal)));
    }
    Ok(catalog)
}

fn implied_catalog<'a>(snapshot: &'a Snapshot, caller: &Caller, access: &Access<'_>) -> Result<&'a str> {
    match usable_catalogs(snapshot, access).as_slice() {
        [] => Err(ApiError::forbidden(format!("{} has no grant in any catalog", caller.principal))),
        [only] => Ok(only),
        several if several.contains(&"default") => Ok("default"),
        several => Err(ApiError::bad_request(format!("Set the engine's warehouse to one of: {}", several.join(", ")))),
    }
}

pub fn usable_catalogs<'a>(snapshot: &'a Snapshot, access: &Access<'_>) -> Vec<&'a str> {
    let mut names: Vec<_> =
        snapshot.catalogs.iter().filter(|catalog| access.uses(catalog)).map(|catalog| &*catalog.name).collect();
    names.sort_unstable();
    names
}
