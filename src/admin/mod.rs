//! The admin API. One table of endpoints gives the routes, their roles, their names in the audit log and the OpenAPI
//! document.

mod audit;
mod bundles;
mod checks;
mod endpoint;
mod explain;
mod jobs;
mod openapi;
mod overview;
mod resources;
mod rotation;
mod tables;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::routing::{MethodFilter, on};
use endpoint::Endpoint;
pub use openapi::openapi_document;

use crate::gateway::Gateway;
use crate::settings::for_each_resource;

fn endpoints() -> Vec<Endpoint> {
    let resources = for_each_resource!(R => resources::endpoints::<R>());
    let others = [
        bundles::endpoints(),
        checks::endpoints(),
        overview::endpoints(),
        rotation::endpoints(),
        tables::endpoints(),
        jobs::endpoints(),
        audit::endpoints(),
    ];
    resources.into_iter().chain(others).flatten().chain([explain::endpoint()]).collect()
}

pub(crate) fn router() -> Router<Arc<Gateway>> {
    endpoints().into_iter().map(Arc::new).fold(Router::new(), |router, endpoint| {
        let method = MethodFilter::try_from(endpoint.method.clone()).expect("the endpoints use standard methods");
        let path = endpoint.path.clone();
        router
            .route(&path, on(method, move |State(gateway), request: Request| endpoint.clone().serve(gateway, request)))
    })
}
