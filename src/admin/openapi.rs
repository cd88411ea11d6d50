//! The OpenAPI document of the admin API, made from its endpoints and types.

use serde_json::{Map, Value, json};
use utoipa::{OpenApi, ToSchema};

use super::Endpoint;
use super::audit::{Reach, Status};
use super::bundles::Applied;
use super::explain::{AccessQuestion, Explanation};
use super::overview::{Map as FederationMap, Me};
use super::rotation::{KeyRotation, SecretRotation};
use super::tables::{KnownNamespace, Owners};
use crate::audit::{CredentialNote, LoginNote, Record, Traffic, Usage, Verdict};
use crate::check::{Check, CheckRequest};
use crate::outbound::PublishedKey;
use crate::ownership::{Job, Move, MovePlan, MoveRequest, Survey, SurveyRequest, TableReport};
use crate::settings::{Catalog, Client, Export, Grant, Issuer, NAME_PATTERN, Remote, Webhook};

#[derive(OpenApi)]
#[openapi(components(schemas(
    Remote, Catalog, Issuer, Client, Grant, Webhook, Export, Verdict, Usage, Reach, Status, LoginNote, Record, CredentialNote,
    SecretRotation,
    KeyRotation, Applied, Me, FederationMap, Traffic, Check, CheckRequest, KnownNamespace,
    PublishedKey,
    AccessQuestion, Explanation, TableReport, Owners, MoveRequest, MovePlan, Job<Move>, SurveyRequest, Job<Survey>)))]
struct Types;

pub(super) fn schema_of<T: ToSchema>() -> Value {
    json!({"$ref": format!("#/components/schemas/{}", T::name())})
}

pub(super) fn page_of<T: ToSchema>() -> Value {
    page_with(&schema_of::<T>())
}

pub(super) fn page_with(item: &Value) -> Value {
    json!({
        "type": "object",
        "required": ["items", "next-page-token"],
        "properties": {
            "items": {"type": "array", "items": item},
            "next-page-token": {"type": ["string", "null"], "description": "Null on the last page."},
        },
    })
}

pub fn openapi_document() -> String {
    let mut paths = json!({});
    for endpoint in super::endpoints() {
        paths[&endpoint.path][endpoint.method.as_str().to_lowercase()] = describe(&endpoint);
    }
    let mut components = json!(Types::openapi().components);
    components["securitySchemes"] = json!({"bearer": {"type": "http", "scheme": "bearer"}});
    components["schemas"]["Error"] = json!({
        "type": "object",
        "required": ["error"],
        "properties": {"error": {
            "type": "object",
            "required": ["message", "type", "code"],
            "properties": {"message": {"type": "string"}, "type": {"type": "string"}, "code": {"type": "integer"}},
        }},
    });
    let document = json!({
        "openapi": "3.1.0",
        "info": {"title": "Floegate admin API", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": components,
    });
    format!("{document:#}\n")
}

fn describe(endpoint: &Endpoint) -> Value {
    let content = |schema: &Value| json!({"application/json": {"schema": schema}});
    let mut parameters: Vec<Value> =
        endpoint.query.iter().map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})).collect();
    if endpoint.path.contains("{id}") {
        parameters.push(
            json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string", "format": "uuid"}}),
        );
    }
    if endpoint.path.contains("{name}") {
        parameters.push(json!({"name": "name", "in": "path", "required": true, "schema": {"type": "string", "pattern": NAME_PATTERN}}));
    }
    if endpoint.takes_if_match {
        let description = "The ETag of an earlier reply. The request gets 412 if the resource has changed since.";
        parameters.push(
            json!({"name": "If-Match", "in": "header", "description": description, "schema": {"type": "string"}}),
        );
    }

    let mut responses = Map::new();
    for (status, schema) in &endpoint.replies {
        let mut response = json!({"description": status.canonical_reason()});
        if let Some(schema) = schema {
            response["content"] = content(schema);
        }
        for media_type in endpoint.streams {
            response["content"][media_type] = json!({"schema": {"type": "string"}});
        }
        responses.insert(status.as_str().to_owned(), response);
    }
    let error = content(&json!({"$ref": "#/components/schemas/Error"}));
    responses.insert("4XX".to_owned(), json!({"description": "The request was refused", "content": error}));
    responses
        .insert("5XX".to_owned(), json!({"description": "The database or a remote cannot be used", "content": error}));

    let mut operation = json!({
        "operationId": endpoint.operation,
        "summary": endpoint.summary,
        "description": endpoint.role.map_or_else(|| "Needs no role.".to_owned(), |role| format!("Needs the role `{role}`.")),
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(schema) = &endpoint.body {
        operation["requestBody"] = json!({"required": !endpoint.takes_no_body, "content": content(schema)});
    }
    operation
}
