//! Entries that are stored in the transaction that makes them true, and join the chain with the next batch. So a write
//! never waits for the chain's lock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::record::Stage;
use super::{Ledger, Outcome, Record};
use crate::store::Tx;

const ROWS_AT_ONCE: usize = 1000;
const RECORDS_IN_ROW: usize = 16;
/// A settlement waits this long for its request's own conclusion, which makes it needless.
const SETTLEMENT_DELAY: Duration = Duration::from_millis(500);

/// Ids sort by time, and those of settlements after all others.
fn id_prefix(time: Timestamp, is_settlement: bool) -> String {
    format!("{}{:016x}", if is_settlement { "z" } else { "" }, time.as_microsecond())
}

fn due_before() -> String {
    id_prefix(Timestamp::now() - SETTLEMENT_DELAY, true)
}

impl Ledger {
    pub async fn store_within(&self, transaction: &mut Tx, mut record: Record) -> sqlx::Result<()> {
        record.stamp();
        self.store_row(transaction, &[record]).await
    }

    /// They get one time, since they take effect together.
    pub async fn store_all_within(&self, transaction: &mut Tx, mut records: Vec<Record>) -> sqlx::Result<()> {
        let Some((first, others)) = records.split_first_mut() else { return Ok(()) };
        first.stamp();
        for other in others {
            other.time = first.time;
        }
        for row in records.chunks(RECORDS_IN_ROW) {
            self.store_row(transaction, row).await?;
        }
        Ok(())
    }

    async fn store_row(&self, transaction: &mut Tx, records: &[Record]) -> sqlx::Result<()> {
        let lines = records.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>();
        let (entry, record) = (lines.map_err(|cause| sqlx::Error::Encode(cause.into()))?.join("\n"), &records[0]);
        let id = format!(
            "{}{:016x}",
            id_prefix(record.time, record.stage == Stage::Settlement),
            Uuid::new_v4().as_u64_pair().1
        );
        let insert = sqlx::query("INSERT INTO audit_inbox (id, tag, entries) VALUES ($1, $2, $3)");
        insert.bind(id).bind(self.sealer.tag(&entry)).bind(entry).execute(&mut **transaction).await.map(drop)
    }

    /// Vouches for the entries from before there was a chain.
    pub(super) async fn adopt_inbox(&self, transaction: &mut Tx) -> sqlx::Result<()> {
        let ids: Vec<String> = sqlx::query_scalar("SELECT id FROM audit_inbox").fetch_all(&mut **transaction).await?;
        for id in ids {
            let entries = sqlx::query_scalar::<_, String>("SELECT entries FROM audit_inbox WHERE id = $1").bind(&id);
            let tag = self.sealer.tag(&entries.fetch_one(&mut **transaction).await?);
            sqlx::query("UPDATE audit_inbox SET tag = $1 WHERE id = $2")
                .bind(tag)
                .bind(id)
                .execute(&mut **transaction)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn has_inbox(&self) -> sqlx::Result<bool> {
        let any = sqlx::query("SELECT id FROM audit_inbox WHERE id < $1 LIMIT 1").bind(due_before());
        Ok(any.fetch_optional(self.store.reader()).await?.is_some())
    }

    /// Also tells whether that was all of it.
    pub(super) async fn take_inbox(&self, transaction: &mut Tx) -> sqlx::Result<(Vec<Record>, bool)> {
        let take = sqlx::query_as(
            "DELETE FROM audit_inbox WHERE id IN (SELECT id FROM audit_inbox WHERE id < $1 ORDER BY id LIMIT $2)
             RETURNING tag, entries",
        );
        let take = take.bind(due_before()).bind(i64::try_from(ROWS_AT_ONCE).unwrap_or(1));
        let (rows, mut records): (Vec<(String, String)>, _) = (take.fetch_all(&mut **transaction).await?, Vec::new());
        for (tag, entries) in &rows {
            let is_own = self.sealer.has_tagged(entries, tag);
            records.extend(
                entries
                    .lines()
                    .map(|line| serde_json::from_str(line).ok().filter(|_| is_own).unwrap_or_else(|| foreign(line))),
            );
        }
        Ok((records, rows.len() < ROWS_AT_ONCE))
    }
}

/// What no gateway wrote is kept as evidence, and passes for nothing else.
fn foreign(line: &str) -> Record {
    tracing::error!("the audit log's inbox had an entry that no gateway wrote; see the operation findForeignEntry");
    let mut record = Record::of_job(None, "findForeignEntry").changing("audit".to_owned(), Value::Null, json!(line));
    record.stamp();
    Record { outcome: Outcome::Failed, ..record }
}
