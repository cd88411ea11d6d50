//! A remote's slots and rate, shared fairly, so that a slow remote costs only its own callers and a greedy caller only
//! itself.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use crate::outbound::{Fault, FaultKind};
use crate::settings::Limits;
use crate::store::InUse;

/// For each principal.
const MAX_QUEUED_CALLS: usize = 1024;

pub(super) struct Gate {
    concurrency: usize,
    slots: Arc<Semaphore>,
    rate: Option<DefaultDirectRateLimiter>,
    /// Only the first of each principal's calls stands in the common line, so principals take turns.
    turnstiles: InUse<Option<Arc<str>>, Mutex<()>>,
    line: Mutex<()>,
    queued: AtomicUsize,
}

struct Queued<'a>(&'a AtomicUsize);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    pub(super) fn new(limits: &Limits) -> Self {
        let (concurrency, (turnstiles, line, queued)) = (limits.concurrency.get() as usize, Default::default());
        let rate = limits.requests_per_second.map(|rate| RateLimiter::direct(Quota::per_second(rate)));
        Self { concurrency, slots: Semaphore::new(concurrency).into(), rate, turnstiles, line, queued }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.concurrency - self.slots.available_permits()
    }

    pub(super) fn queued(&self) -> usize {
        self.queued.load(Relaxed)
    }

    /// The caller's deadline bounds the wait. The gateway's own work has no principal, and counts as one.
    pub(super) async fn enter(&self, principal: Option<&Arc<str>>) -> Result<OwnedSemaphorePermit, Fault> {
        if self.queued() == 0
            && let Ok(slot) = self.slots.clone().try_acquire_owned()
            && self.rate.as_ref().is_none_or(|rate| rate.check().is_ok())
        {
            return Ok(slot);
        }
        Box::pin(self.wait_in_line(principal.cloned())).await
    }

    async fn wait_in_line(&self, principal: Option<Arc<str>>) -> Result<OwnedSemaphorePermit, Fault> {
        let busy = || {
            Fault::new(
                FaultKind::Unavailable,
                format!("is busy, and this caller's queue is at the limit of {MAX_QUEUED_CALLS} calls"),
            )
        };
        let turnstile = self.turnstiles.get(principal);
        if turnstile.users() > MAX_QUEUED_CALLS {
            return Err(busy());
        }
        self.queued.fetch_add(1, Relaxed);
        let _queued = Queued(&self.queued);
        let (_turn, _first) = (turnstile.lock().await, self.line.lock().await);
        let slot = self.slots.clone().acquire_owned().await.map_err(|_| busy())?;
        if let Some(rate) = &self.rate {
            while let Err(not_yet) = rate.check() {
                tokio::time::sleep(not_yet.wait_time_from(rate.clock().now())).await;
            }
        }
        Ok(slot)
    }
}
