//! Appending to the chain. Replicas take turns, under a lock on its head.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use super::blocks::Block;
use super::chain::Link;
use super::checkpoint::Mark;
use super::index::{self, STRIPE};
use super::ledger::link_at;
use super::record::Stage;
use super::{Checkpoint, Ledger, Record, open};
use crate::store::Tx;

const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// Locks the chain until the transaction ends. Gives the last entry's number, the latest time and the checkpoint.
pub(super) async fn lock(transaction: &mut Tx) -> sqlx::Result<(i64, i64, String)> {
    let lock = sqlx::query_as("UPDATE audit_head SET sequence = sequence RETURNING sequence, latest, checkpoint");
    lock.fetch_one(&mut **transaction).await
}

/// One replica's side of the chain.
pub(super) struct Appender {
    pub(super) ledger: Ledger,
    /// The head as this replica left it.
    left_at: Option<Checkpoint>,
    /// Where the chain ended if a commit whose result was lost did happen.
    unsure: Option<Link>,
}

impl Appender {
    pub(super) fn new(ledger: Ledger) -> Self {
        Self { ledger, left_at: None, unsure: None }
    }

    /// Appends the inbox and `records`. After a failure it must be given the same records again.
    pub(super) async fn append(&mut self, records: &mut [Box<Record>]) -> sqlx::Result<()> {
        // A connection whose other end is gone would otherwise hold the log up for good.
        while !timeout(STEP_TIMEOUT, self.step(records)).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))? {}
        Ok(())
    }

    /// Tells whether the records are on the chain.
    async fn step(&mut self, records: &mut [Box<Record>]) -> sqlx::Result<bool> {
        let mut transaction = self.ledger.store.begin().await?;
        let (last, latest, token) = lock(&mut transaction).await?;
        if let Some(unsure) = &self.unsure
            && link_at(&mut *transaction, unsure.sequence).await?.as_ref() == Some(unsure)
        {
            self.unsure = None;
            return Ok(true);
        }
        // An intent goes before its conclusion, so a long inbox goes first.
        let (mut inbox, is_all) = self.ledger.take_inbox(&mut transaction).await?;
        let own = records.iter_mut().filter(|_| is_all).map(|record| &mut **record);
        let mut link = self.trusted_end(last, &token);
        let latest = write(&mut transaction, &mut link, latest, inbox.iter_mut().chain(own).collect()).await?;
        let head = self.ledger.key.sign(Mark::Head, link, Timestamp::now());
        let update = sqlx::query("UPDATE audit_head SET sequence = $1, latest = $2, checkpoint = $3");
        update.bind(head.sequence).bind(latest).bind(&head.token).execute(&mut *transaction).await?;
        self.unsure = (is_all && !records.is_empty()).then(|| head.link());
        transaction.commit().await?;
        (self.left_at, self.unsure) = (Some(head), None);
        Ok(is_all)
    }

    /// Going on from an end that this key did not sign would make a forged chain a signed one. The log goes on even
    /// so, but with a break that verifying shows.
    fn trusted_end(&self, last: i64, token: &str) -> Link {
        let stored = match &self.left_at {
            Some(own) if own.token == token => return own.link(),
            _ => self.ledger.key.signed(Mark::Head, token),
        };
        match (stored, &self.left_at) {
            (Some(stored), own) if own.as_ref().is_none_or(|own| stored.sequence >= own.sequence) => stored.link(),
            (_, own) => {
                tracing::error!("the end of the audit log is not as it was written; run `floegate audit verify`");
                own.as_ref().filter(|own| own.sequence >= last).map_or(Link::broken(last), Checkpoint::link)
            }
        }
    }
}

/// Gives the latest time in the log.
async fn write(
    transaction: &mut Tx,
    link: &mut Link,
    mut latest: i64,
    mut records: Vec<&mut Record>,
) -> sqlx::Result<i64> {
    let concludes = |record: &&&mut Record| record.stage == Stage::Conclusion && open::rank(record).is_none();
    let concluded: HashSet<_> = records.iter().filter(concludes).map(|record| record.request_id).collect();
    // A settlement may come from another replica's clock, and must still follow its intent.
    records.sort_by_key(|record| (record.stage == Stage::Settlement, record.time));

    let (mut block, mut blocks) = (Block::open_for(transaction, link.sequence + 1).await?, Vec::new());
    let (mut keys, mut scratch) = (Vec::new(), Vec::new());
    for record in records {
        let (sequence, time) = (link.sequence + 1, record.time.as_microsecond());
        let is_open_for_no_time = concluded.contains(&record.request_id) && record.stage == Stage::Intent;
        if !is_open_for_no_time && !open::track(transaction, record, sequence).await? {
            continue;
        }
        if !block.takes(sequence) {
            index::note(transaction, block.first / STRIPE, &mut keys).await?;
            let next = Block { lines: Vec::with_capacity(block.lines.len()), ..Block::new(sequence) };
            blocks.push(std::mem::replace(&mut block, next));
        }
        link.write(record, &mut block.lines, &mut scratch);
        index::add_keys(record, &mut keys);
        latest = latest.max(time);
        (block.earliest, block.latest) = (block.earliest.min(time), latest);
    }
    if keys.is_empty() {
        return Ok(latest);
    }
    index::note(transaction, block.first / STRIPE, &mut keys).await?;
    blocks.push(block);
    let mut earliest = i64::MAX;
    for block in blocks.iter_mut().rev() {
        earliest = earliest.min(block.earliest);
        block.earliest = earliest;
    }
    let lower = sqlx::query("UPDATE audit_blocks SET earliest = $1 WHERE earliest > $1");
    lower.bind(earliest).execute(&mut **transaction).await?;
    for block in &blocks {
        block.store(transaction).await?;
    }
    Ok(latest)
}
