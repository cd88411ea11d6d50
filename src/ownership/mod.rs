//! The writer of record: which place owns each table, the one path by which a write reaches it, and moves.

mod admission;
mod attempts;
mod background;
mod claims;
mod conflicts;
mod effects;
mod history;
mod jobs;
mod lineage;
mod locations;
mod moves;
mod observe;
mod outcome;
mod own;
mod read;
mod registry;
mod routes;
mod schedule;
mod settle;
mod sightings;
mod survey;
mod table;
mod versions;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub use admission::refuse_spanning;
pub use attempts::{KEY_LIFETIME, Resend};
pub use conflicts::TableReport;
pub use history::{CHANGE_OPERATION, PlacesOnRecord};
pub use jobs::{Job, Work};
pub use moves::{Move, MovePlan, MoveRequest};
pub use own::Author;
use quick_cache::sync::Cache;
pub use read::Served;
use registry::Registry;
pub use registry::Scope;
use routes::Routes;
use sightings::Sightings;
pub use survey::{Survey, SurveyRequest};
pub use table::Table;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use uuid::Uuid;
pub use write::Write;

use self::attempts::Outcome;
use crate::audit::Ledger;
use crate::remote::Answer;
use crate::snapshot::Snapshots;
use crate::store::{ByteCache, Store, byte_cache, millis, now_millis};

const MAX_KEPT_REPLY_BYTES: u64 = 16 << 20;
const ENTRIES_KEPT: usize = 10_000;

pub struct Ownership {
    store: Store,
    snapshots: Arc<Snapshots>,
    pub registry: Registry,
    pub routes: Arc<Routes>,
    sightings: Sightings,
    /// What resends were answered with, by the attempt's id.
    replies: ByteCache<Uuid, Answer>,
    /// When a table that is in another's way was last looked at.
    looked_at: Cache<Uuid, Instant>,
    /// The remotes that a survey is known to have walked.
    surveyed: Cache<Arc<str>, ()>,
    /// With the version of the remote's settings.
    first_surveys_planned: Cache<Arc<str>, i64>,
    /// Told when there is a new job.
    new_job: Notify,
    /// In milliseconds since 1970.
    started_at: i64,
}

impl Ownership {
    pub async fn open(snapshots: Arc<Snapshots>, ledger: Ledger) -> anyhow::Result<Arc<Self>> {
        let store = snapshots.shared.store.clone();
        let routes = Arc::new(Routes::new(store.clone()));
        routes.follow().await?;
        let (registry, replies) =
            (Registry::new(store.clone(), ledger, routes.clone()), byte_cache(MAX_KEPT_REPLY_BYTES));
        Ok(Arc::new(Self {
            store,
            snapshots,
            registry,
            routes,
            sightings: Sightings::default(),
            replies,
            looked_at: Cache::new(ENTRIES_KEPT),
            surveyed: Cache::new(ENTRIES_KEPT),
            first_surveys_planned: Cache::new(ENTRIES_KEPT),
            new_job: Notify::new(),
            started_at: now_millis(),
        }))
    }

    /// Whether the write of this request may yet turn out to have happened, or has and the log is about to say so.
    pub async fn will_be_settled(&self, request_id: Uuid) -> sqlx::Result<bool> {
        Ok(attempts::get(&self.store, request_id).await?.is_some_and(|attempt| {
            attempt.is_open || matches!(attempt.outcome, Outcome::Landed(_) | Outcome::Refused(_))
        }))
    }
}

/// The waits between the tries of something that may come right at any moment.
struct Backoff(Duration, Duration);

impl Backoff {
    fn up_to(longest: Duration) -> Self {
        Self(Duration::from_millis(10), longest)
    }

    async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 2).min(self.1);
    }

    /// False, and at once, if the next try would come after `deadline`.
    async fn pause_before(&mut self, deadline: Instant) -> bool {
        let is_in_time = Instant::now() + self.0 < deadline;
        if is_in_time {
            self.pause().await;
        }
        is_in_time
    }
}

/// Reads a JSON column.
fn from_column<T: serde::de::DeserializeOwned>(json: &str) -> sqlx::Result<T> {
    serde_json::from_str(json).map_err(|cause| sqlx::Error::Decode(cause.into()))
}

fn to_column(value: &impl serde::Serialize) -> String {
    String::from_utf8(crate::protocol::to_json(value)).expect("JSON is UTF-8")
}
