//! The pages, scripts and styles, which are in the binary.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::request::Parts;

use crate::audit::Trail;
use crate::protocol::ApiError;

#[derive(rust_embed::Embed)]
#[folder = "src/console/web"]
struct Assets;

pub(super) async fn serve(request: Parts) -> Response {
    let name = request.uri.path().strip_prefix("/console/").filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some(file) = Assets::get(name) else { return Trail::unrecorded(ApiError::no_route(request.uri.path())) };
    let etag = format!("\"{}\"", const_hex::encode(&file.metadata.sha256_hash()[..16]));
    let is_held = request.headers.get(IF_NONE_MATCH).is_some_and(|held| *held == etag);
    let media_type = format!("{}; charset=utf-8", file.metadata.mimetype());
    let headers = [(CONTENT_TYPE, media_type), (ETAG, etag), (CACHE_CONTROL, "no-cache".to_owned())];
    Trail::unrecorded((
        headers,
        if is_held { StatusCode::NOT_MODIFIED.into_response() } else { file.data.into_response() },
    ))
}
