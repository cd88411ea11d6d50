//! Reading the log: the entries that a filter takes, or the whole chain as it can be verified.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use bytes::Bytes;
use memchr::memmem::Finder;

use super::blocks::Blocks;
pub use super::blocks::Order;
use super::chain::{attach, sequence_of};
use super::index::{Marks, SEGMENT, SEGMENTS_IN_EPOCH, STRIPE, STRIPES_IN_SEGMENT};
use super::{Filter, Record, View, open};
use crate::protocol::Result;

/// A search that finds little ends its page after this many blocks, so that one call never reads the whole log.
const MAX_BLOCKS_IN_PAGE: usize = 4096;
const MAX_PAGE_BYTES: usize = 16 << 20;
/// Most pages are full after the first look at the index. One that is not looks further each time.
const FIRST_LOOK_SEGMENTS: i64 = 8;
const MAX_LOOK_SEGMENTS: i64 = 32 * SEGMENTS_IN_EPOCH;

pub struct Entry {
    pub record: Record,
    /// As it is stored, without the line end.
    pub line: Bytes,
}

pub struct Scan<'a> {
    view: &'a View,
    filter: &'a Filter,
    range: RangeInclusive<i64>,
    order: Order,
    /// For each group of terms, the keys and what to look for in a line.
    groups: Vec<(Vec<i64>, Vec<Finder<'static>>)>,
    /// The segments that the index has not been asked about, and for how many it is asked next.
    unasked: RangeInclusive<i64>,
    look: i64,
    stripes: VecDeque<i64>,
    blocks: Option<Blocks>,
    /// The number of the last entry that was read, whether or not it matched.
    pub reached: Option<i64>,
}

impl View {
    pub async fn scan<'a>(
        &'a self,
        filter: &'a Filter,
        range: RangeInclusive<i64>,
        order: Order,
    ) -> sqlx::Result<Scan<'a>> {
        let range =
            self.during(filter.since, filter.until, (*range.start()).max(1)..=self.last.min(*range.end())).await?;
        let group = |terms: Vec<super::index::Term<'_>>| {
            terms.iter().map(|term| (term.key(), Finder::new(&term.text_in_line()).into_owned())).unzip()
        };
        let groups: Vec<_> = filter.terms().into_iter().map(group).collect();
        let uses_index = !groups.is_empty() && !range.is_empty();
        Ok(Scan {
            unasked: if uses_index {
                range.start() / SEGMENT..=range.end() / SEGMENT
            } else {
                RangeInclusive::new(1, 0)
            },
            blocks: (!uses_index).then(|| Blocks::of(&range, order)),
            look: FIRST_LOOK_SEGMENTS,
            stripes: VecDeque::new(),
            reached: None,
            view: self,
            filter,
            range,
            order,
            groups,
        })
    }

    /// Up to `size` entries before entry `before`, newest first, and the `before` of the next page.
    pub async fn page(&self, filter: &Filter, before: i64, size: usize) -> Result<(Vec<Entry>, Option<i64>)> {
        let mut scan = self.scan(filter, 1..=before.saturating_sub(1), Order::NewestFirst).await?;
        let (mut page, mut bytes) = (Vec::<Entry>::new(), 0);
        for _ in 0..MAX_BLOCKS_IN_PAGE {
            let Some(entries) = scan.next().await? else { return Ok((page, None)) };
            for Entry { record, line } in entries {
                if page.len() == size || bytes > MAX_PAGE_BYTES {
                    return Ok((page, Some(record.sequence + 1)));
                }
                bytes += line.len();
                // A copy, which does not keep its whole block in memory.
                page.push(Entry { record, line: Bytes::copy_from_slice(&line) });
            }
        }
        Ok((page, scan.reached.or(Some(before))))
    }
}

impl Scan<'_> {
    /// The matches in the next block, which may be none.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let store = &self.view.ledger.store;
        let block = loop {
            if let Some(blocks) = &mut self.blocks
                && let Some(block) = blocks.next(store).await?
            {
                break block.intact()?;
            }
            while self.stripes.is_empty() && !self.unasked.is_empty() {
                self.ask_index().await?;
            }
            let Some(stripe) = self.stripes.pop_front() else { return Ok(None) };
            self.blocks = Some(Blocks::of(&(stripe * STRIPE..=(stripe + 1) * STRIPE - 1), self.order));
        };
        let first = block.first;
        let mut lines = block.lines_in(&self.range);
        if self.order == Order::NewestFirst {
            lines.reverse();
        }
        self.reached = lines.last().and_then(|line| sequence_of(line)).or(self.reached);
        lines.retain(|line| self.groups.iter().all(|(_, texts)| texts.iter().any(|text| text.find(line).is_some())));
        let parse = |line: Bytes| Some(Entry { record: serde_json::from_slice(&line).ok()?, line });
        let mut entries: Vec<_> =
            lines.into_iter().filter_map(parse).filter(|entry| self.filter.matches(&entry.record)).collect();
        if !self.filter.every_entry && entries.iter().any(|entry| open::rank(&entry.record).is_some()) {
            let standing = open::within(store, first..=first + STRIPE).await?;
            entries.retain(|entry| open::rank(&entry.record).is_none() || standing.contains(&entry.record.sequence));
        }
        Ok(Some(entries))
    }

    async fn ask_index(&mut self) -> sqlx::Result<()> {
        let (from, to) = (*self.unasked.start(), *self.unasked.end());
        let segments = match self.order {
            Order::OldestFirst => from..=to.min(from + self.look - 1),
            Order::NewestFirst => from.max(to - self.look + 1)..=to,
        };
        self.unasked = match self.order {
            Order::OldestFirst => segments.end() + 1..=to,
            Order::NewestFirst => from..=segments.start() - 1,
        };
        self.look = MAX_LOOK_SEGMENTS;
        let keys: Vec<_> = self.groups.iter().flat_map(|(keys, _)| keys).copied().collect();
        let marks = Marks::read(&self.view.ledger.store, &keys, &segments).await?;
        let wanted = self.range.start() / STRIPE..=self.range.end() / STRIPE;
        let mut stripes = Vec::new();
        for segment in segments {
            let any_of = |keys: &[i64]| keys.iter().fold(0, |bits, key| bits | marks.get(segment, *key));
            let bits = self.groups.iter().fold(!0, |bits, (keys, _)| bits & any_of(keys));
            let set = (0..STRIPES_IN_SEGMENT).take_while(|_| bits != 0).filter(|bit| bits >> bit & 1 == 1);
            stripes.extend(set.map(|bit| segment * STRIPES_IN_SEGMENT + bit).filter(|stripe| wanted.contains(stripe)));
        }
        if self.order == Order::NewestFirst {
            stripes.reverse();
        }
        self.stripes = stripes.into();
        Ok(())
    }
}

/// Every entry from a point on as JSON Lines, with the checkpoints that make them verifiable.
pub struct Transcript {
    /// The last entry that has been given.
    pub through: i64,
    /// For the first line.
    start: Option<String>,
    blocks: Option<Blocks>,
}

impl Transcript {
    pub async fn after(view: &View, sequence: Option<i64>) -> Result<Self> {
        let (through, start) = view.start_after(sequence).await?;
        Ok(Self { through, start: Some(start), blocks: None })
    }

    /// The lines of one block; `None` at the end of the view, after which it can go on with a later one.
    pub async fn next(&mut self, view: &View) -> Result<Option<Vec<u8>>> {
        let range = self.through + 1..=view.last;
        let blocks = self.blocks.get_or_insert_with(|| Blocks::of(&range, Order::OldestFirst));
        let Some(block) = blocks.next(&view.ledger.store).await? else {
            (self.through, self.blocks) = (self.through.max(view.last), None);
            return Ok(None);
        };
        let mut text = Vec::with_capacity(block.lines.len());
        for line in block.intact()?.lines_in(&range) {
            text.extend_from_slice(&line);
            text.push(b'\n');
            self.start.take().inspect(|start| attach(&mut text, "start", start));
            if sequence_of(&line) == Some(view.last) {
                attach(&mut text, "checkpoint", &view.checkpoint);
            }
        }
        Ok(Some(text))
    }
}
