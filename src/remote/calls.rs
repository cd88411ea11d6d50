//! One call to a remote: within its deadline, through its gate, and for a read, again after an outage.

use std::sync::Arc;
use std::time::Duration;

use http::header::IF_NONE_MATCH;
use http::{Method, StatusCode};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};

use super::answer::Reading;
use super::loads::Kept;
use super::{Answer, Authority, Backend, Failure, Profile, Remote};
use crate::audit::RemoteCalls;
use crate::outbound::{Fault, FaultKind};
use crate::protocol::{Call, Object, Operation, PURPOSE, Reception, Reply, Result};
use crate::settings::Span;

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

impl<'a> Attempt<'a> {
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
                    self.breaker.admit(began).or_else(|paused| if is_engines { Err(paused) } else { Ok(()) })?;
                    Box::pin(self.send(&mut attempt, None)).await
                }
            }
        };
        let outcome = timeout_at(began + limit, work).await.unwrap_or_else(|_| {
            let (kind, what) = match attempt.progress {
                Progress::Sent | Progress::Sharing => (FaultKind::TimedOut, "did not answer"),
                Progress::Queued | Progress::LoggingIn => {
                    (FaultKind::TimedOutUnsent, "had no free slot or finished no login")
                }
            };
            Err(Fault::new(kind, format!("{what} within its timeout of {}", Span(limit))).into())
        });
        let now = Instant::now();
        match (&outcome, attempt.progress) {
            (_, Progress::Queued | Progress::Sharing) => {}
            (Err(Failure::Fault(fault)), _) if fault.is_outage() => self.breaker.failed(began, now, fault),
            _ => self.breaker.answered(now),
        }
        if let Some(calls) = &authority.calls {
            let (login, id) = if is_engines { (self.login_note(authority), attempt.request_id) } else { (None, None) };
            calls.note(now - began, login, id);
        }
        outcome
    }

    pub(super) async fn enter(&self, authority: &Authority) -> Result<SemaphorePermit<'_>, Fault> {
        self.gate.enter(authority.caller.as_ref().map(|caller| &caller.principal)).await
    }

    pub(super) async fn send<'a>(
        &'a self,
        attempt: &mut Attempt<'_>,
        mut slot: Option<SemaphorePermit<'a>>,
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
        Ok(Answer { profile, ..Answer::recalled((asked == Operation::ListNamespaces).then(Object::default)) })
    }

    pub(super) async fn exchange(&self, attempt: &mut Attempt<'_>, profile: &Arc<Profile>) -> Result<Answer, Failure> {
        let operation = attempt.call.route.operation;
        if profile.rules_out(operation) && attempt.call.path.is_none() {
            return Reading { remote: &self.name, call: &attempt.call, profile, kept: None }.unserved();
        }
        let trace = attempt.authority.calls.as_ref().and_then(RemoteCalls::trace);
        let span = trace.map(|trace| trace.begin_call(operation.id(), &mut attempt.call.headers));
        let reply = self.transmit(attempt, profile).await;
        let (status, metrics) = (reply.as_ref().ok().map(|reply| reply.status.as_u16()), &self.shared.metrics);
        metrics.call(&self.name, operation.id(), status.zip(reply.as_ref().ok().map(|reply| reply.body.len())));
        span.inspect(|span| span.end(operation.id(), status, &[("floegate.remote", Some(&self.name))]));

        let mut reply = reply?;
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
            attempt.kept = Kept::new(self, body, etag, &answer, attempt.kept.as_deref());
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
                let budget = Some(&self.budget).filter(|_| !attempt.call.route.operation.writes());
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
