//! A gateway in this process, on a free port and a database of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use floegate::server::{Database, Options, Server};
use floegate::store::Store;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use super::{Answer, Caller, Remote};

pub const ADMIN_TOKEN: &str = "test-admin-token";
pub const SECRET_KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

pub struct Gateway {
    pub options: Options,
    pub admin: Caller,
    pub anonymous: Caller,
    server: Server,
    folder: Arc<TempDir>,
}

/// The URL of a new PostgreSQL database, or `None` when the tests run on SQLite.
pub async fn new_database() -> Option<String> {
    let mut url: url::Url = std::env::var("FLOEGATE_TEST_POSTGRES").ok()?.parse().unwrap();
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut connection).await.unwrap();
    url.set_path(&name);
    Some(url.into())
}

impl Gateway {
    pub async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    pub async fn start_with(adjust: impl FnOnce(&mut Options)) -> Self {
        // The name checks that no path is mangled on its way through a URL.
        let folder = tempfile::Builder::new().prefix("floe gate%20é").tempdir().unwrap();
        let mut options = Options {
            listen: "127.0.0.1:0".parse().unwrap(),
            database: Database {
                data_dir: folder.path().to_owned(),
                database_url: new_database().await.map(Into::into),
            },
            tls_certificate: None,
            tls_key: None,
            requests_per_second: None,
            cache_mib: 256,
            database_grace: Duration::from_secs(30),
            drain_delay: Some(Duration::ZERO),
            otlp_endpoint: None,
            public_url: None,
            secrets_dir: None,
            local_root: None,
            allow_http: Vec::new(),
            token_lifetime: Duration::from_hours(1),
            survey_interval: Duration::ZERO,
            trusted_proxies: Vec::new(),
            audit_retention: None,
            no_admin_token: false,
            admin_token: Some(ADMIN_TOKEN.into()),
            secret_key: Some(SECRET_KEY.into()),
        };
        adjust(&mut options);
        Self::launch(options, Arc::new(folder)).await.unwrap()
    }

    async fn launch(options: Options, folder: Arc<TempDir>) -> anyhow::Result<Self> {
        let server = Server::start(&options).await?;
        let anonymous = Caller::anonymous(&format!("http://{}", server.address()));
        Ok(Self { admin: anonymous.bearing(ADMIN_TOKEN), anonymous, options, server, folder })
    }

    /// A second gateway on the same database.
    pub async fn replica(&self) -> Self {
        Self::launch(self.options.clone(), self.folder.clone()).await.unwrap()
    }

    /// On another port, so callers must be made anew.
    pub async fn restart_with(mut self, adjust: impl FnOnce(&mut Options)) -> anyhow::Result<Self> {
        self.server.stop().await;
        adjust(&mut self.options);
        Self::launch(self.options, self.folder).await
    }

    pub async fn restart(self) -> Self {
        self.restart_with(|_| {}).await.unwrap()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The gateway's database, behind its back.
    pub async fn store(&self) -> Store {
        self.options.database.open().await.unwrap()
    }

    pub async fn run_sql(&self, sql: &'static str) {
        let mut transaction = self.store().await.begin().await.unwrap();
        sqlx::raw_sql(sql).execute(&mut *transaction).await.unwrap();
        transaction.commit().await.unwrap();
    }

    pub async fn try_put(&self, path: &str, document: Value) -> Answer {
        self.admin.put(&format!("/admin/v1/{path}"), &document).await
    }

    pub async fn put(&self, path: &str, document: Value) -> Value {
        let answer = self.try_put(path, document).await;
        assert!(matches!(answer.status, 200 | 201), "{}", answer.text);
        answer.json
    }

    /// A logged-in client with these grants, each without its grantee.
    pub async fn client(&self, name: &str, grants: &[Value]) -> Caller {
        let secret = format!("{name}-secret");
        self.put(&format!("clients/{name}"), json!({ "client-secret": secret })).await;
        for (index, grant) in grants.iter().enumerate() {
            let mut grant = grant.clone();
            grant["grantee"] = format!("client:{name}").into();
            self.put(&format!("grants/{name}-{index}"), grant).await;
        }
        self.anonymous.bearing(self.log_in(name, &secret).await.is(200)["access_token"].as_str().unwrap())
    }

    /// A client that is named after its one role.
    pub async fn client_with(&self, role: &str, catalog: &str) -> Caller {
        self.client(&format!("{role}-{catalog}"), &[json!({"role": role, "catalog": catalog})]).await
    }

    pub async fn log_in(&self, id: &str, secret: &str) -> Answer {
        let form = [("grant_type", "client_credentials"), ("client_id", id), ("client_secret", secret)];
        self.anonymous.token_request(&form).await
    }

    pub async fn audit(&self, query: &str) -> Vec<Value> {
        self.admin.audit(query).await
    }

    /// The sum of the series that begin so.
    pub async fn metric(&self, series: &str) -> f64 {
        let page = self.anonymous.get("/metrics").await.text;
        let lines =
            page.lines().filter(|line| line.strip_prefix("floegate_").is_some_and(|line| line.starts_with(series)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Waits until that many requests are under way, or on their way into the log.
    pub async fn has_in_flight(&self, count: u32) {
        super::eventually(async || (self.metric("audit_backlog").await - f64::from(count)).abs() < 0.5).await;
    }

    /// The one record of a request.
    pub async fn record_of(&self, answer: &Answer) -> Value {
        let mut records = self.audit(&format!("request-id={}", answer.header("x-request-id").unwrap())).await;
        assert_eq!(records.len(), 1, "{records:?}");
        records.remove(0)
    }
}

/// The catalog `lake`, whose `sales` is `sales_prod` at the scripted remote `finance`, and a client that manages it.
pub struct Lake {
    pub gateway: Gateway,
    pub remote: Remote,
    pub engine: Caller,
}

impl Lake {
    pub async fn start() -> Self {
        Self::start_with(json!({})).await
    }

    /// `settings` override those of the remote.
    pub async fn start_with(settings: Value) -> Self {
        let (gateway, remote) = (Gateway::start().await, Remote::start().await);
        gateway.put("remotes/finance", remote.settings(settings)).await;
        let mount = json!({"path": ["sales"], "remote": "finance", "namespace": ["sales_prod"]});
        gateway.put("catalogs/lake", json!({"mounts": [mount]})).await;
        let engine = gateway.client_with("manage", "lake").await;
        Self { gateway, remote, engine }
    }
}
