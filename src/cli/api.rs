//! A client of a running gateway.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use http::{Method, StatusCode};
use serde_json::Value;
use url::Url;

use super::login;
use crate::server::{ADMIN_TOKEN_FILE, DEFAULT_DATA_FOLDER};
use crate::store::{read_text, variable};

pub(super) const TOKEN_VARIABLE: &str = "FLOEGATE_ADMIN_TOKEN";
const TIMEOUT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The gateway's address
    #[arg(long, env = "FLOEGATE_URL", default_value = "http://127.0.0.1:8181", global = true)]
    pub(super) url: Url,

    /// Where the gateway wrote its admin token; not read after `floegate login`, or if FLOEGATE_ADMIN_TOKEN is set
    #[arg(long, env = "FLOEGATE_DATA_DIR", default_value = DEFAULT_DATA_FOLDER, global = true)]
    data_dir: PathBuf,

    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(super) json: bool,
}

/// Something to do at a running gateway.
pub(super) trait Task {
    async fn run(self, api: &Api, as_json: bool) -> anyhow::Result<()>;
}

#[derive(clap::Args)]
pub(super) struct Connected<T: clap::Subcommand> {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    task: T,
}

/// As [`Connected`], for a command without subcommands.
#[derive(clap::Args)]
pub(super) struct Single<T: clap::Args> {
    #[command(flatten)]
    task: T,
    #[command(flatten)]
    connection: Connection,
}

impl<T: Task + clap::Args> Single<T> {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        self.connection.run(self.task).await
    }
}

impl<T: Task + clap::Subcommand> Connected<T> {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        self.connection.run(self.task).await
    }
}

impl Connection {
    async fn run(&self, task: impl Task) -> anyhow::Result<()> {
        task.run(&self.open().await?, self.json).await
    }

    pub(super) async fn open(&self) -> anyhow::Result<Api> {
        let file = self.data_dir.join(ADMIN_TOKEN_FILE);
        let token = match variable(TOKEN_VARIABLE) {
            Some(token) => Some(token),
            None => login::current_token(&self.url).await?,
        };
        let token = token.map_or_else(|| read_text(&file), Ok).with_context(|| {
            format!(
                "no admin token; run `floegate login`, set {TOKEN_VARIABLE}, or set --data-dir to the gateway's data folder: {}",
                file.display()
            )
        })?;
        Api::new(self.url.as_str(), &token)
    }

    /// For what needs no login.
    pub(super) fn anonymous(&self) -> anyhow::Result<Api> {
        Api::new(self.url.as_str(), "none")
    }
}

/// The gateway's refusal.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Refused {
    pub(super) status: StatusCode,
    message: String,
    pub(super) body: Value,
}

#[derive(Clone)]
pub(super) struct Api {
    client: reqwest::Client,
    pub(super) base: String,
    token: String,
    deadline: Option<Duration>,
}

impl Api {
    pub(super) fn new(url: &str, token: &str) -> anyhow::Result<Self> {
        let mut builder =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(TIMEOUT);
        if url.starts_with("http://") {
            // Loading the system's certificates is most of a command's time, and a proxy would see the token.
            builder = builder.tls_certs_only([]).no_proxy();
        }
        Ok(Self {
            client: builder.build()?,
            base: url.trim_end_matches('/').to_owned(),
            token: token.to_owned(),
            deadline: Some(TIMEOUT),
        })
    }

    /// For calls that take as long as the log is, or as a remote's timeouts allow.
    pub(super) fn without_deadline(&self) -> Self {
        Self { deadline: None, ..self.clone() }
    }

    /// The same gateway, as a client.
    pub(super) async fn log_in(&self, id: &str, secret: &str) -> anyhow::Result<Self> {
        let form = [("grant_type", "client_credentials"), ("client_id", id), ("client_secret", secret)];
        let reply = self.send(self.client.post(format!("{}/v1/oauth/tokens", self.base)).form(&form)).await?;
        Self::new(&self.base, reply["access_token"].as_str().unwrap_or_default())
    }

    pub(super) async fn get(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Value> {
        self.send(self.request(Method::GET, path).query(query)).await
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: &Value) -> anyhow::Result<Value> {
        let request = self.request(method, path);
        self.send(if body.is_null() { request } else { request.json(body) }).await
    }

    /// The items of a list, up to `limit`.
    pub(super) async fn list(&self, path: &str, query: &[(&str, &str)], limit: usize) -> anyhow::Result<Vec<Value>> {
        let (mut items, mut token) = (Vec::new(), String::new());
        while items.len() < limit {
            let size = (limit - items.len()).min(1000).to_string();
            let mut page = self.get(path, &[query, &[("page-token", &token), ("page-size", &size)]].concat()).await?;
            items.append(page["items"].as_array_mut().context("the reply is no list; check --url")?);
            let Some(next) = page["next-page-token"].as_str() else { break };
            next.clone_into(&mut token);
        }
        Ok(items)
    }

    /// Hands over a reply as it comes.
    pub(super) async fn stream(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut response = self.open(self.request(Method::GET, path).query(query)).await?;
        let broken = "the gateway broke off: it stopped, or the token or its grant has ended";
        while let Some(chunk) = response.chunk().await.ok().context(broken)? {
            take(&chunk)?;
        }
        Ok(())
    }

    pub(super) async fn stream_lines(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut line = Vec::new();
        let split = |chunk: &[u8]| {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if line.pop_if(|last| *last == b'\n').is_some() {
                    take(&line)?;
                    line.clear();
                }
            }
            Ok(())
        };
        self.stream(path, query, split).await
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.base)).bearer_auth(&self.token)
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> anyhow::Result<Value> {
        let response = self.open(self.deadline.into_iter().fold(request, reqwest::RequestBuilder::timeout)).await?;
        if response.status() == StatusCode::NO_CONTENT { Ok(Value::Null) } else { self.json_of(response).await }
    }

    /// A success whose body has not been read.
    async fn open(&self, request: reqwest::RequestBuilder) -> anyhow::Result<reqwest::Response> {
        let explain = |error: reqwest::Error| {
            let error = anyhow::Error::new(error.without_url());
            let advice = if error.root_cause().to_string().contains("certificate") {
                format!(
                    "the certificate of {} is not trusted; name its CA in SSL_CERT_FILE. One that signs itself needs CA:FALSE",
                    self.base
                )
            } else {
                format!("no answer from a gateway at {}; start one with `floegate serve`, or set --url", self.base)
            };
            error.context(advice)
        };
        let response = request.send().await.map_err(explain)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.json_of(response).await?;
        let message = body["error"]["message"].as_str().or(body["error_description"].as_str());
        Err(Refused { status, message: message.map_or_else(|| status.to_string(), str::to_owned), body }.into())
    }

    async fn json_of(&self, response: reqwest::Response) -> anyhow::Result<Value> {
        let status = response.status();
        response.json().await.ok().with_context(|| format!("{} answered {status} without JSON; check --url", self.base))
    }
}
