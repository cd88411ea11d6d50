//! A request to another system's OAuth token endpoint.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use url::Url;

use super::{Fault, FaultKind, HttpClient, redact};

pub(super) const MAX_REPLY_BYTES: usize = 1 << 20;
/// For a reply without `expires_in`. A token that ends sooner is replaced after its first 401.
const ASSUMED_LIFETIME: Duration = Duration::from_mins(30);
const MAX_ERROR_CHARS: usize = 1024;

pub struct TokenRequest {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    form: Vec<(&'static str, String)>,
    secrets: Vec<String>,
}

pub struct Token {
    pub text: String,
    pub lifetime: Duration,
    pub(super) next_refresh: Option<String>,
}

pub(super) fn form_request(url: Url, form: &[(&str, impl AsRef<str>)]) -> reqwest::Request {
    let mut request = reqwest::Request::new(Method::POST, url);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    *request.body_mut() = Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish().into());
    request
}

impl TokenRequest {
    pub fn new(url: Url, grant_type: &str) -> Self {
        Self { url, headers: HeaderMap::new(), form: vec![("grant_type", grant_type.to_owned())], secrets: Vec::new() }
    }

    pub fn field(&mut self, key: &'static str, value: Option<&str>) {
        self.form.extend(value.filter(|value| !value.is_empty()).map(|value| (key, value.to_owned())));
    }

    pub fn secret_field(&mut self, key: &'static str, secret: &str) {
        self.field(key, Some(secret));
        self.secrets.push(secret.to_owned());
    }

    pub(super) fn basic(&mut self, id: &str, secret: &str) {
        let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        self.headers.insert(AUTHORIZATION, HeaderValue::from_str(&format!("Basic {pair}")).expect("base64 is ASCII"));
        self.secrets.extend([secret.to_owned(), pair]);
    }

    pub async fn send(self, client: &HttpClient) -> Result<Token, Fault> {
        self.exchange(client).await.map_err(|fault| fault.while_preparing("its token endpoint"))
    }

    async fn exchange(self, client: &HttpClient) -> Result<Token, Fault> {
        let mut request = form_request(self.url, &self.form);
        request.headers_mut().extend(self.headers);
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));

        let reply = client.send(request, MAX_REPLY_BYTES).await?;
        let status = reply.status;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if let Some(access_token) = body["access_token"].as_str().filter(|_| status.is_success()) {
            // Google and Entra's older endpoint may send the number as a string.
            let seconds = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
            return Ok(Token {
                text: access_token.to_owned(),
                lifetime: seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs),
                next_refresh: body["refresh_token"].as_str().filter(|token| !token.is_empty()).map(str::to_owned),
            });
        }

        let said = [&body["error"], &body["error_description"], &body["error"]["message"], &body["message"]];
        let said = said.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ");
        let said: String = redact(said.trim_end_matches('.'), &self.secrets).chars().take(MAX_ERROR_CHARS).collect();
        Err(
            if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS || body["error"] == "rate_exceeded" {
                Fault::new(FaultKind::Unavailable, format!("answered {status} {said}").trim_end())
            } else if said.is_empty() || matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
                let said = if said.is_empty() { said } else { format!(": {said}") };
                Fault::new(
                    FaultKind::Misconfigured,
                    format!("answered {status} with no token{said}. Check the login's token-uri"),
                )
            } else {
                let kind =
                    if body["error"] == "invalid_client" { FaultKind::Misconfigured } else { FaultKind::Refused };
                Fault::new(
                    kind,
                    format!("refused the gateway's login: {said}. Check the login, and that the remote trusts it"),
                )
            },
        )
    }
}
