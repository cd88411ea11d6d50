//! The web console: static pages, and a session through which they call the gateway's APIs as their user.
//!
//! A page never holds a token. The APIs themselves take no cookie, so only `/console/api` needs a guard against
//! requests that other sites make a browser send.

mod assets;
mod login;
mod relay;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{any, get, post};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::sync::Mutex;

use crate::audit::Trail;
use crate::gateway::Gateway;
use crate::protocol::{ApiError, Result};
use crate::store::InUse;

/// Another site can send a header of its own only after a preflight, which the gateway never allows.
const OWN_PAGE_HEADER: &str = "x-floegate-console";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct Console {
    gateway: Arc<Gateway>,
    /// Everything else that the gateway serves.
    api: Router,
    /// By session. Held while its refresh token is in use, because that may work only once.
    renewing: InUse<String, Mutex<()>>,
}

pub fn router<S>(gateway: Arc<Gateway>, api: Router) -> Router<S> {
    Router::new()
        // Relative, since a proxy may serve the gateway under a path.
        .route("/console", get(async || Trail::unrecorded(Redirect::to("console/"))))
        .route("/console/", get(assets::serve))
        .route("/console/{*file}", get(assets::serve))
        .route("/console/logins", get(login::list))
        .route("/console/login/{issuer}", get(login::begin))
        .route("/console/callback", get(login::finish))
        .route("/console/session", post(login::with_token).delete(login::log_out))
        .route("/console/api/{*path}", any(relay::to_api))
        .layer(map_response(async |response| protected(response)))
        .with_state(Arc::new(Console { gateway, api, renewing: InUse::default() }))
}

fn protected(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn require_own_page(headers: &HeaderMap) -> Result<()> {
    if headers.contains_key(OWN_PAGE_HEADER) && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin") {
        return Ok(());
    }
    Err(ApiError::forbidden("Only the console's own pages may call this; a script calls /admin/v1 with a token"))
}
