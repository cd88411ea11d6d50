//! The surveys that nobody asks for: one in each period, and a first one of each remote that has `storage`.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;
use uuid::{Builder, Uuid};

use super::jobs::JobState;
use super::write::ADMITTED_WITHIN;
use super::{Backoff, Job, Ownership, Survey, millis, now_millis};
use crate::protocol::{ApiError, Result};
use crate::remote::Remote;
use crate::store::sha256;

/// Leaves a write that has waited the time to be admitted.
const FIRST_SURVEY_WAIT: Duration = ADMITTED_WITHIN.saturating_sub(Duration::from_secs(1));
const SURVEYS_SEARCHED: usize = 100;

enum FirstSurvey {
    Done,
    UnderWay,
    Failed(String),
}

impl Ownership {
    /// Each period has one id, so replicas plan the same survey. The period in which this replica started has none,
    /// which keeps a restart from calling every remote.
    pub(super) async fn plan_survey(&self, interval: Duration) -> sqlx::Result<()> {
        let Some(period) = now_millis().checked_div(millis(interval)).map(|number| number * millis(interval)) else {
            return Ok(());
        };
        let id = Builder::from_unix_timestamp_millis(period.unsigned_abs(), &[0; 10]).into_uuid();
        let is_covered = |last: &Job<Survey>| last.id >= id || last.state == JobState::Running;
        if period < self.started_at || self.jobs::<Survey>(None, 1).await?.iter().any(is_covered) {
            return Ok(());
        }
        self.begin_survey(id, Survey::default()).await
    }

    /// So that the walk is over before a write needs it. It is tried once for each version of a remote's settings.
    pub(super) async fn plan_first_surveys(&self) -> sqlx::Result<()> {
        let snapshot = self.snapshots.current();
        for remote in snapshot.remotes.values().filter(|remote| !remote.settings().storage.is_empty()) {
            if self.first_surveys_planned.get(&remote.name) != Some(remote.version()) {
                self.first_survey(remote).await?;
                self.first_surveys_planned.insert(remote.name.clone(), remote.version());
            }
        }
        Ok(())
    }

    /// Until a survey has walked a remote, the registry cannot tell that a folder is free.
    pub async fn require_surveyed(&self, remote: &Remote, arrived: Instant) -> Result<()> {
        let waiting = || format!("A location can be chosen only once the remote '{}' has been surveyed", remote.name);
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        loop {
            match self.first_survey(remote).await? {
                FirstSurvey::Done => return Ok(()),
                FirstSurvey::Failed(cause) => {
                    let message = format!("{}, which failed: {cause}", waiting());
                    return Err(ApiError::of_status(StatusCode::BAD_GATEWAY, message));
                }
                FirstSurvey::UnderWay if backoff.pause_before(arrived + FIRST_SURVEY_WAIT).await => {}
                FirstSurvey::UnderWay => {
                    return Err(ApiError::unavailable(format!("{}, which is under way", waiting())));
                }
            }
        }
    }

    /// Begins it if need be, at most once a minute for the same settings.
    async fn first_survey(&self, remote: &Remote) -> sqlx::Result<FirstSurvey> {
        let name = &remote.name;
        if !remote.sees_everything() || self.surveyed.get(name).is_some() {
            return Ok(FirstSurvey::Done);
        }
        let jobs = self.jobs::<Survey>(None, SURVEYS_SEARCHED).await?;
        if jobs.iter().any(|job| job.work.has_walked(name)) {
            self.surveyed.insert(name.clone(), ());
            return Ok(FirstSurvey::Done);
        }
        if !jobs.iter().any(|job| job.state == JobState::Running && job.work.covers(name)) {
            let minute = now_millis().unsigned_abs() / 60_000 * 60_000;
            let digest = sha256(format!("{name} {}", remote.version()).as_bytes());
            let id =
                Builder::from_unix_timestamp_millis(minute, &std::array::from_fn(|index| digest[index])).into_uuid();
            if let Some(failed) = jobs.iter().find(|job| job.id == id) {
                let cause = failed.problems.first().or(failed.error.as_ref());
                return Ok(FirstSurvey::Failed(cause.cloned().unwrap_or_default()));
            }
            self.begin_survey(id, Survey::of(name)).await?;
        }
        Ok(FirstSurvey::UnderWay)
    }

    /// Does nothing if there is one with this id.
    async fn begin_survey(&self, id: Uuid, survey: Survey) -> sqlx::Result<()> {
        let mut transaction = self.store.begin().await?;
        Job::new(id, None, survey).insert(&mut transaction).await?;
        transaction.commit().await.inspect(|()| self.start_jobs())
    }
}
