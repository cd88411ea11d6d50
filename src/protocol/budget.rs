//! The memory that large replies may hold while they are on their way to callers.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Smaller replies are bounded by the number of connections, and never wait.
pub(super) const UNIT_BYTES: usize = 1 << 20;

pub struct Budget {
    units: Arc<Semaphore>,
    /// One reply at a time may go over, so that replies which each hold a part cannot all wait for more.
    overdraft: Arc<Semaphore>,
}

/// Is given back when it is dropped.
#[derive(Default)]
pub struct Reservation {
    units: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { units: Semaphore::new(bytes / UNIT_BYTES).into(), overdraft: Semaphore::new(1).into() }
    }

    /// Waits until the reservation covers `bytes`.
    pub(super) async fn cover(&self, reservation: &mut Reservation, bytes: usize) {
        let held = reservation.units.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let missing = u32::try_from((bytes / UNIT_BYTES).saturating_sub(held)).unwrap_or(u32::MAX);
        if missing == 0 || reservation.overdraft.is_some() {
            return;
        }
        tokio::select! {
            biased;
            Ok(more) = self.units.clone().acquire_many_owned(missing) => match &mut reservation.units {
                Some(units) => units.merge(more),
                None => reservation.units = Some(more),
            },
            overdraft = self.overdraft.clone().acquire_owned() => reservation.overdraft = overdraft.ok(),
        }
    }
}
