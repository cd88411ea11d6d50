//! AWS keys: where they come from, assuming a role with them, and signing a request.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use super::oauth::{MAX_REPLY_BYTES, form_request};
use super::{Fault, FaultKind, HttpClient, Lease, redact};
use crate::store::digest_text;

/// For keys that name no expiry, so that a change of the environment's files shows.
const CHAIN_REREAD: Duration = Duration::from_mins(15);
const MAX_SESSION_NAME_BYTES: usize = 64;

/// The environment, the profile, a web identity, the container and the instance, in that order.
pub(super) async fn default_chain(region: &str) -> Result<Lease<Credentials>, Fault> {
    let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_owned())).build().await;
    match chain.provide_credentials().await {
        Ok(keys) => Ok(lease(keys)),
        Err(cause) => Err(Fault::not_called(format!("the AWS default chain gave no keys: {cause}"))),
    }
}

fn lease(keys: Credentials) -> Lease<Credentials> {
    let lifetime = keys.expiry().map_or(CHAIN_REREAD, |end| end.duration_since(SystemTime::now()).unwrap_or_default());
    Lease::for_lifetime(keys, lifetime)
}

pub(super) fn secrets_of(keys: &Credentials) -> Vec<String> {
    [keys.secret_access_key()].into_iter().chain(keys.session_token()).map(str::to_owned).collect()
}

pub enum Payload<'a> {
    /// Of a request that the gateway sends.
    Own(&'a [u8]),
    /// Of an engine's request to S3, which has its own rules for paths: the value of `x-amz-content-sha256`.
    OfS3(&'a str),
}

/// The headers that sign a request. `signed` are those of its own that the signature is to cover.
pub fn signature<'a>(
    (method, url): (&'a str, &'a str),
    signed: impl Iterator<Item = (&'a str, &'a str)>,
    payload: &Payload<'a>,
    keys: &Credentials,
    (region, service): (&str, &str),
) -> Result<Vec<(&'static str, String)>, Fault> {
    let mut settings = SigningSettings::default();
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    let body = match payload {
        Payload::Own(bytes) => SignableBody::Bytes(bytes),
        Payload::OfS3(hash) => {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            SignableBody::Precomputed((*hash).to_owned())
        }
    };
    let identity = keys.clone().into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name(service).time(SystemTime::now());
    let parameters = parameters.settings(settings).build().map_err(unsignable)?.into();
    let signed = SignableRequest::new(method, url, signed, body)
        .and_then(|signable| aws_sigv4::http_request::sign(signable, &parameters));
    let (headers, _) = signed.map_err(unsignable)?.into_parts().0.into_parts();
    Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
}

fn unsignable(cause: impl std::fmt::Display) -> Fault {
    Fault::not_called(format!("the request cannot be signed: {cause}"))
}

pub(super) fn sign(
    request: &mut reqwest::Request,
    keys: &Credentials,
    region: &str,
    service: &str,
) -> Result<(), Fault> {
    // No other header is signed, because proxies on the way rewrite some, such as the request id.
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let signed = content_type.map(|value| ("content-type", value)).into_iter();
    let payload = Payload::Own(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    for (name, value) in
        signature((request.method().as_str(), request.url().as_str()), signed, &payload, keys, (region, service))?
    {
        let mut value = HeaderValue::from_str(&value).map_err(unsignable)?;
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
    }
    Ok(())
}

/// `user` in the letters and length that AWS takes. A name that had to change ends in a digest, so that two users
/// never share one.
pub fn session_name(user: &str) -> String {
    let is_taken = |letter: char| letter.is_ascii_alphanumeric() || "_+=,.@-".contains(letter);
    if (2..=MAX_SESSION_NAME_BYTES).contains(&user.len()) && user.chars().all(is_taken) {
        return user.to_owned();
    }
    let digest = &digest_text(user)[..12];
    let letters = user.chars().map(|letter| if is_taken(letter) { letter } else { '-' });
    format!("{}={digest}", letters.take(MAX_SESSION_NAME_BYTES - digest.len() - 1).collect::<String>())
}

pub struct AssumeRole<'a> {
    pub endpoint: &'a Url,
    pub region: &'a str,
    pub role: &'a str,
    pub session_name: &'a str,
    pub external_id: Option<&'a str>,
    pub with_source_identity: bool,
    /// A session policy that narrows the role, and the seconds for which the keys are to last.
    pub narrowing: Option<(&'a str, &'a str)>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StsReply {
    assume_role_result: Option<Assumed>,
    get_caller_identity_result: Option<CallerIdentity>,
    error: Option<StsError>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CallerIdentity {
    arn: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Assumed {
    credentials: SessionKeys,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SessionKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
    expiration: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StsError {
    code: String,
    message: String,
}

/// Whose keys these are, if STS tells.
pub(super) async fn caller_arn(client: &HttpClient, sts: &Url, region: &str, keys: &Credentials) -> Option<String> {
    let mut request = form_request(sts.clone(), &[("Action", "GetCallerIdentity"), ("Version", "2011-06-15")]);
    sign(&mut request, keys, region, "sts").ok()?;
    let reply = client.send(request, MAX_REPLY_BYTES).await.ok()?;
    Some(quick_xml::de::from_reader::<_, StsReply>(&reply.body[..]).ok()?.get_caller_identity_result?.arn)
}

impl AssumeRole<'_> {
    pub async fn send(&self, client: &HttpClient, keys: &Credentials) -> Result<Lease<Credentials>, Fault> {
        let mut form = vec![
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", self.role),
            ("RoleSessionName", self.session_name),
        ];
        form.extend(self.external_id.map(|id| ("ExternalId", id)));
        form.extend(self.with_source_identity.then_some(("SourceIdentity", self.session_name)));
        form.extend(
            self.narrowing.into_iter().flat_map(|(policy, seconds)| [("Policy", policy), ("DurationSeconds", seconds)]),
        );
        let mut request = form_request(self.endpoint.clone(), &form);
        sign(&mut request, keys, self.region, "sts")?;

        let reply = client.send(request, MAX_REPLY_BYTES).await?;
        let body: StsReply = quick_xml::de::from_reader(&reply.body[..]).unwrap_or_default();
        if let Some(Assumed { credentials: given }) = body.assume_role_result {
            let expiry = given.expiration.try_into().ok();
            return Ok(lease(Credentials::new(
                given.access_key_id,
                given.secret_access_key,
                Some(given.session_token),
                expiry,
                "sts",
            )));
        }
        let StsError { code, message } = body.error.unwrap_or_default();
        let kind = match code.as_str() {
            _ if reply.status.is_server_error() || code.starts_with("Throttling") => FaultKind::Unavailable,
            "AccessDenied" => FaultKind::Refused,
            _ => FaultKind::Misconfigured,
        };
        let said = redact(&format!("{} {code} {message}", reply.status.as_u16()), &secrets_of(keys));
        Err(Fault::new(
            kind,
            format!("was not called, because STS did not give the role {}: {}", self.role, said.trim_end()),
        ))
    }
}
