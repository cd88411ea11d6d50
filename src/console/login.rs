//! Logging in at the console, by an issuer or with a pasted token, and logging out.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use http::StatusCode;
use http::header::{ORIGIN, SET_COOKIE};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::sessions::{Session, cookie_in};
use super::{Console, require_own_page};
use crate::audit::Trail;
use crate::auth::{Doorway, Pending, Tokens};
use crate::outbound::{Fault, FaultKind};
use crate::protocol::{Query, Result, read_request_body};
use crate::settings::{Issuer, parse_document};

const PENDING_COOKIE: &str = "floegate-login";
const TIME_TO_LOG_IN: Duration = Duration::minutes(10);
const MAX_BODY_BYTES: usize = 64 << 10;

/// Sealed in a cookie, which ties the issuer's answer to the browser that asked.
#[derive(Serialize, Deserialize)]
struct Away {
    issuer: String,
    pending: Pending,
}

/// The word by which the login page knows what to say, and the cause for the log.
struct Setback(&'static str, String);

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self(if fault.kind == FaultKind::Refused { "refused" } else { "issuer" }, format!("the issuer {fault}"))
    }
}

/// It needs no login, and shows nothing that an issuer's login page would not.
pub(super) async fn list(State(console): State<Arc<Console>>) -> Response {
    let settings = console.gateway.settings().current();
    let items =
        settings.all::<Issuer>().filter(|issuer| issuer.console.is_some() || issuer.cli.is_some()).map(|issuer| {
            let cli = issuer.cli.as_ref().map(|cli| Doorway::new(issuer, cli));
            json!({"name": issuer.name, "issuer": issuer.issuer, "console": issuer.console.is_some(), "cli": cli})
        });
    Trail::unrecorded(Json(json!({"items": items.collect::<Vec<_>>()})))
}

pub(super) async fn begin(State(console): State<Arc<Console>>, Path(issuer): Path<String>, request: Parts) -> Response {
    let started = async {
        let (doorway, back_to) = console.way_to(&issuer)?;
        // The cookie must be set for the host to which the issuer sends people back.
        if request.uri.query() != Some("here") {
            return Ok(Redirect::to(
                &back_to.as_str().replace("/console/callback", &format!("/console/login/{issuer}?here")),
            )
            .into_response());
        }
        let (page, pending) = doorway.open(&console.gateway.outbound().client).await?.begin(back_to.clone())?;
        let away = json!(Away { issuer: issuer.clone(), pending }).to_string();
        let cookie = pending_cookie(console.gateway.outbound().vault.sealer().seal(PENDING_COOKIE, &away), &back_to);
        Ok::<_, Setback>(([(SET_COOKIE, cookie.to_string())], Redirect::to(page.as_str())).into_response())
    };
    match started.await {
        Ok(response) => Trail::unrecorded(response),
        Err(setback) => {
            console
                .gateway
                .recorded(&request, Some("consoleLogin"), async |trail| Ok(setback.redirect("../", trail)))
                .await
        }
    }
}

fn pending_cookie(value: String, back_to: &Url) -> Cookie<'static> {
    let cookie = Cookie::build((PENDING_COOKIE, value)).path(back_to.path().to_owned()).max_age(TIME_TO_LOG_IN);
    cookie.http_only(true).same_site(SameSite::Lax).secure(back_to.scheme() == "https").build()
}

pub(super) async fn finish(State(console): State<Arc<Console>>, request: Parts) -> Response {
    console
        .gateway
        .recorded(&request, Some("consoleLogin"), async |trail| {
            Ok(console.take_back(&request, trail).await.unwrap_or_else(|setback| setback.redirect("./", trail)))
        })
        .await
}

pub(super) async fn with_token(State(console): State<Arc<Console>>, request: Request) -> Response {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Pasted {
        token: String,
    }
    let (request, body) = request.into_parts();
    console
        .gateway
        .recorded(&request, Some("consoleLogin"), async |trail| {
            require_own_page(&request.headers)?;
            let Pasted { token } = parse_document(&read_request_body(body, MAX_BODY_BYTES).await?)?;
            let mut cookie = console
                .admit(&Session { issuer: None, tokens: Tokens::pasted(token.trim().to_owned()) }, trail)
                .await?;
            cookie
                .set_secure(request.headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:")));
            Ok(([(SET_COOKIE, cookie.to_string())], StatusCode::NO_CONTENT).into_response())
        })
        .await
}

pub(super) async fn log_out(State(console): State<Arc<Console>>, request: Parts) -> Response {
    console
        .gateway
        .recorded(&request, Some("consoleLogout"), async |trail| {
            require_own_page(&request.headers)?;
            let (session, removal) = console.close_session(&request.headers).await?;
            if let Some(session) = session {
                // Its token may have ended, and then the record names nobody.
                let _ = console.identify(&session, trail).await;
            }
            Ok(([(SET_COOKIE, removal.to_string())], StatusCode::NO_CONTENT).into_response())
        })
        .await
}

impl Setback {
    fn redirect(&self, to_console: &str, trail: &mut Trail) -> Response {
        trail.record.error = Some(self.0.into());
        tracing::warn!(request_id = %trail.record.request_id, "a login at the console failed: {}", self.1);
        Redirect::to(&format!("{to_console}#/login?error={}", self.0)).into_response()
    }
}

impl Console {
    /// The issuer's login, and where it sends people back to.
    fn way_to(&self, issuer: &str) -> Result<(Doorway, Url), Setback> {
        let public_url = self.gateway.outbound().client.policy().public_url.as_ref();
        let back_to = public_url.and_then(|url| format!("{url}/console/callback").parse().ok());
        self.doorway(issuer)
            .zip(back_to)
            .ok_or_else(|| Setback("issuer", "the issuer has no console, or the gateway no --public-url".to_owned()))
    }

    async fn take_back(&self, request: &Parts, trail: &mut Trail) -> Result<Response, Setback> {
        let given = |key| Query::of(&request.uri).get(key).ok().flatten();
        let sealed = cookie_in(&request.headers, PENDING_COOKIE).unwrap_or_default();
        let opened = self.gateway.outbound().vault.sealer().open(PENDING_COOKIE, &sealed).ok();
        let away = opened.and_then(|opened| serde_json::from_str::<Away>(&opened.text).ok());
        let Some(Away { issuer, pending }) = away.filter(|away| given("state").as_deref() == Some(&away.pending.state))
        else {
            return Err(Setback("expired", "this browser began no such login in the last 10 minutes".to_owned()));
        };
        let (doorway, back_to) = self.way_to(&issuer)?;
        // Another issuer's code must not be handed to this one (RFC 9207).
        let code = given("code").filter(|_| given("iss").is_none_or(|named| named == doorway.issuer.as_str()));
        let code = code.ok_or_else(|| {
            Setback(
                "refused",
                format!(
                    "the issuer gave no code: {:.64}",
                    given("error").unwrap_or_default().escape_debug().to_string()
                ),
            )
        })?;
        let sign_in = doorway.open(&self.gateway.outbound().client).await?;
        let session = Session {
            tokens: sign_in.finish(code.into_owned(), pending, back_to.clone()).await?,
            issuer: Some((issuer, doorway.route())),
        };

        let mut cookie = self.admit(&session, trail).await.map_err(|error| Setback("token", error.message))?;
        cookie.set_secure(back_to.scheme() == "https");
        let mut removal = pending_cookie(String::new(), &back_to);
        removal.make_removal();
        Ok((AppendHeaders([cookie, removal].map(|cookie| (SET_COOKIE, cookie.to_string()))), Redirect::to("./"))
            .into_response())
    }

    async fn identify(&self, session: &Session, trail: &mut Trail) -> Result<Arc<str>> {
        let settings = self.gateway.settings().current();
        let caller = self.gateway.door.authenticator.identify(&session.tokens.bearer, &settings).await?;
        trail.record.set_caller(&caller);
        Ok(caller.principal.clone())
    }

    async fn admit(&self, session: &Session, trail: &mut Trail) -> Result<Cookie<'static>> {
        self.open_session(&self.identify(session, trail).await?, session).await
    }
}
