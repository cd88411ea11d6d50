//! The chain in the database: its key, its two signed ends, and what lies between them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;

use super::blocks::Block;
use super::chain::{Link, split};
use super::checkpoint::{Mark, SigningKey};
use super::{Checkpoint, index};
use crate::protocol::{ApiError, Result};
use crate::store::{Sealer, Store, Tx, Vault};

const VAULT_NAME: &str = "the audit log's key";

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

pub(super) async fn link_at(executor: impl sqlx::AnyExecutor<'_>, sequence: i64) -> sqlx::Result<Option<Link>> {
    let line = Block::holding(executor, sequence).await?.and_then(|block| block.lines_in(&(sequence..=sequence)).pop());
    Ok(line.and_then(|line| Some(Link { sequence, hash: split(&line)?.1.hash })))
}
