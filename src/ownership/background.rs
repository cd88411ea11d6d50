//! The work that no request waits for: following the registry, settling, and running jobs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::attempts::{self, Attempt, Outcome};
use super::observe::Inquiry;
use super::write::SENT_WITHIN;
use super::{Move, Ownership, Survey, Work};
use crate::remote::Authority;
use crate::store::repeat;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CLEANUP_INTERVAL: Duration = Duration::from_mins(1);
/// After this a write that has not shown is taken to be lost, and stops blocking moves.
const SETTLED_WITHIN: Duration = Duration::from_mins(5);
/// The same for one whose owner cannot be asked.
const GIVEN_UP_AFTER: Duration = Duration::from_mins(30);
const LOOKS_AT_ONCE: u16 = 64;
const JOBS_AT_ONCE: usize = 16;

impl Ownership {
    /// Ends soon after `stop`, with the jobs left for another replica. A zero `survey_interval` plans no surveys.
    pub async fn run(self: Arc<Self>, survey_interval: Duration, stop: CancellationToken) {
        let settling = async {
            // The gateway may have died with writes in flight, so the first round waits for none.
            let _ = self.settle_due(SENT_WITHIN).await;
            repeat("settle writes", POLL_INTERVAL, || self.settle_due(Duration::ZERO)).await;
        };
        let planning = async {
            if !survey_interval.is_zero() {
                let pause = survey_interval.clamp(POLL_INTERVAL, CLEANUP_INTERVAL);
                tokio::join!(
                    repeat("plan a survey", pause, || self.plan_survey(survey_interval)),
                    repeat("plan a first survey", POLL_INTERVAL, || self.plan_first_surveys()),
                );
            }
        };
        let routine = async {
            tokio::join!(
                settling,
                planning,
                repeat("follow the registry", FOLLOW_INTERVAL, || self.routes.follow()),
                repeat("store the places that loads have seen", FOLLOW_INTERVAL, || self.store_sightings()),
                repeat("delete old attempts", CLEANUP_INTERVAL, || attempts::delete_old(&self.store)),
            )
        };
        tokio::join!(stop.run_until_cancelled(routine), self.run_jobs(&stop));
        let _ = self.store_sightings().await;
    }

    async fn run_jobs(self: &Arc<Self>, stop: &CancellationToken) {
        let (mut running, mut ids) = (JoinSet::new(), HashSet::new());
        while !stop.is_cancelled() {
            while let Some(ended) = running.try_join_next() {
                ids.retain(|id| ended.as_ref().is_ok_and(|ended| id != ended));
            }
            for (id, kind) in self.idle_jobs().await.unwrap_or_default() {
                if ids.len() < JOBS_AT_ONCE && ids.insert(id.clone()) {
                    running.spawn(self.clone().run_any_job(id, kind, stop.clone()));
                }
            }
            stop.run_until_cancelled(timeout(POLL_INTERVAL, self.new_job.notified())).await;
        }
        while running.join_next().await.is_some() {}
    }

    async fn run_any_job(self: Arc<Self>, id: String, kind: String, stop: CancellationToken) -> String {
        let result = match kind.as_str() {
            Move::KIND => self.run_job::<Move>(&id, &stop).await,
            _ => self.run_job::<Survey>(&id, &stop).await,
        };
        if let Err(cause) = result {
            tracing::error!(%cause, id, "cannot store a {kind}");
        }
        id
    }

    async fn settle_due(&self, ahead: Duration) -> sqlx::Result<()> {
        let due = attempts::due(&self.store, ahead, LOOKS_AT_ONCE).await?;
        if !due.is_empty() {
            attempts::postpone(&self.store, &due, |attempt| (attempt.age() / 4).clamp(POLL_INTERVAL, SENT_WITHIN))
                .await?;
            join_all(due.into_iter().map(|attempt| self.settle_late(attempt))).await;
        }
        Ok(())
    }

    /// One look, as the gateway.
    pub(super) async fn settle_late(&self, mut attempt: Attempt) {
        let snapshot = self.snapshots.current();
        let looked = self.look_and_conclude(&mut attempt, Inquiry::new(&snapshot, &Authority::GATEWAY, "settle")).await;
        let remote = attempt.intent.record.remote.as_ref().and_then(|name| snapshot.remotes.get(name));
        let can_be_asked = remote.is_some_and(|remote| remote.is_called_as_service(&Authority::GATEWAY));
        let limit = if looked.is_err() && can_be_asked { GIVEN_UP_AFTER } else { SETTLED_WITHIN };
        if attempt.is_open && attempt.age() > limit.max(remote.map_or(limit, |remote| remote.timeout())) {
            attempt.set_concluded(Outcome::Unknown);
            let _ = self.store_outcome(&mut attempt, None).await;
        }
    }
}
