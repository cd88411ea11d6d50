//! The registry in the database.

use std::sync::Arc;

use indexmap::IndexMap;
use sqlx::{AnyExecutor, AssertSqlSafe};
use uuid::Uuid;

use super::history::{self, CHANGE_OPERATION};
use super::locations::{location_key, uuid_key};
use super::table::{Entry, Part};
use super::{Routes, Table, from_column, to_column};
use crate::audit::{Ledger, Record};
use crate::federation::Place;
use crate::protocol::{Identity, Namespace};
use crate::settings::Settings;
use crate::store::{Store, Tx, index_key, index_key_start};

pub struct Registry {
    pub(super) store: Store,
    pub(super) ledger: Ledger,
    routes: Arc<Routes>,
}

/// Changes that take effect together, or not at all if this is dropped. Only one is open at a time, on any replica.
pub(super) struct Edit<'a> {
    registry: &'a Registry,
    pub(super) transaction: Tx,
    revision: i64,
    changes_routes: bool,
    /// Each table before and after, for the log. One that this edit has found has no before.
    changes: IndexMap<Uuid, (Option<Table>, Table)>,
    /// Whom the changes are recorded for, and as which operation.
    pub(super) cause: (Option<Arc<str>>, &'static str),
}

/// Which tables a listing holds.
pub enum Scope {
    All,
    InConflict,
    Remote(Arc<str>),
    /// With the start of their names.
    Namespace(Place, String),
}

pub(super) type Row = (i64, String);

pub(super) fn table_of((version, document): Row) -> sqlx::Result<Table> {
    Ok(Table { version, ..from_column(&document)? })
}

fn keys(place: &Place) -> [String; 3] {
    [
        place.remote.to_string(),
        index_key(&place.namespace.join_levels()),
        index_key(place.name.as_deref().unwrap_or_default()),
    ]
}

async fn find<const N: usize>(
    executor: impl AnyExecutor<'_>,
    sql: &'static str,
    values: [String; N],
) -> sqlx::Result<Option<Table>> {
    let query = values.into_iter().fold(sqlx::query_as(sql), sqlx::query::QueryAs::bind);
    query.fetch_optional(executor).await?.map(table_of).transpose()
}

const BY_ID: &str = "SELECT version, document FROM registry_tables WHERE id = $1";
const BY_PLACE: &str = "SELECT version, document FROM registry_places JOIN registry_tables ON id = table_id
                        WHERE remote = $1 AND namespace_key = $2 AND name_key = $3";
const BY_IDENTITY: &str = "SELECT version, document FROM registry_locations JOIN registry_tables ON id = table_id
                           WHERE location_key = $1 AND uuid_key = $2";

impl Registry {
    pub(super) fn new(store: Store, ledger: Ledger, routes: Arc<Routes>) -> Self {
        Self { store, ledger, routes }
    }

    pub async fn get(&self, id: Uuid) -> sqlx::Result<Option<Table>> {
        find(self.store.reader(), BY_ID, [id.to_string()]).await
    }

    pub async fn at(&self, place: &Place) -> sqlx::Result<Option<Table>> {
        find(self.store.reader(), BY_PLACE, keys(place)).await
    }

    /// The table with this UUID that has or had this location.
    pub(super) async fn matching(&self, identity: &Identity) -> sqlx::Result<Option<Table>> {
        find(self.store.reader(), BY_IDENTITY, [location_key(&identity.location), uuid_key(identity)]).await
    }

    /// One page, and the token of the next. A table with two places in one remote may be on it twice.
    pub async fn list(&self, scope: &Scope, after: &str, size: usize) -> sqlx::Result<(Vec<Table>, Option<String>)> {
        let (namespace_after, name_after) = after.split_once(' ').unwrap_or_default();
        let by_place = "SELECT namespace_key || ' ' || name_key, version, document FROM registry_places JOIN registry_tables ON id = table_id";
        let by_id = "SELECT id, version, document FROM registry_tables WHERE id > $1";
        let (sql, values) = match scope {
            Scope::All => (format!("{by_id} AND has_places = 1 ORDER BY id"), vec![after.to_owned()]),
            Scope::InConflict => (format!("{by_id} AND has_conflict = 1 ORDER BY id"), vec![after.to_owned()]),
            Scope::Remote(remote) => (
                format!(
                    "{by_place} WHERE remote = $1 AND (namespace_key, name_key) > ($2, $3) ORDER BY namespace_key, name_key"
                ),
                vec![remote.to_string(), namespace_after.to_owned(), name_after.to_owned()],
            ),
            Scope::Namespace(Place { remote, namespace, .. }, start) => (
                format!(
                    "{by_place} WHERE remote = $1 AND namespace_key = $2 AND name_key > $3
                     AND substr(name_key, 1, length($4)) = $4 ORDER BY name_key"
                ),
                vec![
                    remote.to_string(),
                    index_key(&namespace.join_levels()),
                    name_after.to_owned(),
                    index_key_start(start),
                ],
            ),
        };
        let query = sqlx::query_as(AssertSqlSafe(format!("{sql} LIMIT {size}")));
        let rows: Vec<(String, i64, String)> =
            values.into_iter().fold(query, sqlx::query::QueryAs::bind).fetch_all(self.store.reader()).await?;
        let next = rows.last().filter(|_| rows.len() == size).map(|(key, ..)| key.clone());
        let tables = rows
            .into_iter()
            .map(|(_, version, document)| table_of((version, document)))
            .collect::<sqlx::Result<Vec<_>>>()?;
        Ok((tables, next))
    }

    /// One page of the namespaces in which a remote has tables, each with their number, and the token of the next.
    pub async fn namespaces(
        &self,
        remote: &str,
        after: &str,
        size: usize,
    ) -> sqlx::Result<(Vec<(Namespace, i64)>, Option<String>)> {
        // A long key is cut short, so the name is read from one of its tables.
        let query = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT page.namespace_key, tables, version, document FROM (
                 SELECT namespace_key, count(*) AS tables, min(name_key) AS first_key FROM registry_places
                 WHERE remote = $1 AND namespace_key > $2 GROUP BY namespace_key ORDER BY namespace_key LIMIT {size}
             ) AS page
             JOIN registry_places AS places ON remote = $1 AND places.namespace_key = page.namespace_key AND name_key = first_key
             JOIN registry_tables ON id = table_id ORDER BY page.namespace_key"
        )));
        let rows: Vec<(String, i64, i64, String)> =
            query.bind(remote).bind(after).fetch_all(self.store.reader()).await?;
        let (next, mut namespaces) =
            (rows.last().filter(|_| rows.len() == size).map(|(key, ..)| key.clone()), Vec::new());
        for (key, count, version, document) in rows {
            let table = table_of((version, document))?;
            let place = table.places().find(|place| keys(place)[..2] == [remote, &key]);
            namespaces.extend(place.map(|place| (place.namespace.clone(), count)));
        }
        Ok((namespaces, next))
    }

    pub(super) async fn edit(&self) -> sqlx::Result<Edit<'_>> {
        let mut transaction = self.store.begin().await?;
        let raise = sqlx::query_scalar("UPDATE registry_revision SET revision = revision + 1 RETURNING revision");
        let revision = raise.fetch_one(&mut *transaction).await?;
        Ok(Edit {
            registry: self,
            transaction,
            revision,
            changes_routes: false,
            changes: IndexMap::new(),
            cause: (None, CHANGE_OPERATION),
        })
    }
}

/// Locks the table's row until the transaction ends. False if the table has changed since it was read.
pub(super) async fn lock_unchanged(transaction: &mut Tx, table: &Table) -> sqlx::Result<bool> {
    let lock = sqlx::query("UPDATE registry_tables SET version = version WHERE id = $1 AND version = $2");
    Ok(lock.bind(table.id.to_string()).bind(table.version).execute(&mut **transaction).await?.rows_affected() == 1)
}

impl Edit<'_> {
    pub(super) async fn get(&mut self, id: Uuid) -> sqlx::Result<Option<Table>> {
        find(&mut *self.transaction, BY_ID, [id.to_string()]).await
    }

    pub(super) async fn at(&mut self, place: &Place) -> sqlx::Result<Option<Table>> {
        find(&mut *self.transaction, BY_PLACE, keys(place)).await
    }

    /// Takes in what a place shows, and gives the table that its name now stands for.
    pub(super) async fn observe(
        &mut self,
        place: &Place,
        identity: Option<&Identity>,
        settings: &Settings,
    ) -> sqlx::Result<Option<Table>> {
        let known = match identity {
            Some(identity) => {
                find(&mut *self.transaction, BY_IDENTITY, [location_key(&identity.location), uuid_key(identity)])
                    .await?
            }
            None => None,
        };
        if let Some(mut table) = self.at(place).await? {
            let is_others =
                |known: &Table| known.id != table.id && known.location != table.location && !known.places.is_empty();
            if known.as_ref().is_some_and(is_others) && !table.is_mirror(place) {
                // It has taken the location of a table with its UUID, and so is one more place of that one.
                table.remove(place);
            }
            table.saw(place, identity);
            table.adopt_mirrors(settings);
            self.save(&mut table).await?;
            if table.entry(place).is_some() {
                return Ok(Some(table));
            }
        }
        let Some(identity) = identity else { return Ok(None) };
        // Read again, since it may be the table that has just lost the place.
        let known = if let Some(known) = known { self.get(known.id).await? } else { None };
        let mut table = known.unwrap_or_else(|| Table::new(identity));
        // One that is left out is taken in again when it is written to, and so still takes no commit.
        if let Some(latest) = table.playing(Part::Seen).last().filter(|_| table.is_crowded()).cloned() {
            table.remove(&latest);
        }
        table.put(Entry::new(place.clone(), Part::Seen));
        table.saw(place, Some(identity));
        table.adopt_mirrors(settings);
        self.save(&mut table).await?;
        Ok(Some(table))
    }

    /// Stores a table that was read in this edit. A place that another table has is taken from that one.
    pub(super) async fn save(&mut self, table: &mut Table) -> sqlx::Result<()> {
        let before = if table.version == 0 { None } else { self.get(table.id).await? };
        if before.as_ref() == Some(table) {
            return Ok(());
        }
        let had = |place: &Place| before.as_ref().is_some_and(|before| before.entry(place).is_some());
        for Entry { place, .. } in table.places.iter().filter(|entry| !had(&entry.place)) {
            if let Some(mut other) = self.at(place).await? {
                let had_it = other.clone();
                other.remove(place);
                self.write_row(&mut other, Some(had_it)).await?;
            }
            let insert =
                "INSERT INTO registry_places (remote, namespace_key, name_key, table_id) VALUES ($1, $2, $3, $4)
                          ON CONFLICT (remote, namespace_key, name_key) DO UPDATE SET table_id = excluded.table_id";
            self.run(insert, keys(place).into_iter().chain([table.id.to_string()])).await?;
        }
        for entry in before.iter().flat_map(|before| &before.places).filter(|entry| table.entry(&entry.place).is_none())
        {
            self.run(
                "DELETE FROM registry_places WHERE remote = $1 AND namespace_key = $2 AND name_key = $3",
                keys(&entry.place),
            )
            .await?;
        }
        let identity = table.identity();
        if before.as_ref().is_none_or(|before| before.identity() != identity) {
            let insert = "INSERT INTO registry_locations (location_key, uuid_key, table_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            self.run(insert, [location_key(&identity.location), uuid_key(&identity), table.id.to_string()]).await?;
            // Under a key that is no UUID's, since these tell nothing of which table a place shows.
            for further in &identity.further_locations {
                self.run(insert, [location_key(further), format!(" {}", table.id), table.id.to_string()]).await?;
            }
        }
        self.write_row(table, before).await
    }

    async fn write_row(&mut self, table: &mut Table, before: Option<Table>) -> sqlx::Result<()> {
        let is_routed = before.as_ref().is_some_and(Table::is_routed) || table.is_routed();
        self.changes.entry(table.id).or_insert_with(|| (before, table.clone())).1.clone_from(table);
        self.changes_routes |= is_routed;
        table.version = self.revision;
        sqlx::query(
            "INSERT INTO registry_tables (id, version, routed_at, has_conflict, has_places, document)
             VALUES ($1, $2, NULLIF($3, 0), $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET version = excluded.version, has_conflict = excluded.has_conflict,
             has_places = excluded.has_places, document = excluded.document,
             routed_at = COALESCE(excluded.routed_at, registry_tables.routed_at)",
        )
        .bind(table.id.to_string())
        .bind(self.revision)
        .bind(if is_routed { self.revision } else { 0 })
        .bind(i64::from(!table.conflicts().is_empty()))
        .bind(i64::from(!table.places.is_empty()))
        .bind(to_column(table))
        .execute(&mut *self.transaction)
        .await
        .map(drop)
    }

    async fn run(&mut self, sql: &'static str, values: impl IntoIterator<Item = String>) -> sqlx::Result<()> {
        let query = values.into_iter().fold(sqlx::query(sql), sqlx::query::Query::bind);
        query.execute(&mut *self.transaction).await.map(drop)
    }

    pub(super) fn caused_by(&mut self, write: &Record) {
        self.cause.0.clone_from(&write.principal);
    }

    /// Puts the table's change on a request's own record, in place of one for itself.
    pub(super) fn describe_in(&mut self, record: &mut Record, before: &Table, after: &Table) {
        self.changes.shift_remove(&after.id);
        history::describe(record, before, after);
    }

    /// The change is in force on this replica when this returns.
    pub(super) async fn commit(mut self) -> sqlx::Result<()> {
        for (before, after) in std::mem::take(&mut self.changes).into_values() {
            // A table's first place is no news, since the request that found it has a record.
            let before =
                before.or_else(|| (after.places.len() > 1).then(|| Table { places: Vec::new(), ..after.clone() }));
            if let Some(before) = before.filter(|before| history::is_notable(before, &after)) {
                let mut record = Record::of_job(self.cause.0.clone(), self.cause.1);
                history::describe(&mut record, &before, &after);
                self.registry.ledger.store_within(&mut self.transaction, record).await?;
            }
        }
        self.transaction.commit().await?;
        if self.changes_routes
            && let Err(cause) = self.registry.routes.follow().await
        {
            tracing::warn!(%cause, "cannot read the registry's changes");
        }
        Ok(())
    }
}
