//! The installation at a glance: what the caller may do in it, and its federation matrix.

use axum::response::Response;
use http::{Method, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use super::endpoint::{AdminRequest, Endpoint};
use super::openapi::schema_of;
use crate::auth::require_gateway_role;
use crate::check::{self, Check, Finding, Latest};
use crate::gateway::usable_catalogs;
use crate::protocol::{Result, Role, json_response, to_json};
use crate::remote::Remote;
use crate::settings::{Catalog, Cloud, Flow, Kind, Login, Storage};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Me<'a> {
    principal: &'a str,
    name: Option<&'a str>,
    groups: &'a [String],
    admin: bool,
    audit: bool,
    /// Those in which it has a grant.
    catalogs: Vec<&'a str>,
    public_url: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = FederationMap)]
pub(super) struct Map<'a> {
    remotes: Vec<Row<'a>>,
    catalogs: Vec<&'a Catalog>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = FederationRow)]
struct Row<'a> {
    name: &'a str,
    kind: Kind,
    uri: Option<String>,
    read: Finding,
    write: Finding,
    reader: Option<Flow>,
    writer: Option<Flow>,
    identity: Identity,
    vending: Vending,
    /// `always`, or the remote's `max-staleness`.
    freshness: String,
    /// Of its first S3 `storage`, or else the remote's own.
    s3_region: Option<&'a str>,
    s3_endpoint: Option<&'a str>,
    contact: Option<&'a str>,
    purpose: Option<&'a str>,
    classification: Option<&'a str>,
    #[schema(value_type = Option<String>, format = Date)]
    review_by: Option<jiff::civil::Date>,
    review_overdue: bool,
    mirror_of: &'a [String],
    /// Its circuit breaker refuses calls, at the replica that answers.
    paused: bool,
    last_check: Option<Check>,
    /// Its settings have changed since the last check.
    check_outdated: bool,
}

/// Whom the remote sees: the gateway, each caller, or one for reads and the other for writes.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = RemoteIdentity)]
enum Identity {
    Service,
    User,
    Mixed,
    None,
}

/// How engines get to the files.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = RemoteVending)]
enum Vending {
    Minted,
    Signed,
    Relayed,
    None,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let me = Endpoint::new(
        Method::GET,
        "me",
        "getMe",
        "Say who the caller is, and what it may use",
        schema_of::<Me>(),
        |request| Box::pin(async move { Ok(me(&request)) }),
    );
    let summary = "Show how each remote is reached and what its checks found, and the catalogs that mount it";
    let map =
        Endpoint::new(Method::GET, "map", "getMap", summary, schema_of::<Map>(), |request| Box::pin(map(request)));
    vec![Endpoint { role: None, ..me }, Endpoint { role: Some(Role::Audit), ..map }]
}

fn me(request: &AdminRequest<'_>) -> Response {
    let (snapshot, caller) = (request.gateway.snapshot(), request.caller);
    let has = |role| require_gateway_role(&snapshot.settings, caller, role, &mut None).is_ok();
    let me = Me {
        principal: &caller.principal,
        name: caller.name.as_deref(),
        groups: &caller.groups,
        admin: has(Role::Admin),
        audit: has(Role::Audit),
        catalogs: usable_catalogs(&snapshot, &snapshot.grants.of(caller)),
        public_url: request.gateway.outbound().client.policy().public_url.as_deref(),
    };
    json_response(StatusCode::OK, to_json(&me))
}

async fn map(request: AdminRequest<'_>) -> Result<Response> {
    let (snapshot, mut checks) = (request.gateway.snapshot(), check::latest(request.gateway.store()).await?);
    let remotes = snapshot.settings.remotes.keys().filter_map(|name| snapshot.remotes.get(name));
    let remotes = remotes.map(|remote| Row::new(remote, checks.remove(&*remote.name).unwrap_or_default())).collect();
    Ok(json_response(StatusCode::OK, to_json(&Map { remotes, catalogs: snapshot.settings.all().collect() })))
}

impl<'a> Row<'a> {
    fn new(remote: &'a Remote, checks: Latest) -> Self {
        let (settings, version) = (remote.settings(), remote.version());
        let logins = || settings.logins().filter(|login| login.flow != Flow::None);
        let s3 = settings.storage.iter().find(|storage| storage.cloud == Cloud::S3);
        let staleness = settings.max_staleness.filter(|span| !span.0.is_zero());
        Self {
            name: &remote.name,
            kind: settings.kind,
            uri: settings.address().ok().map(String::from),
            read: checks.read(version),
            write: if settings.is_writable() { checks.write(version) } else { Finding::ReadOnly },
            reader: settings.reader.as_ref().map(|login| login.flow),
            writer: settings.writer.as_ref().map(|login| login.flow),
            identity: match (logins().any(Login::acts_as_caller), logins().all(Login::acts_as_caller)) {
                (true, true) => Identity::User,
                (true, false) => Identity::Mixed,
                (false, true) => Identity::None,
                (false, false) => Identity::Service,
            },
            vending: match () {
                () if settings.storage.iter().any(Storage::can_mint) => Vending::Minted,
                () if !settings.storage.is_empty() => Vending::Signed,
                () if settings.kind == Kind::Local || !remote.relays() || checks.found_no_credential(version) => {
                    Vending::None
                }
                () => Vending::Relayed,
            },
            freshness: staleness.map_or_else(|| "always".to_owned(), String::from),
            s3_region: s3.map(Storage::region).or(settings.region.as_deref()),
            s3_endpoint: s3.and_then(|storage| Some(storage.endpoint.as_ref()?.base())),
            contact: settings.contact.as_deref(),
            purpose: settings.purpose.as_deref(),
            classification: settings.classification.as_deref(),
            review_by: settings.review_by,
            review_overdue: settings.is_review_overdue(),
            mirror_of: &settings.mirror_of,
            paused: remote.gauges().is_paused,
            check_outdated: checks.last.as_ref().is_some_and(|(checked, _)| *checked != version),
            last_check: checks.last.map(|(_, check)| check),
        }
    }
}
