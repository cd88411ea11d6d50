//! Moves and surveys as stored jobs. One replica at a time holds a job's lease, and another takes over if it lapses.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Ownership, from_column, millis, now_millis, to_column};
use crate::protocol::{ApiError, Result};
use crate::store::{Tx, locked};

const LEASE: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_millis(500);
const MAX_PROBLEMS_KEPT: usize = 100;

/// A kind of job: what was asked for, and how far it has come.
pub trait Work: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const KIND: &str;

    /// May be stopped at any point and called again.
    fn run(ownership: &Ownership, run: &Run<Self>) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Job<W> {
    #[schema(value_type = String, format = "uuid")]
    pub id: Uuid,
    pub state: JobState,
    /// Null for one that the gateway began itself.
    #[schema(value_type = Option<String>)]
    pub requested_by: Option<Arc<str>>,
    #[schema(value_type = String, format = DateTime)]
    pub requested_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Why it failed.
    pub error: Option<String>,
    /// The first 100 things that went wrong with single tables or remotes.
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub work: W,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    Running,
    Done,
    Failed,
}

/// A job while this replica holds its lease.
pub struct Run<W> {
    pub(super) id: Uuid,
    runner: String,
    job: Mutex<Job<W>>,
}

impl<W: Work> Run<W> {
    /// Changes are stored with the next renewal of the lease.
    pub(super) fn job(&self) -> MutexGuard<'_, Job<W>> {
        locked(&self.job)
    }

    pub(super) fn note_problem(&self, problem: String) {
        let problems = &mut self.job().problems;
        if problems.len() < MAX_PROBLEMS_KEPT && !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    pub(super) fn fail(&self, error: &ApiError) {
        let mut job = self.job();
        (job.state, job.error) = (JobState::Failed, Some(error.message.clone()));
    }

    /// Stores the job and renews its lease. False if another runner has it, and so the transaction must not commit.
    pub(super) async fn keep(&self, transaction: &mut Tx) -> sqlx::Result<bool> {
        self.store(transaction, now_millis() + millis(LEASE)).await
    }

    /// A `lease_until` of 0 finishes the job.
    async fn store(&self, transaction: &mut Tx, lease_until: i64) -> sqlx::Result<bool> {
        let document = to_column(&*self.job());
        let update =
            sqlx::query("UPDATE jobs SET lease_until = NULLIF($1, 0), document = $2 WHERE id = $3 AND runner = $4");
        let update = update.bind(lease_until).bind(document).bind(self.id.to_string()).bind(&self.runner);
        Ok(update.execute(&mut **transaction).await?.rows_affected() == 1)
    }
}

impl<W: Work> Job<W> {
    pub fn new(id: Uuid, requested_by: Option<Arc<str>>, work: W) -> Self {
        Self {
            id,
            state: JobState::Running,
            requested_by,
            requested_at: Timestamp::now(),
            finished_at: None,
            error: None,
            problems: Vec::new(),
            work,
        }
    }

    /// Call [`Ownership::start_jobs`] once the transaction has committed.
    pub async fn insert(&self, transaction: &mut Tx) -> sqlx::Result<()> {
        let insert = sqlx::query(
            "INSERT INTO jobs (id, kind, runner, lease_until, document) VALUES ($1, $2, '', 1, $3) ON CONFLICT DO NOTHING",
        );
        insert.bind(self.id.to_string()).bind(W::KIND).bind(to_column(self)).execute(&mut **transaction).await.map(drop)
    }
}

impl Ownership {
    pub fn start_jobs(&self) {
        self.new_job.notify_one();
    }

    pub async fn job<W: Work>(&self, id: Uuid) -> Result<Job<W>> {
        let query = sqlx::query_scalar("SELECT document FROM jobs WHERE id = $1 AND kind = $2")
            .bind(id.to_string())
            .bind(W::KIND);
        let document: Option<String> = query.fetch_optional(self.store.reader()).await?;
        Ok(from_column(
            &document
                .ok_or_else(|| ApiError::not_found("NotFoundException", format!("There is no {} {id}", W::KIND)))?,
        )?)
    }

    /// Newest first.
    pub async fn jobs<W: Work>(&self, before: Option<Uuid>, most: usize) -> sqlx::Result<Vec<Job<W>>> {
        let query =
            sqlx::query_scalar("SELECT document FROM jobs WHERE kind = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(W::KIND);
        let query = query.bind(before.unwrap_or(Uuid::max()).to_string()).bind(i64::try_from(most).unwrap_or(i64::MAX));
        query.fetch_all(self.store.reader()).await?.iter().map(|document: &String| from_column(document)).collect()
    }

    /// The ids and kinds of the jobs that nobody is running, oldest first.
    pub(super) async fn idle_jobs(&self) -> sqlx::Result<Vec<(String, String)>> {
        sqlx::query_as("SELECT id, kind FROM jobs WHERE lease_until < $1 ORDER BY id")
            .bind(now_millis())
            .fetch_all(self.store.reader())
            .await
    }

    /// Takes the job's lease if it is free, and runs it until it ends, the lease is lost, or `stop`.
    pub(super) async fn run_job<W: Work>(&self, id: &str, stop: &CancellationToken) -> sqlx::Result<()> {
        let runner = Uuid::new_v4().to_string();
        let mut transaction = self.store.begin().await?;
        let take = sqlx::query_scalar(
            "UPDATE jobs SET runner = $1, lease_until = $2 WHERE id = $3 AND lease_until < $4 RETURNING document",
        );
        let take = take.bind(&runner).bind(now_millis() + millis(LEASE)).bind(id).bind(now_millis());
        let Some::<String>(document) = take.fetch_optional(&mut *transaction).await? else { return Ok(()) };
        transaction.commit().await?;

        let job: Job<W> = from_column(&document)?;
        let run = Run { id: job.id, runner, job: Mutex::new(job) };
        let lease_until = tokio::select! {
            result = W::run(self, &run) => {
                result.inspect_err(|error| run.fail(error)).ok();
                let mut job = run.job();
                job.finished_at = Some(Timestamp::now());
                if job.state == JobState::Running {
                    job.state = JobState::Done;
                }
                0
            }
            () = self.keep_lease(&run) => return Ok(()),
            () = stop.cancelled() => 1,
        };
        let mut transaction = self.store.begin().await?;
        run.store(&mut transaction, lease_until).await?;
        transaction.commit().await
    }

    /// Ends when another runner has the job, or may have.
    async fn keep_lease<W: Work>(&self, run: &Run<W>) {
        let mut expires = tokio::time::Instant::now() + LEASE;
        loop {
            tokio::time::sleep(RENEWAL).await;
            let began = tokio::time::Instant::now();
            let renewal = async {
                let mut transaction = self.store.begin().await?;
                let is_kept = run.keep(&mut transaction).await?;
                transaction.commit().await.map(|()| is_kept)
            };
            match tokio::time::timeout_at(expires, renewal).await {
                Ok(Ok(true)) => expires = began + LEASE,
                Ok(Err(_)) if began < expires => {}
                _ => return,
            }
        }
    }
}
