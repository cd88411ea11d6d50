//! The stored unit of the log: consecutive lines of the chain, compressed in one row.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use bytes::Bytes;
use sqlx::AnyExecutor;

use super::chain::sequence_of;
use super::index::{STRIPE, stripe_start};
use crate::protocol::{ApiError, Result};
use crate::store::{Store, Tx};

/// A block this small is written again with the next entries, so that a quiet log compresses as well as a busy one.
const EXTENDED_BELOW_BYTES: i64 = 64 << 10;
const FULL_BYTES: usize = 1 << 20;
/// More than a full block with the largest record after it.
const MAX_BYTES: i64 = 1 << 30;
const COMPRESSION_LEVEL: i32 = 1;
const READ_AT_ONCE: usize = 4;

/// A block never crosses from one stripe into the next.
pub(super) struct Block {
    pub(super) first: i64,
    /// In microseconds since 1970.
    pub(super) earliest: i64,
    pub(super) latest: i64,
    /// Empty if it is damaged.
    pub(super) lines: Vec<u8>,
}

type Row = (i64, i64, i64, i64, Vec<u8>);

macro_rules! select {
    ($condition:literal) => {
        sqlx::query_as::<_, Row>(concat!(
            "SELECT first, earliest, latest, bytes, entries FROM audit_blocks ",
            $condition
        ))
    };
}

impl Block {
    pub(super) fn new(first: i64) -> Self {
        Self { first, earliest: i64::MAX, latest: 0, lines: Vec::new() }
    }

    fn unpack((first, earliest, latest, bytes, entries): Row) -> Self {
        let lines = zstd::bulk::decompress(&entries, bytes.min(MAX_BYTES).try_into().unwrap_or(0));
        Self { first, earliest, latest, lines: lines.unwrap_or_default() }
    }

    /// No reader may take the rest for the whole.
    pub(super) fn intact(self) -> Result<Self> {
        if self.lines.is_empty() {
            let message = format!(
                "The log is damaged at entry {}; `floegate audit verify` says more, and a later since or after avoids it",
                self.first
            );
            return Err(ApiError::conflict("DamagedLogException", message));
        }
        Ok(self)
    }

    /// The block that entry `next` goes into.
    pub(super) async fn open_for(transaction: &mut Tx, next: i64) -> sqlx::Result<Self> {
        let query = select!("WHERE first = (SELECT max(first) FROM audit_blocks) AND bytes < $1");
        let last = query.bind(EXTENDED_BELOW_BYTES).fetch_optional(&mut **transaction).await?.map(Self::unpack);
        let leads_to_next = |last: &Self| {
            let before = last.lines.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().and_then(sequence_of);
            before == Some(next - 1) && last.takes(next)
        };
        Ok(last.filter(leads_to_next).unwrap_or_else(|| Self::new(next)))
    }

    pub(super) fn takes(&self, sequence: i64) -> bool {
        self.first / STRIPE == sequence / STRIPE && self.lines.len() < FULL_BYTES
    }

    /// The last block that begins at or before the entry.
    pub(super) async fn holding(executor: impl AnyExecutor<'_>, sequence: i64) -> sqlx::Result<Option<Self>> {
        let query = select!("WHERE first <= $1 ORDER BY first DESC LIMIT 1").bind(sequence);
        Ok(query.fetch_optional(executor).await?.map(Self::unpack))
    }

    pub(super) async fn store(&self, transaction: &mut Tx) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO audit_blocks (first, earliest, latest, bytes, entries) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (first) DO UPDATE SET earliest = excluded.earliest, latest = excluded.latest,
                 bytes = excluded.bytes, entries = excluded.entries",
        )
        .bind(self.first)
        .bind(self.earliest)
        .bind(self.latest)
        .bind(i64::try_from(self.lines.len()).unwrap_or(MAX_BYTES))
        .bind(zstd::bulk::compress(&self.lines, COMPRESSION_LEVEL)?)
        .execute(&mut **transaction)
        .await
        .map(drop)
    }

    /// Without their line ends. A line that has no number is in every range, so that verifying meets it.
    pub(super) fn lines_in(self, range: &RangeInclusive<i64>) -> Vec<Bytes> {
        let (lines, mut start) = (Bytes::from(self.lines), 0);
        let ends = memchr::memchr_iter(b'\n', &lines).chain([lines.len()]);
        let all = ends.map(|end| &lines[std::mem::replace(&mut start, end + 1)..end]).filter(|line| !line.is_empty());
        let wanted = all.filter(|line| sequence_of(line).is_none_or(|sequence| range.contains(&sequence)));
        wanted.map(|line| lines.slice_ref(line)).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// The blocks that may hold a range of entries, read a few at a time.
pub(super) struct Blocks {
    /// Where the unread ones begin.
    firsts: RangeInclusive<i64>,
    order: Order,
    read: VecDeque<Row>,
}

impl Blocks {
    pub(super) fn of(entries: &RangeInclusive<i64>, order: Order) -> Self {
        let from = if entries.is_empty() { *entries.start() } else { stripe_start(*entries.start()) };
        Self { firsts: from..=*entries.end(), order, read: VecDeque::new() }
    }

    pub(super) async fn next(&mut self, store: &Store) -> sqlx::Result<Option<Block>> {
        if self.read.is_empty() && !self.firsts.is_empty() {
            let (from, to) = (*self.firsts.start(), *self.firsts.end());
            let query = match self.order {
                Order::OldestFirst => select!("WHERE first BETWEEN $1 AND $2 ORDER BY first LIMIT $3"),
                Order::NewestFirst => select!("WHERE first BETWEEN $1 AND $2 ORDER BY first DESC LIMIT $3"),
            };
            let query = query.bind(from).bind(to).bind(i64::try_from(READ_AT_ONCE).unwrap_or(1));
            self.read = query.fetch_all(store.reader()).await?.into();
            self.firsts = match (self.read.get(READ_AT_ONCE - 1), self.order) {
                (Some((last, ..)), Order::OldestFirst) => last + 1..=to,
                (Some((last, ..)), Order::NewestFirst) => from..=last - 1,
                (None, _) => to + 1..=to,
            };
        }
        // Unpacking a long run of blocks must leave room for requests.
        tokio::task::consume_budget().await;
        Ok(self.read.pop_front().map(Block::unpack))
    }
}
