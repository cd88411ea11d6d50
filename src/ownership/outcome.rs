//! Storing what became of a write, together with what that means for the registry.

use std::time::Duration;

use tokio::time::timeout;

use super::Ownership;
use super::attempts::{Attempt, Outcome, Purpose};
use super::registry::Edit;
use super::table::{Entry, Part};
use crate::audit;
use crate::federation::Place;
use crate::protocol::Identity;
use crate::settings::Settings;
use crate::store::Tx;

/// A database that has gone silent must not keep a known outcome from the caller.
const STORED_WITHIN: Duration = Duration::from_secs(4);

impl Ownership {
    /// A failure is logged here and changes no answer: the attempt stays open, and is settled later.
    ///
    /// `identity` is from the write's reply.
    pub(super) async fn store_outcome(&self, attempt: &mut Attempt, identity: Option<&Identity>) -> sqlx::Result<()> {
        let stored = timeout(STORED_WITHIN, self.try_store_outcome(attempt, identity))
            .await
            .unwrap_or(Err(sqlx::Error::PoolTimedOut));
        stored.inspect_err(
            |cause| tracing::error!(%cause, request_id = %attempt.id, "cannot store the outcome of a write"),
        )
    }

    async fn try_store_outcome(&self, attempt: &mut Attempt, identity: Option<&Identity>) -> sqlx::Result<()> {
        if !matches!(attempt.outcome, Outcome::Landed(_)) || !attempt.intent.purpose.changes_registry(identity) {
            let mut transaction = self.store.begin().await?;
            if attempt.update(&mut transaction).await? {
                record_outcome(&self.registry.ledger, attempt, &mut transaction).await?;
            }
            return transaction.commit().await;
        }
        let mut edit = self.registry.edit().await?;
        if attempt.update(&mut edit.transaction).await? {
            self.follow_write(&mut edit, &attempt.intent.purpose, identity).await?;
            let snapshot = self.snapshots.current();
            // A new table has its id only now.
            let unknown = attempt.intent.record.tables_mut().filter(|(_, id, _)| id.is_none());
            let unknown: Vec<_> =
                unknown.filter_map(|(place, id, _)| Some((snapshot.canonical(place.as_ref()?), id))).collect();
            for (place, id) in unknown {
                *id = edit.at(&place).await?.map(|table| table.id);
            }
            record_outcome(&self.registry.ledger, attempt, &mut edit.transaction).await?;
            edit.caused_by(&attempt.intent.record);
        }
        edit.commit().await
    }

    async fn follow_write(
        &self,
        edit: &mut Edit<'_>,
        purpose: &Purpose,
        identity: Option<&Identity>,
    ) -> sqlx::Result<()> {
        let settings = self.snapshots.settings.current();
        match (purpose, identity) {
            (Purpose::Commit(changes), _) => {
                for change in changes {
                    if let Some(identity) = change.new_identity(identity) {
                        self.appeared(edit, &change.place, &identity, change.table.is_none(), &settings).await?;
                    }
                }
                Ok(())
            }
            (Purpose::Create(place), Some(identity)) => self.appeared(edit, place, identity, true, &settings).await,
            (Purpose::Register { place, .. }, Some(identity)) => {
                self.appeared(edit, place, identity, false, &settings).await
            }
            (Purpose::Remove { table: known } | Purpose::Rename { table: known, .. }, _) => {
                self.sightings.forget(&known.place);
                let Some(mut table) = edit.get(known.id).await? else { return Ok(()) };
                match purpose {
                    Purpose::Rename { entry, .. } => {
                        // A first commit may have claimed the old name while the rename was under way.
                        let part = table.entry(&known.place).map_or(Part::Seen, |old| old.part);
                        table.remove(&known.place);
                        table.put(Entry { part, ..entry.clone() });
                    }
                    _ => table.dropped_at(&known.place),
                }
                edit.save(&mut table).await
            }
            _ => Ok(()),
        }
    }

    /// A table is owned where the gateway created it, unless it took the UUID and location of one that is known.
    async fn appeared(
        &self,
        edit: &mut Edit<'_>,
        place: &Place,
        identity: &Identity,
        is_created: bool,
        settings: &Settings,
    ) -> sqlx::Result<()> {
        self.sightings.forget(place);
        match edit.observe(place, Some(identity), settings).await? {
            Some(mut table) if is_created && table.places.len() == 1 => {
                table.put(Entry::new(place.clone(), Part::Owner));
                edit.save(&mut table).await
            }
            _ => Ok(()),
        }
    }
}

/// The request's own conclusion says the same, and then this is left out of the log. But that is only queued, and
/// the gateway may die first.
async fn record_outcome(ledger: &audit::Ledger, attempt: &Attempt, transaction: &mut Tx) -> sqlx::Result<()> {
    let outcome = match attempt.outcome {
        Outcome::Landed(_) => audit::Outcome::Ok,
        Outcome::Refused(_) => audit::Outcome::Failed,
        Outcome::Sent | Outcome::Unknown | Outcome::Conflicted(_) | Outcome::Void => return Ok(()),
    };
    ledger.store_within(transaction, attempt.intent.record.clone().settled(outcome)).await
}
