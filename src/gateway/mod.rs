//! The `/v1` routes that engines call. Each request is authenticated, parsed, resolved to a place and a grant,
//! sent, filtered and recorded, in that order.

mod config;
mod exchange;
pub mod issuer;
mod listings;
mod namespaces;
mod origin;
mod reads;
mod resolve;
mod respond;
mod scope;
mod signer;
mod state;
mod token;
mod vending;
mod writes;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
pub use config::usable_catalogs;
use exchange::Exchange;
use http::StatusCode;
use http::request::Parts;
pub use origin::TrustedProxies;
pub use scope::Claim;
pub use state::{Door, Gateway};
use tokio::time::{Instant, timeout};
pub use vending::storage_role;

use crate::audit::Trail;
use crate::ownership::Resend;
use crate::protocol::{
    ApiError, Effect, IDEMPOTENCY_KEY, MAX_REQUEST_BYTES, Operation, Query, REQUEST_ID, Result, Route, find_operation,
    json_response, read_request_body,
};
use crate::remote::{Authority, Privilege};

/// Whatever hangs, such as a database that has gone silent. DuckDB gives up after 30 s, and may then delete its files.
const COMMIT_ANSWERED_WITHIN: Duration = Duration::from_secs(25);

/// Also answers every path that no other route takes.
pub async fn handle(gateway: Arc<Gateway>, peer: Option<IpAddr>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let mut trail = match gateway.begin_from(peer, &request.headers).await {
        Ok(trail) => trail,
        Err(error) => return Trail::unrecorded(error),
    };
    let operation = match find_operation(&request.method, request.uri.path()) {
        Ok(operation) => operation,
        Err(error) => return gateway.refuse(trail, &request.headers, error).await,
    };
    trail.record.operation = Some(operation.id().into());
    if operation == Operation::GetToken {
        let result = Box::pin(token::issue(&gateway, &request, body, &mut trail)).await;
        return trail.conclude_with(result, token::error_body);
    }

    let runner = operation.writes().then(|| (gateway.clone(), trail.request_id().clone()));
    let work = async move {
        let result = answer(&gateway, operation, &request, body, &mut trail).await;
        trail.conclude(result)
    };
    match runner {
        Some((gateway, id)) if operation.effect() == Effect::Commits => {
            let late = || {
                (
                    [(REQUEST_ID, id)],
                    ApiError::state_unknown(
                        "The gateway could not finish in time; the commit may or may not have been applied",
                    ),
                )
            };
            Box::pin(timeout(COMMIT_ANSWERED_WITHIN, gateway.finish_regardless(work)))
                .await
                .unwrap_or_else(|_| late().into_response())
        }
        Some((gateway, _)) => Box::pin(gateway.finish_regardless(work)).await,
        None => work.await,
    }
}

async fn answer(
    gateway: &Gateway,
    operation: Operation,
    request: &Parts,
    body: Body,
    trail: &mut Trail,
) -> Result<Response> {
    let arrived = Instant::now();
    let snapshot = gateway.snapshot();
    let caller = gateway.door.authenticator.authenticate(&request.headers, &snapshot.settings).await?;
    trail.record.set_caller(&caller);
    let query = Query::of(&request.uri);
    let caller = signer::acting_caller(caller, operation, query, &snapshot.settings)?;
    trail.record.set_caller(&caller);
    let access = snapshot.grants.of(&caller);
    // A write finds out for itself, and says then whether anything may have changed.
    if !operation.writes() {
        gateway.require_database(arrived)?;
    }
    // Signing is one request for each file, and does not reach a catalog each time.
    let within_rate = if operation == Operation::SignRequest {
        Ok(())
    } else {
        gateway.door.rates.admit(&caller, &snapshot.settings)
    };
    if operation == Operation::GetConfig {
        within_rate?;
        return Box::pin(config::answer(gateway, &snapshot, &caller, &access, query, trail)).await;
    }

    let (prefix, route) = Route::parse(operation, request.uri.path())?;
    trail.record.namespace = Some(route.namespace.clone()).filter(|namespace| !namespace.is_empty());
    trail.record.table.clone_from(&route.name);
    let catalog = config::usable_catalog(&snapshot, &caller, &access, &prefix, trail)
        .and_then(|catalog| within_rate.map(|()| catalog));
    let key = request.headers.get(IDEMPOTENCY_KEY);
    let may_be_resend = operation.effect() == Effect::Commits;
    // A stranger to the catalog cannot make the gateway hold a body, unless it may be resending a commit.
    if let (Err(error), false) = (&catalog, may_be_resend) {
        return Err(error.clone());
    }
    let body = match request.method {
        http::Method::POST => read_request_body(body, MAX_REQUEST_BYTES).await?,
        _ => bytes::Bytes::new(),
    };
    let target = (&prefix, &route.namespace, &route.name, query.flag("purgeRequested").ok());
    let resend = operation.writes().then(|| Resend::new(&caller.principal, operation, &target, &body, key));

    let (snapshot, caller, headers) = (&*snapshot, &caller, &request.headers);
    let result = match catalog {
        Ok(catalog) => {
            let (resend, trail) = (resend.as_ref(), &mut *trail);
            dispatch(Exchange {
                gateway,
                snapshot,
                caller,
                access,
                catalog,
                route,
                query,
                headers,
                body,
                resend,
                arrived,
                trail,
            })
            .await
        }
        Err(error) => Err(error),
    };
    match (result, resend) {
        (Err(error), Some(resend))
            if may_be_resend && error.status.is_client_error() && trail.record.repeats.is_none() =>
        {
            let authority = Authority::of(caller, Privilege::Writer).noted_in(trail);
            let answer = Box::pin(gateway.ownership.answer_resend(&resend, snapshot, &authority, arrived, trail)).await;
            Ok(match answer.unwrap_or(Err(error))?.body {
                Some(body) => json_response(StatusCode::OK, body.to_chunks()),
                None => StatusCode::NO_CONTENT.into_response(),
            })
        }
        (result, _) => result,
    }
}

async fn dispatch(exchange: Exchange<'_>) -> Result<Response> {
    // All but the commonest handler are boxed, so that a load does not carry their state.
    match exchange.route.operation {
        Operation::ListNamespaces | Operation::ListTables | Operation::ListViews | Operation::ListFunctions => {
            Box::pin(exchange.list()).await
        }
        Operation::LoadNamespaceMetadata | Operation::NamespaceExists => Box::pin(exchange.read_namespace()).await,
        Operation::CreateNamespace | Operation::UpdateProperties | Operation::DropNamespace => {
            Box::pin(exchange.write_namespace()).await
        }
        Operation::RenameTable | Operation::RenameView => Box::pin(exchange.rename()).await,
        Operation::CommitTransaction => Box::pin(exchange.commit_transaction()).await,
        Operation::LoadCredentials => Box::pin(exchange.refresh_credentials()).await,
        Operation::SignRequest => Box::pin(exchange.sign()).await,
        operation if operation.writes() => Box::pin(exchange.write_one()).await,
        _ => exchange.read_one().await,
    }
}
