//! Table loads: a crowd shares its calls, and metadata that has not changed is neither fetched nor scanned again.
//!
//! A load shares only a call that starts after it arrived, so it reflects every commit that had finished by then.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, IF_NONE_MATCH};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SetOnce};
use tokio::time::{Instant, timeout};

use super::calls::{Attempt, Progress};
use super::{Answer, Failure, Privilege, Profile, Remote};
use crate::protocol::{DELEGATION, KnownMetadata, Name, Namespace, Object, REQUEST_ID, Reply, Route};
use crate::store::{ByteCache, Weighed, byte_cache, locked};
use crate::telemetry::Load;

/// With two, a load that merely overlaps another does not wait for it.
const CALLS_AT_ONCE: usize = 2;
/// A call that hangs holds up later loads of its table no longer than this.
const MAX_GATHERING: Duration = Duration::from_millis(250);

/// All that the remote's reply can depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// With the version of its settings.
    remote: (Arc<str>, i64),
    namespace: Namespace,
    name: Option<Name>,
    query: Vec<(&'static str, String)>,
    delegation: Option<HeaderValue>,
    is_writer_login: bool,
    /// For a login that acts as the caller.
    principal: Option<Arc<str>>,
}

/// Callers of one principal may differ in their groups and tokens, so such calls are shared only for the very same one.
pub(super) type LaneKey = (Key, usize);

/// The reply to a table's last load.
pub(super) struct Kept {
    pub(super) body: Bytes,
    etag: Option<HeaderValue>,
    fields: Object,
    /// Of the names under which it is kept, which may be far longer than usual.
    key_bytes: usize,
    pub(super) metadata: Arc<KnownMetadata>,
    /// When a call began that the remote answered with it, and the remote's config at that time.
    confirmed: Mutex<Option<(Instant, Arc<Profile>)>>,
}

pub struct MetadataCache(ByteCache<Key, Arc<Kept>>);

impl MetadataCache {
    pub fn new(max_bytes: u64) -> Self {
        Self(byte_cache(max_bytes))
    }

    pub fn bytes_held(&self) -> usize {
        self.0.weight().try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn forget(&self, remote: &Remote) {
        self.0.retain(|key, _| key.remote.0 != remote.name || key.remote.1 != remote.version());
    }
}

impl Weighed for Arc<Kept> {
    fn bytes_held(&self) -> usize {
        self.body.len() + self.metadata.bytes_beside(&self.body) + self.key_bytes
    }
}

impl Kept {
    pub(super) fn new(
        remote: &Remote,
        route: &Route,
        body: Bytes,
        etag: Option<HeaderValue>,
        answer: &Answer,
        last: Option<&Self>,
    ) -> Option<Arc<Self>> {
        let (fields, metadata) = answer.body.clone().zip(answer.known_metadata.clone())?;
        let is_unchanged = last.is_some_and(|last| Arc::ptr_eq(&last.metadata, &metadata));
        remote.shared.metrics.load(&remote.name, if is_unchanged { Load::Unchanged } else { Load::Changed });
        // A copy, which does not keep the connection's buffer alive.
        let etag = etag.and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok());
        let key_bytes = route.namespace.iter().chain(&route.name).map(|name| name.len()).sum();
        Some(Self { body, etag, fields, key_bytes, metadata, confirmed: Mutex::default() }.into())
    }

    fn answer(&self, profile: &Arc<Profile>) -> Answer {
        Answer::of_table(self.fields.clone(), self.metadata.clone(), profile.clone())
    }

    /// A body that equals this one is given back as this very one when it is read, so its address tells.
    pub(super) fn answer_if_same(
        &self,
        remote: &Remote,
        reply: &Reply,
        is_confirmed: bool,
        profile: &Arc<Profile>,
    ) -> Option<Answer> {
        let is_same = reply.status.is_success()
            && reply.body.as_ptr_range() == self.body.as_ptr_range()
            && reply.etag == self.etag;
        (is_confirmed || is_same).then(|| {
            remote.shared.metrics.load(&remote.name, if is_confirmed { Load::Revalidated } else { Load::Unchanged });
            self.answer(profile)
        })
    }

    fn answer_within(&self, staleness: Duration, now: Instant) -> Option<Answer> {
        let (at, profile) = locked(&self.confirmed).clone().filter(|(at, _)| now - *at < staleness)?;
        Some(Answer { age: Some(now - at), ..self.answer(&profile) })
    }
}

/// The loads of one table under one login.
pub(super) struct Lane {
    calls: Arc<Semaphore>,
    /// Those that wait for the next call, until that starts.
    gathering: Mutex<Option<Arc<Crowd>>>,
}

#[derive(Default)]
struct Crowd {
    turn: OnceCell<Option<OwnedSemaphorePermit>>,
    /// The slot that the first of them got, for whichever then makes the call.
    slot: Mutex<Option<OwnedSemaphorePermit>>,
    is_closed: SetOnce<()>,
    /// With the id by which the remote knows the call.
    outcome: OnceCell<(Result<Answer, Failure>, Option<String>)>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { calls: Semaphore::new(CALLS_AT_ONCE).into(), gathering: Mutex::default() }
    }
}

impl Crowd {
    fn close(&self, slot: Option<OwnedSemaphorePermit>) {
        let mut kept = locked(&self.slot);
        if self.is_closed.set(()).is_ok() {
            *kept = slot;
        }
    }
}

impl Remote {
    pub(super) async fn load(&self, attempt: &mut Attempt<'_>, arrived: Instant) -> Result<Answer, Failure> {
        let (call, authority, login) = (&attempt.call, attempt.authority, self.login_kind(attempt.authority));
        let caller = authority.caller.as_ref().filter(|_| login.is_some_and(|login| login.acts_as_caller));
        let key = Key {
            remote: (self.name.clone(), self.version()),
            namespace: call.route.namespace.clone(),
            name: call.route.name.clone(),
            query: call.query.clone(),
            delegation: call.headers.get(DELEGATION).cloned(),
            is_writer_login: login.is_some_and(|login| login.name == "writer"),
            principal: caller.map(|caller| caller.principal.clone()),
        };
        // A writer would build its commit on an old snapshot, and an old credential may have expired. What a remote
        // showed to one caller may depend on more than the principal.
        if let Some(staleness) = self.settings().max_staleness
            && authority.privilege == Privilege::Reader
            && key.delegation.is_none()
            && key.principal.is_none()
            && !call.headers.contains_key(CACHE_CONTROL)
            && let Some(answer) =
                self.shared.metadata.0.get(&key).and_then(|kept| kept.answer_within(staleness.0, arrived))
        {
            self.shared.metrics.load(&self.name, Load::Stale);
            return Ok(answer);
        }
        self.breaker.admit(&attempt.subject(), arrived)?;
        let lane = self.lanes.get((key.clone(), caller.map_or(0, |caller| Arc::as_ptr(caller).addr())));
        if let Ok(_turn) = lane.calls.try_acquire() {
            return self.fetch(attempt, key, None).await;
        }
        Box::pin(self.share(attempt, key, &lane)).await
    }

    /// Whoever of the crowd first gets a slot makes the call, and if that caller hangs up, another does.
    async fn share(&self, attempt: &mut Attempt<'_>, key: Key, lane: &Lane) -> Result<Answer, Failure> {
        let crowd = locked(&lane.gathering).get_or_insert_default().clone();
        crowd
            .turn
            .get_or_init(async || timeout(MAX_GATHERING, lane.calls.clone().acquire_owned()).await.ok()?.ok())
            .await;
        // Each waits in its own principal's queue, so nobody is stuck behind a greedy one that it shares a table with.
        let slot = tokio::select! {
            biased;
            () = crowd.is_closed.wait() => None,
            slot = self.enter(attempt.authority) => Some(slot?),
        };
        locked(&lane.gathering).take_if(|gathering| Arc::ptr_eq(gathering, &crowd));
        crowd.close(slot);
        attempt.progress = Progress::Sharing;
        let own_id = attempt.call.headers.get(REQUEST_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let fetch = async || {
            let slot = locked(&crowd.slot).take();
            (self.fetch(attempt, key, slot).await, attempt.request_id.clone().or(own_id))
        };
        let (outcome, request_id) = crowd.outcome.get_or_init(fetch).await;
        if attempt.progress == Progress::Sharing {
            self.shared.metrics.load(&self.name, Load::Shared);
            attempt.request_id.clone_from(request_id);
        }
        outcome.clone()
    }

    async fn fetch(
        &self,
        attempt: &mut Attempt<'_>,
        key: Key,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Result<Answer, Failure> {
        let (cache, began) = (&self.shared.metadata.0, self.settings().max_staleness.map(|_| Instant::now()));
        let last = cache.get(&key);
        // A 304 would bring no new credentials.
        if let Some(etag) = last.as_ref().and_then(|last| last.etag.clone()).filter(|_| key.delegation.is_none()) {
            attempt.call.headers.insert(IF_NONE_MATCH, etag);
        }
        (attempt.kept, attempt.keeps_reply) = (last.clone(), true);
        let outcome = self.send(attempt, slot).await;
        match (&outcome, attempt.kept.take()) {
            (Ok(answer), Some(kept)) if self.settings().caches_metadata() => {
                if let Some(began) = began {
                    // Of two calls in flight, the earlier may end last.
                    if cache
                        .get(&key)
                        .is_some_and(|now| locked(&now.confirmed).as_ref().is_some_and(|(at, _)| *at > began))
                    {
                        return outcome;
                    }
                    *locked(&kept.confirmed) = Some((began, answer.profile.clone()));
                }
                if !last.is_some_and(|last| Arc::ptr_eq(&last, &kept)) {
                    cache.insert(key, kept);
                }
            }
            (Err(Failure::Refusal(_)), Some(_)) => drop(cache.remove(&key)),
            _ => {}
        }
        outcome
    }
}
