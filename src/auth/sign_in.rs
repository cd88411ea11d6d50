//! Logging a person in at an issuer: by the code flow for the console, and by the device flow for the CLI.

use std::time::Duration;

use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreDeviceAuthorizationResponse, CoreTokenResponse};
use openidconnect::{
    AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DeviceAuthorizationUrl, EndpointNotSet, EndpointSet,
    ErrorResponse, HttpRequest, HttpResponse, IssuerUrl, JsonWebKeySet, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::claims::unverified_claim;
use crate::outbound::{Fault, FaultKind, HttpClient};
use crate::settings::{Address, Application, Issuer, Secret};

const MAX_REPLY_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);
/// A token with less left is renewed before it is used.
const LEAST_SECONDS_LEFT: u64 = 10;

type Client = CoreClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// All that it takes to log in at an issuer.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Doorway {
    pub issuer: Address,
    client_id: String,
    /// The CLI is told a doorway by the gateway, which must not be able to name a file for it to send.
    #[serde(skip)]
    client_secret: Option<Secret>,
    scope: Option<String>,
    token_uri: Option<Address>,
    uses_id_token: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Tokens {
    /// What the gateway is shown.
    pub bearer: String,
    refresh: Option<String>,
}

/// What a login by the code flow must remember until the person comes back.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub state: String,
    nonce: String,
    verifier: String,
}

#[derive(Deserialize)]
#[expect(clippy::struct_field_names, reason = "OIDC's own names")]
struct Endpoints {
    authorization_endpoint: Option<Url>,
    token_endpoint: Url,
    device_authorization_endpoint: Option<Url>,
}

pub struct SignIn<'a> {
    doorway: &'a Doorway,
    endpoints: Endpoints,
    client: Client,
    http: &'a HttpClient,
}

impl Tokens {
    pub fn pasted(bearer: String) -> Self {
        Self { bearer, refresh: None }
    }

    pub fn need_renewal(&self) -> bool {
        #[derive(Deserialize)]
        struct Expiry {
            exp: u64,
        }
        let expiry = jsonwebtoken::dangerous::insecure_decode_claims::<Expiry>(&self.bearer);
        self.refresh.is_some()
            && expiry.is_ok_and(|Expiry { exp }| exp < jsonwebtoken::get_current_timestamp() + LEAST_SECONDS_LEFT)
    }
}

impl Doorway {
    pub fn new(issuer: &Issuer, application: &Application) -> Self {
        let uses_id_token = issuer.audiences.contains(&application.client_id);
        let Application { client_id, client_secret, scope, token_uri } = application.clone();
        Self { issuer: issuer.issuer.clone(), client_id, client_secret, scope, token_uri, uses_id_token }
    }

    pub fn hosts(&self) -> Vec<String> {
        self.addresses().filter_map(|url| url.host_str().map(str::to_owned)).collect()
    }

    /// Where its codes and refresh tokens are sent.
    pub fn route(&self) -> String {
        self.addresses().map(Url::as_str).collect::<Vec<_>>().join(" ")
    }

    fn addresses(&self) -> impl Iterator<Item = &Url> {
        self.token_uri.iter().chain([&self.issuer]).map(Address::url)
    }

    fn names(&self, url: &Url) -> bool {
        self.addresses().any(|named| named.origin() == url.origin())
    }

    pub async fn open<'a>(&'a self, http: &'a HttpClient) -> Result<SignIn<'a>, Fault> {
        let discovery = http::Request::get(format!("{}/.well-known/openid-configuration", self.issuer.base()));
        let reply = self.call(http, discovery.body(Vec::new()).map_err(misconfigured)?).await?;
        let endpoints: Endpoints = serde_json::from_slice(reply.body()).map_err(|_| {
            let kind = if reply.status().is_server_error() { FaultKind::Unavailable } else { FaultKind::Misconfigured };
            Fault::new(
                kind,
                format!("answered {} with no discovery document that has a token endpoint", reply.status()),
            )
        })?;
        let Self { client_id, client_secret, token_uri, .. } = self;
        if token_uri.is_none() && !self.names(&endpoints.token_endpoint) {
            let theirs = endpoints.token_endpoint;
            return Err(misconfigured(format!(
                "gives tokens at another host; to trust that one, set token-uri to {theirs}"
            )));
        }
        let issuer = IssuerUrl::new(self.issuer.as_str().to_owned()).map_err(misconfigured)?;
        let mut client = CoreClient::new(ClientId::new(client_id.clone()), issuer, JsonWebKeySet::default())
            .set_token_uri(TokenUrl::from_url(
                token_uri.as_ref().map_or(&endpoints.token_endpoint, Address::url).clone(),
            ));
        if let Some(secret) = client_secret {
            let secret = secret.reveal(http.policy()).await.map_err(Fault::not_called)?;
            client = client.set_client_secret(ClientSecret::new(secret.expose_secret().to_owned()));
        }
        Ok(SignIn { doorway: self, endpoints, client, http })
    }

    async fn call(&self, http: &HttpClient, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let request = reqwest::Request::try_from(request).map_err(misconfigured)?;
        if !self.names(request.url()) {
            return Err(misconfigured(format!(
                "names {}, which is at neither its own host nor that of token-uri",
                request.url()
            )));
        }
        let reply = tokio::time::timeout(TIMEOUT, http.send(request, MAX_REPLY_BYTES)).await;
        let reply =
            reply.map_err(|_| Fault::new(FaultKind::TimedOut, format!("did not answer within {TIMEOUT:?}")))??;
        let response =
            http::Response::builder().status(reply.status).header(http::header::CONTENT_TYPE, "application/json");
        response.body(reply.body.into()).map_err(misconfigured)
    }
}

fn misconfigured(problem: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Misconfigured, problem)
}

/// A reply that cannot be read is not repeated, since it may hold a token.
fn fault_of<E: ErrorResponse>(error: RequestTokenError<Fault, E>) -> Fault {
    match error {
        RequestTokenError::Request(fault) => fault,
        RequestTokenError::ServerResponse(refusal) => Fault::new(FaultKind::Refused, format!("refused: {refusal}")),
        RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
            Fault::new(FaultKind::Unavailable, "sent no token")
        }
    }
}

impl SignIn<'_> {
    fn scopes(&self) -> impl Iterator<Item = Scope> {
        let listed = self.doorway.scope.iter().flat_map(|scopes| scopes.split_whitespace());
        listed.filter(|scope| *scope != "openid").map(|scope| Scope::new(scope.to_owned()))
    }

    fn transport(
        &self,
    ) -> impl Fn(HttpRequest) -> futures_util::future::BoxFuture<'static, Result<HttpResponse, Fault>> + use<> {
        let route = (self.doorway.clone(), self.http.clone());
        move |request| {
            let (doorway, http) = route.clone();
            Box::pin(async move { doorway.call(&http, request).await })
        }
    }

    fn tokens(&self, reply: &CoreTokenResponse) -> Result<Tokens, Fault> {
        let bearer = if self.doorway.uses_id_token {
            reply.id_token().ok_or_else(|| Fault::new(FaultKind::Refused, "sent no ID token"))?.to_string()
        } else {
            reply.access_token().secret().clone()
        };
        Ok(Tokens { bearer, refresh: reply.refresh_token().map(|token| token.secret().clone()) })
    }

    /// Where to send the person.
    pub fn begin(&self, back_to: Url) -> Result<(Url, Pending), Fault> {
        let page = self.endpoints.authorization_endpoint.clone().ok_or_else(|| misconfigured("has no login page"))?;
        let client =
            self.client.clone().set_auth_uri(AuthUrl::from_url(page)).set_redirect_uri(RedirectUrl::from_url(back_to));
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request =
            client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random);
        let (url, state, nonce) = request.add_scopes(self.scopes()).set_pkce_challenge(challenge).url();
        Ok((
            url,
            Pending { state: state.into_secret(), nonce: nonce.secret().clone(), verifier: verifier.into_secret() },
        ))
    }

    /// The bearer token is yet to be verified.
    pub async fn finish(&self, code: String, pending: Pending, back_to: Url) -> Result<Tokens, Fault> {
        let (client, transport) =
            (self.client.clone().set_redirect_uri(RedirectUrl::from_url(back_to)), self.transport());
        let request = client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(PkceCodeVerifier::new(pending.verifier));
        let reply = request.request_async(&transport).await.map_err(fault_of)?;
        if reply.id_token().is_some_and(|token| unverified_claim(&token.to_string(), "nonce") != Some(pending.nonce)) {
            return Err(Fault::new(FaultKind::Refused, "sent the ID token of another login"));
        }
        self.tokens(&reply)
    }

    /// `show` is given the page to open and the code to enter there. This then waits for the person.
    pub async fn by_device(&self, show: impl FnOnce(&str, &str)) -> Result<Tokens, Fault> {
        let endpoint =
            self.endpoints.device_authorization_endpoint.clone().ok_or_else(|| misconfigured("has no device flow"))?;
        let (client, transport) = (
            self.client.clone().set_device_authorization_url(DeviceAuthorizationUrl::from_url(endpoint)),
            self.transport(),
        );
        let request = client.exchange_device_code().add_scopes(self.scopes());
        let started: CoreDeviceAuthorizationResponse = request.request_async(&transport).await.map_err(fault_of)?;
        let page =
            started.verification_uri_complete().map_or(started.verification_uri().as_str(), |page| page.secret());
        show(page, started.user_code().secret());
        let polling = client.exchange_device_access_token(&started);
        self.tokens(&polling.request_async(&transport, tokio::time::sleep, None).await.map_err(fault_of)?)
    }

    pub async fn renew(&self, old: Tokens) -> Result<Tokens, Fault> {
        let (refresh, transport) = (RefreshToken::new(old.refresh.clone().unwrap_or_default()), self.transport());
        let new = self
            .tokens(&self.client.exchange_refresh_token(&refresh).request_async(&transport).await.map_err(fault_of)?)?;
        Ok(Tokens { refresh: new.refresh.or(old.refresh), ..new })
    }
}
