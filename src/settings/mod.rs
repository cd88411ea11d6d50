//! The admin resources as plain data: their validation, their storage, and the snapshot that requests read.

mod catalog;
mod client;
mod document;
mod export;
mod grant;
mod issuer;
mod kind;
mod login;
mod mapping;
mod plan;
mod policy;
mod remote;
mod secret;
mod site;
mod storage;
mod store;
mod template;
mod values;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use catalog::{Catalog, FoldCase, Mount};
pub use client::Client;
use document::nearest_hint;
pub use document::{parse_document, unknown_name};
pub use export::Export;
pub use grant::{Grant, GrantEffect, Grantee};
pub use issuer::{Application, Issuer, SigningAlgorithm};
pub use kind::{Case, Delegation, Dialect, Kind, Purge, Staging, Traits};
pub use login::{ClientAuthentication, Flow, Login, Subject};
pub use mapping::{CallerRule, Persona};
pub use plan::{Bundle, Difference, MOST_PROBLEMS, Plan, Problem};
pub use policy::Policy;
pub use remote::{Limits, Remote};
pub use secret::Secret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use storage::{Cloud, Storage};
pub use store::{Change, SettingsStore};
use utoipa::ToSchema;
pub use values::{Address, NAME_PATTERN, Span, check_name};
pub use webhook::{EventKind, Webhook};

use crate::protocol::{ApiError, Result};

pub struct Stored<R> {
    /// The revision of the last change.
    pub version: i64,
    pub value: R,
}

/// Shared between snapshots until it changes.
pub type Collection<R> = Arc<BTreeMap<Arc<str>, Arc<Stored<R>>>>;

#[derive(Clone, Default)]
pub struct Settings {
    pub revision: i64,
    pub remotes: Collection<Remote>,
    pub catalogs: Collection<Catalog>,
    pub issuers: Collection<Issuer>,
    pub clients: Collection<Client>,
    pub grants: Collection<Grant>,
    pub webhooks: Collection<Webhook>,
    pub exports: Collection<Export>,
}

/// An array of `$each` for every type of resource as `$R`. A type refers only to those before it.
macro_rules! for_each_resource {
    ($R:ident => $each:expr) => {
        crate::settings::for_each_resource!($R => $each; Remote Catalog Issuer Client Grant Webhook Export)
    };
    ($R:ident => $each:expr; $($type:ident)*) => {
        [$({
            type $R = crate::settings::$type;
            $each
        }),*]
    };
}
pub(crate) use for_each_resource;

/// What a new version of a resource is checked against.
pub struct Context<'a, R> {
    pub previous: Option<&'a R>,
    pub settings: &'a Settings,
    pub policy: &'a Policy,
}

/// One of the admin resources. Serializing one never shows a secret.
pub trait Resource: Clone + Serialize + DeserializeOwned + ToSchema + Send + Sync + 'static {
    const SINGULAR: &str;
    const PLURAL: &str;
    /// The field in which a reply shows a generated secret.
    const GENERATED_FIELD: &str = "client-secret";
    /// Whether it follows the audit log, and so has a place in it.
    const READS_LOG: bool = false;

    fn collection(settings: &Settings) -> &Collection<Self>;
    fn collection_mut(settings: &mut Settings) -> &mut Collection<Self>;
    fn name_mut(&mut self) -> &mut String;

    /// Validates a new version and carries over what it leaves out. Gives a secret if it generated one, which the
    /// caller sees this once.
    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>>;

    /// What refers to the resource and so blocks its deletion, such as `grant 'etl-rw'`.
    fn users(name: &str, settings: &Settings) -> Vec<String>;

    /// What must be stored that serializing leaves out.
    fn export_secrets(&self) -> Option<String> {
        None
    }

    fn import_secrets(&mut self, _exported: &str) -> serde_json::Result<()> {
        Ok(())
    }
}

/// A document need not repeat the name under which it is given.
fn adopt_name<R: Resource>(name: &str, mut value: R) -> Result<R> {
    check_name(name)?;
    let stated = std::mem::replace(value.name_mut(), name.to_owned());
    if !stated.is_empty() && stated != name {
        return Err(ApiError::bad_request(format!("name: the document must name '{name}', or leave the name out")));
    }
    Ok(value)
}

/// Fills in the parts of [`Resource`] that only say where the resource lives.
macro_rules! kept_in {
    ($field:ident, $singular:literal) => {
        const SINGULAR: &str = $singular;
        const PLURAL: &str = stringify!($field);

        fn collection(settings: &super::Settings) -> &super::Collection<Self> {
            &settings.$field
        }

        fn collection_mut(settings: &mut super::Settings) -> &mut super::Collection<Self> {
            &mut settings.$field
        }

        fn name_mut(&mut self) -> &mut String {
            &mut self.name
        }
    };
}
use kept_in;

impl Settings {
    pub fn find<R: Resource>(&self, name: &str) -> Option<&R> {
        R::collection(self).get(name).map(|stored| &stored.value)
    }

    pub fn stored<R: Resource>(&self, name: &str) -> Result<&Stored<R>> {
        let missing = || {
            let hint = nearest_hint(name, R::collection(self).keys().map(AsRef::as_ref));
            ApiError::not_found("NotFoundException", format!("There is no {} '{name}'{hint}", R::SINGULAR))
        };
        R::collection(self).get(name).map(Arc::as_ref).ok_or_else(missing)
    }

    /// Sets a resource, such as `grants/etl`, to a document from the log, which has no secrets. Null deletes it.
    pub fn recall(&mut self, resource: &str, document: &Value) -> serde_json::Result<()> {
        fn set<R: Resource>(settings: &mut Settings, name: &str, document: &Value) -> serde_json::Result<()> {
            let collection = Arc::make_mut(R::collection_mut(settings));
            match Option::<R>::deserialize(document)? {
                Some(value) => collection.insert(name.into(), Stored { version: 0, value }.into()),
                None => collection.remove(name),
            };
            Ok(())
        }
        let (plural, name) = resource.split_once('/').unwrap_or_default();
        for_each_resource!(R => (plural == R::PLURAL).then(|| set::<R>(self, name, document)))
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn all<R: Resource>(&self) -> impl Iterator<Item = &R> {
        R::collection(self).values().map(|stored| &stored.value)
    }

    /// Checks the `<issuer>` of `user:<issuer>/<subject>`, which may also be a client that names its own users.
    pub fn require_issuer_of_users(&self, name: &str) -> Result<()> {
        if self.find::<Client>(name).is_some_and(Client::has_own_users) {
            Ok(())
        } else {
            self.require::<Issuer>(name).map(drop)
        }
    }

    /// Checks a reference in a request's body.
    pub fn require<R: Resource>(&self, name: &str) -> Result<&R> {
        self.find(name).ok_or_else(|| {
            ApiError::bad_request(unknown_name(R::SINGULAR, name, R::collection(self).keys().map(AsRef::as_ref)))
        })
    }

    /// The resources that `refers` picks, described for [`Resource::users`].
    fn referring<R: Resource>(&self, refers: impl Fn(&R) -> bool) -> Vec<String> {
        let found = R::collection(self).iter().filter(|(_, stored)| refers(&stored.value));
        found.map(|(name, _)| format!("{} '{name}'", R::SINGULAR)).collect()
    }

    /// Each remote is also a catalog of its own name, so the two kinds share their names.
    fn refuse_name_of<R: Resource>(&self, name: &str) -> Result<()> {
        match self.find::<R>(name) {
            None => Ok(()),
            Some(_) => Err(ApiError::already_exists(format!(
                "The {} '{name}' has this name. Each remote is also a catalog of its own name, so pick another",
                R::SINGULAR
            ))),
        }
    }
}
