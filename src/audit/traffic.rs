//! Each remote's requests and their times, counted from the log, which has those of all replicas.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::blocks::{Blocks, Order};
use super::record::Stage;
use super::{Outcome, View};
use crate::protocol::Result;

/// So that a report costs a busy gateway a fraction of a second.
const MAX_RECORDS: usize = 250_000;
const STEPS: i64 = 60;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Traffic {
    #[schema(value_type = String, format = DateTime)]
    since: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    until: Timestamp,
    /// The period had over 250,000 records, so it begins later than was asked for.
    shortened: bool,
    step_seconds: i64,
    /// The remotes that had requests.
    items: Vec<RemoteTraffic>,
}

#[derive(Serialize, ToSchema)]
struct RemoteTraffic {
    #[schema(value_type = String)]
    remote: Arc<str>,
    #[serde(flatten)]
    figures: Figures,
    /// Oldest first.
    steps: Vec<Step>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = TrafficStep)]
struct Step {
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = TrafficFigures)]
struct Figures {
    requests: usize,
    denied: usize,
    /// Those that got 429, 424 or a 5xx. A missing table or a lost race is an answer.
    failed: usize,
    gateway_ms: Option<Percentiles>,
    /// Of the requests that called the remote.
    remote_ms: Option<Percentiles>,
}

#[derive(Serialize, ToSchema)]
struct Percentiles {
    p50: f64,
    p99: f64,
}

/// What is counted of a record.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Request {
    time: Timestamp,
    remote: Option<Arc<str>>,
    /// The admin API's requests have none.
    catalog: Option<IgnoredAny>,
    status: Option<u16>,
    outcome: Outcome,
    #[serde(default)]
    gateway_micros: u32,
    #[serde(default)]
    remote_micros: u32,
    #[serde(default)]
    stage: Stage,
}

impl Percentiles {
    fn of(micros: impl Iterator<Item = u32>) -> Option<Self> {
        let mut micros: Vec<_> = micros.collect();
        let count = Some(micros.len()).filter(|count| *count > 0)?;
        let mut at =
            |percent: usize| f64::from(*micros.select_nth_unstable((count * percent).div_ceil(100) - 1).1) / 1e3;
        Some(Self { p50: at(50), p99: at(99) })
    }
}

impl Figures {
    fn of(requests: &[Request]) -> Self {
        Self {
            requests: requests.len(),
            denied: requests.iter().filter(|request| request.outcome == Outcome::Denied).count(),
            failed: requests.iter().filter(|request| matches!(request.status, Some(424 | 429 | 500..))).count(),
            gateway_ms: Percentiles::of(requests.iter().map(|request| request.gateway_micros)),
            remote_ms: Percentiles::of(requests.iter().map(|request| request.remote_micros).filter(|time| *time > 0)),
        }
    }
}

impl View {
    pub async fn traffic(&self, mut since: Timestamp) -> Result<Traffic> {
        let (until, range) = (Timestamp::now(), self.during(Some(since), None, self.all()).await?);
        let (mut blocks, mut by_remote) = (Blocks::of(&range, Order::NewestFirst), BTreeMap::<_, Vec<_>>::new());
        let (mut read, mut shortened) = (0, false);
        while let Some(block) = blocks.next(&self.ledger.store).await? {
            let lines = block.intact()?.lines_in(&range);
            let requests: Vec<Request> = lines.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect();
            read += lines.len();
            if read > MAX_RECORDS {
                (since, shortened) = (requests.iter().map(|request| request.time).fold(since, Timestamp::max), true);
                break;
            }
            for mut request in requests {
                let is_answered = matches!(request.stage, Stage::Only | Stage::Conclusion) && request.status.is_some();
                if let Some(remote) = request.remote.take().filter(|_| is_answered && request.catalog.is_some()) {
                    by_remote.entry(remote).or_default().push(request);
                }
            }
        }
        let step_seconds = (until.duration_since(since).as_secs() + STEPS - 1).max(STEPS) / STEPS;
        let items = by_remote.into_iter().filter_map(|(remote, requests)| {
            RemoteTraffic::new(remote, requests, since..until, SignedDuration::from_secs(step_seconds))
        });
        Ok(Traffic { since, until, shortened, step_seconds, items: items.collect() })
    }
}

impl RemoteTraffic {
    fn new(
        remote: Arc<str>,
        mut requests: Vec<Request>,
        period: std::ops::Range<Timestamp>,
        step: SignedDuration,
    ) -> Option<Self> {
        requests.retain(|request| period.contains(&request.time));
        requests.sort_unstable_by_key(|request| request.time);
        // Counted from the end, so that the newest step is a whole one.
        let ends = std::iter::successors(Some(period.end), |end| end.checked_sub(step).ok());
        let before = |time| requests.partition_point(|request| request.time < time);
        let steps = ends.take_while(|end| end.duration_since(period.start) > step / 100).filter_map(|end| {
            let time = end.checked_sub(step).ok()?;
            Some(Step { time, figures: Figures::of(&requests[before(time)..before(end)]) })
        });
        let mut steps: Vec<_> = steps.collect();
        steps.reverse();
        (!requests.is_empty()).then(|| Self { remote, figures: Figures::of(&requests), steps })
    }
}
