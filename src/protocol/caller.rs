//! A caller who proved who it is.

use std::sync::Arc;

use secrecy::SecretString;

use super::ApiError;

pub const BOOTSTRAP_ADMIN: &str = "admin";
/// The issuer name under which the groups of the gateway's own clients go.
pub const CLIENT_GROUPS: &str = "clients";

#[derive(Debug)]
pub struct Caller {
    /// `client:<name>`, `user:<issuer>/<subject>` or `admin`.
    pub principal: Arc<str>,
    /// Each as `group:<issuer>/<name>`. A user's also hold `user:<issuer>/*`.
    pub groups: Arc<[String]>,
    /// From the issuer's name claim.
    pub name: Option<String>,
    /// The client on whose word alone this user is taken.
    pub actor: Option<Box<Caller>>,
    pub outside_token: Option<OutsideToken>,
}

/// The token that a user brought from an issuer.
#[derive(Debug)]
pub struct OutsideToken {
    pub text: SecretString,
    /// In seconds since 1970.
    pub expires_at: u64,
}

impl Caller {
    fn new(principal: &str, groups: Arc<[String]>) -> Self {
        Self { principal: principal.into(), groups, name: None, actor: None, outside_token: None }
    }

    pub fn bootstrap_admin() -> Self {
        Self::new(BOOTSTRAP_ADMIN, Arc::default())
    }

    pub fn client<'a>(name: &str, groups: impl Iterator<Item = &'a str>) -> Self {
        Self::new(&format!("client:{name}"), groups.map(|group| format!("group:{CLIENT_GROUPS}/{group}")).collect())
    }

    pub fn user<'a>(issuer: &str, subject: &str, groups: impl Iterator<Item = &'a str>) -> Self {
        let groups = groups.map(|group| format!("group:{issuer}/{group}")).chain([format!("user:{issuer}/*")]);
        Self::new(&format!("user:{issuer}/{subject}"), groups.collect())
    }

    pub fn may_not_impersonate(&self) -> ApiError {
        ApiError::forbidden(format!(
            "{} may not act for a user; only a client with may-impersonate may",
            self.principal
        ))
    }

    /// Every name by which a grant or a mapping can reach this caller.
    pub fn grantees(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.principal).chain(self.groups.iter().map(String::as_str))
    }

    /// A user's issuer.
    pub fn issuer(&self) -> Option<&str> {
        Some(self.principal.strip_prefix("user:")?.split_once('/')?.0)
    }

    /// The principal without its kind and issuer.
    pub fn subject(&self) -> &str {
        let user = self.principal.split_once('/');
        user.or_else(|| self.principal.split_once(':')).map_or(&self.principal, |(_, subject)| subject)
    }
}
