//! The registry: who owns a table, and an admin's say in that.

use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::endpoint::{AdminRequest, Endpoint, page_response, paging_parameters};
use super::openapi::{page_of, schema_of};
use crate::federation::Place;
use crate::ownership::{Scope, Table, TableReport};
use crate::protocol::{ApiError, Name, Namespace, Query, Result, Role, UNIT_SEPARATOR, json_response, to_json};
use crate::remote::{Authority, Privilege};
use crate::settings::unknown_name;
use crate::snapshot::Snapshot;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Owners {
    owner: Place,
    /// Replaces the table's mirrors. Leave it out to keep them.
    mirrors: Option<Vec<Place>>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let text = |description| json!({"type": "string", "minLength": 1, "description": description});
    let filters = [
        ("remote", text("Only tables with a place at this remote.")),
        ("catalog", text("In place of remote: namespace and name are as this catalog has them.")),
        ("namespace", text("Levels are separated by %1F.")),
        ("name", text("One place. Its remote is asked if the registry has not seen it.")),
        ("conflicts", json!({"type": "boolean", "description": "Only tables that need an admin."})),
    ];
    let one = schema_of::<TableReport>;
    let list = Endpoint::new(
        Method::GET,
        "tables",
        "searchTables",
        "Find tables and their owners",
        page_of::<TableReport>(),
        |request| Box::pin(list(request)),
    );
    let get = Endpoint::new(Method::GET, "tables/{id}", "getTable", "Show one table", one(), |request| {
        Box::pin(async move { Ok(report(&request.gateway.ownership.require(request.id()?).await?)) })
    });
    let summary = "Name a table's owner and mirrors. It is never taken from an owner that still has it";
    let set = Endpoint::new(Method::PUT, "tables/{id}/owner", "setTableOwner", summary, one(), |request| {
        Box::pin(set_owner(request))
    });
    let summary = "Forget the places of a table that has no owner. No remote is changed";
    let forget = Endpoint::new(Method::DELETE, "tables/{id}", "forgetTable", summary, one(), |request| {
        Box::pin(forget(request))
    });
    vec![
        Endpoint { role: Role::Audit, query: filters.into_iter().chain(paging_parameters()).collect(), ..list },
        Endpoint { role: Role::Audit, ..get },
        Endpoint { body: Some(schema_of::<Owners>()), ..set },
        Endpoint { replies: vec![(StatusCode::NO_CONTENT, None)], ..forget },
    ]
}

fn report(table: &Table) -> Response {
    json_response(StatusCode::OK, to_json(&TableReport::from(table)))
}

fn authority(request: &AdminRequest<'_>) -> Authority {
    Authority::of(request.caller, Privilege::Writer).noted_in(request.trail)
}

/// The remote, namespace and name that the query gives, as far as it does.
fn place_of(request: &AdminRequest<'_>, snapshot: &Snapshot) -> Result<Option<Place>> {
    let namespace = request.parameter("namespace")?.map(|text| Namespace::split(&text, UNIT_SEPARATOR)).transpose()?;
    let name = request.parameter("name")?.map(|text| Name::new(&text)).transpose()?;
    if namespace.as_ref().map_or(name.is_some(), |namespace| namespace.is_empty()) {
        return Err(ApiError::bad_request("namespace is missing"));
    }
    match (request.parameter("remote")?, request.parameter("catalog")?, namespace) {
        (None, None, None) => Ok(None),
        (Some(remote), None, namespace) => Ok(Some(Place {
            remote: snapshot.remote(&remote)?.name.clone(),
            namespace: namespace.unwrap_or_default(),
            name,
        })),
        (None, Some(catalog), Some(namespace)) => {
            let unknown = || {
                ApiError::bad_request(unknown_name(
                    "catalog",
                    &catalog,
                    snapshot.catalogs.iter().map(|catalog| &*catalog.name),
                ))
            };
            let place = snapshot.catalogs.get(&catalog).ok_or_else(unknown)?.place(&namespace, name.as_ref())?;
            place
                .ok_or_else(|| ApiError::bad_request(format!("No mount of the catalog '{catalog}' holds {namespace}")))
                .map(Some)
        }
        _ => Err(ApiError::bad_request("Give a remote, or else a catalog with a namespace")),
    }
}

async fn list(request: AdminRequest<'_>) -> Result<Response> {
    let (snapshot, ownership) = (request.gateway.snapshot(), &request.gateway.ownership);
    let (after, size) = (request.page_token()?.unwrap_or_default(), request.page_size()?);
    let scope = match (place_of(&request, &snapshot)?, Query::of(&request.parts.uri).flag("conflicts")?) {
        (None, false) => Scope::All,
        (None, true) => Scope::InConflict,
        (Some(_), true) => return Err(ApiError::bad_request("conflicts goes with no other filter")),
        (Some(place), false) if place.name.is_some() => {
            let table = ownership.look_up(&place, &snapshot, &authority(&request)).await?;
            return Ok(page_response(table.as_ref().map(TableReport::from).as_slice(), None));
        }
        (Some(place), false) => {
            let Place { remote, namespace, .. } = snapshot.canonical(&place);
            Scope::Remote(remote, Some(namespace).filter(|namespace| !namespace.is_empty()))
        }
    };
    if after.contains('\0') {
        return Err(ApiError::bad_request("page-token must be the next-page-token of an earlier reply"));
    }
    ownership.store_sightings().await?;
    let (tables, next) = ownership.registry.list(&scope, &after, size).await?;
    Ok(page_response(&tables.iter().map(TableReport::from).collect::<Vec<_>>(), next.as_deref()))
}

async fn set_owner(request: AdminRequest<'_>) -> Result<Response> {
    let (id, Owners { owner, mirrors }) = (request.id()?, request.document()?);
    let (gateway, authority) = (request.gateway, authority(&request));
    Ok(report(
        &gateway
            .ownership
            .set_owner(id, &owner, mirrors.as_deref(), &gateway.snapshot(), &authority, request.trail)
            .await?,
    ))
}

async fn forget(request: AdminRequest<'_>) -> Result<Response> {
    let (id, gateway, authority) = (request.id()?, request.gateway, authority(&request));
    gateway.ownership.forget(id, &gateway.snapshot(), &authority, request.trail).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
