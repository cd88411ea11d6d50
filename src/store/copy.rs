//! Copying one database into another, of either kind. That is a backup, a restore, and the way from SQLite to PostgreSQL.

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use sqlx::any::{AnyArguments, AnyRow, AnyTypeInfoKind};
use sqlx::{Arguments, AssertSqlSafe, Column, Row, ValueRef};

use super::{Store, Tx};

/// Leases and sessions are left out, since nobody runs or is logged in at the copy. A table comes after those that it refers to.
const TABLES: &[&str] = &[
    "settings_revision",
    "settings",
    "vault",
    "local_namespaces",
    "local_entries",
    "registry_revision",
    "registry_tables",
    "registry_places",
    "registry_locations",
    "attempts",
    "jobs",
    "audit_head",
    "audit_inbox",
    "audit_blocks",
    "audit_index",
    "audit_unindexed",
    "audit_open",
    "feeds",
    "checks",
];
const ROWS_AT_ONCE: usize = 200;

impl Store {
    /// Copies everything as it is at one moment, while gateways may go on using it. Gives the number of rows. The
    /// target must never have been used, and gets all or nothing.
    pub async fn copy_to(&self, target: &Self) -> anyhow::Result<u64> {
        let (mut from, mut to, mut count) = (self.reader.begin().await?, target.begin().await?, 0);
        for (transaction, snapshot) in
            [(&mut from, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;"), (&mut to, "")]
        {
            if transaction.backend_name() == "PostgreSQL" {
                let setup = format!("{snapshot} SET LOCAL idle_in_transaction_session_timeout = 0");
                sqlx::raw_sql(AssertSqlSafe(setup)).execute(&mut **transaction).await?;
            }
        }
        // Every gateway makes its keys when it first starts.
        let keys = || sqlx::query("SELECT name FROM vault LIMIT 1");
        ensure!(keys().fetch_optional(&mut *from).await?.is_some(), "no gateway has ever used the source");
        ensure!(
            keys().fetch_optional(&mut *to).await?.is_none(),
            "a gateway has used the target; give a new, empty database or data folder"
        );
        for table in TABLES {
            count += copy_table(table, &mut from, &mut to).await.with_context(|| format!("cannot copy {table}"))?;
        }
        to.commit().await?;
        Ok(count)
    }
}

async fn copy_table(table: &str, from: &mut Tx, to: &mut Tx) -> anyhow::Result<u64> {
    sqlx::raw_sql(AssertSqlSafe(format!("DELETE FROM {table}"))).execute(&mut **to).await?;
    let parents_first = if table == "local_namespaces" { "ORDER BY length(levels)" } else { "" };
    let rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table} {parents_first}"))).fetch(&mut **from);
    let (mut chunks, mut count) = (rows.try_chunks(ROWS_AT_ONCE), 0);
    while let Some(rows) = chunks.try_next().await.map_err(|error| error.1)? {
        count += insert(table, &rows, to).await?;
    }
    Ok(count)
}

async fn insert(table: &str, rows: &[AnyRow], to: &mut Tx) -> anyhow::Result<u64> {
    let (mut arguments, mut tuples) = (AnyArguments::default(), Vec::new());
    for row in rows {
        let mut cells = Vec::new();
        for index in 0..row.len() {
            let value = row.try_get_raw(index)?;
            // A bound null has a type, which PostgreSQL would hold against the column's.
            if value.is_null() {
                cells.push("NULL".to_owned());
                continue;
            }
            let added = match value.type_info().kind() {
                AnyTypeInfoKind::Text => arguments.add(row.try_get::<String, _>(index)?),
                AnyTypeInfoKind::Blob => arguments.add(row.try_get::<Vec<u8>, _>(index)?),
                _ => arguments.add(row.try_get::<i64, _>(index)?),
            };
            added.map_err(anyhow::Error::from_boxed)?;
            cells.push(format!("${}", arguments.len()));
        }
        tuples.push(format!("({})", cells.join(",")));
    }
    let columns: Vec<_> = rows.iter().take(1).flat_map(AnyRow::columns).map(Column::name).collect();
    let sql = format!("INSERT INTO {table} ({}) VALUES {}", columns.join(","), tuples.join(","));
    Ok(sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(false).execute(&mut **to).await?.rows_affected())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_table_is_forgotten() -> anyhow::Result<()> {
        let folder = tempfile::tempdir()?;
        let store = Store::sqlite(&folder.path().join("floegate.db")).await?;
        let names = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name");
        let mut left_out: Vec<String> = names.fetch_all(store.reader()).await?;
        left_out.retain(|name| !TABLES.contains(&&**name));
        assert_eq!(left_out, ["_sqlx_migrations", "console_sessions", "leases"]);
        Ok(())
    }
}
