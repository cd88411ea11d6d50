//! Who may do what.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Catalog, Client, Context, Issuer, Remote, Resource, Settings, kept_in};
use crate::protocol::{ApiError, BOOTSTRAP_ADMIN, CLIENT_GROUPS, Name, Namespace, Result, Role};

/// Covers everything under what it names.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Grant {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    /// `client:<name>`, `user:<issuer>/<subject>`, `user:<issuer>/*`, `group:<issuer>/<name>` or `admin`.
    pub grantee: String,
    pub role: Role,
    #[serde(default)]
    pub effect: GrantEffect,
    /// Needed for `read`, `write` and `manage`, and left out for `audit` and `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    #[serde(default, skip_serializing_if = "<[Name]>::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub namespace: Namespace,
    /// A table, view or function in the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub table: Option<Name>,
}

/// `deny` blocks the role and those above it, under every name that reaches the same table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GrantEffect {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Copy)]
pub enum Grantee<'a> {
    Admin,
    Client(&'a str),
    User { issuer: &'a str, subject: &'a str },
    Group { issuer: &'a str },
}

impl<'a> Grantee<'a> {
    /// The error lists the forms.
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (kind, name) = text.split_once(':').unwrap_or_default();
        match (kind, name.split_once('/').filter(|(_, rest)| !rest.is_empty())) {
            _ if text == BOOTSTRAP_ADMIN => Ok(Self::Admin),
            ("client", _) => Ok(Self::Client(name)),
            ("user", Some((issuer, subject))) => Ok(Self::User { issuer, subject }),
            ("group", Some((issuer, _))) => Ok(Self::Group { issuer }),
            _ => Err("client:<name>, user:<issuer>/<subject>, group:<issuer>/<name> or admin"),
        }
    }

    fn issuer(self) -> Option<&'a str> {
        match self {
            Self::User { issuer, .. } | Self::Group { issuer } => Some(issuer),
            Self::Admin | Self::Client(_) => None,
        }
    }
}

impl Grant {
    pub(super) fn to_issuer(issuer: &str, settings: &Settings) -> Vec<String> {
        settings.referring(|grant: &Self| {
            Grantee::parse(&grant.grantee).is_ok_and(|grantee| grantee.issuer() == Some(issuer))
        })
    }

    pub(super) fn on_catalog(catalog: &str, settings: &Settings) -> Vec<String> {
        settings.referring(|grant: &Self| grant.catalog.as_deref() == Some(catalog))
    }

    fn check_grantee(&self, settings: &Settings) -> Result<()> {
        let grantee =
            Grantee::parse(&self.grantee).map_err(|forms| ApiError::bad_request(format!("grantee must be {forms}")))?;
        let known = match grantee {
            Grantee::Admin | Grantee::Group { issuer: CLIENT_GROUPS } => Ok(()),
            Grantee::Client(name) => settings.require::<Client>(name).map(drop),
            Grantee::User { issuer, .. } => settings.require_issuer_of_users(issuer),
            Grantee::Group { issuer } => settings.require::<Issuer>(issuer).map(drop),
        };
        known.map_err(|error| error.in_field("grantee"))
    }

    fn check_scope(&self, settings: &Settings) -> Result<()> {
        let role = self.role;
        if !role.applies_to_catalogs() {
            if self.catalog.is_some() || !self.namespace.is_empty() || self.table.is_some() {
                return Err(ApiError::bad_request(format!("The role {role} takes no catalog, namespace or table")));
            }
            return Ok(());
        }
        let Some(catalog) = &self.catalog else {
            return Err(ApiError::bad_request(format!("The role {role} needs a catalog")));
        };
        if self.table.is_some() && self.namespace.is_empty() {
            return Err(ApiError::bad_request("A grant on a table needs the table's namespace"));
        }
        if settings.find::<Remote>(catalog).is_none() {
            settings.require::<Catalog>(catalog).map_err(|error| error.in_field("catalog"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.effect == GrantEffect::Deny { "denies" } else { "gives" };
        let scope =
            self.catalog.as_deref().into_iter().chain(self.namespace.iter().chain(&self.table).map(|name| &**name));
        let scope = Some(scope.collect::<Vec<_>>().join(".")).filter(|scope| !scope.is_empty());
        let scope = scope.as_deref().unwrap_or("the gateway");
        write!(formatter, "The grant '{}' {verb} {} the role {} on {scope}", self.name, self.grantee, self.role)
    }
}

impl Resource for Grant {
    kept_in!(grants, "grant");

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        self.check_grantee(context.settings)?;
        self.check_scope(context.settings)?;
        Ok(None)
    }

    fn users(_name: &str, _settings: &Settings) -> Vec<String> {
        Vec::new()
    }
}
