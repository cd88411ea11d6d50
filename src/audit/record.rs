//! What the log keeps about one request. This is also the stored format.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{CredentialNote, LoginNote, SettingChange, Touched, Versions};
use crate::federation::Place;
use crate::protocol::{Caller, Name, Namespace, Operation};

const MAX_PATH_CHARS: usize = 2048;

/// One request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = AuditRecord)]
pub struct Record {
    /// Its place in the log, from 1.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sequence: i64,
    /// When the request was answered, or for a write without an answer, when it was about to be sent.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The reply's `X-Request-Id`, which the remote is sent too.
    #[schema(value_type = String)]
    pub request_id: Uuid,
    /// Null if the caller did not prove who it is, and for what the gateway does unasked.
    #[schema(value_type = Option<String>)]
    pub principal: Option<Arc<str>>,
    /// The client that impersonated the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub actor: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    pub groups: Option<Arc<[String]>>,
    /// For a refused login: the client whose secret was wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempted_as: Option<String>,
    /// The caller's address: the connection's, or the one that a trusted proxy names.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub source: Option<IpAddr>,
    /// What the caller says that it is, in `User-Agent` and `X-Client-Version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// The `operationId` in the REST spec or in this document; null for a route that does not exist.
    #[schema(value_type = Option<String>)]
    pub operation: Option<Cow<'static, str>>,
    /// For the admin API: the path and query. For a check's `tryCredential`: the store that it named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[schema(value_type = Option<String>)]
    pub catalog: Option<Arc<str>>,
    /// As the caller named it.
    #[schema(value_type = Option<Vec<String>>)]
    pub namespace: Option<Namespace>,
    /// The table, view or function.
    #[schema(value_type = Option<String>)]
    pub table: Option<Name>,
    /// The place that served it, or for a refusal, to which the name leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// The table's id in the registry, which stays the same across renames and moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub table_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versions: Option<Box<Versions>>,
    /// A rename's destination, the further tables of a transaction, or a table's further places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<Touched>,
    /// The grant that allowed or denied it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub grant: Option<Arc<str>>,
    /// The earlier request that this one repeats, and whose outcome it was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub repeats: Option<Uuid>,
    #[schema(value_type = Option<String>)]
    pub remote: Option<Arc<str>>,
    /// How the remote was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<LoginNote>)]
    pub login: Option<Arc<LoginNote>>,
    /// The id that the remote gave the call, if it told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_request_id: Option<String>,
    /// Null if the caller got no answer: it hung up, or the gateway stopped.
    pub status: Option<u16>,
    pub outcome: Outcome,
    /// The error's `type`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub error: Option<Cow<'static, str>>,
    /// The access to storage that the reply gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<CredentialNote>)]
    pub credential: Option<Arc<CredentialNote>>,
    /// Why it gave none, although the caller asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub no_credential: Option<Cow<'static, str>>,
    /// The request's time, less that at remotes.
    #[serde(default, alias = "duration-micros")]
    pub gateway_micros: i64,
    /// In calls to remotes, with the wait for a free slot and the login.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub remote_micros: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Box<SettingChange>>,
    #[serde(default, skip_serializing_if = "Stage::is_only")]
    pub(super) stage: Stage,
    /// SHA-256 of the previous entry's hash and this entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
}

/// One of the tables, views or namespaces that a record tells of.
#[derive(Clone, Copy)]
pub struct TableNote<'a> {
    pub namespace: Option<&'a Namespace>,
    pub name: Option<&'a Name>,
    pub place: Option<&'a Place>,
    pub id: Option<Uuid>,
    pub versions: Option<&'a Versions>,
}

impl Record {
    /// The record of something that the gateway does outside any request.
    pub fn of_job(principal: Option<Arc<str>>, operation: &'static str) -> Self {
        let (request_id, operation) = (Uuid::now_v7(), Some(operation.into()));
        Self { request_id, principal, operation, outcome: Outcome::Ok, ..Self::default() }
    }

    #[must_use]
    pub fn changing(self, resource: String, before: Value, after: Value) -> Self {
        Self { change: Some(SettingChange { resource, before, after }.into()), ..self }
    }

    /// What stands for a write once its outcome is known, unless the request's own conclusion tells that.
    #[must_use]
    pub fn settled(self, outcome: Outcome) -> Self {
        Self { outcome, stage: Stage::Settlement, ..self }
    }

    pub(super) fn stamp(&mut self) {
        self.time = Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default();
    }

    pub fn set_path(&mut self, path: &str) {
        self.path = Some(path.chars().take(MAX_PATH_CHARS).collect());
    }

    pub fn set_caller(&mut self, caller: &Caller) {
        self.principal = Some(caller.principal.clone());
        self.actor = caller.actor.as_ref().map(|actor| actor.principal.clone());
        self.groups = (!caller.groups.is_empty()).then(|| caller.groups.clone());
    }

    pub fn tables(&self) -> impl Iterator<Item = TableNote<'_>> {
        let first = TableNote {
            namespace: self.namespace.as_ref(),
            name: self.table.as_ref(),
            place: self.place.as_ref(),
            id: self.table_id,
            versions: self.versions.as_deref(),
        };
        std::iter::once(first).chain(self.also.iter().map(|touched| TableNote {
            namespace: Some(&touched.namespace),
            name: Some(&touched.table),
            place: touched.place.as_ref(),
            id: touched.table_id,
            versions: touched.versions.as_deref(),
        }))
    }

    /// The place, id and versions of each of [`Self::tables`].
    pub fn tables_mut(
        &mut self,
    ) -> impl Iterator<Item = (&mut Option<Place>, &mut Option<Uuid>, &mut Option<Box<Versions>>)> {
        let further = self.also.iter_mut().map(|each| (&mut each.place, &mut each.table_id, &mut each.versions));
        std::iter::once((&mut self.place, &mut self.table_id, &mut self.versions)).chain(further)
    }

    /// `None` for the admin API and the gateway's own work.
    pub fn catalog_operation(&self) -> Option<Operation> {
        let id = self.operation.as_deref()?;
        Operation::ALL.iter().copied().find(|operation| operation.id() == id)
    }

    /// When the request arrived, to the millisecond.
    pub fn began(&self) -> Timestamp {
        Timestamp::from_millisecond(began_millis(self.request_id)).unwrap_or_default()
    }

    /// Whether this entry would stand for its request in place of `other`.
    pub fn tells_more_than(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|record| super::open::rank(record).unwrap_or(i64::MAX));
        own >= others
    }

    pub fn is_conclusion(&self) -> bool {
        self.stage == Stage::Conclusion
    }

    /// Whether the request was recorded before it was carried out.
    pub fn has_intent(&self) -> bool {
        self.stage != Stage::Only
    }

    pub fn is_intent(&self) -> bool {
        self.stage == Stage::Intent
    }
}

pub(super) fn began_millis(request_id: Uuid) -> i64 {
    (request_id.as_u64_pair().0 >> 16).cast_signed()
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(number: &i64) -> bool {
    *number == 0
}

/// `unknown` is a write that may or may not have happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    Denied,
    #[default]
    Failed,
    Unknown,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        ["ok", "denied", "failed", "unknown"][self as usize]
    }
}

/// Entries are never changed, so a write leaves an `intent` before it is sent, a `conclusion` when it is answered,
/// and a `settlement` if its outcome is learned otherwise. A search shows the one that tells most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Stage {
    #[default]
    Only,
    Intent,
    Conclusion,
    Settlement,
}

impl Stage {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_only(&self) -> bool {
        *self == Self::Only
    }
}
