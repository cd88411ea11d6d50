//! The chain in the database: its key, its two signed ends, and appending to it.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use std::time::Duration;
use tokio::time::timeout;

use super::blocks::Block;
use super::chain::{Link, split};
use super::checkpoint::{Mark, SigningKey};
use super::index::{self, STRIPE};
use super::record::Stage;
use super::{Checkpoint, Record, open};
use crate::protocol::{ApiError, Result};
use crate::store::{Sealer, Store, Tx, Vault};

const VAULT_NAME: &str = "the audit log's key";
const STEP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Ledger {
    pub(super) store: Store,
    pub(super) key: Arc<SigningKey>,
    pub(super) sealer: Arc<Sealer>,
}

/// The log as it was at one moment.
#[derive(Clone)]
pub struct View {
    pub(super) ledger: Ledger,
    pub last: i64,
    /// Not yet checked, since that costs more than most searches.
    pub(super) start_token: String,
    pub checkpoint: String,
}

impl Ledger {
    pub async fn open(store: Store, vault: &Vault) -> anyhow::Result<Self> {
        let with_key = |stored: &str| {
            anyhow::Ok(Self {
                store: store.clone(),
                key: SigningKey::new(stored)?.into(),
                sealer: vault.sealer().clone(),
            })
        };
        if let Some(stored) = vault.get(VAULT_NAME).await? {
            return with_key(&stored);
        }
        let mut transaction = store.begin().await?;
        let this = with_key(
            &vault
                .update_within(&mut transaction, VAULT_NAME, |kept| kept.map_or_else(SigningKey::generate, Ok))
                .await?,
        )?;
        let [head, start] =
            [Mark::Head, Mark::Retention].map(|marks| this.key.sign(marks, Link::origin(), Timestamp::now()).token);
        let begin = sqlx::query("UPDATE audit_head SET checkpoint = $1, start = $2 WHERE checkpoint = ''");
        if begin.bind(head).bind(start).execute(&mut *transaction).await?.rows_affected() == 1 {
            this.adopt_inbox(&mut transaction).await?;
        }
        transaction.commit().await?;
        Ok(this)
    }

    pub fn id(&self) -> &str {
        &self.key.log
    }

    pub async fn view(&self) -> sqlx::Result<View> {
        let query = sqlx::query_as("SELECT sequence, start, checkpoint FROM audit_head");
        let (last, start_token, checkpoint) = query.fetch_one(self.store.reader()).await?;
        Ok(View { ledger: self.clone(), last, start_token, checkpoint })
    }

    /// The last entry, as the transaction sees it.
    pub async fn last_within(transaction: &mut Tx) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT sequence FROM audit_head").fetch_one(&mut **transaction).await
    }

    pub async fn merge_index(&self) -> sqlx::Result<()> {
        index::merge(&self.store).await
    }
}

impl View {
    /// Where retention left off; `None` if that is not validly signed.
    pub fn start(&self) -> Option<Checkpoint> {
        self.ledger.key.signed(Mark::Retention, &self.start_token)
    }

    /// The number of the oldest entry that is kept.
    pub fn first(&self) -> i64 {
        self.start().map_or(1, |start| start.sequence + 1)
    }

    /// Fails if retention has deleted entries from that time on, so that an answer about them would be short.
    pub fn require_kept_since(&self, time: Timestamp) -> Result<()> {
        match self.start().filter(|start| start.sequence > 0 && time < start.time) {
            Some(Checkpoint { time, .. }) => {
                Err(ApiError::bad_request(format!("Retention has deleted the log through {time}; begin no earlier")))
            }
            None => Ok(()),
        }
    }

    /// False if the log is not the one that the checkpoint was taken of, as after a restore.
    pub async fn continues(&self, checkpoint: &Checkpoint) -> sqlx::Result<bool> {
        Ok(checkpoint.sequence < self.first()
            || link_at(self.ledger.store.reader(), checkpoint.sequence).await? == Some(checkpoint.link()))
    }

    pub fn all(&self) -> RangeInclusive<i64> {
        1..=self.last
    }

    /// The signed beginning of the entries after `sequence`, or else of all that are kept.
    pub async fn start_after(&self, sequence: Option<i64>) -> Result<(i64, String)> {
        let expired = self.first() - 1;
        let Some(sequence) = sequence.filter(|sequence| *sequence != expired) else {
            return Ok((expired, self.start().map(|start| start.token).unwrap_or_default()));
        };
        let link = link_at(self.ledger.store.reader(), sequence).await?.filter(|_| sequence <= self.last);
        let link = link.ok_or_else(|| {
            ApiError::bad_request(format!("The log has no entry {sequence}; it holds {} to {}", expired + 1, self.last))
        })?;
        Ok((sequence, self.ledger.key.sign(Mark::Export, link, Timestamp::now()).token))
    }

    /// The part of `range` that can hold entries of that period.
    pub async fn during(
        &self,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
        range: RangeInclusive<i64>,
    ) -> sqlx::Result<RangeInclusive<i64>> {
        let first_block = async |sql, time: Timestamp| {
            let query = sqlx::query_scalar::<_, i64>(sql).bind(time.as_microsecond());
            query.fetch_optional(self.ledger.store.reader()).await
        };
        let (mut from, mut to) = range.into_inner();
        if let Some(since) = since {
            let sql = "SELECT first FROM audit_blocks WHERE latest >= $1 ORDER BY latest, first LIMIT 1";
            from = from.max(first_block(sql, since).await?.unwrap_or(self.last + 1));
        }
        if let Some(until) = until {
            let sql = "SELECT first FROM audit_blocks WHERE earliest > $1 ORDER BY earliest, first LIMIT 1";
            to = to.min(first_block(sql, until).await?.map_or(to, |first| first - 1));
        }
        Ok(from..=to)
    }
}

async fn link_at(executor: impl sqlx::AnyExecutor<'_>, sequence: i64) -> sqlx::Result<Option<Link>> {
    let line = Block::holding(executor, sequence).await?.and_then(|block| block.lines_in(&(sequence..=sequence)).pop());
    Ok(line.and_then(|line| Some(Link { sequence, hash: split(&line)?.1.hash })))
}

/// Locks the chain until the transaction ends. Gives the last entry's number, the latest time and the checkpoint.
pub(super) async fn lock(transaction: &mut Tx) -> sqlx::Result<(i64, i64, String)> {
    let lock = sqlx::query_as("UPDATE audit_head SET sequence = sequence RETURNING sequence, latest, checkpoint");
    lock.fetch_one(&mut **transaction).await
}

/// One replica's side of the chain. Replicas take turns.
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
