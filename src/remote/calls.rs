//! One call to a remote: within its deadline, through its gate, and for a read, again after an outage.

use std::sync::Arc;
use std::time::Duration;

use http::header::IF_NONE_MATCH;
use http::{Method, StatusCode};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};

use super::answer::Reading;
use super::breaker::Subject;
use super::loads::Kept;
use super::{Answer, Authority, Backend, Failure, Profile, Remote};
use crate::audit::RemoteCalls;
use crate::outbound::{Fault, FaultKind};
use crate::protocol::{Call, Object, Operation, PURPOSE, Reception, Reply, Result};
use crate::settings::Span;
use crate::telemetry::Trace;

const MAX_REPLY_BYTES: usize = 256 << 20;
/// The pause before a retry is up to this, and doubles with each.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How far a call has come, which tells what its timeout means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Queued,
    /// It waits for another's call.
    Sharing,
    LoggingIn,
    Sent,
}

pub(super) struct Attempt<'a> {
    pub(super) call: Call,
    pub(super) authority: &'a Authority,
    pub(super) progress: Progress,
    /// The reply to the table's last load, and after a load, to this one.
    pub(super) kept: Option<Arc<Kept>>,
    pub(super) keeps_reply: bool,
    pub(super) request_id: Option<String>,
}

impl Progress {
    fn timed_out(self, limit: Duration) -> Fault {
        let (kind, what) = match self {
            Self::Sent | Self::Sharing => (FaultKind::TimedOut, "did not answer"),
            Self::Queued | Self::LoggingIn => (FaultKind::TimedOutUnsent, "had no free slot or finished no login"),
        };
        Fault::new(kind, format!("{what} within its timeout of {}", Span(limit)))
    }
}

/// Counts a call and ends its span when it is dropped, so one that times out is seen too.
struct Observation<'a> {
    remote: &'a Remote,
    operation: Operation,
    span: Option<Trace>,
    /// The status and the length.
    reply: Option<(u16, usize)>,
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        let (name, operation) = (&self.remote.name, self.operation.id());
        self.remote.shared.metrics.call(name, operation, self.reply);
        if let Some(span) = &self.span {
            span.end(operation, self.reply.map(|(status, _)| status), &[("floegate.remote", Some(name))]);
        }
    }
}

impl<'a> Attempt<'a> {
    pub(super) fn subject(&self) -> Subject {
        (self.call.route.namespace.clone(), self.call.route.name.clone())
    }

    pub(super) fn new(call: Call, authority: &'a Authority) -> Self {
        Self { call, authority, progress: Progress::Queued, kept: None, keeps_reply: false, request_id: None }
    }
}

impl Remote {
    /// Sends a write at most once. An error says truthfully whether it may have happened.
    pub async fn call(&self, call: Call, authority: &Authority) -> Result<Answer> {
        let writes = call.route.operation.writes();
        self.call_within(self.timeout(), call, authority)
            .await
            .map_err(|failure| failure.into_error(&self.name, writes))
    }

    pub async fn call_within(&self, limit: Duration, call: Call, authority: &Authority) -> Result<Answer, Failure> {
        // The gateway's own calls have their own patience, and settling must not go blind.
        let (began, is_engines) = (Instant::now(), !call.headers.contains_key(PURPOSE));
        let mut attempt = Attempt::new(call, authority);
        let work = async {
            match attempt.call.route.operation {
                Operation::LoadTable if is_engines && attempt.call.referenced_by.is_empty() => {
                    self.load(&mut attempt, began).await
                }
                _ => {
                    self.breaker
                        .admit(&attempt.subject(), began)
                        .or_else(|paused| if is_engines { Err(paused) } else { Ok(()) })?;
                    // A write that went out in its last moment would end as unknown, where a refusal is clean.
                    let patience = if attempt.call.route.operation.writes() { limit / 2 } else { limit };
                    let slot = timeout_at(began + patience, self.enter(authority))
                        .await
                        .map_err(|_| Progress::Queued.timed_out(limit))??;
                    Box::pin(self.send(&mut attempt, Some(slot))).await
                }
            }
        };
        let outcome =
            timeout_at(began + limit, work).await.unwrap_or_else(|_| Err(attempt.progress.timed_out(limit).into()));
        let now = Instant::now();
        match (&outcome, attempt.progress) {
            (Err(Failure::Fault(fault)), Progress::LoggingIn | Progress::Sent) if fault.is_outage() => {
                self.breaker.failed(attempt.subject(), began, now, fault);
            }
            (_, Progress::Sent) => self.breaker.answered(now),
            _ => {}
        }
        if let Some(calls) = &authority.calls {
            let (login, id) = if is_engines { (self.login_note(authority), attempt.request_id) } else { (None, None) };
            calls.note(now - began, login, id);
        }
        outcome
    }

    pub(super) async fn enter(&self, authority: &Authority) -> Result<OwnedSemaphorePermit, Fault> {
        self.gate.enter(authority.caller.as_ref().map(|caller| &caller.principal)).await
    }

    pub(super) async fn send(
        &self,
        attempt: &mut Attempt<'_>,
        mut slot: Option<OwnedSemaphorePermit>,
    ) -> Result<Answer, Failure> {
        let (asked, mut retries) = (attempt.call.route.operation, 0);
        let may_repeat =
            matches!(*asked.method(), Method::GET | Method::HEAD) && !attempt.call.headers.contains_key(PURPOSE);
        loop {
            let slot = match slot.take() {
                Some(slot) => slot,
                None => self.enter(attempt.authority).await?,
            };
            match self.send_once(attempt, asked).await {
                Err(Failure::Fault(fault))
                    if may_repeat
                        && fault.is_outage()
                        && retries < self.settings().limits.retries
                        && !self.breaker.is_paused() =>
                {
                    drop(slot);
                    Box::pin(sleep(RETRY_PAUSE.mul_f64(fastrand::f64() * f64::from(1 << retries)))).await;
                    retries += 1;
                }
                outcome => return outcome,
            }
        }
    }

    async fn send_once(&self, attempt: &mut Attempt<'_>, asked: Operation) -> Result<Answer, Failure> {
        attempt.progress = Progress::LoggingIn;
        let (profile, route) = (self.profile(attempt.authority).await?, &mut attempt.call.route);
        route.operation = asked;
        route.operation = profile.stand_in(route);
        if !profile.rules_out(route.operation) {
            profile.check_expressible(route)?;
        }
        if asked.writes() {
            Box::pin(self.adapt_write(&mut attempt.call, &profile, attempt.authority)).await?;
        }
        let answer =
            self.exchange(attempt, &profile).await.map_err(|failure| self.with_way_round(failure, &attempt.call))?;
        if asked == attempt.call.route.operation {
            return Ok(answer);
        }
        Ok(Answer::new((asked == Operation::ListNamespaces).then(Object::default), profile))
    }

    pub(super) async fn exchange(&self, attempt: &mut Attempt<'_>, profile: &Arc<Profile>) -> Result<Answer, Failure> {
        let operation = attempt.call.route.operation;
        if profile.rules_out(operation) && attempt.call.path.is_none() {
            return Reading { remote: &self.name, call: &attempt.call, profile, kept: None }.unserved();
        }
        let trace = attempt.authority.calls.as_ref().and_then(RemoteCalls::trace);
        let span = trace.map(|trace| trace.begin_call(operation.id(), &mut attempt.call.headers));
        let mut observation = Observation { remote: self, operation, span, reply: None };
        let mut reply = self.transmit(attempt, profile).await?;
        observation.reply = Some((reply.status.as_u16(), reply.body.len()));
        drop(observation);

        attempt.request_id = reply.request_id.take();
        let is_confirmed = reply.status == StatusCode::NOT_MODIFIED && attempt.call.headers.contains_key(IF_NONE_MATCH);
        if let Some(answer) =
            attempt.kept.as_ref().and_then(|kept| kept.answer_if_same(self, &reply, is_confirmed, profile))
        {
            return Ok(answer);
        }
        let (body, etag) = (reply.body.clone(), reply.etag.take());
        let answer = Reading { remote: &self.name, call: &attempt.call, profile, kept: attempt.kept.as_deref() }
            .interpret(reply)?;
        if attempt.keeps_reply {
            attempt.kept = Kept::new(self, &attempt.call.route, body, etag, &answer, attempt.kept.as_deref());
        }
        Ok(answer)
    }

    async fn transmit(&self, attempt: &mut Attempt<'_>, profile: &Profile) -> Result<Reply, Fault> {
        match &self.backend {
            Backend::Local(catalog, _) => {
                attempt.progress = Progress::Sent;
                Ok(Box::pin(catalog.handle(&attempt.call)).await)
            }
            Backend::Rest(rest) => {
                // The reply to a write must never wait, since its caller is owed the outcome in time.
                let principal = attempt.authority.caller.as_ref().map(|caller| &caller.principal);
                let budget = (!attempt.call.route.operation.writes()).then_some((&self.budget, principal));
                let reception = Reception {
                    limit: MAX_REPLY_BYTES,
                    expected: attempt.kept.as_ref().map(|kept| &kept.body),
                    budget,
                };
                rest.send(&attempt.call, profile, attempt.authority, reception, &mut attempt.progress).await
            }
        }
    }
}
