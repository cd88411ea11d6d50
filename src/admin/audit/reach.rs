//! Who could reach a table: today's settings and places, taken back through the changes that the log has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::response::Response;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::filter::{filter_of, table_parameters, time, time_in};
use crate::admin::endpoint::{AdminRequest, page_response};
use crate::audit::{Filter, Order, Outcome, SettingChange, Topic, View};
use crate::auth::Grants;
use crate::federation::{Catalogs, Place};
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
    /// A name may have stood for several tables. Null for one that the registry does not have.
    #[schema(value_type = Option<String>)]
    table_id: Option<Uuid>,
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

/// The settings and the places of the tables that are asked about, at one time.
struct State<'a> {
    settings: Settings,
    tables: BTreeMap<Uuid, PlacesOnRecord>,
    filter: &'a Filter,
}

pub(super) async fn answer(request: AdminRequest<'_>) -> Result<Response> {
    let (gateway, mut settings) = (request.gateway, Settings::clone(&request.gateway.settings().current()));
    let view = gateway.log.view().await?;
    let filter = &filter_of(&request, &view).await?;
    let (since, until) = match (time_in(&request, "at")?, filter.since, filter.until) {
        (Some(at), None, None) => (at, at),
        (None, None, None) => (Timestamp::MAX, Timestamp::MAX),
        (None, Some(since), until) => (since, until.unwrap_or(Timestamp::MAX)),
        _ => return Err(ApiError::bad_request("Give at, or else since with an optional until")),
    };
    view.require_kept_since(since)?;
    let is_whole_name =
        filter.table.is_some() && filter.namespace.is_some() && (filter.catalog.is_some() || filter.remote.is_some());
    if filter.table_id.is_none() && !is_whole_name {
        return Err(ApiError::bad_request("Give a table-id, or a catalog or remote with a namespace and a table"));
    }
    let mut tables = BTreeMap::new();
    if let Some(id) = filter.table_id {
        tables.insert(id, PlacesOnRecord::of(&gateway.ownership.require(id).await?));
    }
    for id in &filter.namesakes {
        tables.extend(gateway.ownership.registry.get(*id).await?.map(|table| (*id, PlacesOnRecord::of(&table))));
    }

    // Most grants of a large installation are on other tables.
    let names = filter.places.iter().filter_map(|place| place.name.as_ref()).chain(&filter.table);
    let names: BTreeSet<_> = names.map(|name| fold_case(name)).collect();
    let may_bear = |table: Option<&str>| table.is_none_or(|table| names.contains(&fold_case(table)));
    Arc::make_mut(&mut settings.grants).retain(|_, grant| may_bear(grant.value.table.as_deref()));
    let bears = |change: &SettingChange| match change.resource.split_once('/').unwrap_or_default() {
        ("grants", _) => {
            [&change.before, &change.after].iter().any(|grant| !grant.is_null() && may_bear(grant["table"].as_str()))
        }
        ("remotes" | "catalogs" | "clients" | "exports", _) => change.before != change.after,
        (kind, id) => kind == "tables" && id.parse().is_ok_and(|id| tables.contains_key(&id)),
    };
    let mut changes = changes_after(&view, since, bears).await?;
    drop_idle_clients(&mut settings, &mut changes);
    if changes.chunk_by(|left, right| left.0 == right.0).filter(|together| together[0].0 < until).count() > MAX_STATES {
        return Err(ApiError::bad_request(format!(
            "The period has over {MAX_STATES} changes that bear on the table; ask for a shorter one"
        )));
    }
    let mut rows = State { settings, tables, filter }.walk_back(&changes, until).await?;
    rows.sort_by(|left, right| {
        (&left.way.grantee, left.from, &left.way).cmp(&(&right.way.grantee, right.from, &right.way))
    });
    Ok(page_response(&rows, None))
}

impl State<'_> {
    /// Each state lasted from one change until the next.
    async fn walk_back(mut self, changes: &[(Timestamp, SettingChange)], until: Timestamp) -> Result<Vec<Reach>> {
        let (mut rows, mut open, mut end) = (Vec::new(), BTreeMap::<Way, Option<Timestamp>>::new(), None);
        for change in changes.iter().map(Some).chain([None]) {
            // Between the changes of one apply there was no state.
            if change.is_none_or(|(time, _)| *time < until && Some(*time) != end) {
                let ways = self.ways();
                let began = open.extract_if(.., |way, _| !ways.contains(way));
                rows.extend(began.map(|(way, until)| Reach { way, from: end, until }));
                for way in ways {
                    open.entry(way).or_insert(end);
                }
                end = change.map(|(time, _)| *time);
                tokio::task::yield_now().await;
            }
            let Some((_, SettingChange { resource, before, .. })) = change else { break };
            match resource.strip_prefix("tables/").and_then(|id| id.parse().ok()) {
                Some(id) => drop(self.tables.insert(id, PlacesOnRecord::read(before))),
                None => self.settings.recall(resource, before).map_err(ApiError::internal)?,
            }
        }
        rows.extend(open.into_iter().map(|(way, until)| Reach { way, from: None, until }));
        Ok(rows)
    }

    /// To each of the tables, and to whatever else the name led to.
    fn ways(&self) -> BTreeSet<Way> {
        let (catalogs, Filter { catalog, remote, namespace, table, .. }) = (Catalogs::new(&self.settings), self.filter);
        let grants = Grants::new(&self.settings, &catalogs);
        let named = || {
            catalogs
                .get(catalog.as_ref().or(remote.as_ref())?)?
                .place(namespace.as_ref()?, Some(table.as_ref()?))
                .ok()?
        };
        let is_unknown =
            |place: &Place| !self.tables.values().flat_map(PlacesOnRecord::all).any(|known| known == place);
        let unknown =
            PlacesOnRecord { seen_at: named().filter(is_unknown).into_iter().collect(), ..PlacesOnRecord::default() };
        let tables = self.tables.iter().map(|(id, places)| (Some(*id), places)).chain([(None, &unknown)]);
        let tables = tables.filter(|(_, places)| places.all().next().is_some());
        tables.flat_map(|(id, places)| ways(&self.settings, &catalogs, &grants, id, places)).collect()
    }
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
            changes.extend(bears(&change).then_some((record.time, *change)));
        }
        if changes.len() > MAX_CHANGES {
            return Err(ApiError::bad_request(format!("There have been over {MAX_CHANGES} changes since then")));
        }
    }
    Ok(changes)
}

/// Leaves out the clients that none of these grants has ever reached, and that could act for nobody.
fn drop_idle_clients(settings: &mut Settings, changes: &mut Vec<(Timestamp, SettingChange)>) {
    let of_grants = changes.iter().filter(|(_, change)| change.resource.starts_with("grants/"));
    let former = of_grants.filter_map(|(_, change)| change.before["grantee"].as_str());
    let grantees: BTreeSet<String> =
        settings.all::<Grant>().map(|grant| &*grant.grantee).chain(former).map(str::to_owned).collect();
    let matters = |client: &Client| {
        client.may_impersonate || client.caller().grantees().any(|grantee| grantees.contains(grantee))
    };
    Arc::make_mut(&mut settings.clients).retain(|_, client| matters(&client.value));
    let is_idle =
        |document: &Value| Option::deserialize(document).is_ok_and(|client| !client.as_ref().is_some_and(matters));
    changes.retain(|(_, change)| {
        !(change.resource.starts_with("clients/") && is_idle(&change.before) && is_idle(&change.after))
    });
}

fn ways(
    settings: &Settings,
    catalogs: &Catalogs,
    grants: &Grants,
    table_id: Option<Uuid>,
    places: &PlacesOnRecord,
) -> BTreeSet<Way> {
    let mut ways = BTreeSet::new();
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
    let shown = catalogs.iter().flat_map(|catalog| places.all().map(move |place| (catalog, place)));
    let names: Vec<_> =
        shown.flat_map(|(catalog, place)| catalog.names_of(place).map(move |name| (catalog, place, name))).collect();
    for caller in settings.all::<Client>().map(Client::caller).chain(others) {
        let access = grants.of(&caller);
        for (catalog, place, (namespace, table)) in names.iter().cloned() {
            let is_seen = places.seen_at.contains(place);
            let binding = || places.joined().chain(places.seen_at.iter().filter(move |_| is_seen));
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
                impersonators: actors.iter().filter(can_act).map(|client| format!("client:{}", client.name)).collect(),
                grant: role.and_then(|role| standing.allowed_by(role)).map(str::to_owned),
                denied_by: denied_by.map(str::to_owned),
                namespace,
                table,
                table_id,
                role,
            });
        }
    }
    ways
}
