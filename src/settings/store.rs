//! Keeps the settings in the database, and their current snapshot in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use arc_swap::ArcSwap;
use sqlx::{AnyConnection, AssertSqlSafe};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout};

use super::{Context, Policy, Resource, Settings, Stored, adopt_name, for_each_resource};
use crate::protocol::{ApiError, Result};
use crate::store::{Sealer, Store, Tx, millis};

const MOST_USERS_NAMED: usize = 10;
const ROWS_AT_ONCE: usize = 100;
/// A connection whose other end is gone would otherwise hold this up for good.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SettingsStore {
    store: Store,
    sealer: Arc<Sealer>,
    policy: Arc<Policy>,
    current: ArcSwap<Settings>,
    /// Held while the snapshot is replaced, so that it never goes back to an older revision.
    updating: Mutex<()>,
    opened_at: Instant,
    /// When the database last confirmed the snapshot, in milliseconds after `opened_at`.
    confirmed_at: AtomicI64,
}

/// Changes that take effect together, or not at all if this is dropped.
pub struct Change<'a> {
    owner: &'a SettingsStore,
    transaction: Tx,
    next: Settings,
    _updating: MutexGuard<'a, ()>,
}

impl SettingsStore {
    /// Loads the settings, and moves every secret to the newest key so that the older ones can be retired.
    pub async fn open(store: Store, sealer: Arc<Sealer>, policy: Arc<Policy>) -> anyhow::Result<Self> {
        let this = Self {
            store,
            sealer,
            policy,
            current: ArcSwap::default(),
            updating: Mutex::default(),
            opened_at: Instant::now(),
            confirmed_at: AtomicI64::new(0),
        };
        let mut transaction = this.store.begin().await?;
        let revision = raise_revision(&mut transaction, 0).await?;
        this.reseal(&mut transaction).await?;
        this.current.store(Arc::new(this.load(&mut transaction, revision).await?));
        transaction.commit().await?;
        Ok(this)
    }

    pub fn current(&self) -> Arc<Settings> {
        self.current.load_full()
    }

    pub fn revision(&self) -> i64 {
        self.current.load().revision
    }

    /// For how long a change at another replica may have gone unnoticed.
    pub fn unconfirmed_for(&self, now: Instant) -> Duration {
        let confirmed_at = Duration::from_millis(self.confirmed_at.load(Ordering::Relaxed).unsigned_abs());
        now.saturating_duration_since(self.opened_at + confirmed_at)
    }

    /// Picks up what other replicas changed.
    pub async fn refresh(&self) -> anyhow::Result<()> {
        let began = millis(self.opened_at.elapsed());
        timeout(REFRESH_TIMEOUT, self.catch_up()).await.context("the database does not answer")??;
        self.confirmed_at.fetch_max(began, Ordering::Relaxed);
        Ok(())
    }

    async fn catch_up(&self) -> anyhow::Result<()> {
        let revision =
            sqlx::query_scalar("SELECT revision FROM settings_revision").fetch_one(self.store.reader()).await?;
        if revision > self.revision() {
            let _updating = self.updating.lock().await;
            if revision > self.revision() {
                // The rows may be newer than this revision. The next round then loads them once more.
                let settings = self.load(&mut *self.store.reader().acquire().await?, revision).await?;
                self.current.store(Arc::new(settings));
            }
        }
        Ok(())
    }

    pub async fn begin(&self) -> Result<Change<'_>> {
        let updating = self.updating.lock().await;
        let mut transaction = self.store.begin().await?;
        let revision = raise_revision(&mut transaction, 1).await?;
        let current = self.current();
        let next = if current.revision + 1 == revision {
            Settings { revision, ..Settings::clone(&current) }
        } else {
            self.load(&mut transaction, revision).await.map_err(|cause| ApiError::internal(format!("{cause:#}")))?
        };
        Ok(Change { owner: self, transaction, next, _updating: updating })
    }

    async fn load(&self, connection: &mut AnyConnection, revision: i64) -> anyhow::Result<Settings> {
        let rows: Vec<Row> =
            sqlx::query_as("SELECT kind, name, version, document, sealed FROM settings").fetch_all(connection).await?;
        let mut settings = Settings { revision, ..Settings::default() };
        for row in &rows {
            let restored =
                for_each_resource!(R => (row.kind == R::SINGULAR).then(|| self.restore::<R>(row, &mut settings)));
            restored
                .into_iter()
                .flatten()
                .next()
                .unwrap_or_else(|| Err(anyhow::anyhow!("a newer release wrote it")))
                .with_context(|| format!("cannot load {}", owner(&row.kind, &row.name)))?;
        }
        Ok(settings)
    }

    fn restore<R: Resource>(&self, row: &Row, settings: &mut Settings) -> anyhow::Result<()> {
        let mut value: R = serde_json::from_str(&row.document)?;
        if !row.sealed.is_empty() {
            value.import_secrets(&self.sealer.open(&owner(&row.kind, &row.name), &row.sealed)?.text)?;
        }
        let stored = Arc::new(Stored { version: row.version, value });
        Arc::make_mut(R::collection_mut(settings)).insert(row.name.as_str().into(), stored);
        Ok(())
    }

    async fn reseal(&self, transaction: &mut Tx) -> anyhow::Result<()> {
        let rows: Vec<(String, String, String)> =
            sqlx::query_as("SELECT kind, name, sealed FROM settings WHERE sealed <> ''")
                .fetch_all(&mut **transaction)
                .await?;
        for (kind, name, sealed) in rows {
            let owner = owner(&kind, &name);
            let opened = self.sealer.open(&owner, &sealed)?;
            if opened.by_old_key {
                sqlx::query("UPDATE settings SET sealed = $1 WHERE kind = $2 AND name = $3")
                    .bind(self.sealer.seal(&owner, &opened.text))
                    .bind(kind)
                    .bind(name)
                    .execute(&mut **transaction)
                    .await?;
            }
        }
        Ok(())
    }
}

impl Change<'_> {
    /// The settings with the changes so far.
    pub fn settings(&self) -> &Settings {
        &self.next
    }

    /// For what must be stored together with the change.
    pub fn transaction(&mut self) -> &mut Tx {
        &mut self.transaction
    }

    /// Creates or replaces a resource. Gives the secret that was generated for it, if any.
    pub async fn put<R: Resource>(&mut self, name: &str, value: R) -> Result<Option<String>> {
        let mut value = adopt_name(name, value)?;
        let context = Context { previous: self.next.find(name), settings: &self.next, policy: &self.owner.policy };
        let generated = value.prepare(&context)?;
        self.save(name, value).await?;
        Ok(generated)
    }

    /// Stores a value that needs no checking.
    pub async fn save<R: Resource>(&mut self, name: &str, value: R) -> Result<()> {
        self.save_all(vec![(name, value)]).await
    }

    async fn save_all<R: Resource>(&mut self, values: Vec<(&str, R)>) -> Result<()> {
        let rows =
            (0..values.len()).map(|row| format!("($1, $2, ${}, ${}, ${})", 3 * row + 3, 3 * row + 4, 3 * row + 5));
        let sql = format!(
            "INSERT INTO settings (kind, version, name, document, sealed) VALUES {} ON CONFLICT (kind, name) DO UPDATE
             SET version = excluded.version, document = excluded.document, sealed = excluded.sealed",
            rows.collect::<Vec<_>>().join(",")
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(R::SINGULAR).bind(self.next.revision);
        for (name, value) in values {
            let sealed =
                value.export_secrets().map(|secrets| self.owner.sealer.seal(&owner(R::SINGULAR, name), &secrets));
            let document = serde_json::to_string(&value).map_err(ApiError::internal)?;
            insert = insert.bind(name).bind(document).bind(sealed.unwrap_or_default());
            let stored = Arc::new(Stored { version: self.next.revision, value });
            Arc::make_mut(R::collection_mut(&mut self.next)).insert(name.into(), stored);
        }
        Ok(insert.execute(&mut *self.transaction).await.map(drop)?)
    }

    pub async fn delete<R: Resource>(&mut self, name: &str) -> Result<()> {
        self.next.stored::<R>(name)?;
        let mut users = R::users(name, &self.next);
        if !users.is_empty() {
            if users.len() > MOST_USERS_NAMED {
                let more = users.split_off(MOST_USERS_NAMED).len();
                users.push(format!("{more} more"));
            }
            let message = format!(
                "The {} '{name}' is still used by {}; change or delete those first",
                R::SINGULAR,
                users.join(", ")
            );
            return Err(ApiError::conflict("StillReferencedException", message));
        }
        self.remove_all::<R>(&[name]).await
    }

    /// Stores what differs in settings that have been checked.
    pub async fn adopt(&mut self, checked: &Settings) -> Result<()> {
        for_each_resource!(R => self.adopt_all::<R>(checked).await?);
        Ok(())
    }

    async fn adopt_all<R: Resource>(&mut self, checked: &Settings) -> Result<()> {
        let (old, new) = (R::collection(&self.next).clone(), R::collection(checked));
        let gone: Vec<_> = old.keys().filter(|name| !new.contains_key(*name)).map(|name| &**name).collect();
        for names in gone.chunks(ROWS_AT_ONCE) {
            self.remove_all::<R>(names).await?;
        }
        let changed: Vec<_> =
            new.iter().filter(|(name, stored)| old.get(*name).is_none_or(|old| !Arc::ptr_eq(old, stored))).collect();
        for rows in changed.chunks(ROWS_AT_ONCE) {
            self.save_all(rows.iter().map(|(name, stored)| (&***name, stored.value.clone())).collect()).await?;
        }
        Ok(())
    }

    async fn remove_all<R: Resource>(&mut self, names: &[&str]) -> Result<()> {
        let blanks: Vec<_> = (0..names.len()).map(|index| format!("${}", index + 2)).collect();
        let sql = format!("DELETE FROM settings WHERE kind = $1 AND name IN ({})", blanks.join(","));
        let mut delete = sqlx::query(AssertSqlSafe(sql)).bind(R::SINGULAR);
        for name in names {
            delete = delete.bind(*name);
            Arc::make_mut(R::collection_mut(&mut self.next)).remove(*name);
        }
        Ok(delete.execute(&mut *self.transaction).await.map(drop)?)
    }

    /// The change is in force on this replica when this returns.
    pub async fn commit(self) -> Result<()> {
        self.transaction.commit().await?;
        self.owner.current.store(Arc::new(self.next));
        Ok(())
    }
}

#[derive(sqlx::FromRow)]
struct Row {
    kind: String,
    name: String,
    version: i64,
    document: String,
    sealed: String,
}

fn owner(kind: &str, name: &str) -> String {
    format!("{kind} '{name}'")
}

/// Also locks the settings until the transaction ends.
async fn raise_revision(transaction: &mut Tx, by: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar("UPDATE settings_revision SET revision = revision + $1 RETURNING revision")
        .bind(by)
        .fetch_one(&mut **transaction)
        .await
}
