//! Reading the start of one file with a credential, as an engine would, to see that it works.

use http::header::{AUTHORIZATION, RANGE};
use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use url::Url;

use super::{Credential, Folder, PATH_STYLE, S3Keys};
use crate::outbound::{HttpClient, Payload, signature};
use crate::protocol::encode;
use crate::settings::Cloud;

/// For a store that ignores the range.
const MAX_FILE_BYTES: usize = 256 << 20;
const AZURE_DOMAINS: &[&str] = &[".dfs.core.windows.net", ".dfs.fabric.microsoft.com"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StoreError {
    code: String,
}

impl Credential {
    /// The address that engines are told to use in place of the cloud's own.
    pub fn endpoint(&self) -> Option<&str> {
        self.config.get("s3.endpoint").map(String::as_str)
    }

    /// Calls `endpoint`, or else the cloud's own address for the file. The error holds no secret.
    pub async fn try_reading(&self, file: &Folder, endpoint: Option<&str>, client: &HttpClient) -> Result<(), String> {
        let (url, headers) =
            self.request_for(file, endpoint).ok_or("The credential is not for the store that holds the file")?;
        let mut request = reqwest::Request::new(Method::GET, url);
        request.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
        for (name, value) in headers {
            request.headers_mut().extend(HeaderValue::try_from(value).ok().map(|value| (name, value)));
        }
        let host = request.url().origin().ascii_serialization();
        let reply = client.send(request, MAX_FILE_BYTES).await.map_err(|fault| format!("The store {host} {fault}"))?;
        if reply.status.is_success() {
            // JSON, plain or in gzip.
            let is_metadata = reply.body.first().is_some_and(|first| b"{\x1f \r\n".contains(first));
            return is_metadata
                .then_some(())
                .ok_or_else(|| format!("The store {host} answered with no table metadata"));
        }
        // Only the code, since a store's message may repeat the token.
        let StoreError { mut code } = quick_xml::de::from_reader(&reply.body[..]).unwrap_or_default();
        code.retain(|letter| letter.is_ascii_alphabetic());
        Err(format!("The store {host} answered {} {code:.64}", reply.status.as_u16()).trim_end().to_owned())
    }

    fn request_for(&self, file: &Folder, endpoint: Option<&str>) -> Option<(Url, Vec<(HeaderName, String)>)> {
        let key = file.path().split('/').map(|level| encode(level).to_string()).collect::<Vec<_>>().join("/");
        let (bucket, setting) = (file.bucket(), |key: &str| self.config.get(key).map(String::as_str));
        if file.is_in(Cloud::Gcs) {
            let url = format!("{}/{bucket}/{key}", endpoint.unwrap_or("https://storage.googleapis.com"));
            return Some((
                url.parse().ok()?,
                vec![(AUTHORIZATION, format!("Bearer {}", setting("gcs.oauth2.token")?))],
            ));
        }
        if file.is_in(Cloud::Adls) {
            let (container, host) = bucket.split_once('@')?;
            let is_azure = !host.contains('@') && AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain));
            let base = endpoint.map(str::to_owned).or(is_azure.then(|| format!("https://{host}")))?;
            let token = setting("adls.sas-token")?.trim_start_matches('?');
            return Some((format!("{base}/{container}/{key}?{token}").parse().ok()?, Vec::new()));
        }
        let region = setting("s3.region").unwrap_or("us-east-1");
        let url = self.s3_url(bucket, &key, region, endpoint)?;
        let (keys, payload) = (S3Keys::of(self)?.for_signing(), Payload::OfS3("UNSIGNED-PAYLOAD"));
        let signed = signature(("GET", url.as_str()), std::iter::empty(), &payload, &keys, (region, "s3")).ok()?;
        Some((url, signed.into_iter().map(|(name, value)| (HeaderName::from_static(name), value)).collect()))
    }

    fn s3_url(&self, bucket: &str, key: &str, region: &str, endpoint: Option<&str>) -> Option<Url> {
        // Both come from the remote, and must not lead to another host.
        if bucket.contains('@') || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return None;
        }
        let aws = format!("https://s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
        let by_default = endpoint.is_some() || bucket.contains('.');
        let base = endpoint.unwrap_or(&aws);
        if by_default || self.config.get(PATH_STYLE).is_some_and(|style| style == "true") {
            return format!("{base}/{bucket}/{key}").parse().ok();
        }
        format!("{}/{key}", base.replacen("://", &format!("://{bucket}."), 1)).parse().ok()
    }
}
