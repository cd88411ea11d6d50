//! What all requests share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::HeaderMap;
use http::request::Parts;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::listings::ListingCache;
use super::origin::{TrustedProxies, engine_of};
use super::vending::VendingCaches;
use crate::audit::{Log, Trail};
use crate::auth::{Access, Authenticator, Rates, Standing, Throttle};
use crate::federation::{Catalog, Place};
use crate::outbound::{Outbound, PublishedKey};
use crate::ownership::Ownership;
use crate::protocol::{ApiError, Name, Result};
use crate::remote;
use crate::remote::Remote;
use crate::settings::{SettingsStore, Span};
use crate::snapshot::{Snapshot, Snapshots};
use crate::store::Store;
use crate::telemetry::Traces;
use crate::vending::Minters;

/// What every request passes before anything is looked up.
pub struct Door {
    pub authenticator: Authenticator,
    pub proxies: TrustedProxies,
    pub rates: Rates,
    pub traces: Traces,
    pub database_grace: Duration,
}

pub struct Gateway {
    pub door: Door,
    pub log: Log,
    pub ownership: Arc<Ownership>,
    /// Writes in flight. A shutdown waits for them.
    pub writes: TaskTracker,
    pub(super) listings: ListingCache,
    pub(super) throttle: Throttle,
    pub minters: Arc<Minters>,
    /// Cancelled when a shutdown is near, so that callers go elsewhere.
    pub draining: CancellationToken,
    /// Cancelled at shutdown, which ends replies that would go on for ever.
    pub stopping: CancellationToken,
    pub(super) vending: VendingCaches,
    snapshots: Arc<Snapshots>,
}

impl Gateway {
    pub fn new(snapshots: Arc<Snapshots>, ownership: Arc<Ownership>, log: Log, door: Door) -> Self {
        let (writes, listings, throttle, minters, vending, draining, stopping) = Default::default();
        Self { door, log, ownership, writes, listings, throttle, minters, draining, stopping, vending, snapshots }
    }

    /// Starts the record of a request that the router has passed on.
    pub async fn begin(&self, request: &Parts) -> Result<Trail> {
        self.begin_from(request.extensions.get().copied(), &request.headers).await
    }

    /// Answers a request that is of neither API, and records it.
    pub async fn recorded(
        &self,
        request: &Parts,
        operation: Option<&'static str>,
        work: impl AsyncFnOnce(&mut Trail) -> Result<Response>,
    ) -> Response {
        match self.begin(request).await {
            Ok(mut trail) => {
                trail.record.operation = operation.map(Into::into);
                trail.record.set_path(request.uri.path());
                let result = work(&mut trail).await;
                trail.conclude(result)
            }
            Err(error) => Trail::unrecorded(error),
        }
    }

    pub(super) async fn begin_from(&self, peer: Option<IpAddr>, headers: &HeaderMap) -> Result<Trail> {
        let mut trail = self.log.begin().await?;
        (trail.record.source, trail.record.engine) =
            (peer.map(|peer| self.door.proxies.source_of(peer, headers)), engine_of(headers));
        if let Some(trace) = self.door.traces.begin(headers) {
            trail.calls.set_trace(trace);
        }
        Ok(trail)
    }

    /// Without its database a replica cannot know of a grant that was revoked, or a table that has moved.
    pub fn require_database(&self, now: Instant) -> Result<()> {
        if self.settings().unconfirmed_for(now) > self.door.database_grace {
            let grace = Span(self.door.database_grace);
            return Err(ApiError::unavailable(format!("This replica has not reached its database for over {grace}")));
        }
        Ok(())
    }

    pub fn shared(&self) -> &remote::Shared {
        &self.snapshots.shared
    }

    pub fn settings(&self) -> &SettingsStore {
        &self.snapshots.settings
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.current()
    }

    pub fn store(&self) -> &Store {
        &self.snapshots.shared.store
    }

    pub fn outbound(&self) -> &Outbound {
        &self.snapshots.shared.outbound
    }

    /// The remote that serves what names `place`.
    pub fn serving_remote<'a>(&self, snapshot: &'a Snapshot, place: &Place) -> Option<&'a Arc<Remote>> {
        let place = snapshot.canonical(place);
        let table = self.ownership.routes.at(&place);
        snapshot.remotes.get(&table.as_ref().and_then(|table| table.serving(&place)).unwrap_or(&place).remote)
    }

    /// A caller's standing on a name that leads to `place`, with the denies on every other name of the same table.
    pub fn standing<'a>(
        &self,
        snapshot: &Snapshot,
        access: &Access<'a>,
        catalog: &Catalog,
        namespace: &[Name],
        name: Option<&Name>,
        place: Option<&Place>,
    ) -> Standing<'a> {
        let routes = &self.ownership.routes;
        let canonical =
            place.filter(|_| access.is_restricted() && !routes.is_empty()).map(|place| snapshot.canonical(place));
        let known = canonical.and_then(|place| Some((routes.at(&place)?, place)));
        let joined = known.iter().flat_map(|(table, place)| table.places_joined_with(place));
        access.standing(catalog, namespace, name, place.into_iter().chain(joined))
    }

    pub async fn published_keys(&self) -> Result<Vec<PublishedKey>> {
        let keys = self.outbound().keyring.published().await;
        keys.map_err(|_| ApiError::unavailable("The gateway cannot read its signing keys; its log has the cause"))
    }

    /// Runs a write to its end even if the caller hangs up, so that its record tells what became of it.
    pub async fn finish_regardless(&self, work: impl Future<Output = Response> + Send + 'static) -> Response {
        self.writes.spawn(work).await.unwrap_or_else(|cause| {
            tracing::error!(%cause, "a write panicked");
            Trail::unrecorded(ApiError::state_unknown(
                "The gateway failed; the change may or may not have been applied",
            ))
        })
    }

    /// Refuses a request for a route that does not exist, with the caller on record if it is known.
    pub async fn refuse(&self, mut trail: Trail, headers: &HeaderMap, error: ApiError) -> Response {
        if let Ok(caller) = self.door.authenticator.authenticate(headers, &self.settings().current()).await {
            trail.record.set_caller(&caller);
        }
        trail.conclude(Err(error))
    }
}
