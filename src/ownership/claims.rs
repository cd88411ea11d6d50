//! Who becomes a table's owner: the place of its first commit, or the one that an admin names.

use futures_util::future::join_all;
use http::StatusCode;
use uuid::Uuid;

use super::observe::{Inquiry, identity_of};
use super::table::{Entry, Part};
use super::{Ownership, Table};
use crate::audit::Trail;
use crate::federation::Place;
use crate::protocol::{ApiError, Result};
use crate::remote::Authority;
use crate::snapshot::Snapshot;

const MAX_MIRRORS: usize = 64;

fn admins<'a>(snapshot: &'a Snapshot, authority: &'a Authority) -> Inquiry<'a> {
    Inquiry { trusts_caller: true, ..Inquiry::new(snapshot, authority, "identify") }
}

fn conflict(message: impl std::fmt::Display) -> ApiError {
    ApiError::conflict("OwnershipException", message)
}

impl Ownership {
    /// Makes `place` the owner if it can be. Gives the table either way.
    pub(super) async fn claim(&self, id: Uuid, place: &Place, inquiry: Inquiry<'_>) -> Result<Table> {
        self.store_sightings().await?;
        // A place that has lost the table must not block the claim. One that cannot be asked still does.
        let table = self.require(id).await?;
        let others = table.playing(Part::Owner).chain(table.playing(Part::Seen)).filter(|other| *other != place);
        join_all(others.take(MAX_MIRRORS).map(|other| self.observe(other, inquiry))).await;

        let mut edit = self.registry.edit().await?;
        let mut table = edit.get(id).await?.unwrap_or(table);
        if table.claim(place, &inquiry.snapshot.settings) {
            edit.cause.0 = inquiry.authority.caller.as_ref().map(|caller| caller.principal.clone());
            edit.save(&mut table).await?;
            edit.commit().await?;
        }
        Ok(table)
    }

    pub async fn require(&self, id: Uuid) -> Result<Table> {
        let table = self.registry.get(id).await?;
        table.ok_or_else(|| ApiError::not_found("NotFoundException", format!("The registry has no table {id}")))
    }

    /// The table that a name stands for. Its remote is asked if the registry has not seen it.
    pub async fn look_up(&self, place: &Place, snapshot: &Snapshot, authority: &Authority) -> Result<Option<Table>> {
        let place = snapshot.canonical(place);
        snapshot.remote(&place.remote)?;
        self.store_sightings().await?;
        match self.registry.at(&place).await? {
            Some(table) => Ok(Some(table)),
            None => Ok(self.observe(&place, admins(snapshot, authority)).await?.table),
        }
    }

    /// Without `mirrors`, those that the table has stay.
    pub async fn set_owner(
        &self,
        id: Uuid,
        owner: &Place,
        mirrors: Option<&[Place]>,
        snapshot: &Snapshot,
        authority: &Authority,
        trail: &mut Trail,
    ) -> Result<Table> {
        let (inquiry, owner) = (admins(snapshot, authority), snapshot.canonical(owner));
        let mut table = self.require(id).await?;
        if let Some(current) = table.owner().filter(|current| **current != owner) {
            self.observe(current, inquiry).await?;
            table = self.require(id).await?;
        }
        if let Some(current) = table.owner().filter(|current| **current != owner) {
            let (from, to) = (current.argument(), owner.argument());
            return Err(conflict(format!(
                "{current} still has the table, and may be taking commits. Move it: floegate table move {from} {to}"
            )));
        }

        let kept = || table.mirrors().map(|entry| entry.place.clone()).filter(|place| *place != owner).collect();
        let mirrors: Vec<Place> =
            mirrors.map_or_else(kept, |mirrors| mirrors.iter().map(|place| snapshot.canonical(place)).collect());
        if mirrors.len() > MAX_MIRRORS || mirrors.contains(&owner) {
            return Err(ApiError::bad_request(format!(
                "mirrors can have at most {MAX_MIRRORS} places, and not the owner"
            )));
        }
        let mut entries = vec![Self::checked(&table, Entry::new(owner, Part::Owner), inquiry).await?];
        for place in mirrors {
            entries.push(match table.entry(&place) {
                Some(known) if !known.is_at_remote() => known.clone(),
                Some(known) if known.part == Part::Former => {
                    Self::checked(&table, Entry::new(place, Part::Former), inquiry).await?
                }
                _ => Self::checked(&table, Entry::new(place, Part::Mirror), inquiry).await?,
            });
        }
        self.rewrite(&table, trail, StatusCode::OK, |table| {
            // A mirror that is left out is merely seen from now on.
            table.places.retain(Entry::is_at_remote);
            table.places.iter_mut().for_each(|entry| *entry = Entry::new(entry.place.clone(), Part::Seen));
            for entry in entries {
                table.put(entry);
            }
        })
        .await
    }

    /// A place that is recorded must show the table. What a mirror has then is accepted as its history.
    async fn checked(table: &Table, mut entry: Entry, inquiry: Inquiry<'_>) -> Result<Entry> {
        let place = &entry.place;
        inquiry.snapshot.remote(&place.remote)?;
        if place.name.is_none() {
            return Err(ApiError::bad_request(format!("{place} needs the table's name")));
        }
        let shown = inquiry.load(place).await?;
        if !identity_of(&shown).is_some_and(|identity| table.is(identity)) {
            return Err(conflict(format!("{place} does not show this table, whose UUID is {}", table.uuid)));
        }
        entry.agreed_at = shown.ok().filter(|_| entry.leads_to_owner()).and_then(|answer| answer.metadata_location());
        Ok(entry)
    }

    /// Takes all places from a table, so that each is seen afresh. No remote is changed.
    pub async fn forget(&self, id: Uuid, snapshot: &Snapshot, authority: &Authority, trail: &mut Trail) -> Result<()> {
        let mut table = self.require(id).await?;
        if let Some(owner) = table.owner().filter(|_| !table.is_in_transit()) {
            self.observe(owner, admins(snapshot, authority)).await?;
            table = self.require(id).await?;
        }
        if let Some(owner) = table.owner().filter(|_| !table.is_in_transit()) {
            return Err(conflict(format!(
                "{owner} still has the table; only a table without an owner can be forgotten"
            )));
        }
        self.rewrite(&table, trail, StatusCode::NO_CONTENT, |table| (table.places, table.moving) = (Vec::new(), None))
            .await
            .map(drop)
    }

    /// Stores an admin's change with its record, if the table is still as it was checked.
    async fn rewrite(
        &self,
        before: &Table,
        trail: &mut Trail,
        status: StatusCode,
        change: impl FnOnce(&mut Table),
    ) -> Result<Table> {
        let mut table = before.clone();
        change(&mut table);
        let mut edit = self.registry.edit().await?;
        if edit.get(before.id).await?.as_ref() != Some(before) || table.moving.is_some() {
            return Err(conflict("The table is being moved, or changed while it was checked; try again"));
        }
        for entry in &table.places {
            let other = edit.at(&entry.place).await?.filter(|other| other.id != table.id);
            if let Some(other) =
                other.filter(|other| other.entry(&entry.place).is_some_and(|entry| entry.part != Part::Seen))
            {
                return Err(conflict(format!(
                    "{} is recorded as the owner or a mirror of the table {}",
                    entry.place, other.id
                )));
            }
        }
        edit.save(&mut table).await?;
        edit.describe_in(&mut trail.record, before, &table);
        trail.record_within(&self.registry.ledger, &mut edit.transaction, status).await?;
        edit.commit().await?;
        Ok(table)
    }
}
