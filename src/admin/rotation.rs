//! Replacing a client's secret, and the key with which the gateway signs for remotes.

use std::time::Duration;

use axum::response::Response;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::endpoint::{AdminRequest, Endpoint, page_response};
use super::openapi::{page_of, schema_of};
use super::resources::{Edit, respond};
use crate::audit::SettingChange;
use crate::outbound::PublishedKey;
use crate::protocol::{ApiError, Result};
use crate::settings::{Client, Span};

const LONGEST: Duration = Duration::from_hours(30 * 24);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SecretRotation {
    /// How long the current secret, and the tokens that came from it, go on working. By default 24h; at most 30 days.
    overlap: Option<Span>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyRotation {
    /// How long the new key is published before it signs. By default 1h; at most 30 days.
    after: Option<Span>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "Give a client a new secret, which only this reply shows";
    let secret = Endpoint::new(
        Method::POST,
        "clients/{name}/rotate",
        "rotateClientSecret",
        summary,
        schema_of::<Client>(),
        |request| Box::pin(rotate_secret(request)),
    );
    let summary = "List the keys that remotes are told to trust";
    let keys = Endpoint::new(Method::GET, "keys", "listKeys", summary, page_of::<PublishedKey>(), |request| {
        Box::pin(async move { Ok(page_response(&request.gateway.published_keys().await?, None)) })
    });
    let summary = "Publish a new key, which signs for remotes after a while";
    let key = Endpoint::new(Method::POST, "keys/rotate", "rotateKey", summary, page_of::<PublishedKey>(), |request| {
        Box::pin(rotate_key(request))
    });
    vec![
        Endpoint { body: Some(schema_of::<SecretRotation>()), takes_no_body: true, takes_if_match: true, ..secret },
        keys,
        Endpoint { body: Some(schema_of::<KeyRotation>()), takes_no_body: true, ..key },
    ]
}

fn span_or(field: &str, given: Option<Span>, default: Duration) -> Result<Duration> {
    let span = given.unwrap_or(Span(default));
    span.check_within(field, Duration::ZERO, LONGEST).map(|()| span.0)
}

async fn rotate_secret(mut request: AdminRequest<'_>) -> Result<Response> {
    let overlap = span_or("overlap", request.document::<SecretRotation>()?.overlap, Duration::from_hours(24))?;
    let mut edit = Edit::begin::<Client>(&request).await?;
    let mut client = edit.change.settings().stored::<Client>(&edit.name)?.value.clone();
    let secret = client.rotate(overlap);
    edit.change.save(&edit.name, client).await?;
    let response = respond(StatusCode::OK, edit.change.settings().stored::<Client>(&edit.name)?, Some(secret));
    edit.commit::<Client>(&mut request, response).await
}

async fn rotate_key(request: AdminRequest<'_>) -> Result<Response> {
    let delay = span_or("after", request.document::<KeyRotation>()?.after, Duration::from_hours(1))?;
    let (gateway, failed) = (request.gateway, |cause: anyhow::Error| ApiError::internal(format!("{cause:#}")));
    let keyring = &gateway.outbound().keyring;
    let before = gateway.published_keys().await?;
    let key = keyring.prepare_rotation(delay).await.map_err(failed)?;

    let mut transaction = gateway.store().begin().await?;
    let after = keyring.rotate(&mut transaction, key).await.map_err(failed)?;
    let change = SettingChange { resource: "keys".to_owned(), before: json!(before), after: json!(after) };
    request.trail.record.change = Some(Box::new(change));
    request.trail.record_within(&request.gateway.log.ledger, &mut transaction, StatusCode::OK).await?;
    transaction.commit().await?;
    keyring.forget();
    Ok(page_response(&after, None))
}
