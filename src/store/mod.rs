//! The database and the sealing of secrets. Other modules write their own SQL, once, for both databases.

mod cache;
mod copy;
mod files;
mod in_use;
mod lease;
mod sealing;
mod vault;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
pub use cache::{ByteCache, Weighed, byte_cache};
pub use files::{create_private_folder, random_text, read_or_create_secret, read_text, variable, write_synced};
pub use in_use::InUse;
pub use sealing::{Sealer, digest_bytes, digest_text, sha256};
use sqlx::any::AnyPoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Any, AnyPool, Transaction};
pub use vault::Vault;

const KEY_BYTES_KEPT: usize = 400;
const SQLITE_READERS: u32 = 4;
const POSTGRES_CONNECTIONS: u32 = 16;
const CONNECTION_WAIT: Duration = Duration::from_secs(5);

/// `synchronous = FULL` is what makes a recorded intent survive a power cut.
const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";

/// A replica that is cut off in a transaction must not keep its locks from the others, and a commit must be on disk
/// whatever the server's default is.
const POSTGRES_SETUP: &str = "SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub type Tx = Transaction<'static, Any>;

#[derive(Clone)]
pub struct Store {
    reader: AnyPool,
    /// On SQLite a single connection, so that writers queue here and never meet a lock.
    writer: AnyPool,
}

impl Store {
    pub async fn sqlite(file: &Path) -> anyhow::Result<Self> {
        let path = file.to_str().context("the data folder's path is not UTF-8")?;
        let url = format!("sqlite:{}?mode=rwc", crate::protocol::encode(path));
        let connect = |connections| pool_options(connections, SQLITE_SETUP).test_before_acquire(false).connect(&url);
        let writer = connect(1).await.with_context(|| format!("cannot open {path}"))?;
        Self { reader: connect(SQLITE_READERS).await?, writer }.migrated().await
    }

    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        anyhow::ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "the database URL must start with postgres://; leave it out to use SQLite"
        );
        let pool = match pool_options(POSTGRES_CONNECTIONS, POSTGRES_SETUP).connect(url).await {
            // The pool keeps trying, and does not tell why it failed.
            Err(sqlx::Error::PoolTimedOut) => {
                Err(anyhow::anyhow!("it refuses connections, or does not answer within {CONNECTION_WAIT:?}"))
            }
            other => other.map_err(Into::into),
        };
        let pool = pool.with_context(|| {
            let server = url
                .parse()
                .map(|options: PgConnectOptions| format!(" at {}:{}", options.get_host(), options.get_port()));
            format!("cannot connect to PostgreSQL{}", server.unwrap_or_default())
        })?;
        Self { reader: pool.clone(), writer: pool }.migrated().await
    }

    async fn migrated(self) -> anyhow::Result<Self> {
        // The direct form, because the generic one makes a future that cannot move between threads.
        let mut connection = self.writer.acquire().await?;
        sqlx::migrate!().run_direct(None, &mut *connection, false).await.context("cannot migrate the database")?;
        drop(connection);
        Ok(self)
    }

    pub fn reader(&self) -> &AnyPool {
        &self.reader
    }

    /// Take no other connection until the transaction ends, and make no remote call within it.
    pub async fn begin(&self) -> sqlx::Result<Tx> {
        self.writer.begin().await
    }

    pub async fn ping(&self) -> sqlx::Result<()> {
        sqlx::query("SELECT 1").execute(&self.reader).await.map(drop)
    }

    pub async fn close(&self) {
        self.reader.close().await;
        // So that a SQLite file is whole without its write-ahead log. PostgreSQL's one pool is closed by now.
        let _ = sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.writer).await;
        self.writer.close().await;
    }
}

/// No lock guards anything that a panic could leave half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Runs `step` for ever, and logs only the first of a run of failures.
pub async fn repeat<E: std::fmt::Display, F: Future<Output = Result<(), E>>>(
    what: &str,
    interval: Duration,
    step: impl Fn() -> F,
) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(interval).await;
        let result = step().await;
        if let (Err(cause), false) = (&result, was_failing) {
            tracing::error!(cause = format!("{cause:#}"), "cannot {what}");
        }
        was_failing = result.is_err();
    }
}

fn pool_options(connections: u32, setup: &'static str) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().max_connections(connections).acquire_timeout(CONNECTION_WAIT).after_connect(
        move |connection, _| Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) }),
    )
}

/// Text of any length and content as a column that both databases can index. PostgreSQL takes no NUL in text and
/// no index entry over about 2,700 bytes.
pub fn index_key(text: &str) -> String {
    let escaped = crate::protocol::encode(text).to_string();
    if escaped.len() <= KEY_BYTES_KEPT {
        return escaped;
    }
    format!("{}#{}", &escaped[..KEY_BYTES_KEPT], digest_text(text))
}

/// How the [`index_key`] of every text with this start begins.
pub fn index_key_start(start: &str) -> String {
    let mut key = index_key(start);
    key.truncate(KEY_BYTES_KEPT);
    key
}
