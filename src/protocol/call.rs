//! One call to a catalog and its reply, whether the catalog is built in or across the network.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Name, Namespace, Object, Reservation, Route};

pub const DELEGATION: HeaderName = HeaderName::from_static("x-iceberg-access-delegation");
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// On a load's reply: the place that takes the table's commits.
pub const OWNER: HeaderName = HeaderName::from_static("x-floegate-owner");
/// On a call that no engine asked for: why the gateway makes it.
pub const PURPOSE: HeaderName = HeaderName::from_static("x-floegate-purpose");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const REMOTE_SIGNING: &str = "remote-signing";
pub const VENDED_CREDENTIALS: &str = "vended-credentials";

#[derive(Clone)]
pub struct Call {
    /// In the remote's own names.
    pub route: Route,
    /// Not yet escaped.
    pub query: Vec<(&'static str, String)>,
    /// The views through which the engine reached this table, outermost first.
    pub referenced_by: Vec<(Namespace, Name)>,
    /// Replaces the route's path, for a signer that the remote keeps elsewhere under its own address.
    pub path: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn new(route: Route) -> Self {
        Self {
            route,
            query: Vec::new(),
            referenced_by: Vec::new(),
            path: None,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }

    pub fn with_json(route: Route, body: &serde_json::Value) -> Self {
        Self { body: super::to_json(body).into(), ..Self::new(route) }
    }

    /// A call of the gateway's own.
    pub fn for_purpose(purpose: &'static str, route: Route) -> Self {
        let mut call = Self::new(route);
        call.headers.insert(PURPOSE, HeaderValue::from_static(purpose));
        call
    }

    pub fn purges(&self) -> bool {
        self.parameter("purgeRequested") == Some("true")
    }

    /// Anything but a plain no counts as yes, since a remote might read it so.
    pub fn has_flag(&self, field: &str) -> bool {
        Object::parse(&self.body).is_ok_and(|body| !matches!(body.get(field), Ok(None | Some(false))))
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.query.iter().find(|(found, _)| *found == key).map(|(_, value)| value.as_str())
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub etag: Option<HeaderValue>,
    pub retry_after_seconds: Option<u32>,
    /// By which the other side's own log knows the call.
    pub request_id: Option<String>,
    pub body: Bytes,
    pub reservation: Option<Arc<Reservation>>,
    /// For an error: the secrets that the request carried, which its text must not pass on.
    pub sent_secrets: Vec<String>,
}

impl Reply {
    pub fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        Self {
            status,
            etag: None,
            retry_after_seconds: None,
            request_id: None,
            body: body.into(),
            reservation: None,
            sent_secrets: Vec::new(),
        }
    }
}
