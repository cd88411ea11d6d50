//! A page's call, passed on to the APIs with its session's token. So the same grants decide, and the same log records.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use http::header::{AUTHORIZATION, CONTENT_TYPE, IF_MATCH, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use tower::ServiceExt;

use super::sessions::id_in;
use super::{Console, require_own_page};
use crate::audit::Trail;
use crate::protocol::{ApiError, Operation, Result, find_operation};

/// Of the catalog's operations, those that neither write nor give access to storage.
const BROWSING: &[Operation] = &[
    Operation::GetConfig,
    Operation::ListNamespaces,
    Operation::LoadNamespaceMetadata,
    Operation::ListTables,
    Operation::LoadTable,
    Operation::ListViews,
    Operation::LoadView,
];
/// Above all not the header that asks for credentials.
static PASSED_HEADERS: [HeaderName; 4] =
    [CONTENT_TYPE, IF_MATCH, USER_AGENT, HeaderName::from_static("x-forwarded-for")];

pub(super) async fn to_api(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (mut request, body) = request.into_parts();
    match console.as_api_call(&request).await {
        Ok(call) => {
            (request.uri, request.headers) = call;
            let Ok(response) = console.api.clone().oneshot(Request::from_parts(request, body)).await;
            response
        }
        // A page that opens asks whether anyone is logged in.
        Err(error) if error.status == StatusCode::UNAUTHORIZED && id_in(&request.headers).is_none() => {
            Trail::unrecorded(error)
        }
        Err(error) => console.gateway.recorded(&request, None, async |_| Err(error)).await,
    }
}

impl Console {
    async fn as_api_call(self: &Arc<Self>, request: &Parts) -> Result<(Uri, HeaderMap)> {
        require_own_page(&request.headers)?;
        let rest = request.uri.path_and_query().and_then(|whole| whole.as_str().strip_prefix("/console/api"));
        let is_browsing =
            |uri: &Uri| find_operation(&request.method, uri.path()).is_ok_and(|found| BROWSING.contains(&found));
        let uri = rest
            .and_then(|rest| rest.parse::<Uri>().ok())
            .filter(|uri| uri.path().starts_with("/admin/v1/") || is_browsing(uri));
        let uri = uri
            .ok_or_else(|| ApiError::forbidden("The console may call the admin API, and list and load in catalogs"))?;

        let passed = request.headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(name));
        let mut headers: HeaderMap = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        let bearer = HeaderValue::try_from(format!("Bearer {}", self.bearer(&request.headers).await?));
        headers.insert(AUTHORIZATION, bearer.map_err(ApiError::internal)?);
        Ok((uri, headers))
    }
}
