//! A catalog across the network.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::answer::Complaint;
use super::calls::Progress;
use super::{Authority, Profile};
use crate::audit::LoginNote;
use crate::outbound::{Fault, FaultKind, HttpClient, Lease, Outbound, Renewing, Session};
use crate::protocol::{
    Call, DELEGATION, IDEMPOTENCY_KEY, Namespace, Operation, REQUEST_ID, Reception, Reply, Route, encode, object_path,
};
use crate::settings::{self, Delegation, Login, Stored, Traits};

const MAX_CONFIG_BYTES: usize = 1 << 20;
const PROFILE_RENEWAL: Duration = Duration::from_mins(5);
const PROFILE_LIFETIME: Duration = Duration::from_hours(1);

pub(super) struct Rest {
    traits: &'static Traits,
    base: String,
    warehouse: Option<String>,
    headers: HeaderMap,
    reader: Option<Seat>,
    writer: Option<Seat>,
    profile: Renewing<Arc<Profile>>,
    client: HttpClient,
}

/// A login's session, and how the log tells of it when it does not depend on the caller.
type Seat = (Session, Arc<LoginNote>);

impl Rest {
    pub(super) fn new(stored: &Arc<Stored<settings::Remote>>, outbound: &Arc<Outbound>) -> Self {
        let remote = &stored.value;
        let seat = |name, login: &Option<Login>| {
            let note = LoginNote::new(name, login.as_ref()?, None);
            Some((Session::new(stored.clone(), login.clone()?, outbound.clone()), note.into()))
        };
        Self {
            traits: remote.kind.traits(),
            base: remote.address().map(|address| address.base().to_owned()).unwrap_or_default(),
            warehouse: remote.effective_warehouse(),
            headers: remote.header_map().unwrap_or_default(),
            reader: seat("reader", &remote.reader),
            writer: seat("writer", &remote.writer),
            profile: Renewing::default(),
            client: outbound.client.clone(),
        }
    }

    /// The choice depends only on what the remote has, so a login that fails is never replaced by the other.
    pub(super) fn seat(&self, authority: &Authority) -> Option<&Seat> {
        let is_usable = |(_, note): &&Seat| authority.caller.is_some() || !note.acts_as_caller;
        authority.privilege.pick(self.reader.as_ref().filter(is_usable), self.writer.as_ref().filter(is_usable))
    }

    pub(super) fn login_note(&self, authority: &Authority) -> Option<Arc<LoginNote>> {
        let (session, note) = self.seat(authority)?;
        let of_caller = || LoginNote::new(note.name.clone(), session.login(), authority.caller.as_deref()).into();
        Some(if note.acts_as_caller { of_caller() } else { note.clone() })
    }

    pub(super) fn session(&self, authority: &Authority) -> Result<&Session, Fault> {
        let session = self.seat(authority).map(|(session, _)| session);
        session.ok_or_else(|| Fault::not_called("its logins act as the caller, and this work needs a service login"))
    }

    pub(super) fn known_profile(&self) -> Option<Arc<Profile>> {
        self.profile.peek().map(|lease| lease.value.clone())
    }

    pub(super) async fn profile(&self, authority: &Authority) -> Result<Arc<Profile>, Fault> {
        Ok(self.profile.get(|| self.handshake(authority)).await?.value.clone())
    }

    pub(super) async fn handshake(&self, authority: &Authority) -> Result<Lease<Arc<Profile>>, Fault> {
        let mut call = Call::new(Route::new(Operation::GetConfig, Namespace::default(), None));
        call.query.extend(self.warehouse.clone().map(|warehouse| ("warehouse", warehouse)));
        let is_callers = self.session(authority)?.login().acts_as_caller();
        let (unknown, reception) = (Profile::serving(self.traits, |_| true), Reception::up_to(MAX_CONFIG_BYTES));
        let reply = self.send(&call, &unknown, authority, reception, &mut Progress::LoggingIn).await;
        let profile = reply.and_then(|reply| {
            let said = || Complaint::of(&reply).describe();
            match reply.status {
                status if status.is_success() => Profile::parse(self.traits, &reply.body)
                    .map_err(|problem| Fault::new(FaultKind::BadAnswer, problem)),
                _ if Complaint::of(&reply).is_passing() => Err(Fault::new(FaultKind::Unavailable, said())),
                StatusCode::FORBIDDEN if is_callers => Err(Fault::new(FaultKind::CallerRefused, said())),
                _ => Err(Fault::new(FaultKind::BadAnswer, format!("{}. Check its uri and warehouse", said()))),
            }
        });
        let profile = profile.map_err(|fault| fault.while_preparing("the handshake"))?;
        Ok(Lease::new(Arc::new(profile), PROFILE_RENEWAL, PROFILE_LIFETIME))
    }

    /// Sends a write once. A read is sent again only to replace a token that the remote has ceased to take, or
    /// without asking for credentials that the remote does not vend.
    pub(super) async fn send(
        &self,
        call: &Call,
        profile: &Profile,
        authority: &Authority,
        reception: Reception<'_>,
        progress: &mut Progress,
    ) -> Result<Reply, Fault> {
        let (session, began, operation) = (self.session(authority)?, Instant::now(), call.route.operation);
        let mut may_drop_delegation = self.traits.delegation == Delegation::RefusedWhenOff
            && operation == Operation::LoadTable
            && call.headers.contains_key(DELEGATION);
        let mut drops_delegation = false;
        loop {
            let proof = session.proof(authority.caller.as_deref()).await?;
            let mut request = self.request(call, profile)?;
            if drops_delegation {
                request.headers_mut().remove(DELEGATION);
            }
            session.attach(&proof, &mut request)?;
            *progress = Progress::Sent;
            let mut reply = self.client.exchange(request, reception).await?;
            if reply.status.is_success() || reply.status == StatusCode::NOT_MODIFIED {
                return Ok(reply);
            }
            reply.sent_secrets = proof.secrets();
            if reply.status == StatusCode::METHOD_NOT_ALLOWED && std::mem::take(&mut may_drop_delegation) {
                drops_delegation = true;
                continue;
            }
            let complaint = Complaint::of(&reply);
            if !complaint.is_about_login() {
                return Ok(reply);
            }
            let said = complaint.describe();
            return Err(match (session.refused(&proof, began), &authority.caller) {
                (true, _) if !operation.writes() => continue,
                (true, _) => {
                    Fault::new(FaultKind::Unavailable, format!("has ceased to take the gateway's token: it {said}"))
                }
                (false, Some(caller)) if session.login().acts_as_caller() => {
                    Fault::new(FaultKind::CallerRefused, format!("does not take {}: it {said}", caller.principal))
                }
                (false, _) => Fault::new(
                    FaultKind::Misconfigured,
                    format!("refused the gateway's login: it {said}. Check its reader and writer"),
                ),
            });
        }
    }

    fn request(&self, call: &Call, profile: &Profile) -> Result<reqwest::Request, Fault> {
        let mut url = String::with_capacity(self.base.len() + 128);
        url.push_str(&self.base);
        match &call.path {
            Some(path) => url.push_str(path),
            None => call.route.write_path(&mut url, &profile.prefix, &profile.separator),
        }
        let mut joiner = '?';
        let mut add = |key: &str, value: &dyn std::fmt::Display| {
            let _ = write!(url, "{}{key}={value}", std::mem::replace(&mut joiner, '&'));
        };
        if call.route.operation == Operation::ListNamespaces && !call.route.namespace.is_empty() {
            add("parent", &object_path(&call.route.namespace, &profile.separator));
        }
        if !call.referenced_by.is_empty() {
            let view = |(namespace, name): &(Namespace, _)| {
                object_path(&[namespace, std::slice::from_ref(name)].concat(), &profile.separator)
            };
            add("referenced-by", &call.referenced_by.iter().map(view).collect::<Vec<_>>().join(","));
        }
        for (key, value) in &call.query {
            add(key, &encode(value));
        }

        let url = Url::parse(&url).map_err(|cause| Fault::not_called(format!("its URL is not valid: {cause}")))?;
        let mut request = reqwest::Request::new(call.route.operation.method().clone(), url);
        *request.headers_mut() = call.headers.clone();
        if !self.headers.is_empty() {
            request.headers_mut().extend(self.headers.clone());
        }
        // The key is the request's id and never the caller's, which another caller of the same login could reuse.
        if let Some(id) =
            call.headers.get(REQUEST_ID).filter(|_| profile.takes_idempotency_keys && call.route.operation.writes())
        {
            request.headers_mut().insert(IDEMPOTENCY_KEY, id.clone());
        }
        if let Some(mode) = profile.unasked_delegation(&call.route) {
            request.headers_mut().entry(DELEGATION).or_insert(HeaderValue::from_static(mode));
        }
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        if request.method() == http::Method::POST {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(call.body.clone().into());
        }
        Ok(request)
    }
}
