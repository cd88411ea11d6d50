//! Answering with what a caller may have of a table's storage: relayed or minted credentials, a signer, or a reason.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::Exchange;
use super::origin::CLIENT_VERSION;
use super::resolve::Target;
use super::scope::{Claim, Scope};
use super::signer::{Signer, SignerKeys};
use crate::audit::CredentialNote;
use crate::federation::Place;
use crate::outbound::Lease;
use crate::protocol::{
    ApiError, Call, Caller, DELEGATION, Identity, Object, Operation, REMOTE_SIGNING, Result, Role, Route, Shape,
    VENDED_CREDENTIALS, encode, locations_named,
};
use crate::remote::{Privilege, Properties, Remote};
use crate::settings::Cloud;
use crate::vending::{Credential, Offer, signer_settings};

pub(super) const NOT_OFFERED: &str = "The remote gave no credential, and has no storage to mint one with";
const MAX_LOCATIONS: usize = 16;
const ENTRIES_KEPT: usize = 50_000;
/// How soon a table that has appeared in another's folder counts against that one.
pub(super) const CHECKED_FOR: Duration = Duration::from_secs(30);

/// A caller as one token has it, under one revision of the settings, at one place. Tokens of one principal may differ
/// in their groups.
#[derive(Clone)]
pub(super) struct Seat(Arc<Caller>, i64, Place, bool);

impl PartialEq for Seat {
    fn eq(&self, other: &Self) -> bool {
        // A user whom an engine names in a query is made anew for each request, and has no groups.
        let actor = |seat: &Self| seat.0.actor.as_ref().map(|actor| actor.principal.clone());
        let is_same_user =
            || self.0.principal == other.0.principal && actor(self).is_some() && actor(self) == actor(other);
        (Arc::ptr_eq(&self.0, &other.0) || is_same_user()) && (self.1, &self.2, self.3) == (other.1, &other.2, other.3)
    }
}

impl Eq for Seat {}

impl Hash for Seat {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.0.principal, &self.2).hash(state);
    }
}

/// The remote and the table that a scope was checked for, and when.
type Checked = (Arc<str>, Arc<Identity>, Instant, Arc<Scope>);

pub(super) struct VendingCaches {
    scopes: Cache<Seat, Checked>,
    pub(super) signers: Cache<(Seat, Option<String>), (Instant, Arc<Signer>)>,
    /// The principals, fingerprints and scopes whose first record is on disk.
    recorded: Cache<(Arc<str>, String, Vec<String>), ()>,
}

impl Default for VendingCaches {
    fn default() -> Self {
        Self { scopes: Cache::new(ENTRIES_KEPT), signers: Cache::new(ENTRIES_KEPT), recorded: Cache::new(ENTRIES_KEPT) }
    }
}

/// What the caller asked for.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub(super) credentials: bool,
    pub(super) signing: bool,
}

pub(super) enum Granted {
    Credentials(Vec<Credential>),
    Minted(Arc<Lease<Credential>>),
    Signer(Signer),
    /// The remote gave none.
    NotOffered,
    /// With the reason.
    Nothing(Cow<'static, str>),
}

/// A reply that the gateway is about to answer with.
pub(super) struct Vended<'a> {
    pub(super) target: &'a Target<'a>,
    /// The one that served it, which may be the owner's and not the target's.
    pub(super) remote: &'a Arc<Remote>,
    pub(super) table: Option<&'a Arc<Identity>>,
    pub(super) offer: &'a Offer,
    pub(super) settings: &'a Properties,
}

/// What a caller may do with the files of a table at `remote`.
pub fn storage_role(remote: &Remote, privilege: Privilege) -> Role {
    if privilege == Privilege::Writer && remote.settings().is_writable() { Role::Write } else { Role::Read }
}

impl Exchange<'_> {
    pub(super) fn wish(&self) -> Option<Wish> {
        let modes = || self.headers.get_all(DELEGATION).iter().filter_map(|value| value.to_str().ok());
        let asks =
            |wanted| modes().flat_map(|list| list.split(',')).any(|mode| mode.trim().eq_ignore_ascii_case(wanted));
        let wish = match self.route.operation {
            Operation::LoadCredentials => Wish { credentials: true, signing: false },
            Operation::SignRequest => Wish { credentials: false, signing: true },
            operation if operation.vends() => {
                Wish { credentials: asks(VENDED_CREDENTIALS), signing: asks(REMOTE_SIGNING) }
            }
            _ => return None,
        };
        (wish.credentials || wish.signing).then_some(wish)
    }

    /// Asks the remote for what the gateway would relay or sign with.
    pub(super) fn delegate(&self, remote: &Remote, target: &Target<'_>, call: &mut Call) {
        let Some(wish) = self.wish() else { return };
        let may_relay = remote.may_relay_credentials(target.authority().privilege);
        let can_sign = call.route.operation.reply() == Shape::Table;
        if remote.relays() && (may_relay || can_sign) {
            let mode =
                if !(wish.credentials && may_relay) && remote.signs() { REMOTE_SIGNING } else { VENDED_CREDENTIALS };
            call.headers.insert(DELEGATION, HeaderValue::from_static(mode));
        }
    }

    pub(super) fn seat(&self, target: &Target<'_>) -> Seat {
        Seat(
            self.caller.clone(),
            self.snapshot.settings.revision,
            target.place().clone(),
            target.authority().privilege == Privilege::Writer,
        )
    }

    fn claim<'c>(&'c self, target: &'c Target<'_>, remote: &'c Remote) -> Claim<'c> {
        let role = storage_role(remote, target.authority().privilege);
        Claim {
            gateway: self.gateway,
            snapshot: self.snapshot,
            access: &self.access,
            remote,
            named: target.place(),
            role,
        }
    }

    /// Where the gateway mints, a write may name only locations that it would mint for. The remote writes files
    /// there with its own rights, and the table's readers would be cut off.
    pub(super) async fn refuse_foreign_locations(&self, target: &Target<'_>, request: &Bytes) -> Result<()> {
        let remote = self.serving_remote(target.place());
        let Some(remote) = remote.filter(|remote| !remote.settings().storage.is_empty()) else { return Ok(()) };
        let locations = locations_named(&Object::parse(request)?)?;
        if locations.len() > MAX_LOCATIONS {
            return Err(ApiError::bad_request(format!(
                "A write may name at most {MAX_LOCATIONS} locations for a table"
            )));
        }
        if !locations.is_empty() {
            self.gateway.ownership.require_surveyed(remote, self.arrived).await.map_err(ApiError::before_write)?;
        }
        for location in locations {
            let checked = self.claim(target, remote).check(&[location]).await.map_err(ApiError::before_write)?;
            checked.map_err(ApiError::forbidden)?;
        }
        Ok(())
    }

    async fn scope(&self, reply: &Vended<'_>, table: &Arc<Identity>) -> Result<Result<Arc<Scope>, String>> {
        let (seat, scopes) = (self.seat(reply.target), &self.gateway.vending.scopes);
        match scopes.get(&seat) {
            Some((remote, known, at, scope))
                if remote == reply.remote.name && known == *table && at.elapsed() < CHECKED_FOR =>
            {
                Ok(Ok(scope))
            }
            _ => Ok(Box::pin(self.claim(reply.target, reply.remote).scope_of(table)).await?.map(Arc::new).inspect(
                |scope| {
                    scopes.insert(seat, (reply.remote.name.clone(), table.clone(), Instant::now(), scope.clone()));
                },
            )),
        }
    }

    pub(super) async fn grant(&self, reply: &Vended<'_>, wish: Wish) -> Result<Granted> {
        let (remote, privilege) = (reply.remote, reply.target.authority().privilege);
        let role = storage_role(remote, privilege);
        let keys = if remote.relays() {
            let credentials = reply.offer.credentials(reply.table.map(Arc::as_ref), role);
            let may_relay = remote.may_relay_credentials(privilege);
            if wish.credentials && may_relay && !credentials.is_empty() {
                return Ok(Granted::Credentials(credentials));
            }
            match SignerKeys::offered(reply.offer, &credentials, remote) {
                Some(keys) if self.route.operation != Operation::LoadCredentials => keys,
                _ if !may_relay => return Ok(Granted::Nothing(format!("The caller may only read, and remote '{}' has no reader login, so its storage access could write", remote.name).into())),
                _ if credentials.is_empty() => return Ok(Granted::NotOffered),
                _ => return Ok(Granted::Nothing("Only requests to S3 can be signed; ask for vended-credentials".into())),
            }
        } else if remote.settings().storage.is_empty() {
            return Ok(Granted::NotOffered);
        } else {
            SignerKeys::Storage
        };
        self.grant_with(reply, wish, keys).await
    }

    /// Mints, or else offers to sign with `keys`.
    pub(super) async fn grant_with(&self, reply: &Vended<'_>, wish: Wish, keys: SignerKeys) -> Result<Granted> {
        let role = storage_role(reply.remote, reply.target.authority().privilege);
        let Some(table) = reply.table else {
            return Ok(Granted::Nothing("Credentials come with the table, and not with its plans".into()));
        };
        let scope = match self.scope(reply, table).await? {
            Ok(scope) => scope,
            Err(reason) => return Ok(Granted::Nothing(reason.into())),
        };
        let can_sign = scope.folders.iter().all(|folder| folder.is_in(Cloud::S3))
            && self.route.operation != Operation::LoadCredentials;
        if let Some(minter) = scope.minter.as_ref().filter(|_| wish.credentials) {
            match minter.credential(&self.caller.principal, &scope.folders, role).await? {
                Ok(lease) => return Ok(Granted::Minted(lease)),
                Err(reason) if !can_sign => return Ok(Granted::Nothing(reason.into())),
                Err(_) => {}
            }
        }
        Ok(if can_sign {
            Granted::Signer(Signer::new(scope, keys, reply, role))
        } else {
            Granted::Nothing("Only requests to S3 can be signed; ask for vended-credentials".into())
        })
    }

    /// A principal's first sight of a credential is on disk before it gets it.
    pub(super) async fn record_credential(&mut self, note: &Arc<CredentialNote>) -> Result<()> {
        self.trail.record.credential = Some(note.clone());
        let (key, recorded) = (
            (self.caller.principal.clone(), note.fingerprint.clone(), note.scope.clone()),
            &self.gateway.vending.recorded,
        );
        if recorded.get(&key).is_none() {
            let stored = Box::pin(self.gateway.log.record_now(self.trail)).await;
            stored.inspect_err(|_| self.trail.record.credential = None)?;
            recorded.insert(key, ());
        }
        Ok(())
    }

    /// Relative, because Java appends it to the catalog URI by which that engine reaches the gateway. Java calls it as
    /// the engine, so it names the user whom the engine acts for.
    fn endpoint(&self, operation: Operation, ticket: Option<&str>) -> String {
        let mut path = String::new();
        Route { operation, ..self.route.clone() }.write_path(&mut path, &self.catalog.name, "%1F");
        let user = self.caller.actor.as_ref().map(|_| ("as", self.caller.subject()));
        for (index, (key, value)) in user.into_iter().chain(ticket.map(|ticket| ("staged", ticket))).enumerate() {
            path.extend([if index == 0 { "?" } else { "&" }, key, "=", &encode(value).to_string()]);
        }
        path.split_off(1)
    }

    /// Puts what is granted into the reply. Tells whether that is anything.
    pub(super) async fn vend(&mut self, reply: &Vended<'_>, wish: Wish, body: &mut Object) -> Result<bool> {
        let granted = self.grant(reply, wish).await?;
        let is_refresh = self.route.operation == Operation::LoadCredentials;
        let is_staged = self.stages_table();
        let ticket = self.ticket_for(reply, &granted, is_staged)?;
        let credentials = match &granted {
            Granted::Credentials(credentials) => credentials.iter().collect(),
            Granted::Minted(lease) => vec![&lease.value],
            Granted::Signer(signer) => {
                self.record_credential(&signer.note).await?;
                let mut config = signer.settings(reply.settings);
                config.extend(signer_settings(&self.endpoint(Operation::SignRequest, ticket.as_deref()), wish.signing));
                body.set("config", &config);
                return Ok(true);
            }
            Granted::NotOffered => {
                self.trail.record.no_credential = Some(NOT_OFFERED.into());
                if is_refresh {
                    body.set_items("storage-credentials", []);
                }
                return Ok(false);
            }
            Granted::Nothing(reason) => {
                self.trail.record.no_credential = Some(reason.clone());
                return if is_refresh { Err(ApiError::forbidden(reason)) } else { Ok(false) };
            }
        };
        self.record_credential(&credentials[0].note).await?;
        // These releases drop the keys that they are given for such an endpoint, and then call it without a login.
        let client = self.headers.get(CLIENT_VERSION).map(HeaderValue::as_bytes).unwrap_or_default();
        let can_refresh =
            !["Apache Iceberg 1.7.", "Apache Iceberg 1.8."].iter().any(|old| client.starts_with(old.as_bytes()));
        // Without a ticket, the refresh would find no table.
        let can_refresh = can_refresh && (ticket.is_some() || !is_staged);
        let refresh = can_refresh.then(|| self.endpoint(Operation::LoadCredentials, ticket.as_deref()));
        Credential::write_all(&credentials, reply.settings, refresh.as_deref(), is_refresh, body);
        Ok(true)
    }
}
