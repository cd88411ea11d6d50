//! Reads of a table, served by its owner when they name a mirror.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::CACHE_CONTROL;
use tokio::time::Instant;
use uuid::Uuid;

use super::observe::{Inquiry, identity_of};
use super::sightings::Sighted;
use super::{Backoff, Ownership, Table};
use crate::federation::Place;
use crate::protocol::{ApiError, Call, Identity, Operation, Result, Role, Subject};
use crate::remote::{Answer, Authority, Privilege, Remote};
use crate::snapshot::Snapshot;

/// For a table that is between two catalogs.
const MAX_WAIT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Served {
    pub answer: Answer,
    /// Where the answer came from.
    pub remote: Arc<str>,
    /// The place that served it, if that is not the one that was named.
    pub elsewhere: Option<Place>,
    pub table_id: Option<Uuid>,
    pub owner: Option<Place>,
}

struct Read<'a, F> {
    /// Canonical.
    named: Place,
    inquiry: Inquiry<'a>,
    build: F,
}

impl Ownership {
    /// `build` makes the call for the place that is to serve it. `None` if the table turned out to have another name
    /// with a deny on it, so that the caller has to be authorized anew.
    pub async fn read(
        &self,
        snapshot: &Snapshot,
        named: &Place,
        authority: &Authority,
        build: impl Fn(&Remote, &Place) -> Result<Call>,
    ) -> Result<Option<Served>> {
        let (inquiry, canonical) = (Inquiry::new(snapshot, authority, "identify"), snapshot.canonical(named));
        let read = Read { named: canonical, inquiry, build };
        let served = self.serve(named, &read).await?;
        let role = if authority.privilege == Privilege::Writer { Role::Write } else { Role::Read };
        let is_denied =
            self.routes.at(&read.named).is_some_and(|table| inquiry.newly_denied(&table, &read.named, role).is_some());
        Ok((!is_denied).then_some(served))
    }

    async fn serve(&self, named: &Place, read: &Read<'_, impl Fn(&Remote, &Place) -> Result<Call>>) -> Result<Served> {
        self.routes.refresh_if_stale().await;
        if self.routes.at(&read.named).is_none() {
            let served = self.read_unrouted(named, read).await;
            // A move may have begun meanwhile, or the load may have shown that this is a mirror.
            let is_outdated = |table: Arc<Table>| {
                table.is_mirror(&read.named) || served.as_ref().is_err_and(ApiError::is_missing_table)
            };
            if !self.routes.at(&read.named).is_some_and(is_outdated) {
                return served;
            }
        }
        Box::pin(self.read_routed(read)).await
    }

    async fn read_unrouted(
        &self,
        place: &Place,
        read: &Read<'_, impl Fn(&Remote, &Place) -> Result<Call>>,
    ) -> Result<Served> {
        let remote = read.inquiry.snapshot.remote(&place.remote)?;
        let mut served = send(remote, (read.build)(remote, place)?, read.inquiry.authority).await?;
        if let Some(identity) = &served.answer.identity {
            Sighted { id: served.table_id, owner: served.owner } =
                self.sight(&read.named, identity, remote, read.inquiry).await;
        }
        Ok(served)
    }

    async fn read_routed(&self, read: &Read<'_, impl Fn(&Remote, &Place) -> Result<Call>>) -> Result<Served> {
        let (deadline, mut backoff) = (Instant::now() + MAX_WAIT, Backoff::up_to(LONGEST_PAUSE));
        loop {
            let Some(table) = self.current_route(&read.named).await? else {
                return self.read_unrouted(&read.named, read).await;
            };
            if !table.is_in_transit()
                && let Some(served) = self.read_from(&table, read).await?
            {
                return Ok(served);
            }
            if !backoff.pause_before(deadline).await {
                return Err(ApiError::unavailable("The table is being moved, renamed or dropped"));
            }
        }
    }

    /// Where a moving table is, only the database knows.
    async fn current_route(&self, place: &Place) -> Result<Option<Arc<Table>>> {
        match self.routes.at(place) {
            Some(table) if table.moving.is_some() => Ok(self.registry.at(place).await?.map(Arc::new)),
            known => Ok(known),
        }
    }

    /// `None` if the table turned out to be elsewhere.
    async fn read_from(
        &self,
        table: &Table,
        read: &Read<'_, impl Fn(&Remote, &Place) -> Result<Call>>,
    ) -> Result<Option<Served>> {
        let (named, inquiry) = (&read.named, read.inquiry);
        let Some(place) = table.serving(named) else {
            // The name is free once its own remote has something else there, or nothing.
            return match self.observe(named, inquiry).await?.table {
                Some(now) if now.id == table.id && now.is_orphaned() => {
                    Err(Subject::Table.missing(format!("{named}. {}", table.why_not_owned(named))))
                }
                _ => Ok(None),
            };
        };
        let served = match inquiry.snapshot.remotes.get(&place.remote) {
            Some(remote) => Self::read_checked(table, remote, place, read).await,
            None => Err(Subject::Table.missing(place)),
        };
        match &served {
            Ok(served) if served.answer.identity.as_ref().is_some_and(|identity| !table.is(identity)) => {}
            Err(error) if error.is_missing_table() => {}
            _ => {
                let is_relocated =
                    |identity: &Arc<Identity>| table.owner() == Some(place) && **identity != table.identity();
                if served.as_ref().is_ok_and(|served| served.answer.identity.as_ref().is_some_and(is_relocated)) {
                    let _ = self.observe(place, inquiry).await;
                }
                let Sighted { id, owner } = Sighted::of(table, named);
                return served.map(|served| {
                    Some(Served { table_id: id, owner, elsewhere: (place != named).then(|| place.clone()), ..served })
                });
            }
        }
        match self.observe(place, inquiry).await {
            Ok(observed)
                if observed.table.as_ref().is_some_and(|now| now.id == table.id && now.version == table.version) =>
            {
                // Nothing has changed, so either the caller cannot see the table or only a plan is missing.
                served.and_then(|_| Err(Subject::Table.missing(named)))
            }
            Ok(_) => Ok(self.routes.follow().await.map(|()| None)?),
            Err(_) if place == named && table.moving.is_none() => served.map(Some),
            Err(error) if error.status.is_client_error() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Only a load's reply says which table it is of. So before the owner is asked anything else under a mirror's
    /// name, a load checks that it is still the same table.
    async fn read_checked(
        table: &Table,
        remote: &Remote,
        place: &Place,
        read: &Read<'_, impl Fn(&Remote, &Place) -> Result<Call>>,
    ) -> Result<Served> {
        let call = (read.build)(remote, place)?;
        if *place != read.named && !matches!(call.route.operation, Operation::LoadTable | Operation::ReportMetrics) {
            let shown = read.inquiry.load(place).await?;
            if !identity_of(&shown).is_some_and(|identity| table.is(identity)) {
                return Err(Subject::Table.missing(&read.named));
            }
        }
        let served = send(remote, call, read.inquiry.authority).await?;
        if served.answer.age.is_none() || served.answer.identity.as_ref().is_some_and(|identity| table.is(identity)) {
            return Ok(served);
        }
        // What was kept is of a table that had the name before.
        let mut call = (read.build)(remote, place)?;
        call.headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        Box::pin(send(remote, call, read.inquiry.authority)).await
    }
}

async fn send(remote: &Remote, call: Call, authority: &Authority) -> Result<Served> {
    let answer = remote.call(call, authority).await?;
    Ok(Served { answer, remote: remote.name.clone(), elsewhere: None, table_id: None, owner: None })
}
