//! Secrets that the gateway makes or is handed. They are sealed in the database, so they survive a restart and every
//! replica has them.

use std::sync::Arc;

use super::{Sealer, Store, Tx};

#[derive(Clone)]
pub struct Vault {
    store: Store,
    sealer: Arc<Sealer>,
}

impl Vault {
    /// Moves every secret to the newest key, so that the older ones can be retired.
    pub async fn open(store: Store, sealer: Arc<Sealer>) -> anyhow::Result<Self> {
        let vault = Self { store, sealer };
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT name, sealed FROM vault").fetch_all(vault.store.reader()).await?;
        for (name, sealed) in rows {
            if vault.sealer.open(&name, &sealed)?.by_old_key {
                vault.update(&name, Option::unwrap_or_default).await?;
            }
        }
        Ok(vault)
    }

    /// For secrets that are handed out sealed and not stored.
    pub fn sealer(&self) -> &Arc<Sealer> {
        &self.sealer
    }

    pub async fn get(&self, name: &str) -> anyhow::Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT sealed FROM vault WHERE name = $1").bind(name);
        let sealed: Option<String> = query.fetch_optional(self.store.reader()).await?;
        sealed.map(|sealed| Ok(self.sealer.open(name, &sealed)?.text)).transpose()
    }

    /// Stores what `change` makes of the secret, and gives that. Replicas take turns.
    pub async fn update(&self, name: &str, change: impl FnOnce(Option<String>) -> String) -> anyhow::Result<String> {
        let mut transaction = self.store.begin().await?;
        let text = self.update_within(&mut transaction, name, |text| Ok(change(text))).await?;
        transaction.commit().await?;
        Ok(text)
    }

    pub async fn update_within(
        &self,
        transaction: &mut Tx,
        name: &str,
        change: impl FnOnce(Option<String>) -> anyhow::Result<String>,
    ) -> anyhow::Result<String> {
        let sealed: String = sqlx::query_scalar(
            "INSERT INTO vault (name, sealed) VALUES ($1, '')
             ON CONFLICT (name) DO UPDATE SET sealed = vault.sealed RETURNING sealed",
        )
        .bind(name)
        .fetch_one(&mut **transaction)
        .await?;
        let text = change(if sealed.is_empty() { None } else { Some(self.sealer.open(name, &sealed)?.text) })?;
        let update = sqlx::query("UPDATE vault SET sealed = $1 WHERE name = $2");
        update.bind(self.sealer.seal(name, &text)).bind(name).execute(&mut **transaction).await?;
        Ok(text)
    }
}
