//! List, get, put and delete, the same for every resource.

use std::ops::Bound;

use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, ETAG, IF_MATCH};
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use super::endpoint::{AdminRequest, Endpoint, Handler, page_response, paging_parameters};
use super::openapi::{page_of, schema_of};
use crate::audit::SettingChange;
use crate::feeds;
use crate::protocol::{ApiError, Result, json_response, to_json};
use crate::settings::{Change, Remote, Resource, Stored, parse_document};

pub(super) fn endpoints<R: Resource>() -> Vec<Endpoint> {
    let (noun, type_name) = (R::SINGULAR, R::name());
    let endpoint = |method: Method, verb: &str, summary: String, replies, handler: Handler| {
        let (path, operation) = (format!("{}/{{name}}", R::PLURAL), format!("{verb}{type_name}"));
        let takes_if_match = method != Method::GET;
        Endpoint { takes_if_match, replies, ..Endpoint::new(method, &path, &operation, &summary, Value::Null, handler) }
    };
    let one = |status| (status, Some(schema_of::<R>()));
    let page = vec![(StatusCode::OK, Some(page_of::<R>()))];
    let saved = vec![one(StatusCode::OK), one(StatusCode::CREATED)];
    let deleted = vec![(StatusCode::NO_CONTENT, None)];
    vec![
        Endpoint {
            path: format!("/admin/v1/{}", R::PLURAL),
            operation: format!("list{type_name}s"),
            query: paging_parameters(),
            ..endpoint(Method::GET, "list", format!("List the {} by name", R::PLURAL), page, |request| {
                Box::pin(async move { list::<R>(&request) })
            })
        },
        endpoint(Method::GET, "get", format!("Show one {noun}"), vec![one(StatusCode::OK)], |request| {
            Box::pin(async move { get::<R>(&request) })
        }),
        Endpoint {
            body: Some(schema_of::<R>()),
            ..endpoint(Method::PUT, "put", format!("Create or replace one {noun}"), saved, |request| {
                Box::pin(put::<R>(request))
            })
        },
        endpoint(Method::DELETE, "delete", format!("Delete one {noun} that nothing refers to"), deleted, |request| {
            Box::pin(delete::<R>(request))
        }),
    ]
}

fn list<R: Resource>(request: &AdminRequest<'_>) -> Result<Response> {
    let settings = request.gateway.settings().current();
    let after: String = request.page_token()?.unwrap_or_default();
    let mut rest = R::collection(&settings).range::<str, _>((Bound::Excluded(after.as_str()), Bound::Unbounded));
    let (names, items): (Vec<_>, Vec<_>) =
        rest.by_ref().take(request.page_size()?).map(|(name, stored)| (&**name, &stored.value)).unzip();
    Ok(page_response(&items, names.last().copied().filter(|_| rest.next().is_some())))
}

fn get<R: Resource>(request: &AdminRequest<'_>) -> Result<Response> {
    Ok(respond(StatusCode::OK, request.gateway.settings().current().stored::<R>(&request.name()?)?, None))
}

async fn put<R: Resource>(mut request: AdminRequest<'_>) -> Result<Response> {
    let value: R = parse_document(&request.body)?;
    let mut edit = Edit::begin::<R>(&request).await?;
    let secret = edit.change.put(&edit.name, value).await?;
    let status = if edit.before.is_null() { StatusCode::CREATED } else { StatusCode::OK };
    let response = respond(status, edit.change.settings().stored::<R>(&edit.name)?, secret);
    edit.commit::<R>(&mut request, response).await
}

async fn delete<R: Resource>(mut request: AdminRequest<'_>) -> Result<Response> {
    let mut edit = Edit::begin::<R>(&request).await?;
    edit.change.delete::<R>(&edit.name).await?;
    if R::SINGULAR == Remote::SINGULAR {
        request.gateway.ownership.routes.refuse_losing(&edit.name)?;
    }
    edit.commit::<R>(&mut request, StatusCode::NO_CONTENT.into_response()).await
}

/// A change of one resource, which is stored together with its record.
pub(super) struct Edit<'a> {
    pub(super) change: Change<'a>,
    pub(super) name: String,
    before: Value,
}

impl<'a> Edit<'a> {
    pub(super) async fn begin<R: Resource>(request: &AdminRequest<'a>) -> Result<Self> {
        let name = request.name()?;
        if R::READS_LOG {
            // So that it begins after all that has been answered.
            request.gateway.log.flush().await?;
        }
        let change = request.gateway.settings().begin().await?;
        let current = R::collection(change.settings()).get(&*name);
        if let Some(expected) = request.parts.headers.get(IF_MATCH) {
            let mut tags = expected.to_str().unwrap_or_default().split(',').map(str::trim);
            if !current.is_some_and(|current| tags.any(|tag| tag == "*" || etag(current) == tag)) {
                let message = format!("If-Match is not the current ETag of the {} '{name}'; get it again", R::SINGULAR);
                return Err(ApiError::of_status(StatusCode::PRECONDITION_FAILED, message));
            }
        }
        let before = json!(current.map(|current| &current.value));
        Ok(Self { change, name, before })
    }

    pub(super) async fn commit<R: Resource>(
        mut self,
        request: &mut AdminRequest<'_>,
        response: Response,
    ) -> Result<Response> {
        let after = json!(self.change.settings().find::<R>(&self.name));
        let resource = format!("{}/{}", R::PLURAL, self.name);
        if R::READS_LOG {
            feeds::follow_change(self.change.transaction(), &resource, !after.is_null()).await?;
        }
        request.trail.record.change = Some(Box::new(SettingChange { resource, before: self.before, after }));
        request.trail.record_within(&request.gateway.log.ledger, self.change.transaction(), response.status()).await?;
        self.change.commit().await?;
        Ok(response)
    }
}

pub(super) fn respond<R: Resource>(status: StatusCode, stored: &Stored<R>, secret: Option<String>) -> Response {
    let mut body = to_json(&stored.value);
    if let Some(secret) = secret {
        let mut fields = json!(stored.value);
        fields[R::GENERATED_FIELD] = secret.into();
        body = to_json(&fields);
    }
    unstored(([(ETAG, etag(stored))], json_response(status, body)))
}

/// For a reply that may show a secret.
pub(super) fn unstored(response: impl IntoResponse) -> Response {
    ([(CACHE_CONTROL, "no-store")], response).into_response()
}

fn etag<R>(stored: &Stored<R>) -> HeaderValue {
    HeaderValue::from_str(&format!("\"{}\"", stored.version)).expect("a number is ASCII")
}
