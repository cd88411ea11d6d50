//! A program that logs in at the gateway with an id and a secret.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Context, Grant, Issuer, Resource, Secret, Settings, kept_in};
use crate::protocol::{ApiError, CLIENT_GROUPS, Caller, Name, Result};
use crate::store::{random_text, sha256};

/// A program that logs in at the gateway. Its name is its client id.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Client {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    /// Grants name each as `group:clients/<name>`.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub groups: Vec<Name>,
    /// It may name any user and get a token as that user, as Trino's `session=USER` does.
    #[serde(default)]
    pub may_impersonate: bool,
    /// The issuer whose subjects those users are. Without it they are `user:<this client>/<name>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users_of: Option<String>,
    /// For its calls to catalogs, and for those of each user of its own, at one replica. By default the gateway's --requests-per-second.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub requests_per_second: Option<std::num::NonZeroU32>,
    /// Leave it out to keep the current one. A new client then gets a generated one, which only that reply shows.
    #[serde(default, rename = "client-secret", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, min_length = 1)]
    supplied_secret: Option<Secret>,
    #[serde(skip)]
    digests: Vec<SecretDigest>,
}

/// Logging in must be cheap, since Trino does it for every operation. So a digest is one round of SHA-256, and what
/// protects a weak secret from guessing is that the digest is itself sealed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct SecretDigest {
    /// Tokens carry this, and so end with the secret that they came from.
    id: String,
    salt: String,
    digest: [u8; 32],
    /// The end of the overlap, once the secret was rotated.
    ends_at: Option<Timestamp>,
}

impl SecretDigest {
    fn new(secret: &str) -> Self {
        let salt = random_text();
        Self { id: uuid::Uuid::new_v4().simple().to_string(), digest: salted(&salt, secret), salt, ends_at: None }
    }

    fn matches(&self, secret: &str) -> bool {
        verify_slices_are_equal(&self.digest, &salted(&self.salt, secret)).is_ok()
    }
}

fn salted(salt: &str, secret: &str) -> [u8; 32] {
    sha256([salt, secret].concat().as_bytes())
}

impl Client {
    pub fn caller(&self) -> Caller {
        Caller::client(&self.name, self.groups.iter().map(|group| &**group))
    }

    /// The user that this client names, if it may name any. Nobody vouches for the user's groups, so there are none.
    pub fn impersonated(&self, subject: &str) -> Option<Caller> {
        let user = Caller::user(self.users_of.as_ref().unwrap_or(&self.name), subject, std::iter::empty());
        self.may_impersonate.then(|| Caller { actor: Some(Box::new(self.caller())), ..user })
    }

    /// Whether the client's name stands where an issuer's does.
    pub fn has_own_users(&self) -> bool {
        self.may_impersonate && self.users_of.is_none()
    }

    fn live_digests(&self) -> impl Iterator<Item = &SecretDigest> {
        self.digests.iter().filter(|digest| digest.ends_at.is_none_or(|end| Timestamp::now() < end))
    }

    /// The id of `secret`, if it is this client's.
    pub fn check_secret(&self, secret: &str) -> Option<&str> {
        self.live_digests().find(|digest| digest.matches(secret)).map(|digest| digest.id.as_str())
    }

    /// When the secret with this id ends; `None` if it has.
    pub fn secret_ends_at(&self, id: &str) -> Option<Timestamp> {
        self.live_digests().find(|digest| digest.id == id).map(|digest| digest.ends_at.unwrap_or(Timestamp::MAX))
    }

    /// Gives a new secret. The current ones work for `overlap` at most.
    pub fn rotate(&mut self, overlap: Duration) -> String {
        let end = Timestamp::now() + overlap;
        let ending = |digest: &SecretDigest| SecretDigest {
            ends_at: Some(digest.ends_at.unwrap_or(end).min(end)),
            ..digest.clone()
        };
        let secret = random_text();
        self.digests = self.live_digests().map(ending).chain([SecretDigest::new(&secret)]).collect();
        secret
    }

    fn check_users(&self, settings: &Settings) -> Result<()> {
        if let Some(issuer) = &self.users_of {
            settings.require::<Issuer>(issuer)?;
        } else if self.may_impersonate && settings.find::<Issuer>(&self.name).is_some() {
            return Err(ApiError::bad_request(format!(
                "Its users would be those of the issuer '{}'; say so with users-of, or pick another name",
                self.name
            )));
        }
        Ok(())
    }
}

impl Resource for Client {
    kept_in!(clients, "client");

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        self.check_users(context.settings)?;
        self.digests = context.previous.map(|previous| previous.digests.clone()).unwrap_or_default();
        let Some(supplied) = self.supplied_secret.take() else {
            let generated = self.digests.is_empty().then(random_text);
            self.digests.extend(generated.as_deref().map(SecretDigest::new));
            return Ok(generated);
        };
        let supplied = supplied.literal().ok_or_else(|| ApiError::bad_request("client-secret must be a string"))?;
        if self.check_secret(supplied).is_none() {
            self.digests = vec![SecretDigest::new(supplied)];
        }
        Ok(None)
    }

    fn users(name: &str, settings: &Settings) -> Vec<String> {
        let mut grants = settings.referring(|grant: &Grant| grant.grantee.strip_prefix("client:") == Some(name));
        if settings.find::<Issuer>(name).is_none() && name != CLIENT_GROUPS {
            grants.extend(Grant::to_issuer(name, settings));
        }
        grants
    }

    fn export_secrets(&self) -> Option<String> {
        Some(serde_json::json!(self.digests).to_string())
    }

    fn import_secrets(&mut self, exported: &str) -> serde_json::Result<()> {
        self.digests = serde_json::from_str(exported)?;
        Ok(())
    }
}
