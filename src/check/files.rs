//! The steps at the store: get a credential as an engine would, and read a file with it. Neither leaves the gateway.

use super::Trial;
use super::report::Stage;
use crate::gateway::storage_role;
use crate::protocol::{Identity, normal_location};
use crate::remote::Answer;
use crate::settings::{Address, Dialect, Kind};
use crate::vending::{Credential, Folder, Offer};

/// A credential, and the address that the gateway's own settings give for its store.
type Access = (Credential, Option<String>);

impl Trial<'_> {
    pub(super) async fn read_files(&mut self, mut table: Answer) -> Option<()> {
        let (settings, identity) = (self.remote.settings(), table.identity.clone().unwrap_or_default());
        let (credential, named) = match () {
            () if settings.kind == Kind::Local => {
                self.skip(Stage::Credentials, "Engines read a local catalog's files with no credential");
                return None;
            }
            () if !settings.storage.is_empty() => self.minted(&identity).await?,
            () if self.remote.relays() => (self.relayed(&Offer::take_from(table.body.as_mut()?), &identity)?, None),
            () => {
                self.skip(Stage::Credentials, "relay-credentials is off, so engines need keys of their own");
                return None;
            }
        };
        let file = table.metadata_location().ok_or_else(|| "The remote names no metadata file".to_owned());
        let file = self.require(Stage::File, file.and_then(|location| Folder::parse(&normal_location(&location))))?;
        let endpoint = self.asked.storage_endpoint.as_ref().map(|address| address.base().to_owned()).or(named);
        let endpoint = match (endpoint, credential.endpoint()) {
            (None, Some(theirs)) => Some(self.if_named_by_operator(theirs)?),
            (endpoint, _) => endpoint,
        };
        let reading = credential.try_reading(&file, endpoint.as_deref(), &self.remote.outbound.client);
        let read = tokio::time::timeout(self.remote.timeout(), reading).await;
        self.require(Stage::File, read.unwrap_or_else(|_| Err("The store did not answer in time".to_owned())))?;
        self.pass(Stage::File, format!("The credential reads {}", file.location()));
        Some(())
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
        let (minter, folders) = self.require(Stage::Credentials, found)?;
        let role = storage_role(self.remote, self.authority.privilege);
        let trial = minter.try_out(&self.caller.principal, &folders, role).await;
        let credential = self.require(Stage::Credentials, trial)?;
        let how = if minter.narrowing(&folders, role).is_ok() { "mints a credential" } else { "signs requests" };
        self.pass(Stage::Credentials, format!("The gateway {how} to {role} {}", folders[0]));
        Some((credential, minter.storage.endpoint.as_ref().map(|endpoint| endpoint.base().to_owned())))
    }

    fn relayed(&mut self, offer: &Offer, table: &Identity) -> Option<Credential> {
        let (settings, role) = (self.remote.settings(), storage_role(self.remote, self.authority.privilege));
        let credential = offer.credentials(Some(table), role).into_iter().next();
        if let Some(Credential { note, .. }) = &credential {
            let end = note.expires_at.map_or_else(|| "that never expires".to_owned(), |end| format!("until {end:.0}"));
            self.pass(Stage::Credentials, format!("It vends a credential for {} {end}", note.scope.join(" and ")));
        } else if self.remote.signs() || offer.signer(settings.address().ok()?.base()).is_some() {
            self.skip(Stage::Credentials, "It signs requests in place of vending, which the check does not try");
        } else {
            let at_remote = match (settings.kind, settings.kind.traits().dialect) {
                (Kind::Glue, _) => "register the location with Lake Formation and allow full table access",
                (Kind::Unity, _) => "enable external data access and grant EXTERNAL USE SCHEMA",
                (_, Dialect::Google) => "set the catalog's credential mode to vended credentials",
                _ => "switch vending on for the catalog and for this login",
            };
            let fix = format!(
                "At the remote, {at_remote}; or give the remote `storage`, so that the gateway mints; or give engines keys of their own and set relay-credentials to false"
            );
            self.warn(
                Stage::Credentials,
                "It gave no credential for the table".to_owned(),
                "The remote vends nothing",
                &fix,
            );
        }
        credential
    }
}
