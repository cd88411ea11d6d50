//! Calling a catalog, within its limits, and making sense of what it says.

mod answer;
mod breaker;
mod calls;
mod gate;
mod listing;
mod loads;
mod profile;
mod quirks;
mod rest;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use answer::Answer;
use gate::Gate;
pub use loads::MetadataCache;
pub use profile::{Profile, Properties};
use rest::Rest;
use tokio::time::{Instant, timeout, timeout_at};

use self::breaker::Breaker;
use self::loads::{Lane, LaneKey};
use crate::audit::{LoginNote, RemoteCalls, Trail};
use crate::auth::Standing;
use crate::local::{LocalCatalog, Warehouse};
use crate::outbound::{Fault, FaultKind, Outbound};
use crate::protocol::{ApiError, Budget, Caller, Operation, Result, Role};
use crate::settings::{self, Kind, Settings, Span, Stored};
use crate::store::{InUse, Store};
use crate::telemetry::{Metrics, RemoteGauges};

/// How long engines that ask for a catalog's config wait for a remote's first answer.
const FIRST_HANDSHAKE_WAIT: Duration = Duration::from_secs(2);

/// For each remote, besides one more reply of any size.
const REPLIES_IN_FLIGHT_BYTES: usize = 128 << 20;

/// What all remotes share.
pub struct Shared {
    pub outbound: Arc<Outbound>,
    pub store: Store,
    pub warehouse: Warehouse,
    pub metadata: MetadataCache,
    pub metrics: Arc<Metrics>,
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
    /// With its own certificates and proxy.
    pub outbound: Arc<Outbound>,
    gate: Gate,
    breaker: Breaker,
    budget: Budget,
    lanes: InUse<LaneKey, Lane>,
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
        let outbound = shared.outbound.for_remote(&stored.value);
        let backend = match stored.value.kind {
            Kind::Local => {
                let catalog = LocalCatalog::new(name.clone(), shared.store.clone(), shared.warehouse.clone());
                Backend::Local(catalog, Arc::new(Profile::serving(Kind::Local.traits(), LocalCatalog::serves)))
            }
            _ => Backend::Rest(Box::new(Rest::new(&stored, &outbound))),
        };
        Self {
            name,
            outbound,
            gate: Gate::new(&stored.value.limits),
            breaker: Breaker::new(stored.value.limits.pause_after_failures),
            budget: Budget::new(REPLIES_IN_FLIGHT_BYTES),
            lanes: InUse::default(),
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
                let _admission = remote.enter(&authority).await?;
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
        matches!(self.backend, Backend::Local(..))
            || self.login_kind(authority).is_some_and(|login| !login.acts_as_caller)
    }

    /// As whom the call is made.
    pub fn login_note(&self, authority: &Authority) -> Option<Arc<LoginNote>> {
        if let Backend::Rest(rest) = &self.backend { rest.login_note(authority) } else { None }
    }

    /// The same, without what depends on the caller.
    fn login_kind(&self, authority: &Authority) -> Option<&LoginNote> {
        if let Backend::Rest(rest) = &self.backend { rest.seat(authority).map(|(_, note)| &**note) } else { None }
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
        self.within_timeout(self.profile(authority)).await
    }

    /// Logs in anew, and says as whom. The token in use is left alone, since it may be the last that works.
    pub async fn try_login(&self, authority: &Authority) -> Result<String> {
        let Backend::Rest(rest) = &self.backend else { return Ok("It is built in, and needs no login".to_owned()) };
        self.within_timeout(async { rest.session(authority)?.identify(authority.caller.as_deref()).await }).await
    }

    /// Reads its config anew.
    pub async fn try_handshake(&self, authority: &Authority) -> Result<Arc<Profile>> {
        match &self.backend {
            Backend::Local(_, profile) => Ok(profile.clone()),
            Backend::Rest(rest) => Ok(self.within_timeout(rest.handshake(authority)).await?.value),
        }
    }

    async fn within_timeout<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T> {
        let late = || {
            Fault::new(FaultKind::TimedOut, format!("did not answer within its timeout of {}", Span(self.timeout())))
        };
        let result = timeout(self.timeout(), work).await.unwrap_or_else(|_| Err(late()));
        result.map_err(|fault| fault.to_error(&self.name, false))
    }

    async fn profile(&self, authority: &Authority) -> Result<Arc<Profile>, Fault> {
        match &self.backend {
            Backend::Local(_, profile) => Ok(profile.clone()),
            Backend::Rest(rest) => rest.profile(authority).await,
        }
    }

    pub fn gauges(&self) -> RemoteGauges {
        let (in_flight, queued, is_paused) = (self.gate.in_flight(), self.gate.queued(), self.breaker.is_paused());
        RemoteGauges { name: self.name.clone(), in_flight, queued, is_paused }
    }
}

impl Drop for Remote {
    /// Its settings have changed, perhaps to say that its metadata must not be kept.
    fn drop(&mut self) {
        self.shared.metadata.forget(self);
    }
}

#[derive(Clone)]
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
