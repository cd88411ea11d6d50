//! Which entry stands for a request that has several. A definite conclusion always does. Any other does only while
//! the request is open, and no entry has come that tells more.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use uuid::Uuid;

use super::record::Stage;
use super::{Outcome, Record};
use crate::store::{Store, Tx};

/// How much an entry tells; `None` if nothing can replace it.
pub(super) fn rank(record: &Record) -> Option<i64> {
    match (record.stage, record.outcome) {
        (Stage::Intent, _) => Some(0),
        (Stage::Conclusion, Outcome::Unknown) => Some(1),
        (Stage::Settlement, _) => Some(2),
        (Stage::Conclusion | Stage::Only, _) => None,
    }
}

/// Takes in the record that is to be entry `sequence`. False for a settlement that would tell nothing new.
pub(super) async fn track(transaction: &mut Tx, record: &Record, sequence: i64) -> sqlx::Result<bool> {
    let query = match (record.stage, rank(record)) {
        (Stage::Only, _) => return Ok(true),
        (_, None) => sqlx::query("DELETE FROM audit_open WHERE request_id = $1").bind(record.request_id.to_string()),
        (stage, Some(rank)) => sqlx::query(if stage == Stage::Settlement {
            "UPDATE audit_open SET sequence = $2, rank = $3 WHERE request_id = $1"
        } else {
            "INSERT INTO audit_open (request_id, sequence, rank) VALUES ($1, $2, $3)
             ON CONFLICT (request_id) DO UPDATE SET sequence = $2, rank = $3 WHERE audit_open.rank <= $3"
        })
        .bind(record.request_id.to_string())
        .bind(sequence)
        .bind(rank),
    };
    Ok(query.execute(&mut **transaction).await?.rows_affected() == 1 || record.stage != Stage::Settlement)
}

/// The entries that stand for open requests.
pub(super) async fn within(store: &Store, range: RangeInclusive<i64>) -> sqlx::Result<Vec<i64>> {
    let query = sqlx::query_scalar("SELECT sequence FROM audit_open WHERE sequence BETWEEN $1 AND $2");
    query.bind(range.start()).bind(range.end()).fetch_all(store.reader()).await
}

/// The open requests as the chain itself tells them, each with the rank and sequence number of its entry.
#[derive(Default)]
pub(super) struct Replay(pub(super) HashMap<Uuid, (i64, i64)>);

impl Replay {
    pub(super) fn take_in(&mut self, record: &Record) {
        match rank(record) {
            Some(rank) => {
                let standing = self.0.entry(record.request_id).or_default();
                *standing = (*standing).max((rank, record.sequence));
            }
            None if record.stage == Stage::Only => {}
            None => drop(self.0.remove(&record.request_id)),
        }
    }
}
