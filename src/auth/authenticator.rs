//! Issues tokens, and turns a token into a caller without touching the database.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use jsonwebtoken::get_current_timestamp;
use quick_cache::sync::Cache;

use super::SessionKey;
use super::claims::{check_subject, unverified_claim};
use super::issuers::Issuers;
use super::tokens::{Claims, Origin};
use crate::outbound::HttpClient;
use crate::protocol::{ApiError, Caller, Result};
use crate::settings::{Client, Settings};
use crate::store::sha256;

const VERIFIED_TOKENS_KEPT: usize = 20_000;
const MAX_TOKEN_BYTES: usize = 48 << 10;
/// A token is checked again after this, so that one whose key the issuer has withdrawn stops working.
const RECHECK_SECONDS: u64 = 300;

pub struct Authenticator {
    key: SessionKey,
    issuers: Issuers,
    lifetime: Duration,
    admin_token_digest: Option<[u8; 32]>,
    /// By the token's digest.
    verified: Cache<[u8; 32], Verified>,
}

#[derive(Clone)]
struct Verified {
    caller: Arc<Caller>,
    until: u64,
    /// Any change of settings has the token checked again.
    revision: i64,
}

/// Who a token is for, and how long any token may be that comes from it.
struct Session {
    caller: Caller,
    origin: Origin,
    ends_at: u64,
}

pub struct IssuedToken {
    pub caller: Caller,
    pub token: String,
    pub lifetime_seconds: u64,
    origin: Origin,
}

impl Authenticator {
    pub fn new(key: SessionKey, client: HttpClient, lifetime: Duration, admin_token: Option<&str>) -> Self {
        let admin_token_digest = admin_token.map(|token| sha256(token.as_bytes()));
        Self {
            key,
            issuers: Issuers::new(client),
            lifetime,
            admin_token_digest,
            verified: Cache::new(VERIFIED_TOKENS_KEPT),
        }
    }

    pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    pub async fn authenticate(&self, headers: &HeaderMap, settings: &Settings) -> Result<Arc<Caller>> {
        let token = Self::bearer_token(headers).ok_or_else(|| {
            ApiError::unauthenticated(
                "The request has no bearer token; get one from /v1/oauth/tokens with a client's id and secret",
            )
        })?;
        self.identify(token, settings).await
    }

    pub async fn identify(&self, token: &str, settings: &Settings) -> Result<Arc<Caller>> {
        let digest = sha256(token.as_bytes());
        if self.admin_token_digest == Some(digest) {
            return Ok(Arc::new(Caller::bootstrap_admin()));
        }
        let now = get_current_timestamp();
        match self.verified.get(&digest) {
            Some(verified) if verified.revision == settings.revision && now < verified.until => Ok(verified.caller),
            _ => {
                let (session, expires_at) = Box::pin(self.verify(token, settings)).await?;
                let (caller, until) = (Arc::new(session.caller), expires_at.min(now + RECHECK_SECONDS));
                self.verified.insert(digest, Verified { caller: caller.clone(), until, revision: settings.revision });
                Ok(caller)
            }
        }
    }

    /// Takes the gateway's own tokens and those of its issuers. Also gives the token's expiry.
    async fn verify(&self, token: &str, settings: &Settings) -> Result<(Session, u64)> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(ApiError::unauthenticated(format!(
                "The token is over the limit of {} KiB",
                MAX_TOKEN_BYTES >> 10
            )));
        }
        let Some(claims) = self.key.verify(token) else {
            let session = self.outside_session(token, settings).await?;
            let expires_at = session.ends_at;
            return Ok((session, expires_at));
        };
        if claims.exp <= get_current_timestamp() {
            return Err(ApiError::unauthenticated("The token has expired; log in again"));
        }
        let session = match &claims.origin {
            Origin::Client { .. } => client_session(claims.origin, settings),
            Origin::Outside(sealed) => match self.key.unseal(sealed) {
                Some(outside_token) => Some(self.outside_session(&outside_token, settings).await?),
                None => None,
            },
        };
        let session = session.filter(|session| *session.caller.principal == claims.sub).ok_or_else(|| {
            ApiError::unauthenticated("The token's client was deleted, was changed or has a new secret; log in again")
        })?;
        let expires_at = claims.exp.min(session.ends_at);
        Ok((session, expires_at))
    }

    async fn outside_session(&self, token: &str, settings: &Settings) -> Result<Session> {
        let caller = self.issuers.verify(token, settings).await?;
        let ends_at = caller.outside_token.as_ref().map_or(0, |token| token.expires_at);
        Ok(Session { caller, origin: self.key.seal(token), ends_at })
    }

    /// `None` for a wrong id or secret, without saying which.
    pub fn log_in(&self, id: &str, secret: &str, settings: &Settings) -> Option<Result<IssuedToken>> {
        let secret_id = settings.find::<Client>(id)?.check_secret(secret)?.to_owned();
        Some(self.issue(client_session(Origin::Client { name: id.to_owned(), secret_id, user: None }, settings)?))
    }

    /// Trades a valid token, the gateway's or an issuer's, for one with a fresh lifetime. The new one still ends with
    /// the client's secret or the issuer's token.
    pub async fn exchange(&self, token: &str, settings: &Settings) -> Result<IssuedToken> {
        self.issue(self.verify(token, settings).await?.0)
    }

    /// Java sends a token that has expired together with its client's credentials. It gets a new one for the same
    /// principal, if the old one came from that client.
    pub fn reissue(&self, token: &str, client: &IssuedToken, settings: &Settings) -> Option<Result<IssuedToken>> {
        match (self.key.verify(token)?.origin, &client.origin) {
            (Origin::Client { name, user, .. }, Origin::Client { name: proven, .. }) if name == *proven => {
                Some(self.issue_through(client, user, settings))
            }
            _ => None,
        }
    }

    /// A token for the user that an unsigned JWT names. The JWT proves nothing; all rests on the actor.
    pub fn impersonate(&self, unsigned_jwt: &str, actor: &IssuedToken, settings: &Settings) -> Result<IssuedToken> {
        let user = unverified_claim(unsigned_jwt, "sub")
            .ok_or_else(|| ApiError::bad_request("The unsigned subject_token has no sub"))?;
        check_subject(&user).map_err(ApiError::bad_request)?;
        self.issue_through(actor, Some(user), settings)
    }

    fn issue_through(&self, client: &IssuedToken, user: Option<String>, settings: &Settings) -> Result<IssuedToken> {
        let session = match client.origin.clone() {
            Origin::Client { name, secret_id, user: None } => {
                client_session(Origin::Client { name, secret_id, user }, settings)
            }
            _ => None,
        };
        self.issue(session.ok_or_else(|| client.caller.may_not_impersonate())?)
    }

    fn issue(&self, Session { caller, origin, ends_at }: Session) -> Result<IssuedToken> {
        let now = get_current_timestamp();
        let exp = ends_at.min(now + self.lifetime.as_secs());
        let claims = Claims { sub: caller.principal.to_string(), iat: now, exp, origin };
        Ok(IssuedToken {
            token: self.key.sign(&claims)?,
            caller,
            lifetime_seconds: exp.saturating_sub(now),
            origin: claims.origin,
        })
    }
}

fn client_session(origin: Origin, settings: &Settings) -> Option<Session> {
    let Origin::Client { name, secret_id, user } = &origin else { return None };
    let client = settings.find::<Client>(name)?;
    let ends_at = client.secret_ends_at(secret_id)?.as_second().unsigned_abs();
    let caller = user.as_ref().map_or_else(|| Some(client.caller()), |user| client.impersonated(user))?;
    Some(Session { caller, origin, ends_at })
}
