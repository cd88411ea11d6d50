//! Checking the stored log: the chain, and also that a search would find each entry.

use super::blocks::{Blocks, Order};
use super::index::{self, Marks, SEGMENT, STRIPE};
use super::open::{self, Replay};
use super::{Checkpoint, Filter, Ledger, Record, Verdict, Verifier, View};
use crate::protocol::Result;

const HIDDEN: &str = "It is in the chain, but the index was altered so that a search can miss it";

impl Ledger {
    /// Checks the entries after `after`, or else all.
    pub async fn verify(&self, held: Vec<Checkpoint>, after: Option<i64>) -> Result<Verdict> {
        loop {
            let view = self.view().await?;
            let verdict = view.verify(Verifier::new(held.clone(), Some(self.id().to_owned())), after).await?;
            // Retention may have deleted the entries that were being read.
            if verdict.ok || self.view().await?.start_token == view.start_token {
                return Ok(verdict);
            }
        }
    }
}

impl View {
    async fn verify(&self, mut verifier: Verifier, after: Option<i64>) -> Result<Verdict> {
        let (after, start) = self.start_after(after).await?;
        verifier.begin_after(&start);
        // Entries before the signed start would show in searches, so a whole check must meet them.
        let range = if start == self.start_token { 0..=self.last } else { after + 1..=self.last };
        let (mut blocks, mut findable) = (Blocks::of(&range, Order::OldestFirst), Findable::default());
        let (mut hidden, mut bounds) = (None, (i64::MIN, i64::MIN));
        while let Some(block) = blocks.next(&self.ledger.store).await?.filter(|_| verifier.is_sound()) {
            let (first, times) = (block.first, block.earliest..=block.latest);
            let is_in_order = bounds.0 <= block.earliest && bounds.1 <= block.latest;
            bounds = (block.earliest, block.latest);
            for (index, line) in block.lines_in(&range).iter().enumerate() {
                verifier.line(line);
                let Some(record) = serde_json::from_slice::<Record>(line).ok().filter(|_| verifier.is_sound()) else {
                    break;
                };
                let is_in_place = first / STRIPE == record.sequence / STRIPE
                    && (index > 0 || first == record.sequence || record.sequence == after + 1);
                if !(is_in_order && is_in_place && times.contains(&record.time.as_microsecond())) {
                    hidden = hidden.or(Some(record.sequence));
                }
                if findable.entries.first().is_some_and(|(sequence, _)| sequence / SEGMENT != record.sequence / SEGMENT)
                {
                    hidden = findable.first_unindexed(self).await?.into_iter().chain(hidden).min();
                }
                findable.take_in(&record);
            }
        }
        verifier.end_at(&self.checkpoint);
        let unfindable = [hidden, findable.first_unindexed(self).await?, findable.first_wrongly_closed(self).await?];
        if let Some(sequence) = unfindable.into_iter().flatten().min() {
            verifier.fail(sequence, HIDDEN);
        }
        Ok(verifier.finish())
    }
}

/// What the index must hold for the entries so far.
#[derive(Default)]
struct Findable {
    /// Of one segment: each entry, and where its keys end.
    entries: Vec<(i64, usize)>,
    keys: Vec<i64>,
    open: Replay,
}

impl Findable {
    fn take_in(&mut self, record: &Record) {
        index::add_keys(record, &mut self.keys);
        self.entries.push((record.sequence, self.keys.len()));
        self.open.take_in(record);
    }

    async fn first_unindexed(&mut self, view: &View) -> sqlx::Result<Option<i64>> {
        let (entries, keys) = (std::mem::take(&mut self.entries), std::mem::take(&mut self.keys));
        let Some(segment) = entries.first().map(|(sequence, _)| sequence / SEGMENT) else { return Ok(None) };
        let mut distinct = keys.clone();
        distinct.sort_unstable();
        distinct.dedup();
        let (marks, mut start) = (Marks::read(&view.ledger.store, &distinct, &(segment..=segment)).await?, 0);
        let is_unindexed = |&(sequence, end): &(i64, usize)| {
            let own = &keys[std::mem::replace(&mut start, end)..end];
            own.iter().any(|key| marks.get(segment, *key) >> (sequence % SEGMENT / STRIPE) & 1 == 0)
        };
        Ok(entries.into_iter().find(is_unindexed).map(|(sequence, _)| sequence))
    }

    /// An entry that stands for its request by the chain, while a search shows none that tells as much.
    async fn first_wrongly_closed(&self, view: &View) -> sqlx::Result<Option<i64>> {
        let standing: std::collections::HashSet<_> =
            open::within(&view.ledger.store, view.all()).await?.into_iter().collect();
        let mut missing: Vec<_> =
            self.open.0.iter().filter(|(_, (_, sequence))| !standing.contains(sequence)).collect();
        missing.sort_by_key(|(_, (_, sequence))| *sequence);
        for (id, (rank, sequence)) in missing {
            // It may have been concluded since the view was taken.
            let filter = Filter { request_id: Some(*id), ..Filter::default() };
            let (shown, _) = view.ledger.view().await?.page(&filter, i64::MAX, 1).await?;
            if shown.first().is_none_or(|entry| open::rank(&entry.record).is_some_and(|shown| shown < *rank)) {
                return Ok(Some(*sequence));
            }
        }
        Ok(None)
    }
}
