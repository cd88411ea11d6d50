//! Checking an engine's S3 request against a table and a grant, and signing it. What is not known to be harmless is
//! refused. No I/O.

use std::collections::{BTreeMap, HashSet};

use http::Uri;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Folder, S3Keys};
use crate::outbound::{Payload, signature};
use crate::protocol::{ApiError, Result, Role};
use crate::remote::Properties;
use crate::store::sha256;

const PAYLOAD_HASH: &str = "x-amz-content-sha256";
pub const PATH_STYLE: &str = "s3.path-style-access";
const COPY_SOURCE: &str = "x-amz-copy-source";
/// The signature brings its own.
const REPLACED_HEADERS: &[&str] = &["x-amz-date", "x-amz-security-token", PAYLOAD_HASH];
/// After `x-amz-`. Missing are those that grant access, lock objects or redirect.
const HARMLESS_HEADERS: &[&str] = &[
    "api-version",
    "checksum-",
    "content-sha256",
    "copy-source",
    "date",
    "decoded-content-length",
    "expected-bucket-owner",
    "meta-",
    "metadata-directive",
    "mp-object-size",
    "request-payer",
    "sdk-checksum-algorithm",
    "security-token",
    "server-side-encryption",
    "storage-class",
    "tagging",
    "te",
    "trailer",
    "user-agent",
];
const LISTING_PARAMETERS: &[&str] = &[
    "list-type",
    "prefix",
    "delimiter",
    "max-keys",
    "continuation-token",
    "encoding-type",
    "start-after",
    "marker",
    "fetch-owner",
];

/// Where a table's store answers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Store {
    /// `None` for AWS.
    endpoint: Option<String>,
    is_virtual_hosted: bool,
}

/// As in the spec, and without what the gateway does not check.
#[derive(Serialize, Deserialize)]
pub struct SignRequest {
    region: String,
    uri: String,
    method: String,
    headers: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatchDelete {
    #[serde(rename = "@xmlns")]
    _namespace: Option<String>,
    #[serde(rename = "Quiet")]
    _quiet: Option<String>,
    #[serde(rename = "Object")]
    objects: Vec<Deleted>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Deleted {
    #[serde(rename = "Key")]
    key: String,
}

/// What makes engines send their S3 requests to `endpoint` for signing. PyIceberg signs only through fsspec, which
/// may not be installed, so only a caller who asked for signing is switched to that.
pub fn signer_settings(endpoint: &str, is_asked_for: bool) -> impl Iterator<Item = (String, String)> {
    let io = is_asked_for.then_some(("py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO"));
    let settings = [
        ("s3.remote-signing-enabled", "true"),
        ("s3.signer", "S3V4RestSigner"),
        ("s3.signer.endpoint", endpoint),
        ("signer.endpoint", endpoint),
    ];
    settings.into_iter().chain(io).map(|(key, value)| (key.to_owned(), value.to_owned()))
}

fn decoded(text: &str) -> Result<String, String> {
    // Stores differ in whether this is a space.
    let plain = percent_decode_str(text).decode_utf8().ok().filter(|_| !text.contains('+'));
    plain.map(Into::into).ok_or_else(|| "its path is not escaped as S3 clients do it".to_owned())
}

impl Store {
    pub fn of(settings: &Properties) -> Self {
        let endpoint = settings.get("s3.endpoint").cloned();
        let is_virtual_hosted = endpoint.is_none() || settings.get(PATH_STYLE).is_some_and(|style| style == "false");
        Self { endpoint, is_virtual_hosted }
    }

    /// The bucket and the key that a URL names.
    fn object_of(&self, uri: &Uri, region: &str) -> Result<(String, String), String> {
        let without_default_port = |uri: &Uri| {
            let default = if uri.scheme_str() == Some("http") { ":80" } else { ":443" };
            uri.authority().map(|authority| authority.as_str().trim_end_matches(default).to_ascii_lowercase())
        };
        let services = match &self.endpoint {
            Some(endpoint) => endpoint.parse().ok().as_ref().and_then(without_default_port).into_iter().collect(),
            None => [format!(".{region}"), format!(".dualstack.{region}"), String::new()]
                .iter()
                .flat_map(|middle| ["com", "com.cn"].map(|domain| format!("s3{middle}.amazonaws.{domain}")))
                .collect::<Vec<_>>(),
        };
        let host = without_default_port(uri).filter(|host| !host.contains('@')).unwrap_or_default();
        let path = decoded(uri.path().strip_prefix('/').unwrap_or_default())?;
        if services.contains(&host) {
            let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
            return Ok((bucket.to_owned(), key.to_owned()));
        }
        let bucket = services.iter().find_map(|service| host.strip_suffix(service)?.strip_suffix('.'));
        let bucket = bucket.ok_or_else(|| format!("{host} is not the table's store"))?;
        // Any other store would take the key's first level for the bucket.
        let object = self.is_virtual_hosted.then(|| (bucket.to_owned(), path));
        object.ok_or_else(|| format!("it names the bucket in its host; set {PATH_STYLE}=true"))
    }
}

impl SignRequest {
    /// The values of one header, in whatever letter case.
    fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a String> {
        self.headers.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name)).flat_map(|(_, values)| values)
    }

    pub fn check(&self, folders: &[Folder], store: &Store, access: Role) -> Result<()> {
        match self.role_needed(folders, store) {
            Ok(needed) if needed <= access => Ok(()),
            Ok(_) => Err(ApiError::forbidden(
                "The request is not signed, because it writes and the caller may only read the table",
            )),
            Err(reason) => Err(ApiError::forbidden(format!("The request is not signed, because {reason}"))),
        }
    }

    fn role_needed(&self, folders: &[Folder], store: &Store) -> Result<Role, String> {
        let is_region =
            !self.region.is_empty() && self.region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let uri = self.uri.parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && is_region
                && !self.uri.contains('#')
                && self.provider.as_ref().is_none_or(|name| name == "s3")
        });
        let uri = uri.ok_or("its uri, region or provider is not that of an S3 request")?;
        let (bucket, key) = store.object_of(&uri, &self.region)?;
        let require = |bucket: &str, key: &str| {
            let is_held = folders.iter().any(|folder| folder.holds(bucket, key));
            is_held.then_some(()).ok_or_else(|| format!("s3://{bucket}/{key} is outside the table"))
        };
        self.check_headers(&uri)?;
        for source in self.header(COPY_SOURCE) {
            let source = decoded(source.split_once("?versionId=").map_or(source.as_str(), |(source, _)| source))
                .ok()
                .filter(|_| source.matches('?').count() <= usize::from(source.contains("?versionId=")));
            let (bucket, key) = source
                .as_deref()
                .and_then(|source| source.strip_prefix('/').unwrap_or(source).split_once('/'))
                .ok_or("its copy source cannot be read")?;
            require(bucket, key)?;
        }

        let query = uri.query().unwrap_or_default();
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name != "x-id").collect();
        let names: HashSet<&str> = pairs.iter().map(|(name, _)| &**name).collect();
        let only = |allowed: &[&str]| {
            names.len() == pairs.len() && !query.contains(';') && names.iter().all(|name| allowed.contains(name))
        };
        let is_tables_bucket = folders.iter().any(|folder| folder.bucket() == bucket);
        match (self.method.as_str(), key.is_empty()) {
            ("HEAD", true) if is_tables_bucket && names.is_empty() => Ok(Role::Read),
            ("GET", true) if is_tables_bucket && names.len() == 1 && only(&["location"]) => Ok(Role::Read),
            ("GET", true) if only(LISTING_PARAMETERS) => {
                let prefix = pairs.iter().find(|(name, _)| name == "prefix");
                require(&bucket, prefix.map_or("", |(_, prefix)| prefix)).map(|()| Role::Read)
            }
            ("POST", true) if names.len() == 1 && only(&["delete"]) => {
                self.deleted_keys()?.iter().try_for_each(|deleted| require(&bucket, &deleted.key)).map(|()| Role::Write)
            }
            ("GET" | "HEAD", false) if only(&["versionId", "partNumber"]) => {
                require(&bucket, &key).map(|()| Role::Read)
            }
            ("GET", false) if only(&["uploadId", "max-parts", "part-number-marker"]) => {
                require(&bucket, &key).map(|()| Role::Write)
            }
            ("PUT" | "DELETE", false) if only(&["uploadId", "partNumber"]) => {
                require(&bucket, &key).map(|()| Role::Write)
            }
            ("POST", false) if names.len() == 1 && only(&["uploads", "uploadId"]) => {
                require(&bucket, &key).map(|()| Role::Write)
            }
            _ => Err("it is not a read, write, listing or delete of the table's files".to_owned()),
        }
    }

    fn check_headers(&self, uri: &Uri) -> Result<(), String> {
        for (name, values) in &self.headers {
            let name = name.to_ascii_lowercase();
            let is_harmless = match name.strip_prefix("x-amz-") {
                Some("acl") => {
                    values.iter().all(|acl| ["private", "bucket-owner-full-control"].contains(&acl.as_str()))
                }
                // With these, an upload to MinIO unpacks an archive anywhere in the bucket.
                Some(rest) if rest.starts_with("meta-snowball-") || rest.starts_with("meta-minio-") => false,
                Some(rest) => HARMLESS_HEADERS.iter().any(|harmless| rest.starts_with(harmless)),
                None if name == "host" => {
                    values.iter().all(|host| uri.authority().is_some_and(|authority| authority == host.as_str()))
                }
                None => !name.contains("override"),
            };
            if !is_harmless || http::HeaderName::try_from(&name).is_err() {
                return Err(format!("it has the header {name}"));
            }
        }
        Ok(())
    }

    fn deleted_keys(&self) -> Result<Vec<Deleted>, String> {
        let body = self.body.as_deref().ok_or("a batch delete must come with its body")?;
        // Parsers differ in what they make of these.
        let is_plain = !body.contains("<!")
            && body.matches("<?").count() <= 1
            && body
                .split("<Key>")
                .skip(1)
                .all(|rest| rest.starts_with(|first: char| !first.is_whitespace() && first != '&'));
        let batch: Option<BatchDelete> = quick_xml::de::from_str(body)
            .ok()
            .filter(|batch: &BatchDelete| is_plain && batch.objects.len() == body.matches("<Key>").count());
        Ok(batch.ok_or("its body is not a plain list of keys")?.objects)
    }

    /// Call [`Self::check`] first. Gives only the headers to add, because PyIceberg would double the others.
    pub fn sign(&self, keys: S3Keys) -> Result<Value> {
        // The keys of a batch delete are in its body, so the signature has to cover that.
        let hash = match &self.body {
            Some(body) => sha256(body.as_bytes()).map(|byte| format!("{byte:02x}")).concat(),
            None => self.header(PAYLOAD_HASH).next().map_or("UNSIGNED-PAYLOAD", String::as_str).to_owned(),
        };
        let is_signed = |name: &str| {
            let name = name.to_ascii_lowercase();
            name == "content-md5" || name.starts_with("x-amz-") && !REPLACED_HEADERS.contains(&name.as_str())
        };
        let signed = self
            .headers
            .iter()
            .filter(|(name, _)| is_signed(name))
            .flat_map(|(name, values)| values.iter().map(move |value| (name.as_str(), value.as_str())));
        let added = signature(
            (&self.method, &self.uri),
            signed,
            &Payload::OfS3(&hash),
            &keys.for_signing(),
            (&self.region, "s3"),
        )
        .map_err(ApiError::bad_request)?;
        let is_new = |(name, value): &(&str, String)| !self.header(name).any(|sent| sent == value);
        let headers: BTreeMap<_, _> = added.into_iter().filter(is_new).map(|(name, value)| (name, [value])).collect();
        Ok(json!({"uri": self.uri, "headers": headers}))
    }
}
