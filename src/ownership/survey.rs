//! Walking the remotes, at a pace, to find what no request has shown: tables in several places, mirrors that lag or
//! diverged, and locations that overlap.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior};
use utoipa::ToSchema;
use uuid::Uuid;

use super::jobs::Run;
use super::lineage::compare;
use super::observe::{Inquiry, identity_of};
use super::table::Condition;
use super::{Ownership, Scope, Table, Work};
use crate::federation::Place;
use crate::protocol::{ApiError, Namespace, Operation, Result, folder_holds};
use crate::remote::{Authority, Remote};
use crate::snapshot::Snapshot;

const PURPOSE: &str = "survey";
const DEFAULT_PACE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const MAX_PACE: u32 = 10_000;
const TABLES_AT_ONCE: usize = 4;
const PAGE_SIZE: usize = 500;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct SurveyRequest {
    /// By default all.
    remotes: Option<Vec<String>>,
    /// For each remote. By default 20.
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 10_000)]
    calls_per_second: Option<NonZeroU32>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Survey {
    request: SurveyRequest,
    /// Those that listed their namespaces, and were walked to the end.
    remotes_walked: Vec<String>,
    tables_seen: u64,
    /// This and the following count the whole registry, once the walk has ended.
    tables_in_several_places: u64,
    lagging_mirrors: u64,
    diverged_mirrors: u64,
    overlapping_tables: u64,
    tables_in_conflict: u64,
}

impl SurveyRequest {
    fn covers(&self, remote: &str) -> bool {
        self.remotes.as_ref().is_none_or(|names| names.iter().any(|name| name == remote))
    }

    pub fn checked(self, snapshot: &Snapshot) -> Result<Survey> {
        self.remotes.iter().flatten().try_for_each(|name| snapshot.remote(name).map(drop))?;
        if self.calls_per_second.is_some_and(|pace| pace.get() > MAX_PACE) {
            return Err(ApiError::bad_request(format!("calls-per-second must be at most {MAX_PACE}")));
        }
        Ok(Survey { request: self, ..Survey::default() })
    }
}

impl Survey {
    pub(super) fn of(remote: &str) -> Self {
        let request = SurveyRequest { remotes: Some(vec![remote.to_owned()]), calls_per_second: None };
        Self { request, ..Self::default() }
    }

    pub(super) fn covers(&self, remote: &str) -> bool {
        self.request.covers(remote)
    }

    pub(super) fn has_walked(&self, remote: &str) -> bool {
        self.remotes_walked.iter().any(|walked| walked == remote)
    }
}

struct Walk<'a> {
    ownership: &'a Ownership,
    run: &'a Run<Survey>,
    inquiry: Inquiry<'a>,
    remote: &'a Arc<Remote>,
    pace: Mutex<Interval>,
}

impl Work for Survey {
    const KIND: &str = "survey";

    async fn run(ownership: &Ownership, run: &Run<Self>) -> Result<()> {
        let request = run.job().work.request.clone();
        run.job().work = Self { request: request.clone(), ..Self::default() };
        let snapshot = ownership.snapshots.current();
        let inquiry = Inquiry::new(&snapshot, &Authority::GATEWAY, PURPOSE);
        let walk = |remote| {
            let mut pace =
                tokio::time::interval(Duration::from_secs(1) / request.calls_per_second.unwrap_or(DEFAULT_PACE).get());
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Walk { ownership, run, inquiry, remote, pace: pace.into() }
        };
        let walks: Vec<_> = snapshot.remotes.values().filter(|remote| request.covers(&remote.name)).map(walk).collect();
        join_all(walks.iter().map(Walk::whole)).await;
        // Only now are all mirrors known that `mirror-of` makes.
        join_all(walks.iter().map(Walk::mirrors)).await;
        ownership.review_all(run).await
    }
}

impl Walk<'_> {
    async fn paced<T>(&self, about: &Place, work: impl Future<Output = Result<T>>) -> Option<T> {
        self.pace.lock().await.tick().await;
        work.await
            .inspect_err(|error| self.run.note_problem(format!("{}: {error}", about.to_string().trim_end_matches(':'))))
            .ok()
    }

    async fn whole(&self) {
        let root = Place { remote: self.remote.name.clone(), namespace: Namespace::default(), name: None };
        let (mut pending, mut visited) = (vec![root.clone()], HashSet::new());
        while let Some(parent) = pending.pop() {
            let names = |operation| self.paced(&parent, self.remote.names(PURPOSE, operation, &parent.namespace));
            let Some(children) = names(Operation::ListNamespaces).await else {
                if parent == root {
                    return;
                }
                continue;
            };
            let levels = children.into_iter().filter_map(|child| parent.namespace.join(&[child]).ok());
            pending.extend(levels.map(|namespace| Place { namespace, ..root.clone() }));
            if parent != root {
                let tables = names(Operation::ListTables).await.unwrap_or_default();
                let places: Vec<_> =
                    tables.into_iter().map(|name| self.inquiry.snapshot.canonical(&parent.named(Some(name)))).collect();
                self.visit(&places).await;
                visited.extend(places);
            }
        }
        self.run.job().work.remotes_walked.push(root.remote.to_string());
        // What the registry has and the remote did not list is probably gone, which only a load can confirm.
        let (scope, mut after) = (Scope::Remote(root.remote.clone()), Some(String::new()));
        while let Some(token) = after {
            let Some((tables, next)) =
                self.paced(&root, async { Ok(self.ownership.registry.list(&scope, &token, PAGE_SIZE).await?) }).await
            else {
                return;
            };
            let known = tables.iter().flat_map(|table| &table.places).filter(|entry| entry.place.remote == root.remote);
            let unlisted =
                known.filter(|entry| entry.condition != Some(Condition::Absent) && !visited.contains(&entry.place));
            self.visit(&unlisted.map(|entry| entry.place.clone()).collect::<Vec<_>>()).await;
            after = next;
        }
    }

    async fn visit(&self, places: &[Place]) {
        let visit = async |place: &Place| {
            let observed = self.paced(place, Box::pin(self.ownership.observe(place, self.inquiry))).await;
            self.run.job().work.tables_seen += u64::from(observed.is_some_and(|observed| observed.shown.is_ok()));
        };
        let visits: Vec<_> = places.iter().map(visit).collect();
        stream::iter(visits).buffer_unordered(TABLES_AT_ONCE).count().await;
    }

    async fn mirrors(&self) {
        for table in self.ownership.routes.all(|table| table.owner().is_some() && table.moving.is_none()) {
            for entry in table.mirrors().filter(|entry| entry.place.remote == self.remote.name && entry.is_at_remote())
            {
                self.paced(&entry.place, self.ownership.judge_mirror(&table, &entry.place, self.inquiry)).await;
            }
        }
    }
}

impl Ownership {
    /// Compares a mirror with the owner, and stores how it stands.
    pub(super) async fn judge_mirror(&self, table: &Table, place: &Place, inquiry: Inquiry<'_>) -> Result<()> {
        let (Some(owner), Some(entry)) = (table.owner(), table.entry(place)) else { return Ok(()) };
        let (mirror, owner) = (inquiry.load(place).await?, inquiry.load(owner).await?);
        let is_table = |shown| identity_of(shown).is_some_and(|identity| table.is(identity));
        let (true, Ok(mirror), Ok(owner)) = (is_table(&mirror) && is_table(&owner), &mirror, &owner) else {
            return Ok(());
        };
        let mut judged = entry.clone();
        judged.condition = Some(compare(mirror, owner, entry.agreed_at.as_deref()));
        if judged.condition != Some(Condition::Diverged) {
            judged.agreed_at = mirror.metadata_location();
        }
        if judged == *entry {
            return Ok(());
        }
        let mut edit = self.registry.edit().await?;
        let Some(mut now) = edit.get(table.id).await?.filter(|now| now.owner() == table.owner()) else { return Ok(()) };
        if let Some(stored) = now.entry_mut(place).filter(|stored| *stored == entry) {
            *stored = judged;
            edit.save(&mut now).await?;
        }
        Ok(edit.commit().await?)
    }

    /// Finds overlaps, and counts what there is to report.
    async fn review_all(&self, run: &Run<Survey>) -> Result<()> {
        let mut after = Some(String::new());
        while let Some(token) = after {
            let (tables, next) = self.registry.list(&Scope::All, &token, PAGE_SIZE).await?;
            for mut table in tables {
                let outer = self.registry.enclosing(&table.location, "").await?;
                let mut outer: Vec<Uuid> = outer
                    .iter()
                    .filter(|outer| outer.id != table.id && folder_holds(&outer.location, &table.location))
                    .map(|outer| outer.id)
                    .collect();
                outer.sort_unstable();
                if outer != table.lies_within {
                    let mut edit = self.registry.edit().await?;
                    table = Table { lies_within: outer, ..edit.get(table.id).await?.unwrap_or(table) };
                    edit.save(&mut table).await?;
                    edit.commit().await?;
                }
                let count =
                    |condition| table.mirrors().filter(|entry| entry.condition == Some(condition)).count() as u64;
                let found = &mut run.job().work;
                found.tables_in_several_places +=
                    u64::from(table.places.iter().filter(|entry| entry.is_at_remote()).count() > 1);
                found.lagging_mirrors += count(Condition::Lagging);
                found.diverged_mirrors += count(Condition::Diverged);
                found.overlapping_tables += u64::from(!table.lies_within.is_empty());
                found.tables_in_conflict += u64::from(!table.conflicts().is_empty());
            }
            after = next;
        }
        Ok(())
    }
}
