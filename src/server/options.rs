//! What the operator sets when starting the gateway.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::FalseyValueParser;
use ipnet::IpNet;
use secrecy::{ExposeSecret, SecretString};

use crate::settings::{Address, Policy};
use crate::store::{Sealer, Store, random_text, read_or_create_secret, variable};

pub const DEFAULT_DATA_FOLDER: &str = "floegate-data";
pub const ADMIN_TOKEN_FILE: &str = "admin-token";
const SECRET_KEY_FILE: &str = "secret-key";

#[derive(Clone, clap::Args)]
#[command(after_help = "Secrets come only from the environment:
  FLOEGATE_ADMIN_TOKEN  The bootstrap admin's token [default: made once, in <DATA_DIR>/admin-token]
  FLOEGATE_SECRET_KEY   Keys that seal stored secrets, newest first, each 32 bytes in base64, separated by commas
                        [default on SQLite: made once, in <DATA_DIR>/secret-key]")]
pub struct Options {
    /// The address to listen on
    #[arg(long, env = "FLOEGATE_LISTEN", default_value = "127.0.0.1:8181")]
    pub listen: SocketAddr,

    /// Serve TLS with this chain in PEM, which is read again when it changes
    #[arg(long, env = "FLOEGATE_TLS_CERTIFICATE", value_name = "FILE", requires = "tls_key")]
    pub tls_certificate: Option<PathBuf>,

    /// Its private key in PEM
    #[arg(long, env = "FLOEGATE_TLS_KEY", value_name = "FILE", requires = "tls_certificate")]
    pub tls_key: Option<PathBuf>,

    #[command(flatten)]
    pub database: Database,

    /// Where remotes find the keys of what it signs, and issuers send the console's users back [default on loopback: http://<LISTEN>]
    #[arg(long, env = "FLOEGATE_PUBLIC_URL", value_name = "URL", value_parser = address)]
    pub public_url: Option<String>,

    /// Where {"file": NAME} secrets are read [default: <DATA_DIR>/secrets]
    #[arg(long, env = "FLOEGATE_SECRETS_DIR")]
    pub secrets_dir: Option<PathBuf>,

    /// The only folder in which local catalogs keep files [default: <DATA_DIR>/warehouse]
    #[arg(long, env = "FLOEGATE_LOCAL_ROOT")]
    pub local_root: Option<PathBuf>,

    /// Hosts other than loopback that may be called over plain http://
    #[arg(long, env = "FLOEGATE_ALLOW_HTTP", value_name = "HOST", value_delimiter = ',')]
    pub allow_http: Vec<String>,

    /// How long the gateway's tokens last
    #[arg(long, env = "FLOEGATE_TOKEN_LIFETIME", default_value = "1h", value_parser = token_lifetime)]
    pub token_lifetime: Duration,

    /// How often all remotes are surveyed for tables in conflict; 0s for never
    #[arg(long, env = "FLOEGATE_SURVEY_INTERVAL", default_value = "24h", value_parser = humantime::parse_duration)]
    pub survey_interval: Duration,

    /// Proxies whose X-Forwarded-For is believed, as in 10.0.0.0/8
    #[arg(long, env = "FLOEGATE_TRUSTED_PROXIES", value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    pub trusted_proxies: Vec<IpNet>,

    /// Delete audit entries that are older than this, such as 400days [default: keep all]
    #[arg(long, env = "FLOEGATE_AUDIT_RETENTION", value_parser = retention)]
    pub audit_retention: Option<Duration>,

    /// For each principal whose client or issuer names no rate, at this replica [default: no limit]
    #[arg(long, env = "FLOEGATE_REQUESTS_PER_SECOND", value_name = "RATE")]
    pub requests_per_second: Option<NonZeroU32>,

    /// The memory for table metadata, in MiB
    #[arg(long, env = "FLOEGATE_CACHE_MIB", value_name = "MIB", default_value_t = 256)]
    pub cache_mib: u32,

    /// For how long reads are served without the database
    #[arg(long, env = "FLOEGATE_DATABASE_GRACE", default_value = "30s", value_parser = database_grace)]
    pub database_grace: Duration,

    /// For how long it goes on serving after SIGTERM, while /readyz says no [default: 3s on PostgreSQL, else 0s]
    #[arg(long, env = "FLOEGATE_DRAIN_DELAY", value_parser = humantime::parse_duration)]
    pub drain_delay: Option<Duration>,

    /// Send traces to this OpenTelemetry collector, as in http://localhost:4318
    #[arg(long, env = "FLOEGATE_OTLP_ENDPOINT", value_name = "URL", value_parser = address)]
    pub otlp_endpoint: Option<String>,

    /// Switch the bootstrap admin off, leaving only those with an admin grant
    #[arg(long, env = "FLOEGATE_NO_ADMIN_TOKEN", value_parser = FalseyValueParser::new())]
    pub no_admin_token: bool,

    #[arg(skip = variable("FLOEGATE_ADMIN_TOKEN").map(Into::into))]
    pub admin_token: Option<SecretString>,

    #[arg(skip = variable("FLOEGATE_SECRET_KEY").map(Into::into))]
    pub secret_key: Option<SecretString>,
}

#[derive(Clone, clap::Args)]
pub struct Database {
    /// Holds the SQLite database, generated secrets and the files of local catalogs
    #[arg(long, env = "FLOEGATE_DATA_DIR", default_value = DEFAULT_DATA_FOLDER)]
    pub data_dir: PathBuf,

    /// Use PostgreSQL instead of SQLite, as in postgres://user@host/database
    #[arg(long, env = "FLOEGATE_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<SecretString>,
}

impl Database {
    pub fn sqlite_file(&self) -> PathBuf {
        self.data_dir.join("floegate.db")
    }

    pub fn describe(&self) -> String {
        if self.database_url.is_some() { "PostgreSQL".to_owned() } else { self.sqlite_file().display().to_string() }
    }

    pub async fn open(&self) -> anyhow::Result<Store> {
        match &self.database_url {
            Some(url) => Store::postgres(url.expose_secret()).await,
            None => Store::sqlite(&self.sqlite_file()).await,
        }
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    Ok(Address::try_from(text.to_owned())?.base().to_owned())
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected an address, or a network such as 10.0.0.0/8")
}

/// `6m` is minutes, and as a retention far more likely a slip for months than meant.
fn retention(text: &str) -> Result<Duration, &'static str> {
    if text
        .trim_end()
        .strip_suffix('m')
        .is_some_and(|number| number.ends_with(|last: char| last.is_ascii_digit() || last == ' '))
    {
        return Err("m could mean minutes or months; write min or months");
    }
    let retention = humantime::parse_duration(text).ok().filter(|span| (1..=3_200_000_000).contains(&span.as_secs()));
    retention.ok_or("expected a time from 1s to 100years, such as 400days; leave the flag out to keep everything")
}

fn database_grace(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).ok().filter(|grace| grace.as_secs() > 0).ok_or("expected a time of at least 1s")
}

fn token_lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = humantime::parse_duration(text).ok().filter(|lifetime| (1..=86_400).contains(&lifetime.as_secs()));
    lifetime.ok_or("expected a time from 1s to 24h, such as 15m")
}

impl Options {
    pub fn admin_token(&self) -> anyhow::Result<Option<String>> {
        if self.no_admin_token {
            return Ok(None);
        }
        match &self.admin_token {
            Some(token) => Ok(Some(token.expose_secret().to_owned())),
            None => read_or_create_secret(&self.database.data_dir.join(ADMIN_TOKEN_FILE), random_text).map(Some),
        }
    }

    pub(super) fn sealer(&self) -> anyhow::Result<Sealer> {
        if let Some(keys) = &self.secret_key {
            return Sealer::new(keys.expose_secret()).context("FLOEGATE_SECRET_KEY is not valid");
        }
        anyhow::ensure!(
            self.database.database_url.is_none(),
            "PostgreSQL needs FLOEGATE_SECRET_KEY, the same on every replica; make one with `openssl rand -base64 32`"
        );
        let file = self.database.data_dir.join(SECRET_KEY_FILE);
        anyhow::ensure!(
            file.exists() || !self.database.sqlite_file().exists(),
            "the database needs the key that it was made with; set FLOEGATE_SECRET_KEY, or copy that key to {}",
            file.display()
        );
        Sealer::new(&read_or_create_secret(&file, Sealer::generate_key)?)
            .with_context(|| format!("{} is not valid", file.display()))
    }

    pub(super) fn drain_delay(&self) -> Duration {
        self.drain_delay.unwrap_or(if self.database.database_url.is_some() {
            Duration::from_secs(3)
        } else {
            Duration::ZERO
        })
    }

    pub(super) fn policy(&self, listening_on: SocketAddr) -> Policy {
        let public_url = self.public_url.clone().or_else(|| {
            listening_on
                .ip()
                .is_loopback()
                .then(|| format!("{}://{listening_on}", if self.tls_key.is_some() { "https" } else { "http" }))
        });
        let secrets_folder = self.secrets_dir.clone().unwrap_or_else(|| self.database.data_dir.join("secrets"));
        Policy {
            http_hosts: self.allow_http.iter().map(|host| host.trim().to_owned()).collect(),
            secrets_folder,
            public_url,
        }
    }

    pub(super) fn local_root(&self) -> PathBuf {
        self.local_root.clone().unwrap_or_else(|| self.database.data_dir.join("warehouse"))
    }
}
