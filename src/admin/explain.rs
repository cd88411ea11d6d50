//! `POST /admin/v1/access/explain`: what a principal may do with a name, and which grant decides.

use axum::response::Response;
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::endpoint::{AdminRequest, Endpoint};
use super::openapi::schema_of;
use crate::audit::LoginNote;
use crate::auth::Standing;
use crate::federation::Place;
use crate::gateway::{Claim, storage_role};
use crate::protocol::{ApiError, Caller, Name, Namespace, Result, Role, json_response, to_json};
use crate::remote::{Authority, Privilege};
use crate::settings::{Client, Cloud, Grant, Grantee, Remote, Settings};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct AccessQuestion {
    /// Such as `client:etl` or `user:corp/dana`.
    principal: String,
    /// A user's groups, as the token names them. The gateway learns them only from tokens.
    #[serde(default)]
    groups: Vec<String>,
    /// The client that impersonates the user, if one does.
    actor: Option<String>,
    catalog: String,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    namespace: Namespace,
    #[schema(value_type = Option<String>)]
    table: Option<Name>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Explanation {
    /// Every name by which a grant reaches the principal.
    grantees: Vec<String>,
    /// Where the name leads; null if no mount holds it.
    place: Option<Place>,
    decisions: Vec<Decision>,
    /// How the remote would be called; null if it would not be, or needs no login.
    login: Option<LoginUsed>,
    /// What access to the table's files the principal would get, or why none; null if it may not read.
    storage: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Decision {
    role: Role,
    allowed: bool,
    /// The grant that decided; null if none applies.
    grant: Option<String>,
    reason: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct LoginUsed {
    #[serde(flatten)]
    login: LoginNote,
    /// Why this login cannot be used for the principal.
    problem: Option<String>,
}

pub(super) fn endpoint() -> Endpoint {
    let summary = "Say what a principal may do with a name, and which grant decides";
    let endpoint = Endpoint::new(
        Method::POST,
        "access/explain",
        "explainAccess",
        summary,
        schema_of::<Explanation>(),
        |request| Box::pin(async move { explain(&request).await }),
    );
    Endpoint { role: Some(Role::Audit), body: Some(schema_of::<AccessQuestion>()), ..endpoint }
}

async fn explain(request: &AdminRequest<'_>) -> Result<Response> {
    let question: AccessQuestion = request.document()?;
    let snapshot = request.gateway.snapshot();
    let caller = question.caller(&snapshot.settings)?;
    let catalog = snapshot.catalog(&question.catalog)?;
    let (namespace, table) = (&question.namespace, question.table.as_ref());
    let place = catalog.place(namespace, table)?;
    let access = snapshot.grants.of(&caller);
    let standing = request.gateway.standing(&snapshot, &access, catalog, namespace, table, place.as_ref());
    let serving = place.as_ref().and_then(|place| request.gateway.serving_remote(&snapshot, place));
    let remote = serving.map(|remote| remote.settings());
    let storage = match serving.zip(place.as_ref()).filter(|_| standing.permits(Role::Read)) {
        Some((remote, named)) => {
            let role = storage_role(remote, Privilege::of(standing));
            Some(
                storage_access(
                    &Claim { gateway: request.gateway, snapshot: &snapshot, access: &access, remote, named, role },
                    Privilege::of(standing),
                    request,
                )
                .await,
            )
        }
        None => None,
    };
    let explanation = Explanation {
        grantees: caller.grantees().map(str::to_owned).collect(),
        decisions: [Role::Read, Role::Write, Role::Manage]
            .map(|role| decide(role, standing, remote, &snapshot.settings))
            .into(),
        login: remote.filter(|_| standing.permits(Role::Read)).and_then(|remote| login_used(remote, standing, &caller)),
        place,
        storage,
    };
    Ok(json_response(StatusCode::OK, to_json(&explanation)))
}

impl AccessQuestion {
    fn caller(&self, settings: &Settings) -> Result<Caller> {
        let principal = Grantee::parse(&self.principal).ok();
        let caller = match (principal, &self.actor, self.groups.is_empty()) {
            (Some(Grantee::Admin), None, true) => Some(Caller::bootstrap_admin()),
            (Some(Grantee::Client(name)), None, true) => Some(settings.require::<Client>(name)?.caller()),
            (Some(Grantee::User { issuer, subject }), None, _) => {
                settings.require_issuer_of_users(issuer)?;
                let prefix = format!("group:{issuer}/");
                Some(Caller::user(
                    issuer,
                    subject,
                    self.groups.iter().map(|group| group.strip_prefix(&prefix).unwrap_or(group)),
                ))
            }
            (Some(Grantee::User { subject, .. }), Some(actor), true) => {
                let client = settings.require::<Client>(actor.strip_prefix("client:").unwrap_or(actor))?;
                let user = client.impersonated(subject).filter(|user| *user.principal == self.principal);
                Some(user.ok_or_else(|| {
                    ApiError::bad_request(format!("The client '{}' cannot impersonate {}", client.name, self.principal))
                })?)
            }
            _ => None,
        };
        caller.ok_or_else(|| {
            ApiError::bad_request("principal must be client:<name>, admin or user:<issuer>/<subject>; only a user takes groups, or else an actor")
        })
    }
}

fn decide(role: Role, standing: Standing<'_>, remote: Option<&Remote>, settings: &Settings) -> Decision {
    let grant = standing.denied_by(role).or(standing.allowed_by(role));
    let read_only = remote.filter(|remote| role > Role::Read && !remote.is_writable());
    let reason = match (grant.and_then(|name| settings.find::<Grant>(name)), standing.permits(role), read_only) {
        (None, ..) if grant.is_some() => {
            "The gateway exports its log to this table, so nobody may write to it".to_owned()
        }
        (None, ..) => "No grant allows it".to_owned(),
        (Some(_), true, Some(remote)) => {
            format!("The remote '{}' is read-only, because it has no writer login", remote.name)
        }
        (Some(grant), ..) => grant.to_string(),
    };
    Decision { role, allowed: standing.permits(role) && read_only.is_none(), grant: grant.map(str::to_owned), reason }
}

fn login_used(remote: &Remote, standing: Standing<'_>, caller: &Caller) -> Option<LoginUsed> {
    let (reader, writer) =
        (remote.reader.as_ref().map(|login| ("reader", login)), remote.writer.as_ref().map(|login| ("writer", login)));
    let (name, login) = Privilege::of(standing).pick(reader, writer)?;
    let persona = login.persona(login.acts_as_caller().then_some(caller));
    let lacks_token = login.needs_callers_token() && (caller.issuer().is_none() || caller.actor.is_some());
    Some(LoginUsed {
        login: LoginNote::new(name, login, Some(caller)),
        problem: persona.err().or_else(|| lacks_token.then(|| "it needs a token from an issuer".to_owned())),
    })
}

async fn storage_access(claim: &Claim<'_>, privilege: Privilege, request: &AdminRequest<'_>) -> String {
    let (settings, role) = (claim.remote.settings(), claim.role);
    if settings.storage.is_empty() {
        return match () {
            () if !claim.remote.relays() || settings.logins().next().is_none() => "None: the remote is not asked for credentials, and has no storage",
            () if claim.remote.may_relay_credentials(privilege) => "The remote's own credentials, if it gives any to that login",
            () => "Signed S3 requests only, if the remote vends or signs: it has no reader login, so its credentials could write",
        }
        .to_owned();
    }
    let scope = async {
        let authority = Authority::of(request.caller, Privilege::Writer);
        let named = Some(claim.named).filter(|named| named.name.is_some()).ok_or("That depends on the table")?;
        let table = claim
            .gateway
            .ownership
            .look_up(named, claim.snapshot, &authority)
            .await
            .map_err(|error| format!("Unknown: {error}"))?;
        let scope = claim.scope_of(&table.ok_or("Unknown: there is no such table")?.identity()).await;
        scope.map_err(|error| format!("Unknown: {error}"))?.map_err(|reason| format!("None: {reason}"))
    };
    let scope = match scope.await {
        Ok(scope) => scope,
        Err(verdict) => return verdict,
    };
    let folders = scope.folders.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    match scope.minter.map(|minter| minter.narrowing(&scope.folders, role)) {
        Some(Err(reason)) if scope.folders[0].is_in(Cloud::S3) => {
            format!("Signed requests to {role} {folders}. {reason}")
        }
        Some(Err(reason)) => format!("None: {reason}"),
        _ => format!("A credential minted to {role} {folders}"),
    }
}
