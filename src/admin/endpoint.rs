//! One admin endpoint, and what happens around every handler.

use std::str::FromStr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::audit::Trail;
use crate::auth::require_gateway_role;
use crate::gateway::Gateway;
use crate::protocol::{
    ApiError, Caller, MAX_REQUEST_BYTES, Query, Result, Role, decode_segment, json_response, read_request_body, to_json,
};
use crate::settings::{parse_document, unknown_name};

const MAX_PAGE_SIZE: usize = 1000;

pub(super) type Handler = for<'a> fn(AdminRequest<'a>) -> BoxFuture<'a, Result<Response>>;

pub(super) struct Endpoint {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) operation: String,
    pub(super) summary: String,
    /// `None` for anyone who is logged in.
    pub(super) role: Option<Role>,
    /// The query parameters, each with its JSON schema. Any other is refused.
    pub(super) query: Vec<(&'static str, Value)>,
    /// The JSON schema of the request body.
    pub(super) body: Option<Value>,
    /// Whether the body may be left out.
    pub(super) takes_no_body: bool,
    /// Whether its handler heeds `If-Match`, as each edit of one resource does.
    pub(super) takes_if_match: bool,
    /// Each success, with the JSON schema of its body.
    pub(super) replies: Vec<(StatusCode, Option<Value>)>,
    /// The media types of a success that is not JSON.
    pub(super) streams: &'static [&'static str],
    pub(super) handler: Handler,
}

pub(super) struct AdminRequest<'a> {
    pub(super) gateway: &'a Arc<Gateway>,
    pub(super) caller: &'a Arc<Caller>,
    pub(super) parts: &'a Parts,
    pub(super) body: Bytes,
    pub(super) trail: &'a mut Trail,
}

impl Endpoint {
    /// An endpoint for admins without a query or a body, which answers 200 with `reply`.
    pub(super) fn new(
        method: Method,
        path: &str,
        operation: &str,
        summary: &str,
        reply: Value,
        handler: Handler,
    ) -> Self {
        let (path, operation, summary) = (format!("/admin/v1/{path}"), operation.to_owned(), summary.to_owned());
        let replies = vec![(StatusCode::OK, Some(reply))];
        Self {
            method,
            path,
            operation,
            summary,
            role: Some(Role::Admin),
            query: Vec::new(),
            body: None,
            takes_no_body: false,
            takes_if_match: false,
            replies,
            streams: &[],
            handler,
        }
    }

    pub(super) async fn serve(self: Arc<Self>, gateway: Arc<Gateway>, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let mut trail = match gateway.begin(&parts).await {
            Ok(trail) => trail,
            Err(error) => return Trail::unrecorded(error),
        };
        let runner = gateway.clone();
        let work = async move {
            let result = self.run(&gateway, &parts, body, &mut trail).await;
            trail.conclude(result)
        };
        runner.finish_regardless(work).await
    }

    async fn run(&self, gateway: &Arc<Gateway>, parts: &Parts, body: Body, trail: &mut Trail) -> Result<Response> {
        trail.record.operation = Some(self.operation.clone().into());
        trail.record.set_path(parts.uri.path());
        let settings = gateway.settings().current();
        let caller = gateway.door.authenticator.authenticate(&parts.headers, &settings).await?;
        trail.record.set_caller(&caller);
        gateway.require_database(Instant::now())?;
        self.role.map(|role| require_gateway_role(&settings, &caller, role, &mut trail.record.grant)).transpose()?;

        let known = || self.query.iter().map(|(name, _)| *name);
        if let Some((key, _)) = Query::of(&parts.uri).pairs().find(|(key, _)| !known().any(|name| name == *key)) {
            return Err(ApiError::bad_request(unknown_name("query parameter", key, known())));
        }
        // Only now, since a parameter that is not known may be a secret in the wrong place.
        trail.record.set_path(parts.uri.path_and_query().map_or("", |path| path.as_str()));
        let body = read_request_body(body, MAX_REQUEST_BYTES).await?;
        (self.handler)(AdminRequest { gateway, caller: &caller, parts, body, trail }).await
    }
}

impl AdminRequest<'_> {
    /// The `{name}` of `/admin/v1/<plural>/{name}`.
    pub(super) fn name(&self) -> Result<String> {
        Ok(decode_segment(self.parts.uri.path().split('/').nth(4).unwrap_or_default())?.into_owned())
    }

    /// The `{id}` that stands where a name does.
    pub(super) fn id(&self) -> Result<uuid::Uuid> {
        self.name()?.parse().map_err(|_| ApiError::bad_request("The id in the path must be a UUID"))
    }

    pub(super) fn parameter(&self, key: &str) -> Result<Option<String>> {
        Ok(Query::of(&self.parts.uri).get(key)?.map(Into::into))
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        Query::of(&self.parts.uri).flag(key)
    }

    /// An empty token asks for the first page.
    pub(super) fn page_token<T: FromStr>(&self) -> Result<Option<T>> {
        // PostgreSQL takes no NUL in text.
        let parse = |token: String| token.parse().ok().filter(|_| !token.contains('\0'));
        let invalid = || ApiError::bad_request("page-token must be the next-page-token of an earlier reply");
        self.parameter("page-token")?
            .filter(|token| !token.is_empty())
            .map(|token| parse(token).ok_or_else(invalid))
            .transpose()
    }

    /// No body counts as an empty document.
    pub(super) fn document<T: DeserializeOwned>(&self) -> Result<T> {
        parse_document(if self.body.trim_ascii().is_empty() { b"{}" } else { &self.body })
    }

    pub(super) fn page_size(&self) -> Result<usize> {
        self.page_size_or(MAX_PAGE_SIZE)
    }

    pub(super) fn page_size_or(&self, default: usize) -> Result<usize> {
        match Query::of(&self.parts.uri).count("page-size")?.unwrap_or(default) {
            size @ ..=MAX_PAGE_SIZE => Ok(size),
            _ => Err(ApiError::bad_request(format!("page-size is over the limit of {MAX_PAGE_SIZE}"))),
        }
    }
}

pub(super) fn text_schema(description: &str) -> Value {
    json!({"type": "string", "minLength": 1, "description": description})
}

pub(super) fn flag_schema(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}

pub(super) fn paging_parameters() -> Vec<(&'static str, Value)> {
    paging_parameters_with(MAX_PAGE_SIZE)
}

pub(super) fn paging_parameters_with(default_size: usize) -> Vec<(&'static str, Value)> {
    vec![
        ("page-token", json!({"type": "string", "description": "The next-page-token of the page before."})),
        ("page-size", json!({"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": default_size})),
    ]
}

pub(super) fn page_response(items: &[impl Serialize], next_token: Option<&str>) -> Response {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Page<'a, T> {
        items: &'a [T],
        next_page_token: Option<&'a str>,
    }
    json_response(StatusCode::OK, to_json(&Page { items, next_page_token: next_token }))
}
