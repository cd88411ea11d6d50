//! Deleting the oldest entries, so that the rest can still be verified.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::blocks::{Block, Blocks, Order};
use super::chain::{Link, split};
use super::checkpoint::Mark;
use super::index::{SEGMENT, SEGMENTS_IN_EPOCH};
use super::{Ledger, Record, View, append};

/// Bounds the time for which one step holds the chain.
const ENTRIES_AT_ONCE: i64 = 1 << 18;

impl Ledger {
    pub const EXPIRY: &str = "expireAudit";

    /// Deletes the entries before `cutoff`, up to entry `at_most`.
    pub async fn expire(&self, cutoff: Timestamp, at_most: i64) -> anyhow::Result<()> {
        loop {
            let view = self.view().await?;
            let Some((end, time)) = view.last_expired(cutoff, at_most).await? else { return Ok(()) };
            self.delete_through(&view, end, time).await?;
        }
    }

    async fn delete_through(&self, view: &View, end: Link, time: Timestamp) -> sqlx::Result<()> {
        let (mut transaction, sequence) = (self.store.begin().await?, end.sequence);
        append::lock(&mut transaction).await?;
        let start = self.key.sign(Mark::Retention, end, time).token;
        let advance = sqlx::query("UPDATE audit_head SET start = $1 WHERE start = $2");
        if advance.bind(&start).bind(&view.start_token).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(());
        }
        let cut = Block::holding(&mut *transaction, sequence).await?;
        for (sql, through) in [
            ("DELETE FROM audit_blocks WHERE first <= $1", sequence),
            ("DELETE FROM audit_open WHERE sequence <= $1", sequence),
            ("DELETE FROM audit_index WHERE epoch < $1", (sequence + 1) / SEGMENT / SEGMENTS_IN_EPOCH),
        ] {
            sqlx::query(sql).bind(through).execute(&mut *transaction).await?;
        }
        if let Some(cut) = cut {
            let mut rest = Block { first: sequence + 1, lines: Vec::new(), ..cut };
            for line in cut.lines_in(&(sequence + 1..=i64::MAX)) {
                rest.lines.extend(line.iter().chain(b"\n"));
            }
            if !rest.lines.is_empty() {
                rest.store(&mut transaction).await?;
            }
        }
        let (before, after) = (json!({"first": view.first()}), json!({"first": sequence + 1, "deleted-through": time}));
        self.store_within(
            &mut transaction,
            Record::of_job(None, Self::EXPIRY).changing("audit".to_owned(), before, after),
        )
        .await?;
        transaction.commit().await
    }
}

impl View {
    /// The last entry to delete, and the latest time up to there. Entries are checked first, or else whoever can
    /// write to the database could have the gateway sign recent ones away.
    async fn last_expired(&self, cutoff: Timestamp, at_most: i64) -> anyhow::Result<Option<(Link, Timestamp)>> {
        #[derive(Deserialize)]
        struct Dated {
            time: Timestamp,
        }
        let mut verifier = self.verifier(Vec::new(), None).await?;
        let range = self.first()..=self.last.min(at_most).min(self.first() + ENTRIES_AT_ONCE);
        let (mut blocks, mut last) = (Blocks::of(&range, Order::OldestFirst), None);
        let mut latest = Timestamp::MIN;
        'blocks: while let Some(block) = blocks.next(&self.ledger.store).await? {
            for line in block.lines_in(&range) {
                let sequence = verifier.next();
                verifier.line(&line);
                let dated = serde_json::from_slice::<Dated>(&line).ok().filter(|_| verifier.is_sound());
                anyhow::ensure!(dated.is_some() || last.is_some(), "entry {sequence} does not verify, so it is kept");
                let Some(Dated { time }) = dated.filter(|dated| dated.time < cutoff) else { break 'blocks };
                (latest, last) = (latest.max(time), Some((sequence, line)));
            }
        }
        let link = |(sequence, line): (i64, bytes::Bytes)| Some(Link { sequence, hash: split(&line)?.1.hash });
        Ok(last.and_then(link).map(|link| (link, latest)))
    }
}
