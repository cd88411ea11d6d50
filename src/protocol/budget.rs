//! The memory that large replies may hold while they are on their way to callers.

use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Smaller replies are bounded by the number of connections, and never wait.
pub(super) const UNIT_BYTES: usize = 1 << 20;
const PRINCIPALS_KEPT: usize = 1024;

pub struct Budget {
    units: usize,
    whole: Allowance,
    /// Each has half, so one that reads slowly leaves room for the others.
    shares: Cache<Option<Arc<str>>, Allowance>,
}

#[derive(Clone)]
struct Allowance {
    units: Arc<Semaphore>,
    /// One reply at a time may go over, so that replies which each hold a part cannot all wait for more.
    overdraft: Arc<Semaphore>,
}

/// Of the principal's share, and of the whole. It is given back when it is dropped.
#[derive(Default)]
pub struct Reservation([Held; 2]);

#[derive(Default)]
struct Held {
    units: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let units = bytes / UNIT_BYTES;
        Self { units, whole: Allowance::new(units), shares: Cache::new(PRINCIPALS_KEPT) }
    }

    /// Waits until the reservation covers `bytes`.
    pub(super) async fn cover(&self, principal: Option<&Arc<str>>, reservation: &mut Reservation, bytes: usize) {
        let new = || Ok::<_, std::convert::Infallible>(Allowance::new(self.units / 2));
        let Ok(share) = self.shares.get_or_insert_with(&principal.cloned(), new);
        let [of_share, of_whole] = &mut reservation.0;
        // The reply that all others may be waiting for must itself wait for nothing.
        if of_whole.overdraft.is_none() {
            share.cover(of_share, bytes / UNIT_BYTES).await;
            self.whole.cover(of_whole, bytes / UNIT_BYTES).await;
        }
    }
}

impl Allowance {
    fn new(units: usize) -> Self {
        Self { units: Semaphore::new(units).into(), overdraft: Semaphore::new(1).into() }
    }

    async fn cover(&self, held: &mut Held, units: usize) {
        let missing = units.saturating_sub(held.units.as_ref().map_or(0, OwnedSemaphorePermit::num_permits));
        if missing == 0 || held.overdraft.is_some() {
            return;
        }
        let (units, missing) = (self.units.clone(), missing.try_into().unwrap_or(u32::MAX));
        let overdraft = self.overdraft.clone().acquire_owned();
        match &mut held.units {
            None => tokio::select! {
                biased;
                Ok(first) = units.acquire_many_owned(missing) => held.units = Some(first),
                overdraft = overdraft => held.overdraft = overdraft.ok(),
            },
            // Waiting for each further unit would send a growing reply to the back of the line again and again.
            Some(so_far) => match units.try_acquire_many_owned(missing) {
                Ok(more) => so_far.merge(more),
                Err(_) => held.overdraft = overdraft.await.ok(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_principal_who_keeps_its_replies_holds_up_only_itself_and_growing_replies_never_all_wait() {
        let (budget, names) = (Budget::new(8 * UNIT_BYTES), ["slow", "other"].map(Arc::<str>::from));
        let grow = |name: usize, reservation: &mut Reservation, units| {
            budget.cover(Some(&names[name]), reservation, units * UNIT_BYTES).now_or_never().is_some()
        };
        let [mut first, mut second, mut third, mut others] = Default::default();
        assert!(grow(0, &mut first, 2) && grow(0, &mut second, 2) && grow(0, &mut first, 3));
        assert!(!grow(0, &mut second, 3) && !grow(0, &mut third, 1) && grow(1, &mut others, 50));
        drop(first);
        assert!(grow(0, &mut second, 3));
    }
}
