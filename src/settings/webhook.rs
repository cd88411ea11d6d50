//! Where events are sent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Context, Remote, Resource, Secret, Settings, kept_in};
use crate::protocol::{ApiError, Name, Namespace, Result};
use crate::store::Sealer;

/// As Standard Webhooks writes a key, which its libraries expect.
const KEY_PREFIX: &str = "whsec_";
const LEAST_KEY_BYTES: usize = 16;

/// Sends what happens to tables as signed CloudEvents, from its creation on.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Webhook {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    pub url: Address,
    /// Signs each delivery. Leave it out to keep the current one. A new webhook then gets a generated one, which only
    /// that reply shows.
    #[serde(default)]
    pub secret: Secret,
    /// By default all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<EventKind>,
    /// Only tables with a place at this remote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
    /// Only tables in or under this namespace of the remote.
    #[serde(default, skip_serializing_if = "<[Name]>::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub namespace: Namespace,
}

/// `committed` also stands for a create and a register. `commit-conflicted` is a commit that lost a race, `unclear` a
/// write that may or may not have happened, and
/// `conflict` a table that needs an admin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Committed,
    CommitConflicted,
    Renamed,
    Dropped,
    Unclear,
    OwnerChanged,
    Conflict,
}

impl Webhook {
    /// The bytes that sign. The error never holds the secret.
    pub fn key_in(secret: &str) -> Result<Vec<u8>, String> {
        let key =
            secret.strip_prefix(KEY_PREFIX).map_or_else(|| Ok(secret.into()), |text| BASE64_STANDARD.decode(text));
        let key = key.ok().filter(|key| key.len() >= LEAST_KEY_BYTES);
        key.ok_or_else(|| {
            format!("secret must have at least {LEAST_KEY_BYTES} bytes, as text or as {KEY_PREFIX}<base64>")
        })
    }
}

impl Resource for Webhook {
    kept_in!(webhooks, "webhook");
    const GENERATED_FIELD: &str = "secret";
    const READS_LOG: bool = true;

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        context.policy.check_url(self.url.url()).map_err(|problem| ApiError::bad_request(format!("url: {problem}")))?;
        match &self.remote {
            Some(remote) => drop(context.settings.require::<Remote>(remote)?),
            None if !self.namespace.is_empty() => return Err(ApiError::bad_request("namespace needs its remote")),
            None => {}
        }
        self.secret.literal().map(Self::key_in).transpose().map_err(ApiError::bad_request)?;
        if !matches!(self.secret, Secret::Kept) {
            return Ok(None);
        }
        if let Some(previous) = context.previous {
            self.secret = previous.secret.clone();
            return Ok(None);
        }
        let generated = format!("{KEY_PREFIX}{}", Sealer::generate_key());
        self.secret = Secret::Literal(generated.as_str().into());
        Ok(Some(generated))
    }

    fn users(_name: &str, _settings: &Settings) -> Vec<String> {
        Vec::new()
    }

    fn export_secrets(&self) -> Option<String> {
        self.secret.literal().map(str::to_owned)
    }

    fn import_secrets(&mut self, exported: &str) -> serde_json::Result<()> {
        self.secret = Secret::Literal(exported.into());
        Ok(())
    }
}
