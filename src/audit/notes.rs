//! The parts of a record. These are also the stored format.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::federation::Place;
use crate::protocol::{Caller, Name, Namespace, Role};
use crate::settings::{Flow, Login};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Touched {
    #[schema(value_type = Vec<String>)]
    pub namespace: Namespace,
    #[schema(value_type = String)]
    pub table: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub table_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versions: Option<Box<Versions>>,
}

impl Touched {
    pub fn new(namespace: Namespace, table: Name, place: Option<Place>) -> Self {
        Self { namespace, table, place, table_id: None, versions: None }
    }
}

/// A table before and after a write, as far as the request and its reply tell. For a write that failed, `after` is
/// what it asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Versions {
    /// The branch or tag that the snapshots are of, if it is not `main`. Empty for a snapshot that is on none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    pub snapshot_before: Option<i64>,
    pub snapshot_after: Option<i64>,
    pub metadata_before: Option<String>,
    pub metadata_after: Option<String>,
}

/// Who the gateway is to a remote.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct LoginNote {
    /// `reader` or `writer`.
    #[schema(value_type = String)]
    pub name: Cow<'static, str>,
    #[serde(rename = "type")]
    pub flow: Flow,
    pub acts_as_caller: bool,
    /// Its client id, or the id of its AWS key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// Whom the gateway names to the remote, if it names anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
}

impl LoginNote {
    pub fn new(name: impl Into<Cow<'static, str>>, login: &Login, caller: Option<&Caller>) -> Self {
        let acts_as_caller = login.acts_as_caller();
        let persona = login.persona(caller.filter(|_| acts_as_caller)).ok();
        let (user, role) = persona.map(|persona| (Some(persona.user), persona.role)).unwrap_or_default();
        let names_user = login.is_signed_by_gateway() || login.flow == Flow::Sigv4 && login.subject.is_some();
        Self {
            name: name.into(),
            flow: login.flow,
            acts_as_caller,
            client_id: login.client_id.clone().or_else(|| login.access_key_id.clone()),
            user: user.filter(|_| names_user),
            role,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct CredentialNote {
    pub by: Vending,
    /// `read` or `write`. A relayed credential has whatever the remote gives the login for that role.
    pub access: Role,
    pub scope: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// The access key's id, which the store's own log has too, or else a digest of the token.
    pub fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Vending {
    Relay,
    Mint,
    Signing,
}

/// A change of settings, without secrets, or of a table's places.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SettingChange {
    /// Such as `grants/etl-rw`.
    pub resource: String,
    /// Null when it was created.
    pub before: Value,
    /// Null when it was deleted.
    pub after: Value,
}

impl SettingChange {
    pub fn is_of_table(&self) -> bool {
        self.resource.starts_with("tables/")
    }
}
