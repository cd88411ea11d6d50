//! The one HTTP client. It calls only the URL that it is given, and only once.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ETAG, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Fault, FaultKind};
use crate::protocol::{BodyError, REQUEST_ID, Reception, Reply, read_body};
use crate::settings::{Policy, Remote};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under the 60 s of most load balancers, so that a write rarely meets a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(25);

/// The vendors' own come first, since a proxy may only echo the gateway's `X-Request-Id`.
static REQUEST_ID_HEADERS: [HeaderName; 5] = [
    HeaderName::from_static("x-amzn-requestid"),
    HeaderName::from_static("x-amz-request-id"),
    HeaderName::from_static("x-ms-request-id"),
    HeaderName::from_static("polaris-request-id"),
    REQUEST_ID,
];
const MAX_REQUEST_ID_BYTES: usize = 128;

#[derive(Clone)]
pub struct HttpClient {
    client: Result<reqwest::Client, Fault>,
    policy: Arc<Policy>,
}

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(HeaderValue::from_static(concat!("floegate/", env!("CARGO_PKG_VERSION"))))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
}

impl HttpClient {
    pub fn new(policy: Arc<Policy>) -> reqwest::Result<Self> {
        Ok(Self { client: Ok(builder().no_proxy().build()?), policy })
    }

    /// On a person's machine, which may reach the outside only by the proxy that its environment names.
    pub fn for_cli(http_hosts: Vec<String>) -> reqwest::Result<Self> {
        Ok(Self { client: Ok(builder().build()?), policy: Policy { http_hosts, ..Policy::default() }.into() })
    }

    /// With the remote's own certificates and proxy. If those cannot be used, each call fails and says so.
    pub fn for_remote(&self, remote: &Remote) -> Self {
        if remote.ca_certificates.is_none() && remote.proxy.is_none() {
            return self.clone();
        }
        let build = || {
            let roots = remote.certificates().unwrap_or_default();
            let roots =
                roots.iter().map(|root| reqwest::Certificate::from_der(root)).collect::<reqwest::Result<Vec<_>>>()?;
            let proxy = remote.proxy.as_ref().map(|proxy| reqwest::Proxy::all(proxy.url().clone())).transpose()?;
            proxy.into_iter().fold(builder().no_proxy().tls_certs_merge(roots), reqwest::ClientBuilder::proxy).build()
        };
        let client =
            build().map_err(|cause| Fault::not_called(format!("its ca-certificates or proxy cannot be used: {cause}")));
        Self { client, policy: self.policy.clone() }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Has no deadline of its own: each caller has one for its whole job.
    pub async fn send(&self, request: reqwest::Request, max_reply_bytes: usize) -> Result<Reply, Fault> {
        self.exchange(request, Reception::up_to(max_reply_bytes)).await
    }

    pub async fn exchange(&self, request: reqwest::Request, reception: Reception<'_>) -> Result<Reply, Fault> {
        self.policy.check_url(request.url()).map_err(Fault::not_called)?;
        let response = self.client.as_ref().map_err(Fault::clone)?.execute(request).await.map_err(transport_fault)?;
        let (parts, body) = http::Response::from(response).into_parts();
        let (body, reservation) = read_body(body, reception).await.map_err(|error| match error {
            BodyError::Broken(cause) => transport_fault(cause),
            BodyError::TooLarge => Fault::new(
                FaultKind::BadAnswer,
                format!("sent a reply over the limit of {} MiB", reception.limit >> 20),
            ),
        })?;
        let etag = parts.headers.get(ETAG).cloned();
        Ok(Reply {
            reservation,
            etag,
            retry_after_seconds: retry_after(&parts.headers),
            request_id: request_id(&parts.headers),
            ..Reply::new(parts.status, body)
        })
    }
}

fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = REQUEST_ID_HEADERS.iter().find_map(|name| headers.get(name))?;
    id.to_str().ok().filter(|id| id.len() <= MAX_REQUEST_ID_BYTES).map(str::to_owned)
}

fn retry_after(headers: &HeaderMap) -> Option<u32> {
    headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()
}

fn transport_fault(error: reqwest::Error) -> Fault {
    let is_unsent = error.is_connect() || error.is_builder();
    let error = error.without_url();
    let root: &dyn Error =
        std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
    if is_unsent && root.to_string().contains("certificate") {
        Fault::new(
            FaultKind::Misconfigured,
            format!("is not trusted: {root}. Check its address, or give its ca-certificates"),
        )
    } else if is_unsent {
        Fault::new(FaultKind::Unavailable, format!("cannot be reached: {root}. Check that it is up, and its address"))
    } else {
        Fault::new(FaultKind::Broken, format!("broke off the connection: {root}"))
    }
}
