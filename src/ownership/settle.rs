//! Finding out from the owner whether a write with no clear answer happened, and answering resends from that.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::attempts::{self, Attempt, Change, Known, Outcome, Purpose};
use super::effects::{Commit, Metadata};
use super::observe::{Inquiry, identity_of};
use super::write::{ANSWERED_WITHIN, SENT_WITHIN};
use super::{Backoff, Ownership, Resend, Write};
use crate::audit::Trail;
use crate::federation::Place;
use crate::protocol::{ApiError, Call, DELEGATION, Object, Operation, Result, Shape, normal_location};
use crate::remote::{Answer, Authority};
use crate::snapshot::Snapshot;
use crate::store::Weighed;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What one look at the owner shows.
pub(super) enum Finding {
    /// With the table, if the write leaves one.
    Landed(Option<Answer>),
    /// Not there. That proves nothing: it may yet arrive, or have been undone.
    Absent,
    /// Not there, and it would be refused if it arrived now.
    Overtaken,
    /// A snapshot of it is there, but not all of its effects.
    Partial,
}

impl Weighed for Answer {
    fn bytes_held(&self) -> usize {
        self.body.as_ref().and_then(|body| body.raw("metadata")).map_or(0, bytes::Bytes::len)
    }
}

impl Ownership {
    async fn look(&self, attempt: &Attempt, inquiry: Inquiry<'_>) -> Result<Finding> {
        let shows = async |place: &Place, table: &Known| {
            Ok::<_, ApiError>(
                identity_of(&inquiry.load(place).await?).is_some_and(|identity| identity.uuid == table.uuid),
            )
        };
        Ok(match &attempt.intent.purpose {
            Purpose::Commit(changes) => self.look_for_commit(changes, inquiry).await?,
            Purpose::Remove { table } if !shows(&table.place, table).await? => Finding::Landed(None),
            Purpose::Rename { table, entry }
                if shows(&entry.place, table).await? && !shows(&table.place, table).await? =>
            {
                Finding::Landed(None)
            }
            Purpose::Register { place, metadata_location } => match inquiry.load(place).await? {
                Ok(answer)
                    if answer.metadata_location().as_deref().map(normal_location)
                        == Some(normal_location(metadata_location)) =>
                {
                    Finding::Landed(Some(answer))
                }
                _ => Finding::Absent,
            },
            _ => Finding::Absent,
        })
    }

    async fn look_for_commit(&self, changes: &[Change], inquiry: Inquiry<'_>) -> Result<Finding> {
        let (mut all_show, mut any_snapshot, mut is_overtaken, mut has_updates, mut last) =
            (true, false, false, false, None);
        for change in changes {
            let commit = Commit::parse(&change.json);
            let Some(answer) = self.load_changed(change, &commit, inquiry).await? else {
                (all_show, is_overtaken) = (false, is_overtaken || change.table.is_some());
                continue;
            };
            let metadata = Metadata::new(answer.metadata());
            let uuid = commit.assigned_uuid().or_else(|| Some(change.table.as_ref()?.uuid.clone()));
            let has_snapshot = commit.has_a_snapshot_in(&metadata);
            let is_same_table = uuid
                .map_or(has_snapshot, |uuid| answer.identity.as_ref().is_some_and(|identity| identity.uuid == uuid));
            all_show &= is_same_table && commit.shows_in(&metadata);
            any_snapshot |= has_snapshot;
            is_overtaken |= commit.is_overtaken(&metadata) || !is_same_table && commit.asserted_uuid().is_some();
            has_updates |= !commit.is_empty();
            last = Some(answer);
        }
        Ok(match () {
            () if all_show && has_updates => Finding::Landed(last.filter(|_| changes.len() == 1)),
            () if any_snapshot => Finding::Partial,
            () if is_overtaken => Finding::Overtaken,
            () => Finding::Absent,
        })
    }

    /// The table of a commit where it is now, which a move or a rename may have changed.
    async fn load_changed(&self, change: &Change, commit: &Commit, inquiry: Inquiry<'_>) -> Result<Option<Answer>> {
        let table = async || match &change.table {
            Some(known) => self.registry.get(known.id).await,
            None => self
                .registry
                .at(&change.place)
                .await
                .map(|table| table.filter(|table| Some(&table.uuid) == commit.assigned_uuid().as_ref())),
        };
        let before = table().await?;
        let shown = inquiry.load(before.as_ref().and_then(|table| table.owner()).unwrap_or(&change.place)).await?;
        if shown.is_err() && table().await?.is_some_and(|now| now.is_in_transit() || Some(&now) != before.as_ref()) {
            return Err(ApiError::unavailable("The table is being moved"));
        }
        Ok(shown.ok())
    }

    /// Looks once, and stores what follows. Gives the table if the write landed and leaves one.
    pub(super) async fn look_and_conclude(
        &self,
        attempt: &mut Attempt,
        inquiry: Inquiry<'_>,
    ) -> Result<Option<Answer>> {
        let (outcome, answer) = match (self.look(attempt, inquiry).await?, &attempt.outcome) {
            (Finding::Landed(answer), _) => (Outcome::Landed(None), answer),
            (Finding::Absent | Finding::Overtaken, Outcome::Conflicted(refusal)) => {
                (Outcome::Refused(refusal.clone()), None)
            }
            (Finding::Overtaken | Finding::Partial, _) => (Outcome::Unknown, None),
            (Finding::Absent, _) => return Ok(None),
        };
        let identity = answer.as_ref().and_then(|answer| answer.identity.as_deref());
        attempt.set_concluded(outcome);
        let _ = self.store_outcome(attempt, identity).await;
        Ok(answer)
    }

    /// Looks until the write is found, cannot land any more, or the time is up.
    async fn settle(
        &self,
        attempt: &mut Attempt,
        inquiry: Inquiry<'_>,
        arrived: Instant,
        is_own: bool,
    ) -> Option<Answer> {
        let remote = attempt.intent.record.remote.as_ref().and_then(|name| inquiry.snapshot.remotes.get(name));
        let (began, patience) =
            (Instant::now(), remote.map_or(SENT_WITHIN, |remote| remote.timeout().min(SENT_WITHIN)));
        let (deadline, mut backoff) = (arrived + ANSWERED_WITHIN, Backoff::up_to(LONGEST_PAUSE));
        loop {
            if !is_own && let Ok(Some(stored)) = attempts::get(&self.store, attempt.id).await {
                *attempt = stored;
            }
            let may_be_answered = matches!(attempt.outcome, Outcome::Sent) && attempt.age() < patience;
            if attempt.outcome.is_definite() || !attempt.intent.purpose.can_be_settled() && !may_be_answered {
                return None;
            }
            // An owner that does not answer gets twice the time of one that answers without the write.
            let wait = match timeout_at(deadline, self.look_and_conclude(attempt, inquiry)).await {
                Ok(Ok(answer)) if !attempt.is_open => return answer,
                Ok(Ok(_)) if !may_be_answered => patience / 2,
                _ => patience,
            };
            if !backoff.pause_before(deadline.min(began + wait)).await {
                return None;
            }
        }
    }

    /// For the request that sent the write and got `error`.
    pub(super) async fn settle_own(&self, attempt: &mut Attempt, error: ApiError, write: &Write<'_>) -> Result<Answer> {
        let (inquiry, call, arrived) =
            (Inquiry::new(write.snapshot, write.authority, "settle"), &write.call, write.arrived);
        let found = self.settle(attempt, inquiry, arrived, true).await;
        match &attempt.outcome {
            Outcome::Landed(_) => {
                return self.success(attempt, write.resend.operation, found, Some(call), inquiry, arrived).await;
            }
            Outcome::Refused(_) => return Err(error),
            _ if !attempt.is_open => {}
            _ => {
                attempt.is_open = attempt.intent.purpose.can_be_settled();
                let _ = self.store_outcome(attempt, None).await;
            }
        }
        if error.is_state_unknown() {
            return Err(error);
        }
        Err(ApiError::state_unknown(format!(
            "The remote reported a conflict, but the commit may have been applied even so: {error}"
        )))
    }

    /// Answers a commit that is being refused if it repeats one that was sent, as after a grant was revoked. An engine
    /// that heard the refusal would delete the files of a commit that landed.
    pub async fn answer_resend(
        &self,
        resend: &Resend,
        snapshot: &Snapshot,
        authority: &Authority,
        arrived: Instant,
        trail: &mut Trail,
    ) -> Option<Result<Answer>> {
        let first = match attempts::repeated_by(&self.store, resend, arrived).await {
            Ok(first) => first.filter(|first| first.id != trail.record.request_id)?,
            Err(error) => return Some(Err(error.before_write())),
        };
        self.replay(first, resend, None, Inquiry::new(snapshot, authority, "settle"), arrived, trail).await
    }

    /// `None` if the request is to be taken as a new one after all.
    pub(super) async fn replay(
        &self,
        mut first: Attempt,
        resend: &Resend,
        call: Option<&Call>,
        inquiry: Inquiry<'_>,
        arrived: Instant,
        trail: &mut Trail,
    ) -> Option<Result<Answer>> {
        let found = self.settle(&mut first, inquiry, arrived, false).await;
        let answer = match &first.outcome {
            Outcome::Landed(_) => self.success(&first, resend.operation, found, call, inquiry, arrived).await,
            Outcome::Refused(refusal)
                if resend.key_digest.is_some() && first.intent.key_digest == resend.key_digest =>
            {
                Err(refusal.into())
            }
            Outcome::Refused(_) | Outcome::Void => return None,
            _ => Err(ApiError::state_unknown(format!(
                "This repeats the request {}, which may or may not have been applied",
                first.id
            ))),
        };
        (trail.record.repeats, trail.record.table_id) = (Some(first.id), first.intent.record.table_id);
        trail.record.remote.clone_from(&first.intent.record.remote);
        trail.record.place.clone_from(&first.intent.record.place);
        Some(answer)
    }

    /// The reply for a write that landed. If there is none to give, the caller must still not take it as failed.
    async fn success(
        &self,
        attempt: &Attempt,
        operation: Operation,
        found: Option<Answer>,
        call: Option<&Call>,
        inquiry: Inquiry<'_>,
        arrived: Instant,
    ) -> Result<Answer> {
        let lost =
            || ApiError::state_unknown("The change was applied, but its reply was lost and the table cannot be loaded");
        let load = async {
            match (&attempt.outcome, &attempt.intent.purpose) {
                _ if operation.reply() == Shape::Empty => Some(Answer::recalled(None)),
                (Outcome::Landed(Some(reply)), _) => {
                    Some(Answer::recalled(Some(Object::parse(&reply.clone().into()).ok()?)))
                }
                (_, Purpose::Commit(changes)) => self.committed_table(attempt, changes.first()?, found, inquiry).await,
                (_, Purpose::Create(place) | Purpose::Register { place, .. }) => {
                    let mut load = inquiry.call(place, Operation::LoadTable);
                    load.headers.extend(call?.headers.get(DELEGATION).map(|asked| (DELEGATION, asked.clone())));
                    inquiry.snapshot.remotes.get(&place.remote)?.call(load, inquiry.authority).await.ok()
                }
                _ => None,
            }
        };
        timeout_at(arrived + ANSWERED_WITHIN, load).await.ok().flatten().ok_or_else(lost)
    }

    /// Kept, so that a caller who has lost its grant cannot follow the table by resending.
    async fn committed_table(
        &self,
        attempt: &Attempt,
        change: &Change,
        found: Option<Answer>,
        inquiry: Inquiry<'_>,
    ) -> Option<Answer> {
        let (commit, mut backoff) = (Commit::parse(&change.json), Backoff::up_to(LONGEST_PAUSE));
        let (mut answer, deadline) = (self.replies.get(&attempt.id).or(found), Instant::now() + SENT_WITHIN / 4);
        while answer.is_none() {
            match self.load_changed(change, &commit, inquiry).await {
                Ok(loaded) => answer = Some(loaded?),
                Err(_) if backoff.pause_before(deadline).await => {}
                Err(_) => return None,
            }
        }
        let uuid = commit.assigned_uuid().or_else(|| Some(change.table.as_ref()?.uuid.clone()));
        let mut answer = answer.filter(|answer| {
            uuid.is_none() || answer.identity.as_ref().map(|identity| &identity.uuid) == uuid.as_ref()
        })?;
        answer.body.as_mut()?.retain(|key| matches!(key, "metadata" | "metadata-location"));
        self.replies.insert(attempt.id, Answer { reservation: None, ..answer.clone() });
        Some(answer)
    }
}
