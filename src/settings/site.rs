//! Where a remote and its logins are: what the admin gave, or else what the kind implies.

use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::template::fill;
use super::{Address, Dialect, Flow, Login, Policy, Remote};

/// The gateway sets these itself.
const OWN_HEADERS: &[&str] = &["host", "connection", "transfer-encoding", "te", "upgrade", "expect", "x-request-id"];
const OWN_HEADER_PREFIXES: &[&str] = &["content-", "accept", "if-", "x-iceberg-", "x-amz-"];
/// Headers are shown to admins and kept in the audit log.
const SECRET_HEADER_WORDS: &[&str] = &["authorization", "cookie", "key", "token", "secret", "password"];

/// Errors begin with the name of the field at fault.
impl Remote {
    fn field(&self, name: &str) -> Option<&str> {
        let field = match name {
            "host" => &self.host,
            "account" => &self.account,
            "region" => &self.region,
            "tenant" => &self.tenant,
            "bucket" => &self.bucket,
            "project" => &self.project,
            _ => return None,
        };
        field.as_deref()
    }

    fn implied(&self, what: &str, template: Option<&str>) -> Result<Address, String> {
        let uri = if what == "uri" { None } else { Some(self.address()?) };
        let origin = uri.as_ref().map(|uri| uri.url().origin().ascii_serialization());
        let value_of = |name: &str| match name {
            "uri" => uri.as_ref().map(Address::base),
            "origin" => origin.as_deref(),
            _ => self.field(name),
        };
        let template = template.ok_or_else(|| format!("{what} is missing"))?;
        let text =
            fill(template, value_of).map_err(|field| format!("{what} is missing: give it, or the remote's {field}"))?;
        Address::try_from(text).map_err(|problem| format!("{what}: {problem}"))
    }

    pub fn address(&self) -> Result<Address, String> {
        self.uri.clone().map_or_else(|| self.implied("uri", self.kind.traits().uri), Ok)
    }

    pub fn effective_warehouse(&self) -> Option<String> {
        self.warehouse.clone().or_else(|| fill(self.kind.traits().warehouse?, |name| self.field(name)).ok())
    }

    pub fn token_address(&self, login: &Login) -> Result<Address, String> {
        let traits = self.kind.traits();
        let template = traits.exchange_uri.filter(|_| login.flow == Flow::TokenExchange).or(traits.token_uri);
        login.token_uri.clone().map_or_else(|| self.implied("token-uri", template), Ok)
    }

    pub fn role_scope(&self, role: Option<&str>) -> Option<String> {
        Some(format!("{}{}", self.kind.traits().role_scope?, role?))
    }

    pub fn scope_of(&self, login: &Login, role: Option<&str>) -> Option<String> {
        // A refresh asks for what the first grant gave, which the kind's default might exceed.
        let default = self.kind.traits().scope.filter(|_| login.flow != Flow::RefreshToken);
        login.scope.clone().or_else(|| self.role_scope(role)).or(default.map(str::to_owned))
    }

    pub fn sts_address(&self, login: &Login) -> Result<Address, String> {
        let region = self.region_of(login)?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let regional = || Address::try_from(format!("https://sts.{region}.{domain}")).map_err(str::to_owned);
        login.sts_endpoint.clone().map_or_else(regional, Ok)
    }

    pub fn region_of<'a>(&'a self, login: &'a Login) -> Result<&'a str, String> {
        login.region.as_deref().or(self.region.as_deref()).ok_or_else(|| "region is missing".to_owned())
    }

    pub fn signing_name<'a>(&self, login: &'a Login) -> &'a str {
        // The name that Iceberg's own clients assume.
        login.signing_name.as_deref().or(self.kind.traits().signing_name).unwrap_or("execute-api")
    }

    /// The `aud` of what the gateway signs. By default it names the one who receives it, so that no other takes it.
    pub fn token_audience(&self, login: &Login) -> Result<String, String> {
        let traits = self.kind.traits();
        let of_kind = || fill(traits.token_audience?, |name| self.field(name)).ok();
        match (login.token_audience.clone(), login.flow) {
            (Some(audience), _) => Ok(audience),
            (None, Flow::TokenExchange) => match of_kind().or_else(|| login.audience.clone()) {
                None if traits.dialect == Dialect::Aws => {
                    Err("token-audience is missing: give it, or the remote's region".to_owned())
                }
                None => Ok(self.token_address(login)?.into()),
                Some(audience) => Ok(audience),
            },
            (None, _) => Ok(self.address()?.base().to_owned()),
        }
    }

    /// Every address that is sent the login's secrets.
    pub(super) fn addresses_of(&self, login: &Login) -> Result<Vec<Url>, String> {
        let mut addresses = vec![self.address()?];
        if login.has_token_endpoint() {
            addresses.push(self.token_address(login)?);
        } else if login.flow == Flow::Sigv4 {
            addresses.push(self.sts_address(login)?);
        }
        Ok(addresses.iter().map(|address| address.url().clone()).collect())
    }

    /// What goes with every call to the remote.
    pub fn header_map(&self) -> Result<HeaderMap, String> {
        let project = self.project.as_deref().map(|project| ("x-goog-user-project", project));
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let parse = |(name, value): (&str, &str)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                header.ok_or_else(|| format!("headers: '{name}' or its value cannot be in a header"))?;
            let text = name.as_str();
            if OWN_HEADERS.contains(&text) || OWN_HEADER_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) {
                return Err(format!("headers: the gateway sets '{name}' itself"));
            }
            if SECRET_HEADER_WORDS.iter().any(|word| text.contains(word)) {
                return Err(format!("headers: '{name}' looks like a secret, and headers are not sealed; use a login"));
            }
            Ok((name, value))
        };
        project.into_iter().chain(given).map(parse).collect()
    }

    /// These go into URLs as they are, so none may reach another part of one.
    pub(super) fn check_address_fields(&self) -> Result<(), String> {
        let fields = ["host", "account", "region", "tenant", "bucket"].map(|name| (name, self.field(name)));
        let regions = self.logins().map(|login| ("region", login.region.as_deref()));
        for (name, value) in fields.into_iter().chain(regions) {
            let is_plain =
                |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte) || name == "host" && byte == b':';
            if value.is_some_and(|value| {
                !value.starts_with(|first: char| first.is_ascii_alphanumeric()) || !value.bytes().all(is_plain)
            }) {
                return Err(format!("{name} can hold only letters, digits, '.', '_' and '-'; a whole URL goes in uri"));
            }
        }
        self.address().and(self.header_map()).map(drop)
    }

    /// Checks what a login needs of its remote and of the gateway.
    pub(super) fn check_login(&self, login: &Login, policy: &Policy) -> Result<(), String> {
        login.check()?;
        for url in self.addresses_of(login)?.iter().skip(1) {
            policy.check_url(url).map_err(|problem| {
                format!("{}: {problem}", if login.flow == Flow::Sigv4 { "sts-endpoint" } else { "token-uri" })
            })?;
        }
        if login.is_signed_by_gateway() {
            self.token_audience(login)?;
        }
        let traits = self.kind.traits();
        let has_role = login.role.is_some() || login.callers.iter().flatten().any(|rule| rule.role.is_some());
        let is_aws = login.flow == Flow::Sigv4 || traits.dialect == Dialect::Aws;
        let problem = match (login.flow, traits.dialect) {
            _ if login.is_signed_by_gateway() && policy.public_url.is_none() => {
                "subject: the gateway signs for this login, so start it with --public-url, where remotes find its keys"
            }
            (Flow::Sigv4, _) if login.acts_as_caller() && !login.always_has_role() => {
                "role is missing: a caller is named by assuming a role"
            }
            (Flow::TokenExchange, Dialect::Aws) if login.is_signed_by_gateway() && !login.always_has_role() => {
                "role is missing: AWS gives the token the rights of a role"
            }
            _ if has_role && !is_aws && traits.role_scope.is_none() && login.claims.is_none() => {
                "role would not be sent: this kind has no roles, so put {role} in claims, or give a scope"
            }
            _ if has_role && traits.role_scope.is_some() && login.scope.is_some() => {
                "role and scope cannot both be given, because the role is sent as the scope"
            }
            (Flow::KeyPair, Dialect::Snowflake) if self.account.is_none() => {
                "type: key-pair needs the remote's account"
            }
            (Flow::KeyPair, Dialect::Entra) if login.certificate.is_none() => "certificate is missing",
            (Flow::TokenExchange, Dialect::Google) if login.audience.is_none() => {
                "audience is missing: give the identity provider's name, as in //iam.googleapis.com/projects/..."
            }
            (Flow::TokenExchange, Dialect::Entra) if login.client_id.is_none() => "client-id is missing",
            _ => return Ok(()),
        };
        Err(problem.to_owned())
    }
}
