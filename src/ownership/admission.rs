//! Deciding where a write goes, or that it may not. Nothing is locked here: each decision names the versions of the
//! tables that it rests on, and the write is let in only if they still stand.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use http::StatusCode;
use serde_json::json;

use super::attempts::{Change, Known, Purpose};
use super::effects::Commit;
use super::observe::Inquiry;
use super::table::{Entry, Part};
use super::{Ownership, Table, Write};
use crate::federation::Place;
use crate::protocol::{ApiError, Call, Object, Operation, Result, Role, Subject};
use crate::remote::{Answer, Remote};

pub(super) struct Decision {
    pub(super) remote: Arc<Remote>,
    /// `None` if only the registry changes.
    pub(super) call: Option<Call>,
    pub(super) purpose: Purpose,
    pub(super) tables: Vec<Table>,
    /// A former owner's entry, which goes once the table has.
    pub(super) leftover: Option<Place>,
    /// The table as it was last loaded for this decision.
    pub(super) shown: Option<Answer>,
}

/// Why there is no decision.
pub(super) enum Obstacle {
    /// The table is being moved, or has just changed.
    Wait,
    Refusal(ApiError),
}

impl<E: Into<ApiError>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Refusal(error.into())
    }
}

type Decided<T> = std::result::Result<T, Obstacle>;

pub(super) struct Admission<'a> {
    pub(super) ownership: &'a Ownership,
    pub(super) write: &'a Write<'a>,
    pub(super) inquiry: Inquiry<'a>,
    pub(super) shown: ArcSwapOption<Answer>,
}

impl Admission<'_> {
    pub(super) async fn decide(&self) -> Decided<Decision> {
        let places: Vec<_> = self.write.places.iter().map(|place| self.inquiry.snapshot.canonical(place)).collect();
        let decision = match (self.write.call.route.operation, places.as_slice()) {
            (Operation::UpdateTable | Operation::CommitTransaction, _) => self.commit(&places).await,
            (Operation::CreateTable | Operation::RegisterTable, [place]) => self.create(place).await,
            (Operation::DropTable | Operation::UnregisterTable, [place]) => self.remove(place).await,
            (Operation::RenameTable, [from, to]) => self.rename(from, to).await,
            (Operation::CreateView | Operation::RegisterView | Operation::RenameView, [.., place]) => {
                self.refuse_taken(self.ownership.routes.at(place).as_deref(), place)?;
                self.as_asked(Purpose::Other, None)
            }
            (Operation::DropNamespace, [place]) if !self.ownership.routes.names_in(place).is_empty() => {
                let message = "The namespace is not empty: it has tables that live at another remote";
                Err(ApiError::conflict("NamespaceNotEmptyException", message).into())
            }
            _ => self.as_asked(Purpose::Other, None),
        };
        let shown = self.shown.swap(None).map(Arc::unwrap_or_clone);
        self.refuse_denied(Decision { shown, ..decision? }, &places)
    }

    fn writable(&self, place: &Place) -> Result<Arc<Remote>> {
        let remote = self.inquiry.snapshot.remotes.get(&place.remote).ok_or_else(|| Subject::Table.missing(place))?;
        remote.require_writable().map(|()| remote.clone())
    }

    fn as_asked(&self, purpose: Purpose, table: Option<Table>) -> Decided<Decision> {
        let (remote, call) = (self.writable(&self.write.places[0])?, Some(self.write.call.clone()));
        Ok(Decision { remote, call, purpose, tables: table.into_iter().collect(), leftover: None, shown: None })
    }

    /// The table that the registry has under a name, once no move holds it.
    async fn registered(&self, place: &Place) -> Decided<Option<Table>> {
        match self.ownership.registry.at(place).await? {
            Some(table) if table.holds_writes() => Err(Obstacle::Wait),
            table => Ok(table),
        }
    }

    /// The table may have turned out to have names that were not known when the write was authorized.
    fn refuse_denied(&self, decision: Decision, places: &[Place]) -> Decided<Decision> {
        let role = if self.write.call.purges() { Role::Manage } else { self.write.call.route.operation.role() };
        for table in decision.tables.iter().filter(|table| table.is_routed() && decision.purpose.is_about_known_table())
        {
            let mut named = places.iter().filter(|place| table.entry(place).is_some());
            if let Some(grant) = named.find_map(|place| self.inquiry.newly_denied(table, place, role)) {
                return Err(ApiError::forbidden(format!(
                    "The grant '{grant}' denies the role {role} on this table under another name"
                ))
                .into());
            }
        }
        Ok(decision)
    }

    /// The table that a name stands for. The remote is asked unless the registry has a table that `suffices`.
    async fn identify(&self, place: &Place, suffices: impl Fn(&Table) -> bool) -> Decided<Table> {
        let known = self.registered(place).await?;
        if let Some(table) = known.clone().filter(suffices) {
            return Ok(table);
        }
        let serving = known.as_ref().and_then(|table| table.serving(place)).unwrap_or(place);
        // A remote that could never take the write is spared the load.
        if known.is_none() && self.inquiry.snapshot.remote(&place.remote)?.settings().mirror_of.is_empty() {
            self.writable(place)?;
        }
        self.ownership.sightings.forget(place);
        let observed = match self.ownership.observe(serving, self.inquiry).await {
            Err(_) if self.registered(place).await? != known => return Err(Obstacle::Wait),
            observed => observed?,
        };
        self.shown.store(observed.shown.clone().ok().map(Arc::new));
        match (self.registered(place).await?, observed.shown) {
            (Some(table), _) if table.is_orphaned() => Ok(table),
            (Some(table), Err(_)) if known.is_some_and(|known| known.version != table.version) => Err(Obstacle::Wait),
            (_, Err(missing)) => Err(missing.into()),
            (table, Ok(_)) => table.ok_or(Obstacle::Wait),
        }
    }

    /// Makes a place that is merely seen the owner, if no other place has a claim.
    async fn claimed(&self, place: &Place, table: Table) -> Decided<Table> {
        if table.entry(place).is_some_and(|entry| entry.part != Part::Seen) {
            return if table.is_orphaned() {
                Err(ApiError::forbidden(table.why_not_owned(place)).into())
            } else {
                Ok(table)
            };
        }
        self.writable(place)?;
        let table = self.ownership.claim(table.id, place, self.inquiry).await?;
        match table.entry(place) {
            Some(entry) if entry.part == Part::Seen => Err(ApiError::forbidden(table.why_not_owned(place)).into()),
            Some(_) if !table.holds_writes() => Ok(table),
            _ => Err(Obstacle::Wait),
        }
    }

    fn refuse_taken(&self, table: Option<&Table>, place: &Place) -> Result<()> {
        match table.filter(|table| table.is_mirror(place) && !table.is_orphaned()) {
            Some(_) => Err(ApiError::already_exists(format!(
                "Table already exists: {}",
                place.route(self.write.call.route.operation).dotted()
            ))),
            None => Ok(()),
        }
    }

    async fn commit(&self, places: &[Place]) -> Decided<Decision> {
        let routes = &self.ownership.routes;
        let expected = |place: &Place| {
            routes.at(place).and_then(|table| table.serving(place).cloned()).unwrap_or_else(|| place.clone())
        };
        refuse_spanning("A transaction", places.iter().map(expected))?;

        let mut call = self.write.call.clone();
        let is_transaction = call.route.operation == Operation::CommitTransaction;
        let mut body = Object::parse(&call.body)?;
        let mut bodies = if is_transaction { body.items("table-changes")? } else { vec![call.body.clone()] };
        let (mut changes, mut tables) = (Vec::new(), Vec::new());
        for (named, json) in places.iter().zip(&mut bodies) {
            let commit = Commit::parse(&String::from_utf8_lossy(json));
            let (table, known) = self.table_of_commit(named, &commit).await?;
            if let Some(known) = known.as_ref().filter(|known| known.place != *named) {
                *json = for_owner(json, &commit, known)?.to_bytes();
                if !is_transaction {
                    call.route = known.place.route(Operation::UpdateTable);
                }
            }
            let place = known.as_ref().map_or(named, |known| &known.place).clone();
            changes.push(Change { place, table: known, json: String::from_utf8_lossy(json).into_owned() });
            tables.extend(table);
        }
        refuse_spanning("A transaction", changes.iter().map(|change| change.place.clone()))?;
        call.body = if is_transaction {
            body.set_items("table-changes", &bodies);
            body.to_bytes()
        } else {
            bodies.swap_remove(0)
        };
        let remote = self.writable(&changes[0].place)?;
        Ok(Decision {
            remote,
            call: Some(call),
            purpose: Purpose::Commit(changes),
            tables,
            leftover: None,
            shown: None,
        })
    }

    /// The table to lock, and unless the commit creates one, the table at its owner.
    async fn table_of_commit(&self, named: &Place, commit: &Commit) -> Decided<(Option<Table>, Option<Known>)> {
        if commit.creates() {
            let table = self.registered(named).await?;
            self.refuse_taken(table.as_ref(), named)?;
            return Ok((table, None));
        }
        let asserted = commit.asserted_uuid();
        let is_warm = |table: &Table| {
            table.owner().is_some_and(|owner| table.serving(named) == Some(owner))
                && asserted.as_ref().is_none_or(|uuid| *uuid == table.uuid)
        };
        let table = self.claimed(named, self.identify(named, is_warm).await?).await?;
        let known = table.owner().map(|owner| Known::new(&table, owner));
        Ok((Some(table), known))
    }

    async fn create(&self, place: &Place) -> Decided<Decision> {
        let call = &self.write.call;
        let mut table = self.registered(place).await?;
        self.refuse_taken(table.as_ref(), place)?;
        if call.route.operation == Operation::CreateTable {
            let purpose = if call.has_flag("stage-create") { Purpose::Other } else { Purpose::Create(place.clone()) };
            return self.as_asked(purpose, table);
        }
        // Overwriting moves the table's pointer, as a commit does.
        if call.has_flag("overwrite") {
            table = match self.identify(place, |_| false).await {
                Ok(table) => Some(self.claimed(place, table).await?),
                Err(Obstacle::Refusal(error)) if error.status == StatusCode::NOT_FOUND => None,
                Err(obstacle) => return Err(obstacle),
            };
            self.refuse_taken(table.as_ref(), place)?;
        }
        let metadata_location = Object::parse(&call.body)?.get("metadata-location")?.unwrap_or_default();
        self.as_asked(Purpose::Register { place: place.clone(), metadata_location }, table)
    }

    /// The table that a drop or rename names. It is loaded each time, since neither carries a UUID to check.
    async fn named_table(&self, place: &Place, verb: &str) -> Decided<Table> {
        let table = self.identify(place, |table| table.playing(Part::Mirror).any(|mirror| mirror == place)).await?;
        match (table.entry(place).map(|entry| entry.part), table.owner()) {
            (Some(Part::Mirror), Some(owner)) => {
                Err(ApiError::forbidden(format!("{place} is a mirror; {verb} the table at its owner, {owner}")).into())
            }
            (Some(Part::Former), None) if table.entry(place).is_some_and(Entry::is_at_remote) => Ok(table),
            (Some(Part::Mirror | Part::Former), None) => Err(ApiError::forbidden(table.why_not_owned(place)).into()),
            _ => Ok(table),
        }
    }

    async fn remove(&self, place: &Place) -> Decided<Decision> {
        let purges = self.write.call.purges();
        let mut table = match self.named_table(place, "drop").await {
            Ok(table) => table,
            Err(Obstacle::Refusal(error)) if !error.is_missing_table() && error.status != StatusCode::FORBIDDEN => {
                // A table whose metadata cannot be loaded must still be droppable.
                match self.registered(place).await? {
                    Some(table) if table.owner() == Some(place) => table,
                    None if !purges || error.status == StatusCode::NOT_FOUND => {
                        return self.as_asked(Purpose::Other, None);
                    }
                    _ => return Err(error.into()),
                }
            }
            Err(obstacle) => return Err(obstacle),
        };
        // The files are also those of every other place.
        if purges {
            table = self.claimed(place, table).await?;
        }
        let serving = table.serving(place).unwrap_or(place).clone();
        let leftover =
            table.entry(place).filter(|entry| serving != *place && entry.is_at_remote()).map(|_| place.clone());
        let mut call = self.write.call.clone();
        if serving != *place {
            call.route = serving.route(call.route.operation);
        }
        let purpose = Purpose::Remove { table: Known::new(&table, &serving) };
        Ok(Decision {
            remote: self.writable(&serving)?,
            call: Some(call),
            purpose,
            tables: vec![table],
            leftover,
            shown: None,
        })
    }

    /// Under a former name, only that name changes.
    async fn rename(&self, from: &Place, to: &Place) -> Decided<Decision> {
        let table = self.named_table(from, "rename").await?;
        let occupant = self.registered(to).await?;
        self.refuse_taken(occupant.as_ref(), to)?;
        let entry = Entry { place: to.clone(), ..table.entry(from).ok_or(Obstacle::Wait)?.clone() };
        let (remote, call) = if entry.is_at_remote() {
            (self.writable(from)?, Some(self.write.call.clone()))
        } else {
            (self.require_free(to).await?, None)
        };
        let purpose = Purpose::Rename { table: Known::new(&table, from), entry };
        Ok(Decision {
            remote,
            call,
            purpose,
            tables: [table].into_iter().chain(occupant).collect(),
            leftover: None,
            shown: None,
        })
    }

    async fn require_free(&self, place: &Place) -> Result<Arc<Remote>> {
        let remote = self.inquiry.snapshot.remote(&place.remote)?;
        remote.call(self.inquiry.call(&place.named(None), Operation::NamespaceExists), self.inquiry.authority).await?;
        match self.inquiry.load(place).await? {
            Ok(_) => Err(ApiError::already_exists(format!("Table already exists: {place}"))),
            Err(_) => Ok(remote.clone()),
        }
    }
}

/// The commit in the owner's names. It must require the table's UUID, or it could land on a table that has taken the
/// owner's name, and which the caller has no grant for.
fn for_owner(json: &bytes::Bytes, commit: &Commit, owner: &Known) -> Result<Object> {
    let mut change = Object::parse(json)?;
    if change.raw("identifier").is_some() {
        owner.place.write_identifier(&mut change, "identifier");
    }
    if !owner.uuid.is_empty() && commit.asserted_uuid().as_ref() != Some(&owner.uuid) {
        let mut requirements = change.items("requirements")?;
        requirements.push(json!({"type": "assert-table-uuid", "uuid": owner.uuid}).to_string().into());
        change.set_items("requirements", &requirements);
    }
    Ok(change)
}

pub fn refuse_spanning(what: &str, places: impl IntoIterator<Item = Place>) -> Result<()> {
    let mut remotes = places.into_iter().map(|place| place.remote);
    let first = remotes.next().unwrap_or_default();
    match remotes.find(|remote| *remote != first) {
        Some(other) => Err(ApiError::bad_request(format!(
            "{what} cannot span the remotes '{first}' and '{other}', because neither could make it atomic"
        ))),
        None => Ok(()),
    }
}
