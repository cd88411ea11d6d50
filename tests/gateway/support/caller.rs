//! An HTTP client that checks, on every reply, what must hold for all of them.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, Method};
use serde_json::Value;

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    // No pool, because each test has a runtime of its own.
    let builder = reqwest::Client::builder().tls_certs_only([]).no_proxy().pool_max_idle_per_host(0);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
});

#[derive(Clone)]
pub struct Caller {
    pub base: String,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Caller {
    pub fn anonymous(base: &str) -> Self {
        Self { base: base.to_owned(), headers: HeaderMap::new() }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.insert(name, value.parse().unwrap());
        caller
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn basic(&self, pair: &str) -> Self {
        self.with("authorization", &format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }

    pub fn vending(&self) -> Self {
        self.with("x-iceberg-access-delegation", "vended-credentials")
    }

    pub fn token(&self) -> &str {
        self.headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap()
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, "").await
    }

    pub async fn head(&self, path: &str) -> Answer {
        self.send(Method::HEAD, path, "").await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send(Method::DELETE, path, "").await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Answer {
        self.send(Method::POST, path, body.to_string()).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Answer {
        self.send(Method::PUT, path, body.to_string()).await
    }

    pub async fn token_request(&self, form: &[(&str, &str)]) -> Answer {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        self.send(Method::POST, "/v1/oauth/tokens", body).await
    }

    /// RFC 8693, with this caller's headers.
    pub async fn exchange(&self, subject_token: &str) -> Answer {
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", subject_token),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ];
        self.token_request(&form).await
    }

    /// The caller that an exchange gives.
    pub async fn exchanged(&self, subject_token: &str) -> Self {
        self.bearing(self.exchange(subject_token).await.is(200)["access_token"].as_str().unwrap())
    }

    /// The records of all pages, newest first.
    pub async fn audit(&self, query: &str) -> Vec<Value> {
        let (mut records, mut token) = (Vec::new(), Value::from(""));
        while let Some(next) = token.as_str() {
            let mut page = self.get(&format!("/admin/v1/audit?{query}&page-token={next}")).await.is(200);
            records.append(page["items"].as_array_mut().unwrap());
            token = page["next-page-token"].take();
        }
        records
    }

    pub async fn verdict(&self) -> Value {
        self.get("/admin/v1/audit/verify").await.is(200)
    }

    /// For a reply that may never come, or never end.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<reqwest::Response> {
        CLIENT.request(method, format!("{}{path}", self.base)).headers(self.headers.clone()).body(body).send().await
    }

    pub async fn send(&self, method: Method, path: &str, body: impl Into<reqwest::Body>) -> Answer {
        let response = self.open(method.clone(), path, body).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        let answer = Answer { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text };

        assert!(answer.header("x-request-id").is_some(), "{answer:?}");
        if status >= 400 && method != Method::HEAD && path != "/v1/oauth/tokens" {
            let error = &answer.json["error"];
            assert!(error["code"] == status && error["type"].is_string() && error["message"].is_string(), "{answer:?}");
        }
        answer
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Asserts the status and gives the body.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json.clone()
    }

    /// Asserts the status, and a text in the error's type or message.
    #[track_caller]
    pub fn fails(&self, status: u16, text: &str) -> &Self {
        let error = &self.is(status)["error"];
        let said = [&error["type"], &error["message"]].map(|part| part.as_str().unwrap()).join(": ");
        assert!(said.contains(text), "expected '{text}' in: {said}");
        self
    }
}
