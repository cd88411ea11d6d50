//! A registered catalog.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::{
    Address, Catalog, Context, Export, Grant, Kind, Login, Policy, Resource, Secret, Settings, Span, Storage, Subject,
    Webhook, kept_in,
};
use crate::protocol::{ApiError, Result, normal_location};

/// A catalog behind the gateway. It is also a catalog of its own name, with one mount at the root.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Remote {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    pub kind: Kind,
    /// The catalog URI that an engine would use, without `/v1`. By default the kind's, made of the fields below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<Address>,
    /// For `polaris`, `unity`, `lakekeeper`, `nessie` and `gravitino`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// For `horizon`, `r2`, and federation at `unity`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// For `glue` and `s3tables`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// For `onelake`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// For `r2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<String>,
    /// The Google project that pays for the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warehouse: Option<String>,
    /// Sent with every call, such as `Polaris-Realm`. Not for secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// A login that can only read. Callers who may not write a table use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<Login>,
    /// A login that can write. Without one the remote is read-only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<Login>,
    /// With it, the gateway mints credentials or signs requests. Without it, the remote's credentials are relayed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storage: Vec<Storage>,
    /// False for a remote that fails when it is asked for credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay_credentials: Option<bool>,
    /// Where new tables go when neither the engine nor their namespace names a location.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_location: Option<String>,
    /// Send a purging drop as a plain one, which leaves the files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_purge: bool,
    /// Records each table here that matches one in those remotes as its mirror.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirror_of: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
    /// How old a load's metadata may be for a caller who may not write the table. By default the remote is always asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_staleness: Option<Span>,
    /// False if its metadata must not stay in the gateway's memory between requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_metadata: Option<bool>,
    /// In PEM. They are trusted for this remote and its logins, besides the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificates: Option<String>,
    /// An HTTP proxy for this remote and its logins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Address>,
    /// Whom to ask about this remote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classification: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Date)]
    pub review_by: Option<jiff::civil::Date>,
}

/// Each counts for one replica of the gateway.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    /// Calls in flight.
    #[schema(value_type = u32, minimum = 1, maximum = 10_000)]
    pub concurrency: NonZeroU32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 1_000_000)]
    pub requests_per_second: Option<NonZeroU32>,
    /// For one call, including its time in the queue and its login.
    pub timeout: Span,
    /// Of a read that got no answer, or 502, 503 or 504. A write is never sent again.
    #[schema(maximum = 10)]
    pub retries: u8,
    /// After this many such failures without a success, calls are refused at once, and one a second is tried. 0 for never.
    pub pause_after_failures: u16,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroU32::new(64).unwrap() },
            requests_per_second: None,
            timeout: Span::seconds(20),
            retries: 2,
            pause_after_failures: 10,
        }
    }
}

impl Limits {
    fn check(&self) -> Result<()> {
        if self.concurrency.get() > 10_000 {
            return Err(ApiError::bad_request("limits.concurrency must be at most 10000"));
        }
        if self.requests_per_second.is_some_and(|rate| rate.get() > 1_000_000) {
            return Err(ApiError::bad_request("limits.requests-per-second must be at most 1000000"));
        }
        if self.retries > 10 {
            return Err(ApiError::bad_request("limits.retries must be at most 10"));
        }
        self.timeout.check_within("limits.timeout", Duration::from_millis(10), Duration::from_mins(10))
    }
}

impl Remote {
    pub fn logins(&self) -> impl Iterator<Item = &Login> {
        self.reader.iter().chain(&self.writer)
    }

    pub fn is_writable(&self) -> bool {
        self.writer.is_some() || self.kind == Kind::Local
    }

    pub fn is_review_overdue(&self) -> bool {
        self.review_by.is_some_and(|date| date < jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date())
    }

    /// The paths of the secrets that last until someone replaces them. A workload's token is renewed for it.
    pub fn static_secrets(&self) -> Vec<String> {
        let mut remote = self.clone();
        let of_storage = remote.storage.iter_mut().map(|storage| &mut storage.login);
        for login in [&mut remote.reader, &mut remote.writer].into_iter().chain(of_storage).flatten() {
            if login.subject.take_if(|subject| *subject == Subject::Workload).is_some() {
                login.token = None;
            }
        }
        remote.secrets_mut().into_iter().map(|(path, ..)| path).collect()
    }

    pub fn caches_metadata(&self) -> bool {
        self.cache_metadata != Some(false)
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let Some(pem) = &self.ca_certificates else { return Ok(Vec::new()) };
        if pem.contains("PRIVATE KEY") {
            return Err(
                "ca-certificates holds a private key, and is not sealed; give the certificates alone".to_owned()
            );
        }
        let is_root = |certificate: &CertificateDer<'_>| RootCertStore::empty().add(certificate.clone()).is_ok();
        let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
        let certificates = certificates.filter(|all| !all.is_empty() && all.iter().all(is_root));
        certificates.ok_or_else(|| {
            "ca-certificates must be the text of certificates in PEM, from -----BEGIN CERTIFICATE----- on".to_owned()
        })
    }

    fn check_freshness(&self) -> Result<()> {
        let Some(staleness) = self.max_staleness.filter(|staleness| !staleness.0.is_zero()) else { return Ok(()) };
        if !self.caches_metadata() {
            return Err(ApiError::bad_request("max-staleness needs the metadata that cache-metadata forbids to keep"));
        }
        staleness.check_within("max-staleness", Duration::ZERO, Duration::from_hours(1))
    }

    /// Each secret under its path, such as `writer.token`, with the addresses that it is sent to.
    fn secrets_mut(&mut self) -> Vec<(String, Vec<Url>, &mut Secret)> {
        let addresses = [&self.reader, &self.writer]
            .map(|login| login.as_ref().and_then(|login| self.addresses_of(login).ok()).unwrap_or_default());
        let mut secrets = Vec::new();
        for ((role, login), addresses) in
            [("reader", &mut self.reader), ("writer", &mut self.writer)].into_iter().zip(addresses)
        {
            for (field, secret) in login.iter_mut().flat_map(Login::secrets_mut) {
                secrets.push((format!("{role}.{field}"), addresses.clone(), secret));
            }
        }
        for storage in &mut self.storage {
            let root = storage.root.clone();
            let (found, addresses) = storage.secrets_mut();
            secrets.extend(
                found
                    .into_iter()
                    .map(|(field, secret)| (format!("storage[{root}].{field}"), addresses.clone(), secret)),
            );
        }
        secrets
    }

    pub(super) fn check(&self, policy: &Policy) -> Result<(), String> {
        if self.kind == Kind::Local {
            let has_address = self.uri.is_some() || self.host.is_some() || self.warehouse.is_some();
            if has_address
                || self.logins().next().is_some()
                || self.default_location.is_some()
                || !self.storage.is_empty()
            {
                return Err(
                    "A local remote takes no uri, warehouse, reader, writer, storage or default-location".to_owned()
                );
            }
            return Ok(());
        }
        self.check_address_fields()?;
        self.certificates()?;
        if let Some(proxy) = &self.proxy {
            // It reads what goes to the remote, unless that is in TLS.
            let hides_calls =
                self.logins().flat_map(|login| self.addresses_of(login)).flatten().all(|url| url.scheme() == "https");
            policy
                .check_url(proxy.url())
                .or_else(|problem| if hides_calls { Ok(()) } else { Err(format!("proxy: {problem}")) })?;
        }
        policy.check_url(self.address()?.url())?;
        if self.logins().next().is_none() {
            return Err(
                r#"A remote needs a reader or a writer login; for an open catalog give "writer": {"type": "none"}"#
                    .to_owned(),
            );
        }
        if self.default_location.as_ref().is_some_and(|location| !location.contains("://")) {
            return Err("default-location must be a URI, such as s3://lake/tables".to_owned());
        }
        for (index, storage) in self.storage.iter().enumerate() {
            storage.check(policy).map_err(|problem| format!("storage[{index}].{problem}"))?;
            if self.storage[..index]
                .iter()
                .any(|earlier| normal_location(&earlier.root) == normal_location(&storage.root))
            {
                return Err(format!("storage[{index}].root is that of an earlier entry"));
            }
        }
        for (role, login) in [("reader", &self.reader), ("writer", &self.writer)] {
            login
                .iter()
                .try_for_each(|login| self.check_login(login, policy))
                .map_err(|problem| format!("{role}.{problem}"))?;
        }
        Ok(())
    }

    fn check_sources(&self, settings: &Settings) -> Result<()> {
        for source in &self.mirror_of {
            let is_mirrored = settings.all::<Self>().any(|other| other.mirror_of.contains(&self.name));
            if *source == self.name || is_mirrored || !settings.require::<Self>(source)?.mirror_of.is_empty() {
                return Err(ApiError::bad_request(
                    "mirror-of must name the remotes that own the tables, and not a mirror or this remote",
                ));
            }
        }
        Ok(())
    }

    /// A stored secret stays only while it goes to the same places. Otherwise an admin who does not know it could
    /// have it sent to a server of their own.
    fn keep_secrets(&mut self, previous: Option<&Self>) -> Result<()> {
        let has_same_route =
            previous.is_none_or(|old| (&old.proxy, &old.ca_certificates) == (&self.proxy, &self.ca_certificates));
        let mut previous = previous.cloned();
        let stored = previous.as_mut().map(Self::secrets_mut).unwrap_or_default();
        for (path, addresses, secret) in self.secrets_mut() {
            if !matches!(secret, Secret::Kept) {
                continue;
            }
            *secret = match stored.iter().find(|(stored_path, ..)| *stored_path == path) {
                Some(_) if !has_same_route => {
                    return Err(ApiError::bad_request(format!(
                        "The proxy or ca-certificates changed, so supply {path} again"
                    )));
                }
                Some((_, stored_addresses, stored)) if *stored_addresses == addresses => (**stored).clone(),
                Some(_) => return Err(ApiError::bad_request(format!("The address changed, so supply {path} again"))),
                None => return Err(ApiError::bad_request(format!("{path} is missing"))),
            };
        }
        Ok(())
    }
}

impl Resource for Remote {
    kept_in!(remotes, "remote");

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        context.settings.refuse_name_of::<Catalog>(&self.name)?;
        // Marks the secrets that were left out as kept.
        self.secrets_mut();
        self.check(context.policy).map_err(ApiError::bad_request)?;
        self.limits.check()?;
        self.check_freshness()?;
        self.check_sources(context.settings)?;
        self.keep_secrets(context.previous)?;
        Ok(None)
    }

    fn users(name: &str, settings: &Settings) -> Vec<String> {
        let catalogs = settings.referring(|catalog: &Catalog| catalog.mounts.iter().any(|mount| mount.remote == name));
        [
            catalogs,
            settings.referring(|remote: &Self| remote.mirror_of.iter().any(|source| source == name)),
            Grant::on_catalog(name, settings),
            settings.referring(|webhook: &Webhook| webhook.remote.as_deref() == Some(name)),
            settings.referring(|export: &Export| export.remote == name),
        ]
        .concat()
    }

    fn export_secrets(&self) -> Option<String> {
        let mut remote = self.clone();
        let secrets = remote.secrets_mut();
        let literals: BTreeMap<_, _> =
            secrets.iter().filter_map(|(path, _, secret)| Some((path, secret.literal()?))).collect();
        (!literals.is_empty()).then(|| serde_json::json!(literals).to_string())
    }

    fn import_secrets(&mut self, exported: &str) -> serde_json::Result<()> {
        let mut literals: BTreeMap<String, Secret> = serde_json::from_str(exported)?;
        for (path, _, secret) in self.secrets_mut() {
            if let Some(literal) = literals.remove(&path) {
                *secret = literal;
            }
        }
        Ok(())
    }
}
