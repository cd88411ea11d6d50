//! How far each webhook and export has come.

use serde::Serialize;
use utoipa::ToSchema;

use crate::audit::Ledger;
use crate::store::{Store, Tx};

const MAX_PROBLEM_CHARS: usize = 1000;

#[derive(Clone, PartialEq, Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = FeedProgress)]
pub struct Progress {
    /// Such as `webhooks/refresh`.
    name: String,
    /// It has dealt with the entries up to this one.
    pub(super) through: i64,
    /// Retention keeps the entries after this one.
    pub(super) needs: i64,
    /// Why its last round failed; empty if it did not.
    problem: String,
}

impl Progress {
    pub async fn all(store: &Store) -> sqlx::Result<Vec<Self>> {
        sqlx::query_as("SELECT name, through, needs, problem FROM feeds ORDER BY name").fetch_all(store.reader()).await
    }

    pub(super) async fn of(store: &Store, name: &str) -> sqlx::Result<Self> {
        let query = sqlx::query_as("SELECT name, through, needs, problem FROM feeds WHERE name = $1");
        query.bind(name).fetch_one(store.reader()).await
    }

    /// Stores what a round achieved, and logs a problem that is new.
    pub(super) async fn update(
        &self,
        store: &Store,
        reached: (i64, i64),
        problem: Option<&anyhow::Error>,
    ) -> sqlx::Result<()> {
        let problem = problem.map(|problem| format!("{problem:#}")).unwrap_or_default();
        let problem: String = problem.chars().filter(|letter| *letter != '\0').take(MAX_PROBLEM_CHARS).collect();
        if (reached, &problem) == ((self.through, self.needs), &self.problem) {
            return Ok(());
        }
        if self.problem.is_empty() && !problem.is_empty() {
            tracing::warn!(feed = self.name, problem, "cannot pass on the audit log; trying again");
        }
        let mut transaction = store.begin().await?;
        let update = sqlx::query("UPDATE feeds SET through = $1, needs = $2, problem = $3 WHERE name = $4");
        update.bind(reached.0).bind(reached.1).bind(problem).bind(&self.name).execute(&mut *transaction).await?;
        transaction.commit().await
    }
}

/// Gives a new feed its place in the log, in the transaction that creates it, or takes that of a deleted one.
pub async fn follow_change(transaction: &mut Tx, name: &str, exists: bool) -> sqlx::Result<()> {
    let query = if exists {
        let is_export = name.starts_with("exports/");
        let through = if is_export { 0 } else { Ledger::last_within(transaction).await? };
        let insert = "INSERT INTO feeds (name, through, needs, problem) VALUES ($1, $2, $2, '') ON CONFLICT DO NOTHING";
        sqlx::query(insert).bind(name).bind(through)
    } else {
        sqlx::query("DELETE FROM feeds WHERE name = $1").bind(name)
    };
    query.execute(&mut **transaction).await.map(drop)
}
