//! The one path by which an engine's write reaches a catalog: record it, send it once, and answer truthfully.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use super::admission::{Admission, Decision, Obstacle};
use super::attempts::{self, Attempt, Intent, Outcome, Purpose};
use super::observe::Inquiry;
use super::registry::lock_unchanged;
use super::{Backoff, Ownership, Resend, versions};
use crate::audit::Trail;
use crate::federation::Place;
use crate::protocol::{ApiError, Call, Effect, Operation, Result, Shape};
use crate::remote::{Answer, Authority, Failure};
use crate::snapshot::Snapshot;

/// All from the request's arrival. DuckDB gives up on a commit after 30 s and may then delete its files.
pub(super) const ADMITTED_WITHIN: Duration = Duration::from_secs(12);
const RECORDED_WITHIN: Duration = Duration::from_secs(16);
pub(super) const SENT_WITHIN: Duration = Duration::from_secs(20);
pub(super) const ANSWERED_WITHIN: Duration = Duration::from_secs(24);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Of a reply that is stored for resends.
const MAX_STORED_REPLY_BYTES: usize = 1 << 20;

/// An authorized write, in the names of the places that its caller used.
pub struct Write<'a> {
    pub snapshot: &'a Snapshot,
    pub authority: &'a Authority,
    /// What it names: one place, a rename's two, or a transaction's.
    pub places: Vec<Place>,
    pub call: Call,
    pub resend: &'a Resend,
    pub arrived: Instant,
    /// Where work goes that a shutdown must wait for.
    pub tasks: &'a TaskTracker,
}

enum Admitted {
    New(Box<(Attempt, Decision)>),
    Repeat(Box<Attempt>),
}

impl Ownership {
    /// The caller runs this in a task that outlives the request.
    pub async fn write(self: &Arc<Self>, write: Write<'_>, trail: &mut Trail) -> Result<Answer> {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            match self.admit(&write, trail).await.map_err(ApiError::before_write)? {
                Some(Admitted::New(admitted)) => {
                    let (mut attempt, decision) = *admitted;
                    let result = self.send(&write, &mut attempt, decision).await;
                    let known = attempt.intent.record;
                    (trail.record.table_id, trail.record.versions, trail.record.also) =
                        (known.table_id, known.versions, known.also);
                    return result;
                }
                Some(Admitted::Repeat(first)) => {
                    let inquiry = Inquiry::new(write.snapshot, write.authority, "settle");
                    if let Some(answer) =
                        self.replay(*first, write.resend, Some(&write.call), inquiry, write.arrived, trail).await
                    {
                        return answer;
                    }
                }
                None => {}
            }
            if !backoff.pause_before(write.arrived + ADMITTED_WITHIN).await {
                return Err(ApiError::try_again("The table is being moved to another catalog. Nothing was changed"));
            }
        }
    }

    /// `None` if the write has to wait.
    async fn admit(&self, write: &Write<'_>, trail: &mut Trail) -> Result<Option<Admitted>> {
        if let Some(first) = attempts::repeated_by(&self.store, write.resend, write.arrived).await? {
            return Ok(Some(Admitted::Repeat(first.into())));
        }
        let inquiry = Inquiry::new(write.snapshot, write.authority, "identify");
        let admission = Admission { ownership: self, write, inquiry, shown: ArcSwapOption::empty() };
        let mut decision = match timeout_at(write.arrived + ADMITTED_WITHIN, admission.decide()).await {
            Ok(Ok(decision)) => decision,
            Ok(Err(Obstacle::Wait)) => return Ok(None),
            Ok(Err(Obstacle::Refusal(error))) => return Err(error),
            Err(_) => return Err(ApiError::unavailable("The remote did not say in time which table this is")),
        };
        versions::note_plan(&mut trail.record, &decision);
        trail.calls.note(Duration::ZERO, decision.remote.login_note(write.authority), None);

        let purpose = std::mem::replace(&mut decision.purpose, Purpose::Other);
        let intent = Intent {
            body_digest: write.resend.body_digest.clone(),
            key_digest: write.resend.key_digest.clone(),
            record: trail.intent(),
            purpose,
        };
        let attempt = Attempt { id: trail.record.request_id, intent, outcome: Outcome::Sent, is_open: true };
        let recorded = timeout_at(write.arrived + RECORDED_WITHIN, self.record(&attempt, &mut decision, write)).await;
        match recorded.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
            Ok(is_recorded) => Ok(is_recorded.then(|| Admitted::New((attempt, decision).into()))),
            Err(cause) => {
                tracing::error!(%cause, "cannot record a write");
                Err(ApiError::unavailable("The gateway cannot write its audit log; check its database and disk"))
            }
        }
    }

    /// Makes the intent durable while it holds the rows of the tables. A move changes the row before it waits for the
    /// writes in flight, so it either sees this one or makes it fail here, whichever replica each runs on.
    async fn record(&self, attempt: &Attempt, decision: &mut Decision, write: &Write<'_>) -> sqlx::Result<bool> {
        decision.tables.sort_by_key(|table| table.id);
        let mut transaction = self.store.begin().await?;
        for table in &decision.tables {
            if !lock_unchanged(&mut transaction, table).await? {
                return Ok(false);
            }
        }
        let first_look = send_limit(decision, write);
        if !attempt.insert(&mut transaction, write.resend, &decision.tables, first_look).await? {
            return Ok(false);
        }
        self.registry.ledger.store_within(&mut transaction, attempt.intent.record.clone()).await?;
        transaction.commit().await.map(|()| true)
    }

    async fn send(self: &Arc<Self>, write: &Write<'_>, attempt: &mut Attempt, decision: Decision) -> Result<Answer> {
        let (limit, remote) = (send_limit(&decision, write), &decision.remote);
        let inquiry = Inquiry::new(write.snapshot, write.authority, "settle");
        let Some(call) = decision.call else {
            attempt.set_concluded(Outcome::Landed(None));
            let stored = self.store_outcome(attempt, None).await;
            return stored.map(|()| Answer::recalled(None)).map_err(|_| {
                ApiError::state_unknown("The gateway's database failed; the table may or may not have been renamed")
            });
        };
        let (operation, is_staged) =
            (call.route.operation, call.route.operation == Operation::CreateTable && call.has_flag("stage-create"));
        let (outcome, result) = match remote.call_within(limit, call, write.authority).await {
            Ok(answer) if is_staged => (Outcome::Void, Ok(answer)),
            Ok(answer) => (Outcome::Landed(stored_reply(operation, &answer, write.resend)), Ok(answer)),
            Err(Failure::Refusal(error))
                if error.status == StatusCode::CONFLICT && attempt.intent.purpose.adds_snapshot() =>
            {
                (Outcome::Conflicted((&error).into()), Err(error))
            }
            Err(Failure::Refusal(error)) if error.retry_after_seconds.is_none() => {
                (Outcome::Refused((&error).into()), Err(error))
            }
            Err(failure) => {
                let error = failure.into_error(&remote.name, true);
                (if error.is_state_unknown() && !is_staged { Outcome::Unknown } else { Outcome::Void }, Err(error))
            }
        };

        if let Ok(answer) = &result {
            versions::note_reply(&mut attempt.intent.record, &attempt.intent.purpose, answer);
        }
        let result = match (outcome, result) {
            (outcome @ (Outcome::Unknown | Outcome::Conflicted(_)), Err(error)) => {
                attempt.outcome = outcome;
                self.settle_own(attempt, error, write).await
            }
            // The reply need not wait for this: a resend that finds the attempt still open looks at the table.
            (outcome, Ok(answer))
                if attempt.intent.purpose.adds_snapshot()
                    && !attempt.intent.purpose.changes_registry(answer.identity.as_deref()) =>
            {
                attempt.set_concluded(outcome);
                let (ownership, mut attempt) = (self.clone(), attempt.clone());
                write.tasks.spawn(async move { ownership.store_outcome(&mut attempt, None).await });
                Ok(answer)
            }
            (outcome, result) => {
                let identity = result.as_ref().ok().and_then(|answer| answer.identity.as_deref());
                attempt.set_concluded(outcome);
                let _ = self.store_outcome(attempt, identity).await;
                result
            }
        };
        if let Some(place) = decision.leftover.filter(|_| result.is_ok()) {
            self.drop_leftover(&place, inquiry).await;
        }
        result
    }

    /// If this fails, the entry stays as an orphaned mirror, which an admin is shown.
    async fn drop_leftover(&self, place: &Place, inquiry: Inquiry<'_>) {
        let dropped = async {
            let observed = self.observe(place, inquiry).await?;
            if observed.shown.is_ok() && observed.table.is_some_and(|table| table.is_mirror(place)) {
                inquiry.drop_entry(place).await?;
                self.observe(place, inquiry).await?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = dropped.await {
            tracing::warn!(%place, %error, "cannot drop the former entry of a dropped table");
        }
    }
}

fn send_limit(decision: &Decision, write: &Write<'_>) -> Duration {
    let left =
        Duration::from_secs((write.arrived + SENT_WITHIN).saturating_duration_since(Instant::now()).as_secs() + 1);
    let limit = decision.remote.timeout();
    if write.call.route.operation.effect() == Effect::Commits { limit.min(left).min(SENT_WITHIN) } else { limit }
}

/// A table is loaded again for a resend, which also gives it fresh credentials.
fn stored_reply(operation: Operation, answer: &Answer, resend: &Resend) -> Option<String> {
    let is_loadable = operation.reply() == Shape::Table && operation != Operation::UnregisterTable;
    let is_needed = !is_loadable && (resend.key_digest.is_some() || operation.effect() == Effect::Commits);
    let mut body = answer.body.clone().filter(|_| is_needed)?;
    body.retain(|key| !matches!(key, "config" | "storage-credentials" | "remote-signing-config"));
    String::from_utf8(body.to_bytes().into()).ok().filter(|json| json.len() <= MAX_STORED_REPLY_BYTES)
}
