//! Checking the tokens of registered issuers. A token's `iss` only picks among them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation, get_current_timestamp};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::claims::{caller_of, unverified_claim};
use super::discovery::{Key, fetch_keys};
use crate::outbound::{Fault, HttpClient, Lease, Renewing};
use crate::protocol::{ApiError, Caller, OutsideToken, Result};
use crate::settings::{Issuer, Settings, SigningAlgorithm, Stored};
use crate::store::locked;

const KEYS_RENEWAL: Duration = Duration::from_mins(5);
/// How long the last keys serve while the issuer is down.
const KEYS_LIFETIME: Duration = Duration::from_hours(6);
/// Anyone can send a token with an unknown key id, so this is all that such tokens can cost the issuer.
const UNKNOWN_KEY_INTERVAL: Duration = Duration::from_secs(5);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// For `nbf` only: an expired token is expired.
const CLOCK_SKEW_SECONDS: u64 = 60;

type Keys = Arc<Lease<Vec<Key>>>;

pub(super) struct Issuers {
    client: HttpClient,
    /// By the version of the issuer's settings, so that a change drops its keys.
    sources: std::sync::Mutex<HashMap<(String, i64), Arc<KeySource>>>,
}

#[derive(Default)]
struct KeySource {
    keys: Renewing<Vec<Key>>,
    /// Held during a fetch.
    last_failure: Mutex<Option<(Instant, Fault)>>,
    /// Held while keys are fetched for an unknown id.
    last_miss: Mutex<Option<Instant>>,
}

impl Issuers {
    pub(super) fn new(client: HttpClient) -> Self {
        Self { client, sources: std::sync::Mutex::default() }
    }

    pub(super) async fn verify(&self, token: &str, settings: &Settings) -> Result<Caller> {
        let stored = self.issuer_of(token, settings).ok_or_else(|| {
            ApiError::unauthenticated(
                "The token was not issued by this gateway or by an issuer that it trusts; log in at /v1/oauth/tokens",
            )
        })?;
        let issuer = &stored.value;
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| is_allowed(issuer, header));
        let header = header.ok_or_else(|| {
            ApiError::unauthenticated(format!(
                "The token is not signed with an algorithm that the issuer '{}' may use",
                issuer.name
            ))
        })?;
        let keys = self.source(stored, settings).keys_for(&header, issuer, &self.client).await;
        let keys = keys.map_err(|fault| {
            ApiError::unavailable(format!("The token cannot be checked: the issuer '{}' {fault}", issuer.name))
        })?;

        let claims = check(token, &header, &keys, issuer).map_err(ApiError::unauthenticated)?;
        let expires_at =
            claims["exp"].as_f64().and_then(|exp| Duration::try_from_secs_f64(exp).ok()).unwrap_or_default().as_secs();
        if expires_at <= get_current_timestamp() {
            return Err(ApiError::unauthenticated("The token has expired; log in again"));
        }
        let caller = caller_of(issuer, &claims).map_err(ApiError::unauthenticated)?;
        Ok(Caller { outside_token: Some(OutsideToken { text: token.into(), expires_at }), ..caller })
    }

    fn issuer_of<'a>(&self, token: &str, settings: &'a Settings) -> Option<&'a Stored<Issuer>> {
        let unverified_iss = unverified_claim(token, "iss")?;
        // The gateway's address may have changed to an issuer's since that was saved.
        if self.client.policy().public_url.as_deref() == Some(&unverified_iss) {
            return None;
        }
        settings.issuers.values().map(Arc::as_ref).find(|stored| stored.value.issuer.as_str() == unverified_iss)
    }

    fn source(&self, stored: &Stored<Issuer>, settings: &Settings) -> Arc<KeySource> {
        let mut sources = locked(&self.sources);
        sources.retain(|(name, version), _| {
            *version > settings.revision
                || settings.issuers.get(name.as_str()).is_some_and(|stored| stored.version == *version)
        });
        sources.entry((stored.value.name.clone(), stored.version)).or_default().clone()
    }
}

impl KeySource {
    /// The issuer's keys, fetched again if the token may be signed with a new one.
    async fn keys_for(&self, header: &Header, issuer: &Issuer, client: &HttpClient) -> Result<Keys, Fault> {
        let arrived = Instant::now();
        let suffices = |keys: &Keys| keys.fetched_at > arrived || candidates(keys, header).next().is_some();
        let keys = self.keys.get(|| self.fetch(issuer, client)).await?;
        if suffices(&keys) {
            return Ok(keys);
        }
        let mut last_miss = self.last_miss.lock().await;
        let keys = self.keys.peek().unwrap_or(keys);
        if suffices(&keys) || last_miss.is_some_and(|at| at.elapsed() < UNKNOWN_KEY_INTERVAL) {
            return Ok(keys);
        }
        *last_miss = Some(Instant::now());
        let fetched = self.fetch(issuer, client).await;
        *last_miss = Some(Instant::now());
        Ok(self.keys.keep(fetched?))
    }

    async fn fetch(&self, issuer: &Issuer, client: &HttpClient) -> Result<Lease<Vec<Key>>, Fault> {
        let mut last_failure = self.last_failure.lock().await;
        if let Some((_, fault)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < FAILURE_PAUSE) {
            return Err(fault.clone());
        }
        let fetched = fetch_keys(issuer, client).await;
        *last_failure = fetched.as_ref().err().map(|fault| (Instant::now(), fault.clone()));
        Ok(Lease::new(fetched?, KEYS_RENEWAL, KEYS_LIFETIME))
    }
}

fn is_allowed(issuer: &Issuer, header: &Header) -> bool {
    serde_json::from_value::<SigningAlgorithm>(json!(header.alg))
        .is_ok_and(|algorithm| issuer.algorithms.as_ref().is_none_or(|allowed| allowed.contains(&algorithm)))
}

fn candidates<'a>(keys: &'a Keys, header: &'a Header) -> impl Iterator<Item = &'a Key> {
    let is_named = |key: &&Key| header.kid.is_none() || key.id.is_none() || key.id == header.kid;
    keys.value.iter().filter(|key| key.verifying.family() == header.alg.family()).filter(is_named)
}

/// Leaves the expiry to the caller.
fn check(token: &str, header: &Header, keys: &Keys, issuer: &Issuer) -> Result<Value, String> {
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[issuer.issuer.as_str()]);
    validation.set_audience(&issuer.audiences);
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    (validation.validate_exp, validation.validate_nbf, validation.leeway) = (false, true, CLOCK_SKEW_SECONDS);
    for key in candidates(keys, header) {
        match jsonwebtoken::decode(token, &key.verifying, &validation).map_err(jsonwebtoken::errors::Error::into_kind) {
            Ok(verified) => return Ok(verified.claims),
            Err(ErrorKind::InvalidAudience) => {
                return Err(format!(
                    "The token is for another audience; the gateway takes {}",
                    issuer.audiences.join(", ")
                ));
            }
            Err(ErrorKind::ImmatureSignature) => return Err("The token is not valid yet".to_owned()),
            Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                return Err(format!("The token's claim '{claim}' is missing or malformed"));
            }
            Err(_) => {}
        }
    }
    Err(format!("The token's signature fits no key of the issuer '{}'", issuer.name))
}
