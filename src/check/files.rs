//! The steps at the store: get a credential as an engine would, and read a file with it. The caller sees neither.

use axum::response::Response;

use super::Trial;
use super::report::Stage;
use crate::federation::Place;
use crate::gateway::storage_role;
use crate::protocol::{ApiError, Identity, Operation, Result, normal_location};
use crate::remote::Answer;
use crate::settings::{Address, Kind};
use crate::vending::{Credential, Folder, Offer};

pub const TRIAL_OPERATION: &str = "tryCredential";

/// A credential, and the address that the gateway's own settings give for its store.
type Access = (Credential, Option<String>);

impl Trial<'_> {
    pub(super) async fn read_files(&mut self, place: &Place, mut table: Answer) -> Option<()> {
        let (settings, identity) = (self.remote.settings(), table.identity.clone().unwrap_or_default());
        let file = Folder::parse(&normal_location(&table.metadata_location().unwrap_or_default()));
        if let Some(reason) = self.why_no_credential(&identity) {
            self.skip(Stage::Credentials, &reason);
            return None;
        }
        let (credential, named) = if settings.storage.is_empty() {
            (self.relayed(place, Offer::take_from(table.body.as_mut()?), &identity).await?, None)
        } else {
            self.minted(&identity).await?
        };
        let Ok(file) = file else {
            self.skip(Stage::File, "The remote names no metadata file in S3, GCS or ADLS");
            return None;
        };
        let endpoint = self.asked.storage_endpoint.as_ref().map(|address| address.base().to_owned()).or(named);
        let endpoint = match (endpoint, credential.endpoint()) {
            (None, Some(theirs)) => Some(self.if_named_by_operator(theirs)?),
            (endpoint, _) => endpoint,
        };
        let read = self.read(place, &credential, &file, endpoint.as_deref()).await;
        self.require(Stage::File, read)?;
        let store = endpoint.map(|endpoint| format!(" at {endpoint}")).unwrap_or_default();
        self.pass(Stage::File, format!("The credential reads {}{store}", file.location()));
        Some(())
    }

    fn why_no_credential(&self, table: &Identity) -> Option<String> {
        let settings = self.remote.settings();
        if settings.kind == Kind::Local {
            Some("Engines read a local catalog's files with no credential".to_owned())
        } else if !settings.storage.is_empty() {
            None
        } else if !self.remote.relays() {
            Some("relay-credentials is off, so engines need keys of their own".to_owned())
        } else {
            Folder::parse(&table.location).err().map(|problem| format!("{problem}, so the check tries no credential"))
        }
    }

    /// The store may be of the admin's choosing, so the credential is on record as if it had been handed out.
    async fn read(&self, place: &Place, credential: &Credential, file: &Folder, endpoint: Option<&str>) -> Result<()> {
        let mut trail = self.gateway.log.begin().await?;
        trail.record.set_caller(self.caller);
        let record = &mut trail.record;
        (record.operation, record.path) = (Some(TRIAL_OPERATION.into()), endpoint.map(str::to_owned));
        (record.remote, record.place) = (Some(place.remote.clone()), Some(place.clone()));
        record.credential = Some(credential.note.clone());
        self.gateway.log.record_now(&mut trail).await?;

        let reading = credential.try_reading(file, endpoint, &self.remote.outbound.client);
        let read = tokio::time::timeout(self.remote.timeout(), reading).await;
        let read =
            read.unwrap_or_else(|_| Err("The store did not answer in time".to_owned())).map_err(ApiError::bad_request);
        trail.conclude(read.clone().map(|()| Response::default()));
        read
    }

    /// A remote must not be able to send the gateway to any host that it likes.
    fn if_named_by_operator(&mut self, endpoint: &str) -> Option<String> {
        let (theirs, own) = (Address::try_from(endpoint.to_owned()).ok(), self.remote.settings().address().ok());
        let is_own = |theirs: &Address| own.as_ref().is_some_and(|own| own.url().origin() == theirs.url().origin());
        let named = theirs.filter(is_own).map(|address| address.base().to_owned());
        if named.is_none() {
            let cause = "The gateway calls no host that only a remote has named";
            let fix = "If that is your store, check again with --storage-endpoint and its address";
            self.warn(
                Stage::File,
                format!("No file was read: the remote says that its store is at {endpoint}"),
                cause,
                fix,
            );
        }
        named
    }

    async fn minted(&mut self, table: &Identity) -> Option<Access> {
        let found = Folder::parse_all(table.locations()).and_then(|folders| {
            Ok((self.gateway.minters.covering(self.remote, &folders, &self.snapshot.settings)?, folders))
        });
        let (minter, folders) = self.require(Stage::Credentials, found.map_err(ApiError::bad_request))?;
        let role = storage_role(self.remote, self.authority.privilege);
        let trial = minter.try_out(&self.caller.principal, &folders, role).await;
        let credential = self.require(Stage::Credentials, trial)?;
        let how = if minter.narrowing(&folders, role).is_ok() { "mints a credential" } else { "signs requests" };
        self.pass(Stage::Credentials, format!("The gateway {how} to {role} {}", folders[0]));
        Some((credential, minter.storage.endpoint.as_ref().map(|endpoint| endpoint.base().to_owned())))
    }

    async fn relayed(&mut self, place: &Place, offer: Offer, table: &Identity) -> Option<Credential> {
        let (settings, role) = (self.remote.settings(), storage_role(self.remote, self.authority.privilege));
        let first_in = |offer: &Offer| offer.credentials(Some(table), role).into_iter().next();
        let credential = match first_in(&offer) {
            None => self.offer_on_request(place).await.as_ref().and_then(first_in),
            with_load => with_load,
        };
        if let Some(Credential { note, .. }) = &credential {
            let end = note.expires_at.map_or_else(|| "that never expires".to_owned(), |end| format!("until {end:.0}"));
            self.pass(Stage::Credentials, format!("It vends a credential for {} {end}", note.scope.join(" and ")));
        } else if self.remote.signs() || offer.signer(settings.address().ok()?.base()).is_some() {
            self.skip(Stage::Credentials, "It signs requests in place of vending, which the check does not try");
        } else {
            let detail = "It gave no credential for the table".to_owned();
            self.warn(Stage::Credentials, detail, "The remote vends nothing", &way_to_vending(settings.kind));
        }
        credential
    }

    /// OneLake vends only at the route for credentials.
    async fn offer_on_request(&self, place: &Place) -> Option<Offer> {
        if !self.remote.is_known_to_serve(Operation::LoadCredentials) {
            return None;
        }
        Some(Offer::take_from(&mut self.ask_for_credentials(place, Operation::LoadCredentials).await.ok()?.body?))
    }
}

fn way_to_vending(kind: Kind) -> String {
    let own_keys = "give engines keys of their own, and set relay-credentials to false";
    let at_remote = match kind {
        Kind::S3tables => return format!("S3 Tables has no vending, so {own_keys}"),
        Kind::Glue => "register the location with Lake Formation and allow full table access",
        Kind::Unity => "enable external data access and grant EXTERNAL USE SCHEMA",
        Kind::Biglake => "set the catalog's credential mode to vended credentials",
        _ => "switch vending on for the catalog and for this login",
    };
    format!(
        "At the remote, {at_remote}. Or add `storage` to its settings at the gateway, which then mints. Or {own_keys}"
    )
}
