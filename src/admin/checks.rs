//! Checking a remote, and the results of earlier checks.

use axum::response::Response;
use http::{Method, StatusCode};

use super::endpoint::{AdminRequest, Endpoint, page_response};
use super::openapi::{page_of, schema_of};
use crate::check::{self, Check, CheckRequest};
use crate::protocol::{Result, Role, json_response, to_json};
use crate::settings::Remote;

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "Log in at a remote, list, load and read a file; with write, commit to a scratch table";
    let run =
        Endpoint::new(Method::POST, "remotes/{name}/check", "checkRemote", summary, schema_of::<Check>(), |request| {
            Box::pin(run(request))
        });
    let summary = "List a remote's last 100 checks, newest first";
    let list =
        Endpoint::new(Method::GET, "remotes/{name}/checks", "listChecks", summary, page_of::<Check>(), |request| {
            Box::pin(async move {
                Ok(page_response(&check::history(request.gateway.store(), &remote_named(&request)?).await?, None))
            })
        });
    vec![
        Endpoint { body: Some(schema_of::<CheckRequest>()), takes_no_body: true, ..run },
        Endpoint { role: Some(Role::Audit), ..list },
    ]
}

fn remote_named(request: &AdminRequest<'_>) -> Result<String> {
    Ok(request.gateway.settings().current().stored::<Remote>(&request.name()?)?.value.name.clone())
}

async fn run(request: AdminRequest<'_>) -> Result<Response> {
    let (name, asked) = (remote_named(&request)?, request.document()?);
    let check = check::run(request.gateway, &name, asked, request.caller, request.trail).await?;
    Ok(json_response(StatusCode::OK, to_json(&check)))
}
