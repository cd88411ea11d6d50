//! Moving one table. Each step is stored before it is taken, so whoever runs the job next can finish or undo it.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::plan::TablePlan;
use super::transfer::{TRANSFER_WITHIN, is_passing};
use super::{Mover, PURPOSE, refusal};
use crate::federation::Place;
use crate::ownership::observe::Inquiry;
use crate::ownership::routes::TRUSTED_FOR;
use crate::ownership::table::{Condition, Entry, Moving, Part, Step};
use crate::ownership::{Backoff, CHANGE_OPERATION, Table, attempts, millis};
use crate::protocol::{ApiError, Result};
use crate::remote::Authority;

/// By then every replica knows that the table is moving, or reads the registry before it answers.
const ANNOUNCED_FOR: Duration = TRUSTED_FOR.saturating_add(Duration::from_millis(100));
/// How long each try holds writers while it waits for the writes in flight. Between tries they are let through.
const DRAIN_WAITS: [Duration; 5] = [seconds(1), seconds(1), seconds(1), seconds(2), seconds(8)];
const BETWEEN_DRAINS: Duration = Duration::from_millis(500);
/// A write this old has probably lost its answer, and is looked for.
const OVERDUE: Duration = Duration::from_millis(200);

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A table that this job is moving, as it is stored.
pub(super) struct Transit {
    pub(super) table: Table,
    pub(super) source: Place,
    pub(super) moving: Moving,
}

impl Mover<'_> {
    /// Finishes or undoes what an earlier runner left.
    pub(super) async fn resume(&self) -> Result<()> {
        while self.ownership.routes.follow().await.is_err() {
            sleep(BETWEEN_DRAINS).await;
        }
        let left =
            self.ownership.routes.all(|table| table.moving.as_ref().is_some_and(|moving| moving.job == self.run.id));
        let results = join_all(left.iter().map(|table| self.drive(table.id, table.holds_writes()))).await;
        let is_one_table = self.order.from.name.is_some();
        results.into_iter().filter(|_| is_one_table).collect()
    }

    pub(super) async fn move_table(&self, from: &Place, to: &Place) -> Result<()> {
        let announced = {
            let _slot = self.slots.acquire().await;
            self.announce(from, to).await?
        };
        match announced {
            Some(id) => self.drive(id, false).await,
            None => Ok(()),
        }
    }

    /// `None` if there is nothing to move.
    async fn announce(&self, from: &Place, to: &Place) -> Result<Option<Uuid>> {
        let snapshot = self.ownership.snapshots.current();
        let inquiry = Inquiry::new(&snapshot, &Authority::GATEWAY, PURPOSE);
        let (deadline, mut backoff) = (Instant::now() + TRANSFER_WITHIN, Backoff::up_to(BETWEEN_DRAINS));
        let plan = loop {
            match self.ownership.plan_table(from, to, &self.order, inquiry).await {
                Err(error) if is_passing(&error) && backoff.pause_before(deadline).await => {}
                plan => break plan?,
            }
        };
        let TablePlan::Move { table: planned, source, ends, replaces } = plan else {
            return self.lead_to_owner(from, to).await.map(|()| None);
        };
        self.note(ends.notes);
        if self.order.from.name.is_some() {
            super::namespace::create_if_missing(&source.named(None), &to.named(None), inquiry).await?;
        }
        self.change(planned.id, |table| {
            if table.moving.is_some()
                || table.owner() != planned.owner() && table.owner() != Some(&source)
                || table.entry(&source).is_none()
            {
                return Err(refusal("The table changed while the move was planned"));
            }
            table.put(Entry::new(source, Part::Owner));
            let (job, to) = (self.run.id, to.clone());
            table.moving = Some(Moving {
                job,
                to,
                step: Step::Announced,
                unregisters: ends.unregisters,
                replaces,
                last: None,
                was_in_place: false,
            });
            Ok(())
        })
        .await
        .map(|table| Some(table.id))
    }

    /// Makes `to` one more name of a table that lives elsewhere, with the rights that `from` has.
    async fn lead_to_owner(&self, from: &Place, to: &Place) -> Result<()> {
        let Some(table) =
            self.ownership.registry.at(from).await?.filter(|table| table.owner() != Some(to) && !table.is_mirror(to))
        else {
            return Ok(());
        };
        let changed = self.change(table.id, |table| {
            let part = table.entry(from).map_or(Part::Mirror, |entry| entry.part);
            table.put(if table.entry(to).is_some() {
                Entry::new(to.clone(), part)
            } else {
                Entry::without_remote_entry(to.clone(), part)
            });
            Ok(())
        });
        changed.await.map(drop)
    }

    /// Stores a change together with the job's lease, so that a runner who has lost that changes nothing.
    pub(super) async fn change(&self, id: Uuid, change: impl FnOnce(&mut Table) -> Result<()>) -> Result<Table> {
        let mut edit = self.ownership.registry.edit().await?;
        let before = edit.get(id).await?.ok_or_else(|| refusal("The registry has lost the table"))?;
        let mut table = before.clone();
        change(&mut table)?;
        edit.save(&mut table).await?;
        let is_switch = before.owner().is_some() && table.owner() != before.owner();
        edit.cause = (self.run.job().requested_by.clone(), if is_switch { "moveTable" } else { CHANGE_OPERATION });
        if !self.run.keep(&mut edit.transaction).await? {
            return Err(ApiError::unavailable("Another replica has taken over the move"));
        }
        edit.commit().await?;
        Ok(table)
    }

    /// `None` once the table is not moving by this job.
    pub(super) async fn transit(&self, id: Uuid) -> Result<Option<Transit>> {
        let table = self.ownership.require(id).await?;
        let parts = table.owner().cloned().zip(table.moving.clone().filter(|moving| moving.job == self.run.id));
        Ok(parts.map(|(source, moving)| Transit { table, source, moving }))
    }

    pub(super) async fn step(&self, transit: &mut Transit, step: Step) -> Result<()> {
        let moving = Moving { step, ..transit.moving.clone() };
        transit.table = self
            .change(transit.table.id, |table| {
                table
                    .moving
                    .as_ref()
                    .filter(|stored| stored.job == moving.job)
                    .ok_or_else(|| refusal("The move was called off"))?;
                table.moving = Some(moving.clone());
                Ok(())
            })
            .await?;
        transit.moving = moving;
        transit.source = transit.table.owner().ok_or_else(|| refusal("The table was dropped"))?.clone();
        Ok(())
    }

    async fn drive(&self, id: Uuid, is_held: bool) -> Result<()> {
        let _slot = if is_held {
            None
        } else {
            sleep(ANNOUNCED_FOR).await;
            self.slots.acquire().await.ok()
        };
        let snapshot = self.ownership.snapshots.current();
        let inquiry = Inquiry::new(&snapshot, &Authority::GATEWAY, PURPOSE);
        let mut held_at = is_held.then(Instant::now);
        let result = self.advance(id, &mut held_at, inquiry).await;
        let abandoned = match &result {
            Ok(_) => None,
            Err(error) => self.restore_regardless(id, error).await,
        };
        self.note_hold(held_at);
        if let Some(transit) = abandoned {
            // If this fails, the entry at the target is merely seen, and takes no commit.
            let _ = timeout(TRANSFER_WITHIN, self.clean_target(&transit, inquiry)).await;
        }
        let transit = result?;
        if let Err(error) = self.drop_source(&transit, inquiry).await {
            self.run.note_problem(format!("{} has moved, but its old entry is still there: {error}", transit.source));
        }
        Ok(())
    }

    async fn advance(&self, id: Uuid, held_at: &mut Option<Instant>, inquiry: Inquiry<'_>) -> Result<Transit> {
        let mut transit = self.transit(id).await?.ok_or_else(|| refusal("The table was dropped"))?;
        match transit.moving.step {
            Step::Restoring => return Err(refusal("The move was being undone when the gateway stopped")),
            Step::Announced | Step::Held => self.hold(&mut transit, held_at).await?,
            _ => {}
        }
        self.transfer(&mut transit, inquiry).await?;
        self.switch(&transit).await?;
        Ok(transit)
    }

    fn note_hold(&self, since: Option<Instant>) {
        let longest = &mut self.run.job().work.longest_hold_ms;
        *longest = (*longest).max(since.map_or(0, |since| millis(since.elapsed()).unsigned_abs()));
    }

    /// Holds new writes and waits until none is in flight or unknown.
    async fn hold(&self, transit: &mut Transit, held_at: &mut Option<Instant>) -> Result<()> {
        for wait in DRAIN_WAITS {
            held_at.get_or_insert_with(Instant::now);
            self.step(transit, Step::Held).await?;
            if let Ok(drained) = timeout(wait, self.drain(&transit.table)).await {
                // A rename or drop may have been among them.
                *transit = self.transit(transit.table.id).await?.ok_or_else(|| refusal("The table was dropped"))?;
                return drained;
            }
            // An unknown commit is often cleared up by the next one, which moves the table past it.
            self.step(transit, Step::Announced).await?;
            self.note_hold(held_at.take());
            sleep(BETWEEN_DRAINS).await;
        }
        let open = attempts::open_on(self.ownership.store.reader(), &transit.table).await?;
        let request = open.first().map(|attempt| format!(" (request {})", attempt.id)).unwrap_or_default();
        Err(refusal(format!(
            "A write to the table is still in flight or unknown{request}; try again once it is settled"
        )))
    }

    async fn drain(&self, table: &Table) -> Result<()> {
        let mut backoff = Backoff::up_to(OVERDUE);
        loop {
            let open = attempts::open_on(self.ownership.store.reader(), table).await?;
            if open.is_empty() {
                return Ok(());
            }
            join_all(
                open.into_iter()
                    .filter(|attempt| attempt.age() > OVERDUE)
                    .map(|attempt| self.ownership.settle_late(attempt)),
            )
            .await;
            backoff.pause().await;
        }
    }

    async fn switch(&self, Transit { table, source, moving }: &Transit) -> Result<()> {
        let former = match &moving.last {
            Some(last) if !moving.unregisters => Entry {
                condition: Some(Condition::Current),
                agreed_at: Some(last.metadata_location.clone()),
                ..Entry::new(source.clone(), Part::Former)
            },
            _ => Entry::without_remote_entry(source.clone(), Part::Former),
        };
        // Mounts are about to lead to the target's namespace, where a name from before a rename would show as a table.
        let is_outdated = |entry: &Entry| {
            self.order.from.name.is_none()
                && entry.part == Part::Former
                && !entry.is_at_remote()
                && self.order.to.holds(&entry.place)
        };
        self.change(table.id, |table| {
            table.moving.take().filter(|stored| stored == moving).ok_or_else(|| refusal("The move was called off"))?;
            table.places.retain(|entry| !is_outdated(entry));
            table.put(former);
            table.put(Entry::new(moving.to.clone(), Part::Owner));
            self.run.job().work.moved += 1;
            Ok(())
        })
        .await
        .map(drop)
    }
}
