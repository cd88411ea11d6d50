//! The two routes that engines call while they work on a table's files: refreshing credentials, and signing.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::header::CACHE_CONTROL;
use http::{HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Exchange;
use super::resolve::Target;
use super::scope::Scope;
use super::vending::{CHECKED_FOR, Granted, NOT_OFFERED, Vended, Wish};
use crate::audit::{CredentialNote, Vending};
use crate::federation::Place;
use crate::protocol::{
    ApiError, Call, Caller, Identity, Object, Operation, Query, Result, Role, json_response, to_json,
};
use crate::remote::{Answer, Properties, Remote};
use crate::settings::{Client, Settings};
use crate::vending::{Credential, Offer, PATH_STYLE, RemoteSigner, S3Keys, SignRequest, Store};

/// How long the job of a staged create may run.
const TICKET_LIFETIME: Duration = Duration::from_hours(48);

/// What a table's requests are signed with.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum SignerKeys {
    Storage,
    /// Those that the remote vends, which stay at the gateway.
    Vended(S3Keys),
    Remote(RemoteSigner),
}

pub(super) struct Signer {
    scope: Arc<Scope>,
    keys: SignerKeys,
    store: Store,
    remote: Arc<Remote>,
    pub(super) note: Arc<CredentialNote>,
}

/// Stands in for a staged table, which cannot be loaded until it is committed. It is sealed for one principal and
/// one place, and gives nothing that a grant does not: its locations are checked again at each use.
#[derive(Serialize, Deserialize)]
struct Ticket {
    locations: Vec<String>,
    signing: Option<(SignerKeys, Store)>,
    expires_at: Timestamp,
}

impl SignerKeys {
    pub(super) fn offered(offer: &Offer, credentials: &[Credential], remote: &Remote) -> Option<Self> {
        let own_signer = || offer.signer(remote.settings().address().ok()?.base()).map(Self::Remote);
        credentials.iter().find_map(S3Keys::of).map(Self::Vended).or_else(own_signer)
    }
}

impl Signer {
    pub(super) fn new(scope: Arc<Scope>, keys: SignerKeys, reply: &Vended<'_>, access: Role) -> Self {
        let store =
            Store::of(&scope.minter.as_ref().map_or_else(|| reply.settings.clone(), |minter| minter.settings()));
        let folders = scope.folders.iter().map(ToString::to_string).collect();
        let note = CredentialNote {
            by: Vending::Signing,
            access,
            scope: folders,
            expires_at: None,
            fingerprint: format!("signer for {access}"),
        };
        Self { scope, keys, store, remote: reply.remote.clone(), note: note.into() }
    }

    pub(super) fn settings(&self, of_remote: &Properties) -> Properties {
        let mut settings = of_remote.clone();
        if let Some(minter) = &self.scope.minter {
            settings.remove("s3.endpoint");
            settings.extend(minter.settings());
        }
        if settings.contains_key("s3.endpoint") {
            settings.entry(PATH_STYLE.to_owned()).or_insert_with(|| true.to_string());
        }
        settings
    }
}

/// Java refreshes and signs with the engine's own login. The endpoint that a user was given names that user, so the
/// call has the user's rights and not the engine's.
pub(super) fn acting_caller(
    caller: Arc<Caller>,
    operation: Operation,
    query: Query<'_>,
    settings: &Settings,
) -> Result<Arc<Caller>> {
    let is_for_files = matches!(operation, Operation::LoadCredentials | Operation::SignRequest);
    let Some(user) = (if is_for_files { query.get("as")? } else { None }) else { return Ok(caller) };
    if caller.actor.is_some() && caller.subject() == user {
        return Ok(caller);
    }
    let client = caller.principal.strip_prefix("client:").and_then(|name| settings.find::<Client>(name));
    client.and_then(|client| client.impersonated(&user)).map(Arc::new).ok_or_else(|| caller.may_not_impersonate())
}

impl<'a> Exchange<'a> {
    fn ticket_owner(&self, place: &Place) -> String {
        json!(["a staged table", self.caller.principal, place]).to_string()
    }

    pub(super) fn stages_table(&self) -> bool {
        self.route.operation == Operation::CreateTable
            && Object::parse(&self.body).is_ok_and(|request| matches!(request.get("stage-create"), Ok(Some(true))))
    }

    /// For a staged table, a new ticket or the one that this request came with.
    pub(super) fn ticket_for(&self, reply: &Vended<'_>, granted: &Granted, is_staged: bool) -> Result<Option<String>> {
        let (Some(table), true) = (reply.table, is_staged) else {
            return Ok(self.query.get("staged")?.map(Into::into));
        };
        let signing = match granted {
            Granted::Signer(signer) => Some((signer.keys.clone(), signer.store.clone())),
            Granted::Minted(_) => None,
            Granted::Credentials(_) | Granted::NotOffered | Granted::Nothing(_) => return Ok(None),
        };
        let ticket = Ticket {
            locations: table.locations().cloned().collect(),
            signing,
            expires_at: Timestamp::now() + TICKET_LIFETIME,
        };
        Ok(Some(
            self.gateway
                .outbound()
                .vault
                .sealer()
                .seal(&self.ticket_owner(reply.target.place()), &json!(ticket).to_string()),
        ))
    }

    /// The staged table that the request's ticket stands for, as a load would have given it.
    fn staged(&self, target: &Target<'_>) -> Result<Option<(Answer, Ticket)>> {
        let Some(sealed) = self.query.get("staged")? else { return Ok(None) };
        let opened = self.gateway.outbound().vault.sealer().open(&self.ticket_owner(target.place()), &sealed).ok();
        let ticket = opened
            .and_then(|opened| serde_json::from_str::<Ticket>(&opened.text).ok())
            .filter(|ticket| Timestamp::now() < ticket.expires_at);
        let ticket = ticket.ok_or_else(|| {
            ApiError::forbidden("The staged ticket has expired, or is not this caller's for this table")
        })?;
        let (location, further) =
            ticket.locations.split_first().ok_or_else(|| ApiError::internal("a ticket has no location"))?;
        let identity =
            Identity { uuid: String::new(), location: location.clone(), further_locations: further.to_vec() };
        Ok(Some((Answer { identity: Some(identity.into()), ..Answer::recalled(Some(Object::default())) }, ticket)))
    }

    /// Any remote has the load, and only that tells the table's locations.
    fn call_for_files(&self, target: &Target<'_>, remote: &Remote, place: &Place) -> Result<Call> {
        let (mut call, plan) = (Call { body: bytes::Bytes::new(), ..self.call_to(place) }, self.query.get("planId")?);
        let relays = remote.relays() && self.route.operation == Operation::LoadCredentials;
        if relays && (plan.is_some() || remote.is_known_to_serve(Operation::LoadCredentials)) {
            call.query.extend(plan.map(|plan| ("planId", plan.into_owned())));
        } else {
            call.route.operation = Operation::LoadTable;
        }
        self.delegate(remote, target, &mut call);
        Ok(call)
    }

    /// The table as its remote has it, or else as it was staged.
    async fn table_for_files(&mut self, target: &mut Target<'a>) -> Result<(Answer, Arc<Remote>, Option<Ticket>)> {
        match (self.staged(target)?, self.read_table(target, Self::call_for_files).await) {
            (Some((answer, ticket)), Err(error)) if error.is_missing_table() => {
                Ok((answer, target.remote().clone(), Some(ticket)))
            }
            (_, served) => {
                served.and_then(|served| Ok((served.answer, self.snapshot.remote(&served.remote)?.clone(), None)))
            }
        }
    }

    pub(super) async fn refresh_credentials(mut self) -> Result<Response> {
        let mut target = self.resolve_route()?;
        // Its config tells whether it has a route for this, and may not have been read since a restart.
        if let Some(remote) = self.serving_remote(target.place()) {
            remote.profile_if_known(target.authority()).await;
        }
        let (answer, remote, _) = self.table_for_files(&mut target).await?;
        self.respond(answer, &target, &remote).await
    }

    pub(super) async fn sign(mut self) -> Result<Response> {
        let mut target = self.resolve_route()?;
        Object::parse(&self.body)?;
        let request: SignRequest = serde_json::from_slice(&self.body)
            .map_err(|_| ApiError::bad_request("Malformed request body: it needs region, uri, method and headers"))?;
        let check = |signer: &Signer| request.check(&signer.scope.folders, &signer.store, signer.note.access);
        // A job asks once for each file, which must not cost a load each.
        let (key, signers) =
            ((self.seat(&target), self.query.get("staged")?.map(Into::into)), &self.gateway.vending.signers);
        let signer = match signers.get(&key) {
            Some((at, signer)) if at.elapsed() < CHECKED_FOR && check(&signer).is_ok() => signer,
            _ => {
                let signer = Arc::new(self.find_signer(&mut target).await?);
                signers.insert(key, (Instant::now(), signer.clone()));
                check(&signer).map(|()| signer)?
            }
        };
        self.record_credential(&signer.note).await?;
        let body = match (&signer.keys, &signer.scope.minter) {
            (SignerKeys::Vended(keys), _) => request.sign(keys.clone())?,
            (SignerKeys::Storage, Some(minter)) => request
                .sign(minter.signing_keys(&self.caller.principal, &signer.scope.folders, signer.note.access).await?)?,
            (SignerKeys::Remote(remote_signer), _) => {
                self.relay_signing(&target, &signer.remote, remote_signer, &request).await?
            }
            (SignerKeys::Storage, None) => {
                return Err(ApiError::forbidden("The remote has lost its storage since the table was staged"));
            }
        };
        let mut response = json_response(StatusCode::OK, to_json(&body));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    }

    async fn find_signer(&mut self, target: &mut Target<'a>) -> Result<Signer> {
        let (answer, remote, ticket) = self.table_for_files(target).await?;
        let offer = Offer::take_from(&mut answer.body.unwrap_or_default());
        let settings = offer.settings(Some(&answer.profile)).unwrap_or_default();
        let reply =
            Vended { target, remote: &remote, table: answer.identity.as_ref(), offer: &offer, settings: &settings };
        let granted = match ticket.and_then(|ticket| ticket.signing) {
            Some((keys, store)) => {
                match self.grant_with(&reply, Wish { credentials: false, signing: true }, keys).await? {
                    Granted::Signer(signer) => Granted::Signer(Signer { store, ..signer }),
                    other => other,
                }
            }
            None => self.grant(&reply, Wish { credentials: false, signing: true }).await?,
        };
        match granted {
            Granted::Signer(signer) => Ok(signer),
            Granted::NotOffered => Err(ApiError::forbidden(NOT_OFFERED)),
            Granted::Nothing(reason) => Err(ApiError::forbidden(self.trail.record.no_credential.insert(reason))),
            Granted::Credentials(_) | Granted::Minted(_) => {
                Err(ApiError::internal("a request for signing was granted credentials"))
            }
        }
    }

    async fn relay_signing(
        &self,
        target: &Target<'_>,
        remote: &Remote,
        signer: &RemoteSigner,
        request: &SignRequest,
    ) -> Result<Value> {
        let named = self.snapshot.canonical(target.place());
        let table = self.gateway.ownership.routes.at(&named);
        let place = table
            .as_ref()
            .and_then(|table| table.serving(&named))
            .filter(|place| **place != named)
            .unwrap_or(target.place());
        let mut body = json!(request);
        body["properties"] = json!(signer.properties);
        let mut call = Call { body: to_json(&body).into(), path: signer.path.clone(), ..self.call_to(place) };
        for (name, values) in &signer.headers {
            call.headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(values.join(", ")).ok()));
        }
        let reply = remote.call(call, target.authority()).await?.body.unwrap_or_default();
        let field = |key| reply.get::<Value>(key).ok().flatten();
        Ok(json!({"uri": field("uri"), "headers": field("headers")}))
    }
}
