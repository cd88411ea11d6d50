//! Who is logged in. A browser has only a random id, so logging out ends a session at every replica.

use std::sync::Arc;
use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::HeaderMap;
use http::header::COOKIE;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::Console;
use crate::auth::{Doorway, Tokens};
use crate::outbound::FaultKind;
use crate::protocol::{ApiError, Result};
use crate::settings::Issuer;
use crate::store::{digest_text, millis, now_millis, random_text};

const COOKIE_NAME: &str = "floegate-session";
const LIFETIME: Duration = Duration::from_hours(12);
const TURN_WAIT: Duration = Duration::from_secs(10);
const SESSIONS_OF_PRINCIPAL: i64 = 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    /// The name and the route of the issuer that renews its tokens. `None` for a token that was pasted.
    pub(super) issuer: Option<(String, String)>,
    pub(super) tokens: Tokens,
}

pub(super) fn cookie_in(headers: &HeaderMap, name: &str) -> Option<String> {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(Cookie::split_parse);
    cookies.flatten().find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
}

/// It names no path, so that it gets the console's, wherever a proxy serves that.
fn session_cookie(value: String) -> Cookie<'static> {
    Cookie::build((COOKIE_NAME, value)).http_only(true).same_site(SameSite::Strict).build()
}

pub(super) fn id_in(headers: &HeaderMap) -> Option<String> {
    cookie_in(headers, COOKIE_NAME).map(|value| digest_text(&value))
}

fn logged_out() -> ApiError {
    ApiError::unauthenticated("The session has ended; log in again")
}

impl Console {
    fn seal(&self, id: &str, session: &Session) -> String {
        self.gateway.outbound().vault.sealer().seal(id, &json!(session).to_string())
    }

    /// Gives the cookie.
    pub(super) async fn open_session(&self, principal: &str, session: &Session) -> Result<Cookie<'static>> {
        let (value, principal, mut transaction) =
            (random_text(), digest_text(principal), self.gateway.store().begin().await?);
        let id = digest_text(&value);
        let trim = sqlx::query(
            "DELETE FROM console_sessions WHERE ends_at < $1 OR principal = $2 AND id NOT IN
             (SELECT id FROM console_sessions WHERE principal = $2 ORDER BY ends_at DESC LIMIT $3)",
        );
        trim.bind(now_millis()).bind(&principal).bind(SESSIONS_OF_PRINCIPAL - 1).execute(&mut *transaction).await?;
        let insert =
            sqlx::query("INSERT INTO console_sessions (id, principal, ends_at, sealed) VALUES ($1, $2, $3, $4)");
        insert
            .bind(&id)
            .bind(principal)
            .bind(now_millis() + millis(LIFETIME))
            .bind(self.seal(&id, session))
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(session_cookie(value))
    }

    /// Gives the session that there was, and the cookie that removes the browser's.
    pub(super) async fn close_session(&self, headers: &HeaderMap) -> Result<(Option<Session>, Cookie<'static>)> {
        let id = id_in(headers).unwrap_or_default();
        let session = self.stored_session(&id).await?;
        if session.is_some() {
            let mut transaction = self.gateway.store().begin().await?;
            sqlx::query("DELETE FROM console_sessions WHERE id = $1").bind(id).execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
        let mut removal = session_cookie(String::new());
        removal.make_removal();
        Ok((session, removal))
    }

    async fn stored_session(&self, id: &str) -> Result<Option<Session>> {
        let query =
            sqlx::query_scalar::<_, String>("SELECT sealed FROM console_sessions WHERE id = $1 AND ends_at > $2");
        let sealed = query.bind(id).bind(now_millis()).fetch_optional(self.gateway.store().reader()).await?;
        let opened = sealed.and_then(|sealed| self.gateway.outbound().vault.sealer().open(id, &sealed).ok());
        Ok(opened.and_then(|opened| serde_json::from_str(&opened.text).ok()))
    }

    /// The session's token, renewed if it is about to end.
    pub(super) async fn bearer(self: &Arc<Self>, headers: &HeaderMap) -> Result<String> {
        let id = id_in(headers).ok_or_else(logged_out)?;
        let Session { tokens, .. } = self.stored_session(&id).await?.ok_or_else(logged_out)?;
        if !tokens.need_renewal() {
            return Ok(tokens.bearer);
        }
        // The issuer's reply has the only refresh token that still works, so a reload must not cut this short.
        self.gateway.writes.spawn(self.clone().renew(id)).await.map_err(ApiError::internal)?
    }

    async fn renew(self: Arc<Self>, id: String) -> Result<String> {
        let turns = self.renewing.get(id.clone());
        let _turn = timeout(TURN_WAIT, turns.lock())
            .await
            .map_err(|_| ApiError::unavailable("The issuer is slow to renew the session"))?;
        let mut session = self.stored_session(&id).await?.ok_or_else(logged_out)?;
        if session.tokens.need_renewal() {
            session.tokens = self.renewed(&session).await?;
            let mut transaction = self.gateway.store().begin().await?;
            let update = sqlx::query("UPDATE console_sessions SET sealed = $1 WHERE id = $2");
            update.bind(self.seal(&id, &session)).bind(&id).execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
        Ok(session.tokens.bearer)
    }

    async fn renewed(&self, session: &Session) -> Result<Tokens> {
        let (name, route) = session.issuer.as_ref().ok_or_else(logged_out)?;
        // A refresh token goes only to where it came from, whatever an admin has changed since.
        let doorway = self.doorway(name).filter(|doorway| doorway.route() == *route).ok_or_else(logged_out)?;
        let renewed =
            async { doorway.open(&self.gateway.outbound().client).await?.renew(session.tokens.clone()).await };
        renewed.await.map_err(|fault| match fault.kind {
            FaultKind::Refused => logged_out(),
            _ => ApiError::unavailable(format!("The session cannot be renewed: the issuer '{name}' {fault}")),
        })
    }

    pub(super) fn doorway(&self, issuer: &str) -> Option<Doorway> {
        let settings = self.gateway.settings().current();
        let issuer = settings.find::<Issuer>(issuer)?;
        Some(Doorway::new(issuer, issuer.console.as_ref()?))
    }
}
