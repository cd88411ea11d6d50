//! What loads teach the registry. A load that shows what is known costs one hash, and none waits for a disk.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::observe::Inquiry;
use super::table::Part;
use super::{Ownership, Table};
use crate::federation::Place;
use crate::protocol::Identity;
use crate::remote::Remote;
use crate::store::locked;

const CONFIRMED_KEPT: usize = 1_000_000;
const CONFIRMED_FOR: Duration = Duration::from_mins(10);
/// A sighting beyond this is dropped, and made again by the next load.
const MAX_PENDING: usize = 10_000;
const STORED_AT_ONCE: usize = 100;
/// How long the first load of a table waits to read the registry.
const LOOKUP_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Sightings {
    hasher: RandomState,
    /// By a hash of the place and what it showed: the table's id, whether the place takes its commits, and when the
    /// registry said so.
    confirmed: Cache<u64, (Uuid, bool, Instant)>,
    /// Places that the registry does not have yet.
    pending: Mutex<HashMap<Place, Arc<Identity>>>,
    storing: tokio::sync::Mutex<()>,
}

/// What a load is told of the table that it found.
#[derive(Default)]
pub(super) struct Sighted {
    pub(super) id: Option<Uuid>,
    /// The place that takes its commits, if that is clear.
    pub(super) owner: Option<Place>,
}

impl Default for Sightings {
    fn default() -> Self {
        let (hasher, pending, storing) = Default::default();
        Self { hasher, confirmed: Cache::new(CONFIRMED_KEPT), pending, storing }
    }
}

impl Sightings {
    fn pending(&self) -> MutexGuard<'_, HashMap<Place, Arc<Identity>>> {
        locked(&self.pending)
    }

    fn queue(&self, place: &Place, identity: &Arc<Identity>) {
        let mut pending = self.pending();
        if pending.len() < MAX_PENDING {
            pending.insert(place.clone(), identity.clone());
        }
    }

    /// For a place that is being written, of which an older sighting would say the wrong thing.
    pub(super) fn forget(&self, place: &Place) {
        self.pending().remove(place);
    }
}

impl Sighted {
    pub(super) fn of(table: &Table, place: &Place) -> Self {
        let is_alone = !table.is_orphaned() && table.places.iter().all(|entry| entry.place == *place);
        Self { id: Some(table.id), owner: table.owner().or(is_alone.then_some(place)).cloned() }
    }
}

impl Ownership {
    /// For a place that has no route. Never fails, since the load has succeeded.
    pub(super) async fn sight(
        &self,
        place: &Place,
        identity: &Arc<Identity>,
        remote: &Remote,
        inquiry: Inquiry<'_>,
    ) -> Sighted {
        let key = self.sightings.hasher.hash_one((place, identity, remote.version()));
        match self.sightings.confirmed.get(&key) {
            Some((id, owns, at)) if at.elapsed() < CONFIRMED_FOR => {
                Sighted { id: Some(id), owner: owns.then(|| place.clone()) }
            }
            _ => Box::pin(self.first_sight(key, place, identity, remote, inquiry)).await.unwrap_or_default(),
        }
    }

    async fn first_sight(
        &self,
        key: u64,
        place: &Place,
        identity: &Arc<Identity>,
        remote: &Remote,
        inquiry: Inquiry<'_>,
    ) -> Option<Sighted> {
        let may_be_mirror = !remote.settings().mirror_of.is_empty();
        let known = timeout(LOOKUP_WAIT, self.registry.at(place)).await.ok().and_then(Result::ok);
        let table = match known {
            Some(Some(table))
                if table.agrees_with(place, Some(identity), &inquiry.snapshot.settings)
                    && !(may_be_mirror && table.playing(Part::Seen).any(|seen| seen == place)) =>
            {
                table
            }
            None | Some(None) if !may_be_mirror => {
                let twin = timeout(LOOKUP_WAIT, self.registry.matching(identity)).await.ok().and_then(Result::ok);
                if let Some(crowded) = twin.iter().flatten().find(|twin| twin.is_crowded()) {
                    self.sightings.confirmed.insert(key, (crowded.id, false, Instant::now()));
                    return Some(Sighted { id: Some(crowded.id), owner: None });
                }
                self.sightings.queue(place, identity);
                let table = known.and(twin)?.unwrap_or_else(|| Table::new(identity));
                // The denies on the other places hold from this very load on.
                if !table.places.is_empty() {
                    self.store_sightings().await.ok()?;
                }
                return Some(Sighted::of(&table, place));
            }
            _ => self.observe(place, inquiry).await.ok()?.table.filter(|table| table.is(identity))?,
        };
        let sighted = Sighted::of(&table, place);
        self.sightings.confirmed.insert(key, (table.id, sighted.owner.as_ref() == Some(place), Instant::now()));
        Some(sighted)
    }

    /// Stores the places that loads have seen. A sighting only ever adds a place, since it may be out of date.
    pub async fn store_sightings(&self) -> sqlx::Result<()> {
        let _storing = self.sightings.storing.lock().await;
        let places: Vec<Place> = self.sightings.pending().keys().cloned().collect();
        let snapshot = self.snapshots.current();
        for places in places.chunks(STORED_AT_ONCE) {
            let mut edit = self.registry.edit().await?;
            for place in places {
                let Some(identity) = self.sightings.pending().remove(place) else { continue };
                if edit.at(place).await?.is_none() {
                    edit.observe(place, Some(&identity), &snapshot.settings).await?;
                }
            }
            edit.commit().await?;
        }
        Ok(())
    }
}
