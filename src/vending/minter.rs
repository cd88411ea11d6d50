//! One entry of a remote's `storage`, and the credentials that were minted with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use quick_cache::sync::Cache;

use super::adls::DelegationKey;
use super::{Credential, Folder, S3Keys, adls, gcs, s3};
use crate::audit::Vending;
use crate::outbound::{Fault, FaultKind, Lease, Outbound, Renewing, Session};
use crate::protocol::{ApiError, Result, Role, folder_holds, normal_location};
use crate::remote::{Properties, Remote};
use crate::settings::{self, Cloud, Settings, Storage, Stored};
use crate::store::locked;

const CREDENTIALS_KEPT: usize = 20_000;
/// A credential is handed out with at least this much left, or half its life. Java asks again at five minutes.
const LEAST_LEFT: Duration = Duration::from_mins(10);
const TIMEOUT: Duration = Duration::from_secs(10);

/// The principal, the folders, and whether it may write.
type Key = (Arc<str>, Vec<Folder>, bool);

pub struct Minter {
    pub storage: Storage,
    /// As `normal_location` spells it.
    pub root: String,
    service: Arc<Stored<settings::Remote>>,
    pub(super) session: Session,
    pub(super) outbound: Arc<Outbound>,
    pub(super) delegation_key: Renewing<DelegationKey>,
    minted: Cache<Key, Arc<Renewing<Credential>>>,
}

type OfRemote = (i64, Vec<Arc<Minter>>);

/// By remote, with the version of its settings.
#[derive(Default)]
pub struct Minters(Mutex<HashMap<Arc<str>, OfRemote>>);

impl Minters {
    /// The one with the longest root that holds all the folders. A root itself is no table's folder.
    pub fn covering(&self, remote: &Remote, folders: &[Folder], settings: &Settings) -> Result<Arc<Minter>, String> {
        let mut all = locked(&self.0);
        if all.get(&remote.name).is_none_or(|(version, _)| *version != remote.version()) {
            all.retain(|name, _| settings.remotes.contains_key(name));
            let minters = remote
                .settings()
                .storage
                .iter()
                .filter_map(|storage| Minter::new(storage, &remote.outbound).map(Arc::new));
            all.insert(remote.name.clone(), (remote.version(), minters.collect()));
        }
        let minters = &all[&remote.name].1;
        let covers = |minter: &Minter, folder: &Folder| folder_holds(&minter.root, folder.location());
        let is_too_wide = |folder: &Folder| minters.iter().any(|minter| folder_holds(folder.location(), &minter.root));
        if let Some(outside) =
            folders.iter().find(|folder| is_too_wide(folder) || !minters.iter().any(|minter| covers(minter, folder)))
        {
            return Err(format!(
                "The location {outside} does not lie under a storage root of the remote '{}'",
                remote.name
            ));
        }
        let covering = minters.iter().filter(|minter| folders.iter().all(|folder| covers(minter, folder)));
        covering
            .max_by_key(|minter| minter.root.len())
            .cloned()
            .ok_or_else(|| "The table's locations lie under several storage roots".to_owned())
    }
}

impl Minter {
    fn new(storage: &Storage, outbound: &Arc<Outbound>) -> Option<Self> {
        let service = Arc::new(Stored { version: 0, value: storage.as_remote().ok()? });
        let session = Session::new(service.clone(), service.value.writer.clone()?, outbound.clone());
        let (storage, root, outbound) = (storage.clone(), normal_location(&storage.root), outbound.clone());
        Some(Self {
            storage,
            root,
            service,
            session,
            outbound,
            delegation_key: Renewing::default(),
            minted: Cache::new(CREDENTIALS_KEPT),
        })
    }

    pub(super) fn service(&self) -> &settings::Remote {
        &self.service.value
    }

    /// What an engine needs to know of the store, whoever signs.
    pub fn settings(&self) -> Properties {
        if self.storage.cloud == Cloud::S3 { s3::settings(&self.storage) } else { Properties::new() }
    }

    /// What narrows the credential to the folders. Fails where the store cannot do that.
    pub fn narrowing(&self, folders: &[Folder], access: Role) -> Result<String, String> {
        match self.storage.cloud {
            Cloud::S3 if !self.storage.can_mint() => {
                Err(format!("The storage {} has no role-arn, so the gateway can only sign", self.storage.root))
            }
            Cloud::S3 => s3::policy(folders, access, &self.storage),
            Cloud::Gcs => Ok(gcs::boundary(folders, access)),
            Cloud::Adls => adls::only(folders).map(Folder::to_string),
        }
    }

    /// One call serves a crowd. The inner error says why none can be minted for these folders.
    pub async fn credential(
        &self,
        principal: &Arc<str>,
        folders: &[Folder],
        access: Role,
    ) -> Result<Result<Arc<Lease<Credential>>, String>> {
        let key = (principal.clone(), folders.to_vec(), access >= Role::Write);
        if let Some(lease) = self.minted.get(&key).and_then(|kept| kept.fresh()) {
            return Ok(Ok(lease));
        }
        let narrowing = match self.narrowing(folders, access) {
            Ok(narrowing) => narrowing,
            Err(reason) => return Ok(Err(reason)),
        };
        let Ok(kept) = self.minted.get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(Arc::default()));
        Box::pin(self.within_time(kept.get(|| self.mint(principal, folders, access, &narrowing)))).await.map(Ok)
    }

    /// Those of a minted credential where there is one, so that the store checks each request too.
    pub async fn signing_keys(&self, principal: &Arc<str>, folders: &[Folder], access: Role) -> Result<S3Keys> {
        match self.credential(principal, folders, access).await? {
            Ok(lease) => S3Keys::of(&lease.value).ok_or_else(|| ApiError::internal("STS gave no keys")),
            Err(_) => Ok(self.within_time(self.session.aws_keys()).await?.into()),
        }
    }

    /// What the gateway's own file client needs to write in the folders.
    pub async fn writer_settings(&self, principal: &Arc<str>, folders: &[Folder]) -> Result<Properties> {
        let mut settings = self.settings();
        settings.extend(self.signing_keys(principal, folders, Role::Write).await?.settings());
        Ok(settings)
    }

    /// A credential that is minted now and not kept, or else one of the keys that requests are signed with.
    pub async fn try_out(&self, principal: &Arc<str>, folders: &[Folder], access: Role) -> Result<Credential> {
        match self.narrowing(folders, access) {
            Ok(narrowing) => Ok(self.within_time(self.mint(principal, folders, access, &narrowing)).await?.value),
            Err(reason) if self.storage.cloud != Cloud::S3 => Err(ApiError::forbidden(reason)),
            Err(_) => {
                let config = self.writer_settings(principal, folders).await?;
                let keys = Credential::new(config, Vec::new(), folders[0].location(), Vending::Signing, access);
                keys.ok_or_else(|| ApiError::internal("the storage has no keys"))
            }
        }
    }

    async fn within_time<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T> {
        let late = || Fault::new(FaultKind::TimedOut, format!("did not answer within {TIMEOUT:?}"));
        tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err(late())).map_err(|fault| ApiError {
            message: format!(
                "No credential was minted: the token service of the storage {} {}",
                self.storage.root, fault.detail
            ),
            ..fault.to_error("", false)
        })
    }

    async fn mint(
        &self,
        principal: &str,
        folders: &[Folder],
        access: Role,
        narrowing: &str,
    ) -> Result<Lease<Credential>, Fault> {
        let config = match self.storage.cloud {
            Cloud::S3 => s3::mint(self, narrowing, principal).await?,
            Cloud::Gcs => gcs::mint(self, narrowing).await?,
            Cloud::Adls => adls::mint(self, &folders[0], access).await?,
        };
        let scope = folders.iter().map(Folder::to_string).collect();
        let credential = Credential::new(config, scope, folders[0].location(), Vending::Mint, access);
        let credential = credential.ok_or_else(|| Fault::new(FaultKind::BadAnswer, "gave no secret"))?;
        let life = credential
            .note
            .expires_at
            .and_then(|end| end.duration_since(Timestamp::now()).try_into().ok())
            .unwrap_or(Duration::ZERO);
        let usable = life.saturating_sub(LEAST_LEFT.min(life / 2));
        Ok(Lease::new(credential, usable.saturating_sub(life / 20), usable))
    }
}
