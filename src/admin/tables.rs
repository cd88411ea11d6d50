//! The registry: who owns a table, and an admin's say in that.

use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::endpoint::{AdminRequest, Endpoint, flag_schema, page_response, paging_parameters, text_schema};
use super::openapi::{page_of, schema_of};
use crate::federation::Place;
use crate::ownership::{Scope, Table, TableReport};
use crate::protocol::{ApiError, Name, Namespace, Result, Role, UNIT_SEPARATOR, json_response, to_json};
use crate::remote::{Authority, Privilege};
use crate::snapshot::Snapshot;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Owners {
    owner: Place,
    /// Replaces the table's mirrors. Leave it out to keep them.
    mirrors: Option<Vec<Place>>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct KnownNamespace {
    #[schema(value_type = Vec<String>)]
    namespace: Namespace,
    tables: i64,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let filters = [
        ("remote", text_schema("Only tables with a place at this remote.")),
        ("catalog", text_schema("In place of remote: namespace and name are as this catalog has them.")),
        ("namespace", text_schema("Levels are separated by %1F.")),
        ("name", text_schema("One place. Its remote is asked if the registry has not seen it.")),
        ("starts-with", text_schema("With a namespace: only names that begin so.")),
        ("conflicts", flag_schema("Only tables that need an admin.")),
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
    let summary = "List the namespaces of a remote in which the registry has tables";
    let namespaces =
        Endpoint::new(Method::GET, "namespaces", "searchNamespaces", summary, page_of::<KnownNamespace>(), |request| {
            Box::pin(namespaces(request))
        });
    vec![
        Endpoint {
            role: Some(Role::Audit),
            query: [vec![("remote", text_schema("It is needed."))], paging_parameters()].concat(),
            ..namespaces
        },
        Endpoint { role: Some(Role::Audit), query: filters.into_iter().chain(paging_parameters()).collect(), ..list },
        Endpoint { role: Some(Role::Audit), ..get },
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
            let place = snapshot.catalog(&catalog)?.place(&namespace, name.as_ref())?;
            place
                .ok_or_else(|| ApiError::bad_request(format!("No mount of the catalog '{catalog}' holds {namespace}")))
                .map(Some)
        }
        _ => Err(ApiError::bad_request("Give a remote, or else a catalog with a namespace")),
    }
}

async fn list(request: AdminRequest<'_>) -> Result<Response> {
    let (snapshot, ownership) = (request.gateway.snapshot(), &request.gateway.ownership);
    let (after, size, start) =
        (request.page_token::<String>()?.unwrap_or_default(), request.page_size()?, request.parameter("starts-with")?);
    let place = place_of(&request, &snapshot)?;
    if start.is_some() && place.as_ref().is_none_or(|place| place.namespace.is_empty() || place.name.is_some()) {
        return Err(ApiError::bad_request("starts-with needs a namespace, and goes with no name"));
    }
    let scope = match (place, request.flag("conflicts")?) {
        (None, false) => Scope::All,
        (None, true) => Scope::InConflict,
        (Some(_), true) => return Err(ApiError::bad_request("conflicts goes with no other filter")),
        (Some(place), false) if place.name.is_some() => {
            let table = ownership.look_up(&place, &snapshot, &authority(&request)).await?;
            return Ok(page_response(table.as_ref().map(TableReport::from).as_slice(), None));
        }
        (Some(place), false) if place.namespace.is_empty() => Scope::Remote(place.remote),
        (Some(place), false) => Scope::Namespace(snapshot.canonical(&place), start.unwrap_or_default()),
    };
    ownership.store_sightings().await?;
    let (tables, next) = ownership.registry.list(&scope, &after, size).await?;
    Ok(page_response(&tables.iter().map(TableReport::from).collect::<Vec<_>>(), next.as_deref()))
}

async fn namespaces(request: AdminRequest<'_>) -> Result<Response> {
    let remote = request.parameter("remote")?.ok_or_else(|| ApiError::bad_request("remote is missing"))?;
    request.gateway.snapshot().remote(&remote)?;
    let (after, size, ownership) =
        (request.page_token::<String>()?.unwrap_or_default(), request.page_size()?, &request.gateway.ownership);
    ownership.store_sightings().await?;
    let (found, next) = ownership.registry.namespaces(&remote, &after, size).await?;
    let items: Vec<_> = found.into_iter().map(|(namespace, tables)| KnownNamespace { namespace, tables }).collect();
    Ok(page_response(&items, next.as_deref()))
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
