//! Who could reach a table: today's settings and places, taken back through the changes that the log has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::response::Response;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::filter::{filter_of, place_named, table_parameters, time, time_in};
use crate::admin::endpoint::{AdminRequest, page_response};
use crate::audit::{Filter, Order, Outcome, SettingChange, Topic, View};
use crate::auth::Grants;
use crate::federation::Catalogs;
use crate::ownership::PlacesOnRecord;
use crate::protocol::{ApiError, Caller, Name, Namespace, Result, Role, fold_case};
use crate::settings::{Client, Grant, Grantee, Settings};

const MAX_CHANGES: usize = 200_000;
/// Each is one evaluation of all grants.
const MAX_STATES: usize = 2000;

/// What one grantee could do under one of the table's names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Way {
    /// A client, a user or a group. Only an issuer knows who was in its groups.
    grantee: String,
    catalog: String,
    #[schema(value_type = Vec<String>)]
    namespace: Namespace,
    #[schema(value_type = String)]
    table: Name,
    /// The highest. Null if a deny left it none, which also binds whoever has another way and is in this group.
    role: Option<Role>,
    /// The grant that gave the role.
    grant: Option<String>,
    /// The grant that denied a higher role, or any.
    denied_by: Option<String>,
    /// The clients that could act as this user.
    impersonators: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Reach {
    #[serde(flatten)]
    way: Way,
    /// Null if it was so when the period began.
    #[schema(value_type = Option<String>, format = DateTime)]
    from: Option<Timestamp>,
    /// Null if it was still so at the period's end.
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Timestamp>,
}

pub(super) fn parameters() -> Vec<(&'static str, Value)> {
    table_parameters()
        .into_iter()
        .chain([("at", time("One moment, in place of since and until. By default now."))])
        .collect()
}

pub(super) async fn answer(request: AdminRequest<'_>) -> Result<Response> {
    let (gateway, mut settings) = (request.gateway, Settings::clone(&request.gateway.settings().current()));
    let view = gateway.log.view().await?;
    let filter = filter_of(&request, &view).await?;
    let (since, until) = match (time_in(&request, "at")?, filter.since, filter.until) {
        (Some(at), None, None) => (at, at),
        (None, None, None) => (Timestamp::MAX, Timestamp::MAX),
        (None, Some(since), until) if until.is_none_or(|until| since < until) => {
            (since, until.unwrap_or(Timestamp::MAX))
        }
        _ => return Err(ApiError::bad_request("Give at, or else since with an optional later until")),
    };
    let id = filter.table_id.or(filter.namesakes.first().copied().filter(|_| filter.namespace.is_some()));
    let known = if let Some(id) = id { gateway.ownership.registry.get(id).await? } else { None };
    let mut places = match (known, place_named(&filter, gateway)) {
        (Some(table), _) => PlacesOnRecord::of(&table),
        (None, Some(place)) => PlacesOnRecord { seen_at: vec![place], ..PlacesOnRecord::default() },
        (None, None) => {
            return Err(ApiError::bad_request(
                "Give a known table-id, or a catalog or remote with a namespace and a table",
            ));
        }
    };

    // Most grants of a large installation are on other tables.
    let names: BTreeSet<_> = filter
        .places
        .iter()
        .chain(places.all())
        .filter_map(|place| Some(fold_case(place.name.as_ref()?).into_owned()))
        .collect();
    let may_bear = |table: Option<&str>| table.is_none_or(|table| names.contains(&*fold_case(table)));
    Arc::make_mut(&mut settings.grants).retain(|_, grant| may_bear(grant.value.table.as_deref()));
    let own = id.map(|id| format!("tables/{id}")).unwrap_or_default();
    let bears = |change: &SettingChange| match change.resource.split_once('/').unwrap_or_default().0 {
        "grants" => {
            [&change.before, &change.after].iter().any(|grant| !grant.is_null() && may_bear(grant["table"].as_str()))
        }
        "remotes" | "catalogs" | "clients" | "exports" => change.before != change.after,
        _ => change.resource == own,
    };
    let changes = changes_after(&view, since, bears).await?;
    if changes.iter().filter(|(time, _)| *time < until).count() > MAX_STATES {
        return Err(ApiError::bad_request(format!(
            "The period has over {MAX_STATES} changes that bear on the table; ask for a shorter one"
        )));
    }

    // Backwards: each state lasted from one change until the next.
    let (mut rows, mut open, mut end) = (Vec::new(), BTreeMap::<Way, Option<Timestamp>>::new(), None);
    for change in changes.iter().map(Some).chain([None]) {
        if change.is_none_or(|(time, _)| *time < until) {
            let ways = ways(&settings, &places);
            let began = open.extract_if(.., |way, _| !ways.contains(way));
            rows.extend(began.map(|(way, until)| Reach { way, from: end, until }));
            for way in ways {
                open.entry(way).or_insert(end);
            }
            end = change.map(|(time, _)| *time);
            tokio::task::yield_now().await;
        }
        match change {
            Some((_, change)) if change.is_of_table() => places = PlacesOnRecord::read(&change.before),
            Some((_, change)) => settings.recall(&change.resource, &change.before).map_err(ApiError::internal)?,
            None => {
                rows.extend(std::mem::take(&mut open).into_iter().map(|(way, until)| Reach { way, from: None, until }));
            }
        }
    }
    rows.sort_by(|left, right| {
        (&left.way.grantee, left.from, &left.way).cmp(&(&right.way.grantee, right.from, &right.way))
    });
    Ok(page_response(&rows, None))
}

/// Newest first.
async fn changes_after(
    view: &View,
    since: Timestamp,
    bears: impl Fn(&SettingChange) -> bool,
) -> Result<Vec<(Timestamp, SettingChange)>> {
    // A change is stored with its first entry, even if the caller then heard of a failure.
    let filter = Filter { topic: Some(Topic::Settings), since: Some(since), every_entry: true, ..Filter::default() };
    let (mut scan, mut changes) = (view.scan(&filter, view.all(), Order::NewestFirst).await?, Vec::new());
    while let Some(entries) = scan.next().await? {
        for record in entries.into_iter().map(|entry| entry.record) {
            let is_made = record.outcome == Outcome::Ok && !record.is_conclusion() && record.time > since;
            let Some(change) = record.change.filter(|_| is_made) else { continue };
            if change.after["deleted-through"]
                .as_str()
                .and_then(|time| time.parse().ok())
                .is_some_and(|deleted: Timestamp| deleted > since)
            {
                return Err(ApiError::bad_request(format!(
                    "Retention has deleted the log through {}",
                    change.after["deleted-through"]
                )));
            }
            changes.extend(bears(&change).then_some((record.time, *change)));
        }
        if changes.len() > MAX_CHANGES {
            return Err(ApiError::bad_request(format!("There have been over {MAX_CHANGES} changes since then")));
        }
    }
    Ok(changes)
}

fn ways(settings: &Settings, places: &PlacesOnRecord) -> BTreeSet<Way> {
    let catalogs = Catalogs::new(settings);
    let (grants, mut ways) = (Grants::new(settings, &catalogs), BTreeSet::new());
    let others: BTreeSet<_> = settings.all::<Grant>().map(|grant| &*grant.grantee).collect();
    let others = others.into_iter().filter_map(|grantee| match Grantee::parse(grantee).ok()? {
        Grantee::Admin => Some(Caller::bootstrap_admin()),
        Grantee::User { issuer, subject } => Some(Caller::user(issuer, subject, std::iter::empty())),
        Grantee::Group { issuer: crate::protocol::CLIENT_GROUPS } | Grantee::Client(_) => None,
        Grantee::Group { issuer } => {
            Some(Caller { principal: grantee.into(), ..Caller::user(issuer, "", std::iter::empty()) })
        }
    });
    let actors: Vec<_> = settings.all::<Client>().filter(|client| client.may_impersonate).collect();
    for caller in settings.all::<Client>().map(Client::caller).chain(others) {
        let access = grants.of(&caller);
        for (catalog, place) in catalogs.iter().flat_map(|catalog| places.all().map(move |place| (catalog, place))) {
            let is_seen = places.seen_at.contains(place);
            let binding = || places.joined().chain(places.seen_at.iter().filter(move |_| is_seen));
            for (namespace, table) in catalog.names_of(place) {
                let standing = access.standing(catalog, &namespace, Some(&table), binding());
                let role = [Role::Manage, Role::Write, Role::Read].into_iter().find(|role| standing.permits(*role));
                let lost = [Role::Read, Role::Write, Role::Manage].into_iter().find(|role| !standing.permits(*role));
                let denied_by = lost
                    .filter(|lost| *lost == Role::Read || standing.allowed_by(*lost).is_some())
                    .and_then(|lost| standing.denied_by(lost));
                if role.is_none() && denied_by.is_none() {
                    continue;
                }
                let can_act = |client: &&&Client| {
                    let user = client.impersonated(caller.subject()).filter(|user| user.principal == caller.principal);
                    user.is_some_and(|user| {
                        grants.of(&user).standing(catalog, &namespace, Some(&table), binding()).permits(Role::Read)
                    })
                };
                ways.insert(Way {
                    grantee: caller.principal.to_string(),
                    catalog: catalog.name.to_string(),
                    impersonators: actors
                        .iter()
                        .filter(can_act)
                        .map(|client| format!("client:{}", client.name))
                        .collect(),
                    grant: role.and_then(|role| standing.allowed_by(role)).map(str::to_owned),
                    denied_by: denied_by.map(str::to_owned),
                    namespace,
                    table,
                    role,
                });
            }
        }
    }
    ways
}
