//! Which entries a reader of the log wants.

use jiff::Timestamp;
use uuid::Uuid;

use super::index::Term;
use super::{Outcome, Record, SettingChange, TableNote};
use crate::federation::Place;
use crate::protocol::{Name, Namespace, Operation};

/// Kinds of entries that the gateway itself looks for. The numbers are part of the stored format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// Any change that is recorded with its before and after.
    Settings = 1,
    /// A table got or lost a name, an owner or a conflict.
    Places = 2,
    /// Those, and writes to tables that were let through.
    Events = 3,
}

impl Topic {
    pub(super) const ALL: [Self; 3] = [Self::Settings, Self::Places, Self::Events];

    pub(super) fn holds(self, record: &Record) -> bool {
        let changes_table = record.change.as_deref().is_some_and(SettingChange::is_of_table);
        let is_write = || record.has_intent() && record.catalog_operation().is_some_and(Operation::writes);
        match self {
            Self::Settings => record.change.is_some(),
            Self::Places => changes_table || record.has_intent() && record.operation.as_deref() == Some("renameTable"),
            Self::Events => changes_table || is_write(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Filter {
    pub request_id: Option<Uuid>,
    pub principal: Option<String>,
    pub actor: Option<String>,
    pub operation: Option<String>,
    pub outcome: Option<Outcome>,
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    /// With a catalog, the namespace and table are as callers named them. With only a remote, they are as that has
    /// them. With neither, they are either.
    pub catalog: Option<String>,
    pub remote: Option<String>,
    /// Without a table, also all under it.
    pub namespace: Option<Namespace>,
    pub table: Option<Name>,
    pub table_id: Option<Uuid>,
    /// The tables that have had the name, whose records are wanted under any name.
    pub namesakes: Vec<Uuid>,
    /// Where those, or the table of `table_id`, are or were. A record without an id, such as a refusal, is found so.
    pub places: Vec<Place>,
    pub topic: Option<Topic>,
    /// Also those for which another entry of their request stands.
    pub every_entry: bool,
}

impl Filter {
    pub(super) fn matches(&self, record: &Record) -> bool {
        let is = |wanted: &Option<String>, found: Option<&str>| wanted.is_none() || wanted.as_deref() == found;
        self.request_id.is_none_or(|id| id == record.request_id)
            && is(&self.principal, record.principal.as_deref())
            && is(&self.actor, record.actor.as_deref())
            && is(&self.operation, record.operation.as_deref())
            && self.outcome.is_none_or(|outcome| outcome == record.outcome)
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time < until)
            && self.topic.is_none_or(|topic| topic.holds(record))
            && record.tables().any(|table| self.wants(record, table))
    }

    pub(super) fn wants(&self, record: &Record, table: TableNote<'_>) -> bool {
        let is_of = |ids: &[Uuid]| match table.id {
            Some(id) => ids.contains(&id),
            None => table.place.is_some_and(|place| self.places.contains(place)),
        };
        match self.table_id {
            Some(id) => is_of(&[id]) && self.names(record, table),
            None => is_of(&self.namesakes) || self.names(record, table),
        }
    }

    /// Whether this table of the record has the catalog, remote, namespace and name that are asked for.
    pub fn names(&self, record: &Record, table: TableNote<'_>) -> bool {
        let fits = |namespace: Option<&Namespace>, name: Option<&Name>| {
            let lies_in = |wanted: &Namespace| {
                namespace
                    .is_some_and(|found| if self.table.is_some() { found == wanted } else { found.starts_with(wanted) })
            };
            self.namespace.as_ref().is_none_or(lies_in) && (self.table.is_none() || self.table.as_ref() == name)
        };
        let as_called = || fits(table.namespace, table.name);
        let at_remote =
            || fits(table.place.map(|place| &place.namespace), table.place.and_then(|place| place.name.as_ref()));
        let remote = table.place.map(|place| &*place.remote).or(record.remote.as_deref());
        (self.remote.is_none() || self.remote.as_deref() == remote)
            && match (&self.catalog, &self.remote) {
                (Some(catalog), _) => record.catalog.as_deref() == Some(catalog) && as_called(),
                (None, Some(_)) => at_remote(),
                (None, None) => as_called() || at_remote(),
            }
    }

    /// Every entry that matches has one term of each group.
    pub(super) fn terms(&self) -> Vec<Vec<Term<'_>>> {
        // These are so rare that looking up any other term would only cost time.
        let placed = self.table_id.map(Term::PlacedTable).or(self.table.as_deref().map(Term::PlacedName));
        if let Some(term) =
            placed.filter(|_| self.topic == Some(Topic::Places) && self.namesakes.is_empty() && self.places.is_empty())
        {
            return vec![vec![term]];
        }
        let places = || self.places.iter().filter_map(|place| place.name.as_deref()).map(Term::Name);
        let mut single = vec![
            self.request_id.map(Term::Request),
            self.principal.as_deref().map(Term::Principal),
            self.actor.as_deref().map(Term::Actor),
            self.operation.as_deref().map(Term::Operation),
            self.outcome.map(Term::Outcome),
            self.topic.map(Term::Topic),
        ];
        let mut groups = Vec::new();
        if self.table_id.is_none() && !(self.namesakes.is_empty() && self.places.is_empty()) {
            let namesakes = self.namesakes.iter().copied().map(Term::Table);
            groups.push(namesakes.chain(places()).chain(self.table.as_deref().map(Term::Name)).collect());
        } else {
            groups.extend(self.table_id.map(|id| places().chain([Term::Table(id)]).collect()));
            single.extend([self.catalog.as_deref().map(Term::Catalog), self.remote.as_deref().map(Term::Remote)]);
            single.extend(
                self.namespace.iter().flat_map(|levels| levels.iter()).map(|level| Some(Term::Namespace(level))),
            );
            single.push(self.table.as_deref().map(Term::Name));
        }
        groups.extend(single.into_iter().flatten().map(|term| vec![term]));
        groups
    }
}
