//! The two documents by which remotes learn to trust what the gateway signs. They need no token.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::request::Parts;
use serde_json::{Value, json};

use super::Gateway;
use crate::protocol::{ApiError, Result};

const KEYS_PATH: &str = "/.well-known/jwks.json";

pub fn router() -> Router<Arc<Gateway>> {
    let discovery = async |State(gateway): State<Arc<Gateway>>, request: Parts| {
        publish(&gateway, &request, "getOpenIdConfiguration", discovery(&gateway)).await
    };
    let keys = async |State(gateway): State<Arc<Gateway>>, request: Parts| {
        publish(&gateway, &request, "getJwks", keys(&gateway).await).await
    };
    Router::new().route("/.well-known/openid-configuration", get(discovery)).route(KEYS_PATH, get(keys))
}

async fn publish(gateway: &Gateway, request: &Parts, operation: &'static str, document: Result<Value>) -> Response {
    gateway.recorded(request, Some(operation), async |_| Ok(Json(document?).into_response())).await
}

fn public_url(gateway: &Gateway) -> Result<&str> {
    let url = gateway.outbound().client.policy().public_url.as_deref();
    url.ok_or_else(|| {
        ApiError::not_found(
            "NotFoundException",
            "The gateway is no issuer, because it was started without --public-url",
        )
    })
}

fn discovery(gateway: &Gateway) -> Result<Value> {
    let issuer = public_url(gateway)?;
    Ok(json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}{KEYS_PATH}"),
        // Nobody logs in there, but strict readers of this document require the field.
        "authorization_endpoint": format!("{issuer}/v1/oauth/tokens"),
        "token_endpoint": format!("{issuer}/v1/oauth/tokens"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "claims_supported": ["iss", "sub", "aud", "iat", "exp", "jti"],
    }))
}

async fn keys(gateway: &Gateway) -> Result<Value> {
    public_url(gateway)?;
    let keys = gateway.published_keys().await?;
    Ok(json!({"keys": keys.iter().map(|key| &key.public).collect::<Vec<_>>()}))
}
