//! `POST /v1/oauth/tokens`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use axum::body::Body;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::json;
use tokio::time::Instant;

use super::Gateway;
use crate::audit::Trail;
use crate::auth::{Authenticator, IssuedToken};
use crate::protocol::oauth::{ACCESS_TOKEN_TYPE, TOKEN_EXCHANGE_GRANT};
use crate::protocol::{ApiError, Result, decode_segment, json_response, read_request_body, to_json};
use crate::settings::{Client, Settings};

const MAX_FORM_BYTES: usize = 64 << 10;

struct TokenCall<'a> {
    gateway: &'a Gateway,
    settings: &'a Settings,
    request: &'a Parts,
    form: HashMap<Cow<'a, str>, Cow<'a, str>>,
}

pub(super) async fn issue(gateway: &Gateway, request: &Parts, body: Body, trail: &mut Trail) -> Result<Response> {
    gateway.require_database(Instant::now())?;
    let body = read_request_body(body, MAX_FORM_BYTES).await?;
    let form = form_urlencoded::parse(&body).collect();
    let call = TokenCall { gateway, settings: &gateway.settings().current(), request, form };
    let client = call.log_in(trail).await?;
    let issued = match call.field("grant_type") {
        Some("client_credentials") => {
            client.ok_or_else(|| invalid_client("Send client_id and client_secret, in the form or as Basic"))?
        }
        Some(TOKEN_EXCHANGE_GRANT) => call.exchange(client, trail).await?,
        Some(_) => {
            return Err(refusal(
                "unsupported_grant_type",
                format!("grant_type must be client_credentials or {TOKEN_EXCHANGE_GRANT}"),
            ));
        }
        None => return Err(refusal("invalid_request", "grant_type is missing; the body must be a URL-encoded form")),
    };
    trail.record.set_caller(&issued.caller);
    let reply = json!({
        "access_token": issued.token,
        "token_type": "bearer",
        "expires_in": issued.lifetime_seconds,
        "issued_token_type": ACCESS_TOKEN_TYPE,
    });
    let mut response = json_response(StatusCode::OK, to_json(&reply));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

impl TokenCall<'_> {
    fn field(&self, key: &str) -> Option<&str> {
        self.form.get(key).map(AsRef::as_ref)
    }

    /// A token for the client, if the request has client credentials.
    async fn log_in(&self, trail: &mut Trail) -> Result<Option<IssuedToken>> {
        let in_form =
            || Some((self.field("client_id").unwrap_or_default().to_owned(), self.field("client_secret")?.to_owned()));
        let Some((id, secret)) = in_form().or_else(|| basic_credentials(&self.request.headers)) else {
            return Ok(None);
        };
        // The RFC escapes a secret before Basic encodes it. Java and DuckDB do not.
        let unescaped = decode_segment(&secret).unwrap_or(Cow::Borrowed(&secret));
        let check = || {
            [&*secret, &unescaped]
                .iter()
                .find_map(|secret| self.gateway.door.authenticator.log_in(&id, secret, self.settings))
        };

        let source = trail.record.source.unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let client = self.settings.find::<Client>(&id).map_or("", |client| &client.name);
        let issued = self.gateway.throttle.attempt(source, client, &unescaped, check).await;
        // An id that is no client's stays out of the log, since it may be a secret in the wrong field.
        if !client.is_empty() && !matches!(issued, Ok(Some(_))) {
            trail.record.attempted_as = Some(format!("client:{client}"));
        }
        issued?
            .ok_or_else(|| invalid_client("The client id or secret is wrong; an engine's credential is <id>:<secret>"))?
            .map(Some)
    }

    async fn exchange(&self, client: Option<IssuedToken>, trail: &mut Trail) -> Result<IssuedToken> {
        let subject =
            self.field("subject_token").ok_or_else(|| refusal("invalid_request", "subject_token is missing"))?;
        let authenticator = &self.gateway.door.authenticator;
        let is_unsigned = subject.ends_with('.');
        let issued = if is_unsigned {
            self.impersonate(subject, client, trail).await
        } else if let Some(again) = client.and_then(|client| authenticator.reissue(subject, &client, self.settings)) {
            again
        } else {
            authenticator.exchange(subject, self.settings).await
        };
        issued.map_err(|error| if error.status.is_client_error() { refusal("invalid_grant", error) } else { error })
    }

    /// Trino's `session=USER`.
    async fn impersonate(&self, subject: &str, client: Option<IssuedToken>, trail: &mut Trail) -> Result<IssuedToken> {
        let authenticator = &self.gateway.door.authenticator;
        let actor =
            match (client, self.field("actor_token").or_else(|| Authenticator::bearer_token(&self.request.headers))) {
                (Some(client), _) => client,
                (None, Some(token)) => authenticator.exchange(token, self.settings).await?,
                (None, None) => {
                    return Err(ApiError::unauthenticated(
                        "An unsigned subject_token needs the actor_token of a client with may-impersonate",
                    ));
                }
            };
        // So that a refusal is on record under the one who tried.
        trail.record.set_caller(&actor.caller);
        authenticator.impersonate(subject, &actor, self.settings)
    }
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(pair).ok()?.split_once(':').map(|(id, secret)| (id.to_owned(), secret.to_owned()))
}

fn refusal(code: &'static str, description: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, code, description)
}

fn invalid_client(description: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "invalid_client", description)
}

/// OAuth's flat form. PyIceberg parses only its standard codes.
pub(super) fn error_body(error: &ApiError) -> Vec<u8> {
    let code = if error.kind.contains('_') { &error.kind } else { "invalid_request" };
    to_json(&json!({"error": code, "error_description": error.message}))
}
