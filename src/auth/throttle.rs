//! Slows the guessing of client secrets without locking a client out.
//!
//! Failures count for one client at one source address. Past the limit, a long secret is still checked at once, since
//! it cannot be guessed. A short one waits for its turn before it is checked, because a quick answer to a right guess
//! would undo the limit.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use quick_cache::sync::Cache;
use tokio::time::{Instant, sleep};

use crate::protocol::{ApiError, Result};
use crate::store::locked;

const FAILURE_INTERVAL: Duration = Duration::from_millis(100);
const BURST: Duration = FAILURE_INTERVAL.saturating_mul(10);
const MAX_WAIT: Duration = Duration::from_secs(5);
const LONG_SECRET_BYTES: usize = 32;
const SOURCES_KEPT: usize = 50_000;

/// For each source and client, the time until which its failures are still being paid off.
pub struct Throttle(Cache<(IpAddr, String), Arc<Mutex<Instant>>>);

impl Default for Throttle {
    fn default() -> Self {
        Self(Cache::new(SOURCES_KEPT))
    }
}

impl Throttle {
    /// Runs `check`, which gives `None` for a wrong secret. `client` is empty if there is none of the name given.
    pub async fn attempt<T>(
        &self,
        source: IpAddr,
        client: &str,
        secret: &str,
        check: impl FnOnce() -> Option<T>,
    ) -> Result<Option<T>> {
        let key = (network_of(source), client.to_owned());
        let Ok(debt) =
            self.0.get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(Arc::new(Mutex::new(Instant::now()))));
        let debt = || locked(&debt);
        let (wait, takes_turn) = {
            let mut paid_at = debt();
            let wait = paid_at.saturating_duration_since(Instant::now()).saturating_sub(BURST);
            let takes_turn = wait.is_zero() || secret.len() < LONG_SECRET_BYTES;
            if takes_turn && wait > MAX_WAIT {
                return Err(too_many());
            }
            if takes_turn {
                *paid_at = (*paid_at).max(Instant::now()) + FAILURE_INTERVAL;
            }
            (wait, takes_turn)
        };
        if takes_turn && !wait.is_zero() {
            sleep(wait).await;
        }
        match check() {
            Some(success) => {
                if takes_turn {
                    *debt() -= FAILURE_INTERVAL;
                }
                Ok(Some(success))
            }
            None if wait.is_zero() => Ok(None),
            None => Err(too_many()),
        }
    }
}

/// One host can have a whole /64.
fn network_of(source: IpAddr) -> IpAddr {
    match source.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address @ IpAddr::V4(_) => address,
    }
}

fn too_many() -> ApiError {
    let message = "Too many logins with a wrong id or secret came from this address";
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, "invalid_client", message).retry_after(1)
}
