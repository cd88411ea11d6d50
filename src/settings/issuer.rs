//! An identity provider whose tokens the gateway takes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Client, Context, Grant, Resource, Secret, Settings, kept_in};
use crate::protocol::{ApiError, CLIENT_GROUPS, Result};

/// An OIDC provider. Its users are `user:<name>/<subject>`, and their groups `group:<name>/<group>`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Issuer {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    /// Exactly as in the `iss` of its tokens.
    #[expect(clippy::struct_field_names, reason = "OIDC's own name")]
    pub issuer: Address,
    /// A token's `aud` must hold one of these.
    #[schema(min_items = 1)]
    pub audiences: Vec<String>,
    /// A claim's name, or a path such as `realm_access.roles`.
    #[serde(default = "groups_claim")]
    pub groups_claim: String,
    /// Must never change or be given to someone else, since grants name it.
    #[serde(default = "subject_claim")]
    pub subject_claim: String,
    /// What `{name}` is in a remote's login.
    #[serde(default = "name_claim")]
    pub name_claim: String,
    /// By default all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_items = 1)]
    pub algorithms: Option<Vec<SigningAlgorithm>>,
    /// Where its keys are. Needed only if it has no discovery document, or keeps them on another host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jwks_uri: Option<Address>,
    /// For each user's calls to catalogs, at one replica. By default the gateway's --requests-per-second.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub requests_per_second: Option<std::num::NonZeroU32>,
    /// Lets its users log in at the console. Its redirect URI is `<public-url>/console/callback`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<Application>,
    /// Lets its users run `floegate login`: a public client with the device grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cli: Option<Application>,
}

/// The gateway as a client of an issuer. People are known by their ID token if the issuer's `audiences` hold this
/// `client-id`, and otherwise by their access token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[schema(as = IssuerApplication)]
pub struct Application {
    pub client_id: String,
    /// Only for the console, and only if the client is not public.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<Secret>,
    /// Asked for besides `openid`, separated by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Needed only if the issuer has its token endpoint on another host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_uri: Option<Address>,
}

/// Only those with a public key: with a shared secret, whoever can check a token can make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum SigningAlgorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    EdDSA,
}

fn groups_claim() -> String {
    "groups".to_owned()
}

fn subject_claim() -> String {
    "sub".to_owned()
}

fn name_claim() -> String {
    "email".to_owned()
}

impl Issuer {
    fn check(&self, context: &Context<'_, Self>) -> Result<(), String> {
        if self.name == CLIENT_GROUPS {
            return Err(format!("The name '{CLIENT_GROUPS}' is reserved for the groups of the gateway's own clients"));
        }
        if self.audiences.is_empty() || self.audiences.iter().any(|audience| audience.trim().is_empty()) {
            return Err("audiences needs at least one, so that a token made for another service is refused".to_owned());
        }
        if self.algorithms.as_ref().is_some_and(Vec::is_empty) {
            return Err("algorithms is empty; leave it out to allow all".to_owned());
        }
        if context.policy.public_url.as_deref() == Some(self.issuer.base()) {
            return Err("issuer is the gateway itself, and what it signs for remotes must not open it".to_owned());
        }
        context.policy.check_url(self.jwks_uri.as_ref().unwrap_or(&self.issuer).url())?;
        self.check_applications(context)
    }

    fn check_applications(&self, context: &Context<'_, Self>) -> Result<(), String> {
        if self.cli.as_ref().is_some_and(|cli| cli.client_secret.is_some()) {
            return Err("cli.client-secret would be on every user's machine; use a public client".to_owned());
        }
        if self.console.is_some() && context.policy.public_url.is_none() {
            return Err("console needs the gateway's --public-url, to which the issuer sends people back".to_owned());
        }
        for (field, application) in [("console", &self.console), ("cli", &self.cli)] {
            let Some(application) = application else { continue };
            if application.client_id.trim().is_empty() {
                return Err(format!("{field}.client-id is empty"));
            }
            for address in application.token_uri.iter().chain([&self.issuer]) {
                context.policy.check_url(address.url()).map_err(|problem| format!("{field}: {problem}"))?;
            }
        }
        Ok(())
    }

    fn console_secret(&self) -> Option<&Secret> {
        self.console.as_ref()?.client_secret.as_ref()
    }

    /// As a remote's secret, it stays only while it goes to the same place.
    fn keep_secret(&mut self, previous: Option<&Self>) -> Result<(), String> {
        let route =
            |issuer: &Self| (issuer.issuer.clone(), issuer.console.as_ref().map(|console| console.token_uri.clone()));
        let stored = previous.filter(|previous| route(previous) == route(self)).and_then(Self::console_secret).cloned();
        if let Some(secret @ Secret::Kept) = self.console.as_mut().and_then(|console| console.client_secret.as_mut()) {
            *secret = stored.ok_or("console.client-secret is missing, or its address changed; supply it")?;
        }
        Ok(())
    }
}

impl Resource for Issuer {
    kept_in!(issuers, "issuer");

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        self.check(context).and_then(|()| self.keep_secret(context.previous)).map_err(ApiError::bad_request)?;
        let settings = context.settings;
        if let Some(twin) = settings
            .all::<Self>()
            .find(|other| other.name != self.name && other.issuer.as_str() == self.issuer.as_str())
        {
            let message = format!("The issuer '{}' has this URL; add the audience there", twin.name);
            return Err(ApiError::already_exists(message));
        }
        if settings.find::<Client>(&self.name).is_some_and(Client::has_own_users) {
            let message = format!("The users of the client '{}' go by this name; pick another", self.name);
            return Err(ApiError::already_exists(message));
        }
        Ok(None)
    }

    fn users(name: &str, settings: &Settings) -> Vec<String> {
        let clients = settings.referring(|client: &Client| client.users_of.as_deref() == Some(name));
        [clients, Grant::to_issuer(name, settings)].concat()
    }

    fn export_secrets(&self) -> Option<String> {
        self.console_secret()?.literal().map(str::to_owned)
    }

    fn import_secrets(&mut self, exported: &str) -> serde_json::Result<()> {
        if let Some(console) = &mut self.console {
            console.client_secret = Some(Secret::Literal(exported.into()));
        }
        Ok(())
    }
}
