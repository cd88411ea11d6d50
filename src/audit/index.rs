//! Which stripes of the log have an entry with a given term.
//!
//! A stripe is 256 entries, a segment 64 stripes, and an epoch 64 segments. A row says, as bits, which stripes of one
//! segment have one term. Rows are keyed by epoch first, so that writing touches only the newest epoch and costs the
//! same however long the log is, while a search needs one probe for each million entries.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use sqlx::AssertSqlSafe;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::record::{Stage, began_millis};
use super::{Outcome, Record, Topic};
use crate::store::{Store, Tx};

pub(super) const STRIPE: i64 = 256;
pub(super) const STRIPES_IN_SEGMENT: i64 = 64;
pub(super) const SEGMENT: i64 = STRIPE * STRIPES_IN_SEGMENT;
pub(super) const SEGMENTS_IN_EPOCH: i64 = 64;
const VALUES_PER_STATEMENT: usize = 500;
/// Bounds the time for which one merge holds the database.
const STRIPES_PER_MERGE: i64 = 256;

pub(super) fn stripe_start(sequence: i64) -> i64 {
    sequence - sequence % STRIPE
}

#[derive(Clone, Copy)]
pub(super) enum Term<'a> {
    /// Stands for all requests that began in the same eighth of a second, which the id tells.
    Request(Uuid),
    Principal(&'a str),
    Actor(&'a str),
    Operation(&'a str),
    Outcome(Outcome),
    Catalog(&'a str),
    Remote(&'a str),
    /// One of its levels.
    Namespace(&'a str),
    Name(&'a str),
    Table(Uuid),
    /// A name or a table in an entry of [`Topic::Places`].
    PlacedName(&'a str),
    PlacedTable(Uuid),
    Topic(Topic),
}

impl Term<'_> {
    /// Part of the stored format. Two terms with one key only make a search read more.
    pub(super) fn key(self) -> i64 {
        let key = |kind, bytes: &[u8]| XxHash3_64::oneshot_with_seed(kind, bytes).cast_signed();
        match self {
            Self::Request(id) => key(1, &(began_millis(id) / 125).to_le_bytes()),
            Self::Principal(text) => key(2, text.as_bytes()),
            Self::Actor(text) => key(3, text.as_bytes()),
            Self::Operation(text) => key(4, text.as_bytes()),
            Self::Outcome(outcome) => key(5, outcome.as_str().as_bytes()),
            Self::Catalog(text) => key(6, text.as_bytes()),
            Self::Remote(text) => key(7, text.as_bytes()),
            Self::Namespace(text) => key(8, text.as_bytes()),
            Self::Name(text) => key(9, text.as_bytes()),
            Self::Table(id) => key(10, id.as_bytes()),
            Self::PlacedName(text) => key(11, text.as_bytes()),
            Self::PlacedTable(id) => key(12, id.as_bytes()),
            Self::Topic(topic) => key(13, &[topic as u8]),
        }
    }

    /// Text that the line of every entry with this term has, which is quicker to look for than the line is to parse.
    pub(super) fn text_in_line(self) -> String {
        match self {
            Self::Request(id) | Self::Table(id) | Self::PlacedTable(id) => id.to_string(),
            Self::Outcome(outcome) => format!(r#""outcome":"{}""#, outcome.as_str()),
            Self::Topic(Topic::Settings) => r#""change":"#.to_owned(),
            Self::Topic(_) => String::new(),
            Self::Principal(text)
            | Self::Actor(text)
            | Self::Operation(text)
            | Self::Catalog(text)
            | Self::Remote(text)
            | Self::Namespace(text)
            | Self::Name(text)
            | Self::PlacedName(text) => serde_json::json!(text).to_string(),
        }
    }
}

/// Adds the keys of the record's terms, some of them twice.
pub(super) fn add_keys(record: &Record, keys: &mut Vec<i64>) {
    let mut add = |term: Option<Term<'_>>| keys.extend(term.map(Term::key));
    add(Some(Term::Request(record.request_id)));
    add(record.principal.as_deref().map(Term::Principal));
    add(record.actor.as_deref().map(Term::Actor));
    add(record.operation.as_deref().map(Term::Operation));
    // Every write is unknown for a moment. Those that stay so are found among the open requests.
    add((record.outcome != Outcome::Unknown || record.stage == Stage::Only).then_some(Term::Outcome(record.outcome)));
    add(record.catalog.as_deref().map(Term::Catalog));
    add(record.remote.as_deref().map(Term::Remote));
    for topic in Topic::ALL {
        add(topic.holds(record).then_some(Term::Topic(topic)));
    }
    let changes_places = Topic::Places.holds(record);
    for table in record.tables() {
        let place = table.place;
        add(place
            .filter(|place| Some(&place.remote) != record.remote.as_ref())
            .map(|place| Term::Remote(&place.remote)));
        for namespace in table.namespace.into_iter().chain(place.map(|place| &place.namespace)) {
            namespace.iter().for_each(|level| add(Some(Term::Namespace(level))));
        }
        let at_place = place.and_then(|place| place.name.as_ref()).filter(|name| Some(*name) != table.name);
        for name in table.name.into_iter().chain(at_place) {
            add(Some(Term::Name(name)));
            add(changes_places.then_some(Term::PlacedName(name)));
        }
        add(table.id.map(Term::Table));
        add(table.id.filter(|_| changes_places).map(Term::PlacedTable));
    }
}

/// By segment and key, the stripes as bits.
#[derive(Default)]
pub(super) struct Marks(pub(super) HashMap<(i64, i64), i64>);

impl Marks {
    pub(super) fn set(&mut self, stripe: i64, key: i64) {
        self.add(stripe / STRIPES_IN_SEGMENT, key, 1 << (stripe % STRIPES_IN_SEGMENT));
    }

    fn add(&mut self, segment: i64, key: i64, stripes: i64) {
        *self.0.entry((segment, key)).or_default() |= stripes;
    }

    pub(super) fn get(&self, segment: i64, key: i64) -> i64 {
        self.0.get(&(segment, key)).copied().unwrap_or_default()
    }

    /// All that is known of these keys in these segments.
    pub(super) async fn read(store: &Store, keys: &[i64], segments: &RangeInclusive<i64>) -> sqlx::Result<Self> {
        let (mut marks, (from, to)) = (Self::default(), (*segments.start(), *segments.end()));
        // First, so that terms which are being merged are found here or there.
        let query = sqlx::query_as("SELECT stripe, terms FROM audit_unindexed WHERE stripe >= $1 AND stripe < $2");
        let query = query.bind(from * STRIPES_IN_SEGMENT).bind((to + 1) * STRIPES_IN_SEGMENT);
        for (stripe, terms) in query.fetch_all(store.reader()).await? as Vec<(i64, Vec<u8>)> {
            let sorted = terms.as_chunks().0;
            let has = |key: &&i64| sorted.binary_search_by_key(*key, |term| i64::from_le_bytes(*term)).is_ok();
            keys.iter().filter(has).for_each(|key| marks.set(stripe, *key));
        }
        if keys.contains(&Term::Outcome(Outcome::Unknown).key()) {
            for sequence in super::open::within(store, from * SEGMENT..=(to + 1) * SEGMENT - 1).await? {
                marks.set(sequence / STRIPE, Term::Outcome(Outcome::Unknown).key());
            }
        }
        let epochs = listed(from / SEGMENTS_IN_EPOCH..=to / SEGMENTS_IN_EPOCH);
        for keys in keys.chunks(VALUES_PER_STATEMENT) {
            let sql = format!(
                "SELECT segment, term, stripes FROM audit_index
                 WHERE epoch IN ({epochs}) AND term IN ({}) AND segment BETWEEN {from} AND {to}",
                listed(keys.iter())
            );
            for (segment, key, stripes) in
                sqlx::query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(store.reader()).await?
            {
                marks.add(segment, key, stripes);
            }
        }
        Ok(marks)
    }
}

fn listed(values: impl Iterator<Item = impl ToString>) -> String {
    values.map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}

/// Notes the keys of a stripe's new entries, and empties `keys`. Merging many such notes at once is far cheaper than
/// indexing each.
pub(super) async fn note(transaction: &mut Tx, stripe: i64, keys: &mut Vec<i64>) -> sqlx::Result<()> {
    keys.sort_unstable();
    keys.dedup();
    let terms: Vec<u8> = keys.drain(..).flat_map(i64::to_le_bytes).collect();
    let insert = sqlx::query("INSERT INTO audit_unindexed (stripe, terms) VALUES ($1, $2)");
    insert.bind(stripe).bind(terms).execute(&mut **transaction).await.map(drop)
}

/// Moves the noted keys into the index.
pub(super) async fn merge(store: &Store) -> sqlx::Result<()> {
    let span = sqlx::query_as("SELECT min(stripe), max(stripe) FROM audit_unindexed").fetch_one(store.reader());
    let (Some::<i64>(mut through), Some::<i64>(newest)) = span.await? else { return Ok(()) };
    loop {
        through += STRIPES_PER_MERGE;
        let mut transaction = store.begin().await?;
        let take = sqlx::query_as("DELETE FROM audit_unindexed WHERE stripe <= $1 RETURNING stripe, terms");
        let mut marks = Marks::default();
        for (stripe, terms) in take.bind(through).fetch_all(&mut *transaction).await? as Vec<(i64, Vec<u8>)> {
            terms.as_chunks().0.iter().for_each(|term| marks.set(stripe, i64::from_le_bytes(*term)));
        }
        // In the order of the index, so that two replicas never wait for each other's rows.
        let sorted: BTreeMap<_, _> = marks
            .0
            .into_iter()
            .map(|((segment, key), bits)| ((segment / SEGMENTS_IN_EPOCH, key, segment), bits))
            .collect();
        let rows: Vec<_> =
            sorted.iter().map(|((epoch, key, segment), bits)| format!("({epoch},{key},{segment},{bits})")).collect();
        for rows in rows.chunks(VALUES_PER_STATEMENT) {
            let sql = format!(
                "INSERT INTO audit_index (epoch, term, segment, stripes) VALUES {}
                 ON CONFLICT (epoch, term, segment) DO UPDATE SET stripes = audit_index.stripes | excluded.stripes",
                rows.join(",")
            );
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        if through >= newest {
            return Ok(());
        }
    }
}
