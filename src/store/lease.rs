//! One runner for a background task among all replicas.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Store, now_millis};

const LEASE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Store {
    /// Runs `work` whenever this replica has the lease, and drops it as soon as another may have. Ends after `stop`.
    pub async fn lead<F: Future<Output = ()>>(&self, name: &str, stop: &CancellationToken, work: impl Fn() -> F) {
        let holder = Uuid::new_v4().to_string();
        let lead = async {
            loop {
                let began = Instant::now();
                let take =
                    async { Ok::<_, sqlx::Error>(self.is_free(name).await? && self.hold(name, &holder, LEASE).await?) };
                if matches!(timeout_at(began + RENEWAL, take).await, Ok(Ok(true))) {
                    tokio::select! {
                        () = work() => {}
                        () = self.keep(name, &holder, began + LEASE) => {}
                    }
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        stop.run_until_cancelled(lead).await;
        // So that the next runner need not wait.
        let _ = tokio::time::timeout(POLL_INTERVAL, self.hold(name, &holder, Duration::ZERO)).await;
    }

    /// A read, so that waiting replicas do not write.
    async fn is_free(&self, name: &str) -> sqlx::Result<bool> {
        let held = sqlx::query("SELECT name FROM leases WHERE name = $1 AND until > $2").bind(name).bind(now_millis());
        Ok(held.fetch_optional(self.reader()).await?.is_none())
    }

    async fn hold(&self, name: &str, holder: &str, span: Duration) -> sqlx::Result<bool> {
        let hold = sqlx::query(
            "INSERT INTO leases (name, holder, until) VALUES ($1, $2, $3) ON CONFLICT (name)
             DO UPDATE SET holder = $2, until = $3 WHERE leases.holder = $2 OR leases.until <= $4",
        );
        let hold = hold.bind(name).bind(holder).bind(now_millis() + super::millis(span)).bind(now_millis());
        Ok(hold.execute(&self.writer).await?.rows_affected() == 1)
    }

    async fn keep(&self, name: &str, holder: &str, mut expires: Instant) {
        let mut pause = RENEWAL;
        loop {
            let began = Instant::now() + pause;
            let renewal = async {
                sleep(pause).await;
                self.hold(name, holder, LEASE).await
            };
            (expires, pause) = match timeout_at(expires, renewal).await {
                Ok(Ok(true)) => (began + LEASE, RENEWAL),
                Ok(Err(_)) => (expires, POLL_INTERVAL),
                Ok(Ok(false)) | Err(_) => return,
            };
        }
    }
}
