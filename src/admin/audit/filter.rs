//! From a query to a filter, with the tables that a name has stood for.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::admin::endpoint::{AdminRequest, text_schema};
use crate::admin::openapi::schema_of;
use crate::audit::{Filter, Outcome, Topic, View};
use crate::check::TRIAL_OPERATION;
use crate::federation::Place;
use crate::gateway::Gateway;
use crate::ownership::Table;
use crate::protocol::{ApiError, BOOTSTRAP_ADMIN, Name, Namespace, Operation, Result, UNIT_SEPARATOR};
use crate::settings::unknown_name;

/// Of the renames, moves and drops that touch a name or a table, the newest are followed.
const CHANGES_FOLLOWED: usize = 1000;
/// Of the newest records under a name, these are searched for the table's id.
const RECORDS_SAMPLED: usize = 8;

/// Those of neither the REST spec nor the admin API.
const OWN_OPERATIONS: [&str; 10] = [
    TRIAL_OPERATION,
    "consoleLogin",
    "consoleLogout",
    "changeTable",
    "moveTable",
    "switchMounts",
    "expireAudit",
    "findForeignEntry",
    "getJwks",
    "getOpenIdConfiguration",
];

pub(super) fn time(description: &str) -> Value {
    text_schema(&format!("{description} As in 2027-03-01T09:30:00Z, or 2027-03-01 for that day's start in UTC."))
}

pub(super) fn table_parameters() -> Vec<(&'static str, Value)> {
    vec![
        ("catalog", text_schema("The namespace and table are then as this catalog has them.")),
        ("remote", text_schema("Without a catalog, the namespace and table are then as this remote has them.")),
        ("namespace", text_schema("Levels are separated by %1F. Without a table, also all under it.")),
        ("table", text_schema("Also finds the table under its former and later names.")),
        ("table-id", json!({"type": "string", "format": "uuid"})),
        ("since", time("The earliest time.")),
        ("until", time("Only before this time.")),
    ]
}

pub(super) fn parameters() -> Vec<(&'static str, Value)> {
    let others = [
        ("request-id", json!({"type": "string", "format": "uuid"})),
        ("principal", text_schema("Such as client:etl.")),
        ("actor", text_schema("The client that impersonated the principal.")),
        ("operation", text_schema("An operationId, such as updateTable.")),
        ("outcome", schema_of::<Outcome>()),
    ];
    others.into_iter().chain(table_parameters()).collect()
}

/// An empty value is refused, since an unset variable in a script would silently find nothing.
pub(super) fn typed<T: DeserializeOwned>(request: &AdminRequest<'_>, key: &str, expected: &str) -> Result<Option<T>> {
    let parse = |text: String| serde_json::from_value(Some(text).filter(|text| !text.is_empty())?.into()).ok();
    let invalid = || ApiError::bad_request(format!("{key} must be {expected}"));
    request.parameter(key)?.map(|text| parse(text).ok_or_else(invalid)).transpose()
}

pub(super) fn time_in(request: &AdminRequest<'_>, key: &str) -> Result<Option<Timestamp>> {
    // A time's `+01:00`, typed into a URL, arrives with a space.
    let parse = |text: &str| {
        [text.to_owned(), text.replace(' ', "+"), format!("{text}T00:00Z")].iter().find_map(|text| text.parse().ok())
    };
    let invalid = || {
        ApiError::bad_request(format!("{key} must be a time such as 2027-03-01T00:00:00Z, with its offset, or a date"))
    };
    request.parameter(key)?.map(|text| parse(&text).ok_or_else(invalid)).transpose()
}

pub(super) async fn filter_of(request: &AdminRequest<'_>, view: &View) -> Result<Filter> {
    let text = |key| typed::<String>(request, key, "a text that is not empty");
    let mut filter = Filter {
        request_id: typed(request, "request-id", "the X-Request-Id of a reply")?,
        principal: text("principal")?,
        actor: text("actor")?,
        operation: text("operation")?,
        outcome: typed(request, "outcome", "ok, denied, failed or unknown")?,
        since: time_in(request, "since")?,
        until: time_in(request, "until")?,
        catalog: text("catalog")?,
        remote: text("remote")?,
        namespace: text("namespace")?.map(|levels| Namespace::split(&levels, UNIT_SEPARATOR)).transpose()?,
        table: text("table")?.map(|name| Name::new(&name)).transpose()?,
        table_id: typed(request, "table-id", "the id of a table in the registry")?,
        ..Filter::default()
    };
    refuse_slips(&filter)?;
    filter.until.map(|until| view.require_kept_since(until)).transpose()?;
    if filter.table_id.is_none() && filter.table.is_some() {
        filter.namesakes = namesakes(&filter, request.gateway, view).await?;
    }
    for id in filter.table_id.iter().chain(&filter.namesakes) {
        let changes = Filter { table_id: Some(*id), topic: Some(Topic::Places), ..Filter::default() };
        let (changes, now) = (
            view.page(&changes, i64::MAX, CHANGES_FOLLOWED).await?.0,
            request.gateway.ownership.registry.get(*id).await?,
        );
        let former = changes.iter().flat_map(|entry| entry.record.tables()).filter_map(|table| table.place);
        filter.places.extend(former.chain(now.iter().flat_map(Table::places)).cloned());
    }
    filter.places.sort_unstable();
    filter.places.dedup();
    Ok(filter)
}

/// What can match nothing is refused, since an empty answer would read as "nobody did".
fn refuse_slips(filter: &Filter) -> Result<()> {
    static OPERATIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let others = Operation::ALL.iter().map(|operation| operation.id()).chain(OWN_OPERATIONS).map(str::to_owned);
        crate::admin::endpoints().into_iter().map(|endpoint| endpoint.operation).chain(others).collect()
    });
    let is_principal = |name: &&String| name.contains(':') || *name == BOOTSTRAP_ADMIN;
    let problem = if let Some(operation) = filter.operation.as_ref().filter(|name| !OPERATIONS.contains(name)) {
        unknown_name("operation", operation, OPERATIONS.iter().map(String::as_str))
    } else if !filter.principal.iter().chain(&filter.actor).all(|name| is_principal(&name)) {
        "A principal is client:<name>, user:<issuer>/<subject> or admin".to_owned()
    } else if filter.since.zip(filter.until).is_some_and(|(since, until)| since >= until) {
        "since must be before until".to_owned()
    } else {
        return Ok(());
    };
    Err(ApiError::bad_request(problem))
}

/// Where the filter's name leads today, if it is a whole name.
fn place_named(filter: &Filter, gateway: &Gateway) -> Option<Place> {
    let (snapshot, catalog) = (gateway.snapshot(), filter.catalog.as_ref().or(filter.remote.as_ref())?);
    let place =
        snapshot.catalogs.get(catalog)?.place(filter.namespace.as_ref()?, Some(filter.table.as_ref()?)).ok()??;
    Some(snapshot.canonical(&place))
}

/// The tables that have had the filter's name.
async fn namesakes(filter: &Filter, gateway: &Gateway, view: &View) -> Result<Vec<uuid::Uuid>> {
    let Filter { catalog, remote, namespace, table, .. } = filter.clone();
    let named = Filter { catalog, remote, namespace, table, ..Filter::default() };
    let mut searches = vec![(Filter { topic: Some(Topic::Places), ..named.clone() }, CHANGES_FOLLOWED)];
    let mut ids = indexmap::IndexSet::new();
    if let Some(place) = place_named(filter, gateway) {
        ids.extend(gateway.ownership.registry.at(&place).await?.map(|table| table.id));
        let (remote, namespace, table) = (Some(place.remote.to_string()), Some(place.namespace), place.name);
        searches.push((
            Filter { remote, namespace, table, topic: Some(Topic::Places), ..Filter::default() },
            CHANGES_FOLLOWED,
        ));
    }
    // The name may have led elsewhere at the time.
    searches.push((Filter { until: filter.until, ..named }, RECORDS_SAMPLED));
    for (search, most) in searches {
        for entry in view.page(&search, i64::MAX, most).await?.0 {
            ids.extend(
                entry.record.tables().filter(|table| search.names(&entry.record, *table)).filter_map(|table| table.id),
            );
        }
    }
    Ok(ids.into_iter().collect())
}
