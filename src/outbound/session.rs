//! A login at a remote, and the tokens that it holds: one for the gateway, or one for each persona of its callers.

use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::Credentials;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use quick_cache::sync::Cache;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::flows::{Flows, bearer};
use super::identity::describe;
use super::{Fault, FaultKind, Lease, Outbound, Renewing, aws};
use crate::protocol::{Caller, OutsideToken};
use crate::settings::{Flow, Login, Persona, Remote, Stored};
use crate::store::sha256;

const PERSONAS_KEPT: usize = 10_000;

pub(super) enum Pass {
    Bearer(HeaderValue),
    AwsKeys(Credentials),
}

/// The persona, and the digest of the caller's own token where that is what is traded.
type Holder = (Persona, Option<[u8; 32]>);

type Kept = Arc<Renewing<Pass>>;

pub struct Session {
    flows: Arc<Flows>,
    own: Kept,
    of_callers: Cache<Holder, Kept>,
}

/// What one request is sent with, and where that is kept.
pub struct Proof(Option<(Arc<Lease<Pass>>, Kept)>);

impl Proof {
    /// What must not be repeated from the remote's errors.
    pub fn secrets(&self) -> Vec<String> {
        match self.0.as_ref().map(|(lease, _)| &lease.value) {
            Some(Pass::Bearer(header)) => header
                .to_str()
                .ok()
                .and_then(|text| text.strip_prefix("Bearer "))
                .map(str::to_owned)
                .into_iter()
                .collect(),
            Some(Pass::AwsKeys(keys)) => aws::secrets_of(keys),
            None => Vec::new(),
        }
    }
}

fn caller_refused(reason: &str) -> Fault {
    Fault { kind: FaultKind::CallerRefused, ..Fault::not_called(reason) }
}

impl Session {
    pub fn new(remote: Arc<Stored<Remote>>, login: Login, outbound: Arc<Outbound>) -> Self {
        let of_callers = Cache::new(if login.acts_as_caller() { PERSONAS_KEPT } else { 1 });
        Self { flows: Arc::new(Flows::new(remote, login, outbound)), own: Arc::default(), of_callers }
    }

    pub fn login(&self) -> &Login {
        &self.flows.login
    }

    /// `caller` is `None` for the gateway's own work.
    pub async fn proof(&self, caller: Option<&Caller>) -> Result<Proof, Fault> {
        let login = self.login();
        if login.flow == Flow::None {
            return Ok(Proof(None));
        }
        if login.acts_as_caller() {
            return Box::pin(self.proof_of_caller(caller)).await;
        }
        let fetch = async || self.flows.fetch(&login.persona(None).map_err(Fault::not_called)?, None).await;
        Ok(Proof(Some((self.own.get(fetch).await?, self.own.clone()))))
    }

    /// Logs in without keeping the result, and describes whom the other side takes the gateway for.
    pub async fn identify(&self, caller: Option<&Caller>) -> Result<String, Fault> {
        let login = self.login();
        let persona =
            login.persona(caller.filter(|_| login.acts_as_caller())).map_err(|reason| caller_refused(&reason))?;
        match login.flow {
            Flow::None => Ok("It is called without a login".to_owned()),
            _ if login.acts_as_caller() => match self.proof(caller).await?.0 {
                Some((lease, _)) => describe(&lease.value, &persona, &self.flows).await,
                None => Err(Fault::not_called("its login has no token")),
            },
            _ => describe(&self.flows.fetch(&persona, None).await?.value, &persona, &self.flows).await,
        }
    }

    /// A service login's keys.
    pub async fn aws_keys(&self) -> Result<Credentials, Fault> {
        match self.proof(None).await?.0.as_ref().map(|(lease, _)| &lease.value) {
            Some(Pass::AwsKeys(keys)) => Ok(keys.clone()),
            _ => Err(Fault::not_called("its login has no AWS keys")),
        }
    }

    /// A service login's token: a new one, unless the last has `span` left.
    pub async fn token_lasting(&self, span: Duration) -> Result<String, Fault> {
        self.own.discard_unless_lasting(span);
        self.proof(None).await?.secrets().pop().ok_or_else(|| Fault::not_called("its login has no token"))
    }

    async fn proof_of_caller(&self, caller: Option<&Caller>) -> Result<Proof, Fault> {
        let caller = caller.ok_or_else(|| Fault::not_called("its login acts as the caller, and there is none"))?;
        let persona = self.login().persona(Some(caller)).map_err(|reason| caller_refused(&reason))?;
        let token: Option<&OutsideToken> = match &caller.outside_token {
            _ if !self.login().needs_callers_token() => None,
            Some(token) => Some(token),
            None => {
                return Err(caller_refused(&format!(
                    "it needs a token from an issuer, and {} brought none",
                    caller.principal
                )));
            }
        };
        if let Some(token) = token.filter(|_| self.login().flow == Flow::Forward) {
            return Ok(Proof(Some((Arc::new(bearer(token.text.expose_secret(), Duration::ZERO)?), Arc::default()))));
        }

        let holder = (persona, token.map(|token| sha256(token.text.expose_secret().as_bytes())));
        let Ok(kept) =
            self.of_callers.get_or_insert_with(&holder, || Ok::<_, std::convert::Infallible>(Arc::default()));
        match kept.get(|| self.flows.fetch(&holder.0, token)).await {
            Ok(lease) => Ok(Proof(Some((lease, kept)))),
            Err(fault) if fault.kind == FaultKind::Refused => Err(Fault::new(
                FaultKind::CallerRefused,
                format!("does not take {}: it {}", caller.principal, fault.detail),
            )),
            Err(fault) => Err(fault),
        }
    }

    /// Comes last, because a signature covers the finished request.
    pub fn attach(&self, proof: &Proof, request: &mut reqwest::Request) -> Result<(), Fault> {
        match proof.0.as_ref().map(|(lease, _)| &lease.value) {
            Some(Pass::Bearer(header)) => drop(request.headers_mut().insert(AUTHORIZATION, header.clone())),
            Some(Pass::AwsKeys(keys)) => {
                aws::sign(request, keys, self.flows.region()?, self.flows.remote().signing_name(self.login()))?;
            }
            None => {}
        }
        Ok(())
    }

    /// Forgets a token that the remote refused. Tells whether a new one may fare better: not if the refused one is
    /// fixed, or was fetched for this very call.
    pub fn refused(&self, proof: &Proof, call_began: Instant) -> bool {
        let Some((lease, kept)) = &proof.0 else { return false };
        kept.discard(lease);
        let is_fixed = match &lease.value {
            Pass::Bearer(_) => matches!(self.login().flow, Flow::Bearer | Flow::Forward),
            Pass::AwsKeys(keys) => keys.expiry().is_none(),
        };
        lease.fetched_at < call_began && !is_fixed
    }
}
