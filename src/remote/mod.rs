//! Calling a catalog, within its limits, and making sense of what it says.

mod answer;
mod gate;
mod listing;
mod metadata_cache;
mod profile;
mod quirks;
mod rest;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

pub use answer::Answer;
use gate::Gate;
pub use metadata_cache::MetadataCache;
pub use profile::{Profile, Properties};
use rest::Rest;

use crate::audit::{RemoteCalls, Trail};
use crate::auth::Standing;
use crate::local::{LocalCatalog, Warehouse};
use crate::outbound::{Fault, FaultKind, Outbound};
use crate::protocol::PURPOSE;
use crate::protocol::{ApiError, Call, Caller, Object, Operation, Result, Role};
use crate::settings::{self, Kind, Settings, Span, Stored};
use crate::store::Store;

/// How long engines that ask for a catalog's config wait for a remote's first answer.
const FIRST_HANDSHAKE_WAIT: Duration = Duration::from_secs(2);

/// What all remotes share.
pub struct Shared {
    pub outbound: Arc<Outbound>,
    pub store: Store,
    pub warehouse: Warehouse,
    pub metadata: MetadataCache,
}

/// Which of a remote's logins a caller is entitled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    Reader,
    Writer,
}

impl Privilege {
    pub fn of(standing: Standing<'_>) -> Self {
        if standing.permits(Role::Write) { Self::Writer } else { Self::Reader }
    }

    pub fn pick<T>(self, reader: Option<T>, writer: Option<T>) -> Option<T> {
        match self {
            Self::Reader => reader.or(writer),
            Self::Writer => writer.or(reader),
        }
    }
}

/// On whose behalf a call is made.
#[derive(Clone)]
pub struct Authority {
    pub privilege: Privilege,
    /// `None` for the gateway's own work, which needs a service login.
    pub caller: Option<Arc<Caller>>,
    /// Where calls are noted for the request's record.
    pub calls: Option<RemoteCalls>,
}

impl Authority {
    pub fn of(caller: &Arc<Caller>, privilege: Privilege) -> Self {
        Self { privilege, caller: Some(caller.clone()), calls: None }
    }

    #[must_use]
    pub fn noted_in(self, trail: &Trail) -> Self {
        Self { calls: Some(trail.calls.clone()), ..self }
    }

    pub const GATEWAY: Self = Self { privilege: Privilege::Writer, caller: None, calls: None };
}

enum Backend {
    Local(LocalCatalog, Arc<Profile>),
    Rest(Box<Rest>),
}

pub struct Remote {
    pub name: Arc<str>,
    settings: Arc<Stored<settings::Remote>>,
    backend: Backend,
    gate: Gate,
    first_asked: OnceLock<Instant>,
    shared: Arc<Shared>,
}

pub type Remotes = HashMap<Arc<str>, Arc<Remote>>;

/// A remote whose settings did not change keeps its tokens and its limiters.
pub fn remotes_for(settings: &Settings, previous: &Remotes, shared: &Arc<Shared>) -> Remotes {
    let remote = |(name, stored): (&Arc<str>, &Arc<Stored<settings::Remote>>)| {
        let kept = previous.get(name).filter(|remote| remote.settings.version == stored.version).cloned();
        (name.clone(), kept.unwrap_or_else(|| Arc::new(Remote::new(name.clone(), stored.clone(), shared.clone()))))
    };
    settings.remotes.iter().map(remote).collect()
}

impl Remote {
    fn new(name: Arc<str>, stored: Arc<Stored<settings::Remote>>, shared: Arc<Shared>) -> Self {
        let backend = match stored.value.kind {
            Kind::Local => {
                let catalog = LocalCatalog::new(name.clone(), shared.store.clone(), shared.warehouse.clone());
                Backend::Local(catalog, Arc::new(Profile::serving(Kind::Local.traits(), LocalCatalog::serves)))
            }
            _ => Backend::Rest(Box::new(Rest::new(&stored, &shared.outbound))),
        };
        Self {
            name,
            gate: Gate::new(&stored.value.limits),
            settings: stored,
            backend,
            first_asked: OnceLock::new(),
            shared,
        }
    }

    pub fn settings(&self) -> &settings::Remote {
        &self.settings.value
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.settings().is_writable() {
            return Ok(());
        }
        Err(ApiError::forbidden(format!("Remote '{}' is read-only, because it has no writer login", self.name)))
    }

    /// Whether the remote's credentials can go to a caller of this privilege. Those obtained by the writer login can
    /// write, so a reader gets only those of the reader login.
    pub fn may_relay_credentials(&self, privilege: Privilege) -> bool {
        privilege == Privilege::Writer || self.settings.value.reader.is_some() || self.settings.value.writer.is_none()
    }

    /// What is known of the remote, for a catalog's config. A remote that is slow or down holds up only the callers
    /// who come within moments of the first.
    pub async fn profile_if_known(self: &Arc<Self>, authority: &Authority) -> Option<Arc<Profile>> {
        let rest = match &self.backend {
            Backend::Local(_, profile) => return Some(profile.clone()),
            Backend::Rest(rest) => rest,
        };
        if let Some(profile) = rest.known_profile() {
            return Some(profile);
        }
        let patience = *self.first_asked.get_or_init(Instant::now) + FIRST_HANDSHAKE_WAIT;
        let (remote, authority) = (self.clone(), authority.clone());
        let handshake = tokio::spawn(async move {
            let deadline = Instant::now() + remote.settings.value.limits.timeout.0;
            let attempt = async {
                let _admission = remote.gate.enter().await?;
                remote.profile(&authority).await
            };
            timeout_at(deadline, attempt).await.ok()?.ok()
        });
        timeout_at(patience, handshake).await.ok()?.ok()?
    }

    /// Whether what it offers for a table's storage is used at all.
    pub fn relays(&self) -> bool {
        self.settings().storage.is_empty() && self.settings().relay_credentials != Some(false)
    }

    /// Whether its widest login is the gateway's own.
    pub fn sees_everything(&self) -> bool {
        self.settings().logins().last().is_none_or(|login| !login.acts_as_caller())
    }

    pub fn is_called_as_service(&self, authority: &Authority) -> bool {
        match &self.backend {
            Backend::Local(..) => true,
            Backend::Rest(rest) => rest.session(authority).is_ok_and(|session| !session.login().acts_as_caller()),
        }
    }

    /// Puts on record as whom the call is made.
    pub fn note_login(&self, authority: &Authority) {
        if let (Some(calls), Backend::Rest(rest)) = (&authority.calls, &self.backend) {
            calls.note_login(rest.login_note(authority));
        }
    }

    /// Whether its last config listed the operation.
    pub fn is_known_to_serve(&self, operation: Operation) -> bool {
        match &self.backend {
            Backend::Local(_, profile) => profile.serves(operation),
            Backend::Rest(rest) => rest.known_profile().is_some_and(|profile| profile.serves(operation)),
        }
    }

    pub fn signs(&self) -> bool {
        self.settings().kind.traits().signs || self.is_known_to_serve(Operation::SignRequest)
    }

    pub fn has_service_writer(&self) -> bool {
        self.settings().kind == Kind::Local
            || self.settings().writer.as_ref().is_some_and(|login| !login.acts_as_caller())
    }

    pub fn version(&self) -> i64 {
        self.settings.version
    }

    pub fn timeout(&self) -> Duration {
        self.settings().limits.timeout.0
    }

    /// Whether a local catalog could hold a table there; `None` for any other remote.
    pub fn reaches_locally(&self, location: &str) -> Option<bool> {
        (self.settings().kind == Kind::Local).then(|| self.shared.warehouse.confine(location).is_ok())
    }

    pub async fn require_profile(&self, authority: &Authority) -> Result<Arc<Profile>> {
        let late = || {
            Fault::new(FaultKind::TimedOut, format!("did not answer within its timeout of {}", Span(self.timeout())))
        };
        let profile = timeout(self.timeout(), self.profile(authority)).await.unwrap_or_else(|_| Err(late()));
        profile.map_err(|fault| fault.to_error(&self.name, false))
    }

    async fn profile(&self, authority: &Authority) -> Result<Arc<Profile>, Fault> {
        match &self.backend {
            Backend::Local(_, profile) => Ok(profile.clone()),
            Backend::Rest(rest) => rest.profile(authority).await,
        }
    }

    /// Sends a write at most once. An error says truthfully whether it may have happened.
    pub async fn call(&self, call: Call, authority: &Authority) -> Result<Answer> {
        let writes = call.route.operation.writes();
        self.call_within(self.timeout(), call, authority)
            .await
            .map_err(|failure| failure.into_error(&self.name, writes))
    }

    pub async fn call_within(&self, limit: Duration, call: Call, authority: &Authority) -> Result<Answer, Failure> {
        if !call.headers.contains_key(PURPOSE) {
            self.note_login(authority);
        }
        let (began, mut is_sent) = (Instant::now(), false);
        let outcome = timeout_at(began + limit, self.attempt(call, authority, &mut is_sent)).await;
        authority.calls.as_ref().inspect(|calls| calls.add_time(began.elapsed()));
        outcome.unwrap_or_else(|_| {
            let (kind, what) = if is_sent {
                (FaultKind::TimedOut, "did not answer")
            } else {
                (FaultKind::TimedOutUnsent, "had no free slot or finished no login")
            };
            Err(Fault::new(kind, format!("{what} within its timeout of {}", Span(limit))).into())
        })
    }

    async fn attempt(&self, mut call: Call, authority: &Authority, is_sent: &mut bool) -> Result<Answer, Failure> {
        let _admission = self.gate.enter().await?;
        let profile = self.profile(authority).await?;
        let asked = call.route.operation;
        call.route.operation = profile.stand_in(&call.route);
        if !profile.rules_out(call.route.operation) {
            profile.check_expressible(&call.route)?;
        }
        if asked.writes() {
            Box::pin(self.adapt_write(&mut call, &profile, authority)).await?;
        }
        let answer = self.exchange(&call, &profile, authority, is_sent).await;
        let answer = answer.map_err(|failure| self.with_way_round(failure, &call))?;
        if asked == call.route.operation {
            return Ok(answer);
        }
        Ok(Answer { body: (asked == Operation::ListNamespaces).then(Object::default), etag: None, ..answer })
    }

    async fn exchange(
        &self,
        call: &Call,
        profile: &Arc<Profile>,
        authority: &Authority,
        is_sent: &mut bool,
    ) -> Result<Answer, Failure> {
        let reading = answer::Reading { remote: &self.name, call, profile, cache: &self.shared.metadata };
        if profile.rules_out(call.route.operation) && call.path.is_none() {
            return reading.unserved();
        }
        let mut reply = match &self.backend {
            Backend::Local(catalog, _) => {
                *is_sent = true;
                Box::pin(catalog.handle(call)).await
            }
            Backend::Rest(rest) => rest.send(call, profile, authority, is_sent).await?,
        };
        if let Some((calls, id)) = authority.calls.as_ref().zip(reply.request_id.take())
            && !call.headers.contains_key(PURPOSE)
        {
            calls.note_request_id(id);
        }
        reading.interpret(reply)
    }
}

pub enum Failure {
    Fault(Fault),
    /// A clear no, for the caller to hear.
    Refusal(ApiError),
}

impl Failure {
    pub fn into_error(self, remote: &str, writes: bool) -> ApiError {
        match self {
            Self::Fault(fault) => fault.to_error(remote, writes),
            Self::Refusal(error) => error,
        }
    }

    /// See [`Fault::while_preparing`].
    #[must_use]
    pub fn while_preparing(self, step: &str) -> Self {
        match self {
            Self::Fault(fault) => Self::Fault(fault.while_preparing(step)),
            refusal @ Self::Refusal(_) => refusal,
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Refusal(error)
    }
}
