//! How each type of login gets its token or keys, in each vendor's dialect.

use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::Credentials;
use http::HeaderValue;
use jsonwebtoken::get_current_timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::Mutex;

use super::aws::{self, AssumeRole};
use super::keyring::SIGNED_LIFETIME;
use super::oauth::{Token, TokenRequest};
use super::session::Pass;
use super::{Fault, FaultKind, Lease, Outbound, Renewing, assertion};
use crate::protocol::OutsideToken;
use crate::protocol::oauth::{
    ACCESS_TOKEN_TYPE, JWT_BEARER_GRANT, JWT_CLIENT_ASSERTION, JWT_TYPE, TOKEN_EXCHANGE_GRANT,
};
use crate::settings::{ClientAuthentication, Dialect, Flow, Login, Persona, Remote, Secret, Stored, Subject, Traits};
use crate::store::digest_text;

/// How soon a changed secret file takes effect.
const SECRET_FILE_INTERVAL: Duration = Duration::from_secs(1);
const REFRESH_TIMEOUT: Duration = Duration::from_mins(1);
const CLIENT_CREDENTIALS_GRANT: &str = "client_credentials";

pub(super) struct Flows {
    remote: Arc<Stored<Remote>>,
    pub(super) login: Login,
    pub(super) outbound: Arc<Outbound>,
    /// The keys with which roles are assumed.
    aws_keys: Renewing<Credentials>,
    /// Held while a refresh token is in use, because it may work only once. Keeps the next one if that could not be
    /// stored.
    unstored_refresh_token: Mutex<Option<String>>,
}

pub(super) fn bearer(token: &str, lifetime: Duration) -> Result<Lease<Pass>, Fault> {
    let mut header = HeaderValue::from_str(&format!("Bearer {token}"))
        .map_err(|_| Fault::not_called("its token has characters that a header cannot hold"))?;
    header.set_sensitive(true);
    Ok(Lease::for_lifetime(Pass::Bearer(header), lifetime))
}

impl Flows {
    pub(super) fn new(remote: Arc<Stored<Remote>>, login: Login, outbound: Arc<Outbound>) -> Self {
        Self { remote, login, outbound, aws_keys: Renewing::default(), unstored_refresh_token: Mutex::default() }
    }

    pub(super) fn remote(&self) -> &Remote {
        &self.remote.value
    }

    fn traits(&self) -> &'static Traits {
        self.remote().kind.traits()
    }

    pub(super) fn region(&self) -> Result<&str, Fault> {
        self.remote().region_of(&self.login).map_err(Fault::not_called)
    }

    pub(super) async fn fetch(
        self: &Arc<Self>,
        persona: &Persona,
        brought: Option<&OutsideToken>,
    ) -> Result<Lease<Pass>, Fault> {
        let request = match self.login.flow {
            Flow::None | Flow::Forward => return Err(Fault::not_called("its login has no token of its own")),
            Flow::Bearer => {
                return bearer(self.reveal(self.login.token.as_ref()).await?.expose_secret(), SECRET_FILE_INTERVAL);
            }
            Flow::SignedToken => return bearer(&self.signed_token(persona).await?, SIGNED_LIFETIME),
            Flow::Sigv4 => return Ok(self.sigv4(persona).await?.map(Pass::AwsKeys)),
            Flow::RefreshToken => {
                let token = self.clone().refresh_regardless(persona.clone()).await?;
                return bearer(&token.text, token.lifetime);
            }
            Flow::ClientCredentials => self.as_client(CLIENT_CREDENTIALS_GRANT).await?,
            Flow::KeyPair => self.key_pair(persona).await?,
            Flow::TokenExchange => self.token_exchange(persona, brought).await?,
        };
        let token = self.send(request, persona).await?;
        let left =
            brought.map(|brought| Duration::from_secs(brought.expires_at.saturating_sub(get_current_timestamp())));
        bearer(&token.text, token.lifetime.min(left.unwrap_or(Duration::MAX)))
    }

    async fn reveal(&self, secret: Option<&Secret>) -> Result<SecretString, Fault> {
        secret.unwrap_or(&Secret::Kept).reveal(self.outbound.client.policy()).await.map_err(Fault::not_called)
    }

    fn request(&self, grant_type: &str) -> Result<TokenRequest, Fault> {
        let address = self.remote().token_address(&self.login).map_err(Fault::not_called)?;
        let mut request = TokenRequest::new(address.url().clone(), grant_type);
        // Polaris needs its realm there too.
        if self.remote().address().is_ok_and(|remote| remote.url().origin() == address.url().origin()) {
            request.headers = self.remote().header_map().map_err(Fault::not_called)?;
        }
        Ok(request)
    }

    /// A request with the client's id and secret, as far as the login has them.
    async fn as_client(&self, grant_type: &str) -> Result<TokenRequest, Fault> {
        let (mut request, id) = (self.request(grant_type)?, self.login.client_id.as_deref());
        if self.login.client_secret.is_none() {
            request.field("client_id", id);
            return Ok(request);
        }
        let secret = self.reveal(self.login.client_secret.as_ref()).await?;
        if self.login.client_authentication.map_or(self.traits().wants_basic, |how| how == ClientAuthentication::Basic)
        {
            request.basic(id.unwrap_or_default(), secret.expose_secret());
        } else {
            request.field("client_id", id);
            request.secret_field("client_secret", secret.expose_secret());
        }
        Ok(request)
    }

    fn with_client_assertion(&self, jwt: &str) -> Result<TokenRequest, Fault> {
        let mut request = self.request(CLIENT_CREDENTIALS_GRANT)?;
        request.field("client_id", self.login.client_id.as_deref());
        request.field("client_assertion_type", Some(JWT_CLIENT_ASSERTION));
        request.secret_field("client_assertion", jwt);
        Ok(request)
    }

    /// Snowflake takes every kind of proof as a client's secret, and refuses a client id beside it.
    fn with_jwt_as_secret(&self, jwt: &str) -> Result<TokenRequest, Fault> {
        let mut request = self.request(CLIENT_CREDENTIALS_GRANT)?;
        request.secret_field("client_secret", jwt);
        Ok(request)
    }

    fn scope(&self, persona: &Persona) -> Option<String> {
        self.remote().scope_of(&self.login, persona.role.as_deref())
    }

    async fn send(&self, mut request: TokenRequest, persona: &Persona) -> Result<Token, Fault> {
        // Google's assertion holds the scope itself.
        if (self.login.flow, self.traits().dialect) != (Flow::KeyPair, Dialect::Google) {
            request.field("scope", self.scope(persona).as_deref());
        }
        request.send(&self.outbound.client).await
    }

    async fn key_pair(&self, persona: &Persona) -> Result<TokenRequest, Fault> {
        let key = self.reveal(self.login.private_key.as_ref()).await?;
        let (login, key) = (&self.login, key.expose_secret());
        let mut request = self.request(JWT_BEARER_GRANT)?;
        match self.traits().dialect {
            Dialect::Snowflake => {
                let account = self.remote().account.as_deref().unwrap_or_default();
                self.with_jwt_as_secret(&assertion::for_snowflake(login, account, key)?)
            }
            Dialect::Google => {
                request.secret_field(
                    "assertion",
                    &assertion::for_google(login, &self.scope(persona).unwrap_or_default(), key)?,
                );
                Ok(request)
            }
            _ => self.with_client_assertion(&assertion::for_client(login, request.url.as_str(), key)?),
        }
    }

    async fn signed_token(&self, persona: &Persona) -> Result<String, Fault> {
        let issuer = self.outbound.client.policy().public_url.as_deref();
        let issuer = issuer
            .ok_or_else(|| Fault::not_called("the gateway signs for it, and was started without --public-url"))?;
        let audience = self.remote().token_audience(&self.login).map_err(Fault::not_called)?;
        let mut claims = assertion::claims([("iss", issuer), ("sub", &persona.user), ("aud", &audience)]);
        match (self.traits().dialect, self.login.flow, self.remote().role_scope(persona.role.as_deref())) {
            (Dialect::Aws, ..) => claims.extend(assertion::claims([
                ("https://aws.amazon.com/roles", persona.role.as_deref().unwrap_or_default()),
                ("https://aws.amazon.com/role_session_name", &aws::session_name(&persona.user)),
            ])),
            (Dialect::Snowflake, Flow::SignedToken, Some(scope)) => {
                claims.insert("scp".to_owned(), json!([scope]));
            }
            (_, Flow::SignedToken, Some(scope)) => drop(claims.insert("scope".to_owned(), scope.into())),
            _ => {}
        }
        claims.extend(persona.claims.clone());
        self.outbound.keyring.sign(claims).await
    }

    async fn token_exchange(&self, persona: &Persona, brought: Option<&OutsideToken>) -> Result<TokenRequest, Fault> {
        let login = &self.login;
        let jwt = match brought {
            Some(brought) => brought.text.clone(),
            None if login.subject == Some(Subject::Workload) => self.reveal(login.token.as_ref()).await?,
            None => self.signed_token(persona).await?.into(),
        };
        let jwt = jwt.expose_secret();
        match self.traits().dialect {
            Dialect::Snowflake => {
                let mut request = self.with_jwt_as_secret(jwt)?;
                request.headers.insert("x-snowflake-workload-identity-provider", HeaderValue::from_static("OIDC"));
                Ok(request)
            }
            Dialect::Entra if brought.is_some() => self.on_behalf_of(jwt).await,
            Dialect::Entra => self.with_client_assertion(jwt),
            dialect => self.standard_exchange(dialect, jwt).await,
        }
    }

    async fn on_behalf_of(&self, callers_token: &str) -> Result<TokenRequest, Fault> {
        let mut request = self.as_client(JWT_BEARER_GRANT).await?;
        // Without a secret, the application proves itself by a federated credential that trusts the gateway.
        if self.login.client_secret.is_none() {
            request.field("client_assertion_type", Some(JWT_CLIENT_ASSERTION));
            request.secret_field("client_assertion", &self.signed_token(&Persona::of_gateway()).await?);
        }
        request.secret_field("assertion", callers_token);
        request.field("requested_token_use", Some("on_behalf_of"));
        Ok(request)
    }

    async fn standard_exchange(&self, dialect: Dialect, jwt: &str) -> Result<TokenRequest, Fault> {
        let (login, is_google) = (&self.login, dialect == Dialect::Google);
        let mut request = self.as_client(TOKEN_EXCHANGE_GRANT).await?;
        request.secret_field("subject_token", jwt);
        request.field("subject_token_type", Some(login.subject_token_type.as_deref().unwrap_or(JWT_TYPE)));
        request.field(
            "requested_token_type",
            login.requested_token_type.as_deref().or(is_google.then_some(ACCESS_TOKEN_TYPE)),
        );
        request.field("audience", login.audience.as_deref());
        request.field("resource", (dialect == Dialect::Aws).then_some("glue.amazonaws.com"));
        let is_workforce = login.audience.as_ref().is_some_and(|audience| audience.contains("/workforcePools/"));
        let project = self.remote().project.as_ref().filter(|_| is_google && is_workforce && login.client_id.is_none());
        request.field("options", project.map(|project| json!({"userProject": project}).to_string()).as_deref());
        Ok(request)
    }

    async fn sigv4(&self, persona: &Persona) -> Result<Lease<Credentials>, Fault> {
        let Some(role) = &persona.role else { return self.own_aws_keys().await };
        let keys = self.aws_keys.get(|| self.own_aws_keys()).await?;
        let assume = AssumeRole {
            endpoint: &self.remote().sts_address(&self.login).map_err(Fault::not_called)?.url().clone(),
            region: self.region()?,
            role,
            session_name: &aws::session_name(&persona.user),
            external_id: self.login.external_id.as_deref(),
            with_source_identity: self.login.source_identity == Some(true),
            narrowing: None,
        };
        assume.send(&self.outbound.client, &keys.value).await.map_err(|fault| fault.while_preparing("STS"))
    }

    async fn own_aws_keys(&self) -> Result<Lease<Credentials>, Fault> {
        let Some(id) = &self.login.access_key_id else { return aws::default_chain(self.region()?).await };
        let secret = self.reveal(self.login.secret_access_key.as_ref()).await?;
        let token = match &self.login.session_token {
            Some(token) => Some(self.reveal(Some(token)).await?.expose_secret().to_owned()),
            None => None,
        };
        Ok(Lease::for_lifetime(
            Credentials::new(id, secret.expose_secret(), token, None, "settings"),
            SECRET_FILE_INTERVAL,
        ))
    }

    /// The reply may hold the only refresh token that still works, so this runs to its end whoever stops waiting.
    async fn refresh_regardless(self: Arc<Self>, persona: Persona) -> Result<Token, Fault> {
        let task = tokio::spawn(async move { tokio::time::timeout(REFRESH_TIMEOUT, self.refresh(&persona)).await });
        task.await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(Fault::new(FaultKind::TimedOutUnsent, "finished no login")))
    }

    async fn refresh(&self, persona: &Persona) -> Result<Token, Fault> {
        let mut unstored = self.unstored_refresh_token.lock().await;
        let mut request = self.as_client("refresh_token").await?;
        let first = self.reveal(self.login.refresh_token.as_ref()).await?;
        let name = format!("the refresh token {}", digest_text(&format!("{} {}", request.url, first.expose_secret())));
        let stored = self.outbound.vault.get(&name).await.map_err(|cause| {
            tracing::error!(cause = format!("{cause:#}"), "cannot read a refresh token");
            Fault::new(FaultKind::Unavailable, "was not called, because the gateway cannot read its refresh token")
        })?;
        request
            .secret_field("refresh_token", unstored.as_deref().or(stored.as_deref()).unwrap_or(first.expose_secret()));

        let token = self.send(request, persona).await?;
        if let Some(next) = token.next_refresh.clone() {
            *unstored = Some(next.clone());
            match self.outbound.vault.update(&name, |_| next).await {
                Ok(_) => *unstored = None,
                Err(cause) => tracing::error!(cause = format!("{cause:#}"), "cannot store a new refresh token"),
            }
        }
        Ok(token)
    }
}
