//! Who could reach a table, and who did.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::pair::{AT_A, AT_B, Pair};
use crate::support::samples::{append, identifier, new_table, rename};
use crate::support::{Gateway, eventually};

const ORDERS: &str = "remote=a&namespace=sales&table=orders";

async fn report(gateway: &Gateway, query: &str, fields: &[&str]) -> Vec<Value> {
    let page = gateway.admin.get(&format!("/admin/v1/audit/{query}")).await.is(200);
    let rows = page["items"].as_array().unwrap().iter().filter(|row| row["grantee"] != "client:engine");
    rows.map(|row| fields.iter().map(|field| row.pointer(field).cloned().unwrap_or_default()).collect()).collect()
}

#[tokio::test]
async fn reach_goes_by_the_grants_groups_mounts_and_names_of_that_time() {
    let Pair { gateway, engine, .. } = &Pair::with_orders().await;
    let mut times = vec![Timestamp::now()];
    gateway.put("clients/bi", json!({"groups": ["readers"]})).await;
    gateway
        .put("grants/readers", json!({"grantee": "group:clients/readers", "role": "write", "catalog": "lake"}))
        .await;
    times.push(Timestamp::now());
    let deny =
        json!({"grantee": "client:bi", "role": "write", "effect": "deny", "catalog": "a", "namespace": ["sales"]});
    gateway.put("grants/no-writes", deny).await;
    times.push(Timestamp::now());
    gateway.put("clients/bi", json!({})).await;
    gateway.put("clients/trino", json!({"may-impersonate": true})).await;
    let on_deals = json!({"grantee": "user:trino/dana", "role": "read", "catalog": "lake", "namespace": ["sales"], "table": "deals"});
    gateway.put("grants/dana", on_deals).await;
    times.push(Timestamp::now());
    engine
        .post("/v1/a/tables/rename", &rename(&identifier("sales", "orders"), &identifier("sales", "deals")))
        .await
        .is(204);
    times.push(Timestamp::now());
    gateway.put("catalogs/lake", json!({"mounts": [{"remote": "b"}]})).await;
    times.push(Timestamp::now());

    let expected = [
        vec![],
        vec![json!(["client:bi", "write", "orders", "readers", null, []])],
        vec![json!(["client:bi", "read", "orders", "readers", "no-writes", []])],
        vec![],
        vec![json!(["user:trino/dana", "read", "deals", "dana", null, ["client:trino"]])],
        vec![],
    ];
    let fields = ["/grantee", "/role", "/table", "/grant", "/denied-by", "/impersonators"];
    for (time, expected) in times.iter().zip(&expected) {
        assert_eq!(&report(gateway, &format!("reach?{ORDERS}&at={time}"), &fields).await, expected, "{time}");
    }
    let period = report(
        gateway,
        &format!("reach?{ORDERS}&since={}&until={}", times[1], times[4]),
        &["/role", "/from", "/until"],
    )
    .await;
    let step = |time: &Value| time.as_str().map(|time| times.partition_point(|known| *known < time.parse().unwrap()));
    let steps: Vec<_> = period.iter().map(|row| json!([row[0], step(&row[1]), step(&row[2])])).collect();
    assert_eq!(steps, [json!(["write", null, 2]), json!(["read", 2, 3]), json!(["read", 4, null])]);

    gateway.admin.get("/admin/v1/audit/reach?table=nothing").await.fails(400, "a catalog or remote");
    gateway.admin.get(&format!("/admin/v1/audit/reach?{ORDERS}&until=2027-01-01")).await.fails(400, "since");
    engine.get(&format!("/admin/v1/audit/reach?{ORDERS}")).await.fails(403, "audit");
}

#[tokio::test]
async fn reach_counts_a_mirror_from_when_it_became_one_and_is_refused_where_retention_has_been() {
    let pair = Pair::with_orders().await;
    pair.gateway.client_with("read", "b").await;
    let before = Timestamp::now();
    pair.b.point("sales.orders", pair.a.pointer("sales.orders"));
    pair.set_owner("a:sales.orders", &["b:sales.orders"]).await.is(200);
    assert!(report(&pair.gateway, &format!("reach?{ORDERS}&at={before}"), &["/grantee"]).await.is_empty());
    assert_eq!(
        report(&pair.gateway, &format!("reach?{ORDERS}"), &["/grantee", "/catalog"]).await,
        [json!(["client:read-b", "b"])]
    );

    let gateway = pair
        .gateway
        .restart_with(|options| options.audit_retention = Some(std::time::Duration::from_secs(1)))
        .await
        .unwrap();
    let path = format!("/admin/v1/audit/reach?{ORDERS}&at={before}");
    eventually(async || gateway.admin.get(&path).await.text.contains("Retention has deleted")).await;
}

#[tokio::test]
async fn reach_follows_a_client_through_a_group_and_is_not_held_up_by_other_clients() {
    let Pair { gateway, .. } = &Pair::with_orders().await;
    let since = Timestamp::now();
    gateway.put("grants/team", json!({"grantee": "group:clients/team", "role": "read", "catalog": "a"})).await;
    for groups in [json!([]), json!(["team"]), json!(["other"])] {
        gateway.put("clients/visitor", json!({"groups": groups})).await;
    }
    gateway.admin.delete("/admin/v1/grants/team").await.is(204);
    // More than the changes that a period may have.
    for number in 0..2001 {
        gateway.put(&format!("clients/idle-{number}"), json!({})).await;
    }
    let rows = report(gateway, &format!("reach?{ORDERS}&since={since}"), &["/grantee", "/from", "/until"]).await;
    let [row] = &rows[..] else { panic!("{rows:?}") };
    assert!(row[0] == "client:visitor" && row[1].is_string() && row[2].is_string(), "{row}");
}

#[tokio::test]
async fn usage_shows_each_consumer_of_a_table_under_every_name() {
    let Pair { gateway, engine, .. } = &Pair::with_mirror().await;
    let dashboard = gateway.client_with("read", "b").await.with("user-agent", "PyIceberg/0.12.0");
    engine.post(AT_A, &append(1, None)).await.is(200);
    dashboard.get(AT_B).await.is(200);
    dashboard.get(AT_B).await.is(200);
    dashboard.delete(AT_B).await.is(403);
    dashboard.get("/v1/b/namespaces/sales/tables/other").await.is(404);
    let fields = ["/place/remote", "/principal", "/reads", "/writes", "/denied", "/names", "/engines"];
    assert_eq!(
        report(gateway, &format!("usage?{ORDERS}"), &fields).await,
        [
            json!(["a", "client:engine", 0, 2, 0, ["a:sales.orders"], []]),
            json!(["a", "client:read-b", 2, 0, 0, ["b:sales.orders"], ["PyIceberg/0.12.0"]]),
            json!(["b", "client:read-b", 0, 0, 1, ["b:sales.orders"], ["PyIceberg/0.12.0"]]),
        ]
    );
    assert_eq!(report(gateway, "usage?principal=client:read-b", &["/place/name"]).await.len(), 3);
    assert!(report(gateway, &format!("usage?since={}", Timestamp::now()), &[]).await.is_empty());
}

#[tokio::test]
async fn reach_answers_for_the_table_that_had_the_name_then() {
    let Pair { gateway, engine, .. } = &Pair::with_orders().await;
    gateway
        .client("dana", &[json!({"role": "read", "catalog": "lake", "namespace": ["sales"], "table": "orders"})])
        .await;
    engine.post("/v1/a/namespaces/sales/tables", &new_table("next")).await.is(200);
    let query = format!("reach?catalog=lake&namespace=sales&table=orders&at={}", Timestamp::now());
    for (from, to) in [("orders", "old"), ("next", "orders")] {
        engine.post("/v1/a/tables/rename", &rename(&identifier("sales", from), &identifier("sales", to))).await.is(204);
    }
    assert_eq!(report(gateway, &query, &["/grantee", "/table"]).await, [json!(["client:dana", "orders"])]);
    gateway.put("catalogs/lake", json!({"mounts": [{"remote": "b"}]})).await;
    assert_eq!(report(gateway, &query, &["/grantee", "/table"]).await, [json!(["client:dana", "orders"])]);
}
