//! Checking the stored log: the chain, and also that a search would show each request once.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::blocks::{Blocks, Order};
use super::index::{self, Marks, SEGMENT, STRIPE};
use super::open::{self, Replay};
use super::{Checkpoint, Entry, Filter, Ledger, Record, Verdict, Verifier, View};
use crate::protocol::Result;

const HIDDEN: &str = "It is in the chain, but the index was altered so that a search can miss it or show it twice";

impl Ledger {
    /// Checks the entries after `after`, or else all.
    pub async fn verify(&self, held: Vec<Checkpoint>, after: Option<i64>) -> Result<Verdict> {
        loop {
            let view = self.view().await?;
            let verdict = view.verify(view.verifier(held.clone(), after).await?, after).await?;
            // Retention may have deleted the entries that were being read.
            if verdict.ok || self.view().await?.start_token == view.start_token {
                return Ok(verdict);
            }
        }
    }
}

impl View {
    pub(super) async fn verifier(&self, held: Vec<Checkpoint>, after: Option<i64>) -> Result<Verifier> {
        let mut verifier = Verifier::new(held, Some(self.ledger.id().to_owned()), after);
        verifier.begin_after(&self.start_after(after).await?.1);
        Ok(verifier)
    }

    /// Whether each of these entries follows from the one before. That is less than verifying, but ends with them.
    pub async fn is_linked(&self, range: RangeInclusive<i64>) -> Result<bool> {
        let mut verifier = self.verifier(Vec::new(), Some(range.start() - 1)).await?;
        let mut blocks = Blocks::of(&range, Order::OldestFirst);
        while let Some(block) = blocks.next(&self.ledger.store).await? {
            block.lines_in(&range).iter().for_each(|line| verifier.line(line));
        }
        Ok(verifier.is_sound() && verifier.next() == range.end() + 1)
    }

    async fn verify(&self, mut verifier: Verifier, after: Option<i64>) -> Result<Verdict> {
        // Entries before the signed start would show in searches, so a whole check must meet them.
        let (range, start) = (after.map_or(0, |after| after + 1)..=self.last, verifier.next());
        let (mut blocks, mut findable) = (Blocks::of(&range, Order::OldestFirst), Findable::default());
        let mut hidden = Vec::from_iter(self.first_out_of_time(start).await?);
        while let Some(block) = blocks.next(&self.ledger.store).await?.filter(|_| verifier.is_sound()) {
            let (first, times) = (block.first, block.earliest..=block.latest);
            if block.lines.is_empty() && first >= start {
                verifier.fail(verifier.next(), "It was cut off, or its block is damaged");
            }
            for (index, line) in block.lines_in(&range).iter().enumerate() {
                verifier.line(line);
                let Some(record) = serde_json::from_slice::<Record>(line).ok().filter(|_| verifier.is_sound()) else {
                    break;
                };
                let is_in_place = first / STRIPE == record.sequence / STRIPE
                    && (index > 0 || [first, start].contains(&record.sequence));
                if hidden.len() < 2 && !(is_in_place && times.contains(&record.time.as_microsecond())) {
                    hidden.push(record.sequence);
                }
                if findable.entries.first().is_some_and(|(sequence, _)| sequence / SEGMENT != record.sequence / SEGMENT)
                {
                    hidden.extend(findable.first_unindexed(self).await?);
                }
                findable.take_in(&record);
            }
        }
        verifier.end_at(&self.checkpoint);
        if verifier.is_sound() {
            hidden.extend(findable.first_unindexed(self).await?);
            hidden.extend(findable.first_misfolded(self, start).await?);
            hidden.iter().min().inspect(|sequence| verifier.fail(**sequence, HIDDEN));
        }
        Ok(verifier.finish())
    }

    /// In one statement, since appending lowers the bounds of earlier blocks.
    async fn first_out_of_time(&self, start: i64) -> sqlx::Result<Option<i64>> {
        let query = sqlx::query_scalar(
            "SELECT first FROM (
                 SELECT first, earliest - lag(earliest) OVER (ORDER BY first) AS one, latest - lag(latest) OVER (ORDER BY first) AS other
                 FROM audit_blocks WHERE first >= $1
             ) AS steps WHERE one < 0 OR other < 0 ORDER BY first LIMIT 1",
        );
        query.bind(start).fetch_optional(self.ledger.store.reader()).await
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

    /// An entry that stands for its open request by the chain and not for searches, or the other way round.
    async fn first_misfolded(&self, view: &View, start: i64) -> Result<Option<i64>> {
        let mut standing: HashSet<_> = open::within(&view.ledger.store, start..=view.last).await?.into_iter().collect();
        let mut missing: Vec<_> = self.open.0.iter().filter(|(_, (_, sequence))| !standing.remove(sequence)).collect();
        missing.sort_by_key(|(_, (_, sequence))| *sequence);
        for (id, (rank, sequence)) in missing {
            // What replaced it may have come since the view was taken, or before the check's start.
            let filter = Filter { request_id: Some(*id), every_entry: true, ..Filter::default() };
            let replaces = |entry: &Entry| {
                entry.record.sequence > view.last || open::rank(&entry.record).is_none_or(|other| other > *rank)
            };
            if !view.ledger.view().await?.page(&filter, i64::MAX, usize::MAX).await?.0.iter().any(replaces) {
                standing.insert(*sequence);
                break;
            }
        }
        Ok(standing.into_iter().min())
    }
}
