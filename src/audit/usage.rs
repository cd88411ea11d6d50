//! Who used which table, counted from the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Filter, Order, Outcome, Record, TableNote, View};
use crate::federation::Place;
use crate::protocol::{ApiError, Operation, Result};

const MAX_ROWS: usize = 100_000;
const MAX_LISTED: usize = 16;

/// One principal's requests for the table at one place.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Usage {
    place: Place,
    /// Of the table that was there last.
    #[schema(value_type = Option<String>)]
    table_id: Option<Uuid>,
    #[schema(value_type = String)]
    principal: Arc<str>,
    reads: u64,
    /// Those that happened, or may have.
    writes: u64,
    /// Replies that gave access to storage.
    credentials: u64,
    denied: u64,
    failed: u64,
    #[schema(value_type = String, format = DateTime)]
    first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    last: Timestamp,
    /// The names that it used, as `catalog:namespace.table`. This and the following list the first 16.
    names: BTreeSet<String>,
    engines: BTreeSet<String>,
    sources: BTreeSet<String>,
}

impl Usage {
    fn new(place: Place, principal: Arc<str>, time: Timestamp) -> Self {
        let (table_id, reads, writes, credentials, denied, failed, names, engines, sources) = Default::default();
        let (first, last) = (time, time);
        Self {
            place,
            table_id,
            principal,
            reads,
            writes,
            credentials,
            denied,
            failed,
            first,
            last,
            names,
            engines,
            sources,
        }
    }

    fn count(&mut self, record: &Record, table: TableNote<'_>, operation: Operation) {
        *match record.outcome {
            Outcome::Denied => &mut self.denied,
            Outcome::Failed => &mut self.failed,
            _ if operation.writes() => &mut self.writes,
            _ => &mut self.reads,
        } += 1;
        self.credentials += u64::from(record.credential.is_some());
        (self.first, self.last) = (self.first.min(record.time), self.last.max(record.time));
        self.table_id = table.id.or(self.table_id);
        let name = table.namespace.zip(table.name).zip(record.catalog.as_ref());
        let name = name.map(|((namespace, name), catalog)| format!("{catalog}:{}", namespace.qualify(name)));
        let source = record.source.map(|source| source.to_string());
        for (listed, value) in
            [(&mut self.names, name), (&mut self.engines, record.engine.clone()), (&mut self.sources, source)]
        {
            listed.extend(value.filter(|_| listed.len() < MAX_LISTED));
        }
    }
}

impl View {
    /// In order of place and principal.
    pub async fn usage(&self, filter: &Filter) -> Result<Vec<Usage>> {
        let (mut scan, mut rows) = (self.scan(filter, self.all(), Order::OldestFirst).await?, BTreeMap::new());
        while let Some(entries) = scan.next().await? {
            for record in entries.iter().map(|entry| &entry.record).filter(|record| record.repeats.is_none()) {
                let (Some(operation), Some(principal)) = (record.catalog_operation(), &record.principal) else {
                    continue;
                };
                for table in record.tables().filter(|table| filter.wants(record, *table)) {
                    let Some(place) = table.place.filter(|place| place.name.is_some()) else { continue };
                    let row = rows.entry((place.clone(), principal.clone()));
                    row.or_insert_with(|| Usage::new(place.clone(), principal.clone(), record.time))
                        .count(record, table, operation);
                }
            }
            if rows.len() > MAX_ROWS {
                return Err(ApiError::bad_request(format!(
                    "The report is over the limit of {MAX_ROWS} rows; name a catalog, remote, namespace or shorter time"
                )));
            }
        }
        Ok(rows.into_values().collect())
    }
}
