//! Every request leaves one record.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::pair::Pair;
use crate::support::samples::{append, identifier, new_table, rename, table_with, transaction};
use crate::support::{Gateway, Lake, ORDERS, Script, eventually};

fn summary(record: &Value) -> Value {
    ["principal", "operation", "catalog", "namespace", "table", "remote", "status", "outcome"]
        .map(|key| record[key].clone())
        .into()
}

#[tokio::test]
async fn every_kind_of_request_leaves_one_record() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let reader = gateway.client_with("read", "lake").await;
    let (me, sales) = ("client:manage-lake", ["sales"]);
    for (answer, expected) in [
        (engine.get(ORDERS).await, json!([me, "loadTable", "lake", sales, "orders", "finance", 200, "ok"])),
        (
            engine.post(ORDERS, &append(1, None)).await,
            json!([me, "updateTable", "lake", sales, "orders", "finance", 200, "ok"]),
        ),
        (
            reader.delete(ORDERS).await,
            json!(["client:read-lake", "dropTable", "lake", sales, "orders", null, 403, "denied"]),
        ),
        (gateway.anonymous.get(ORDERS).await, json!([null, "loadTable", null, null, null, null, 401, "denied"])),
        (engine.get("/nowhere").await, json!([me, null, null, null, null, null, 404, "failed"])),
        (
            gateway.log_in("manage-lake", "manage-lake-secret").await,
            json!([me, "getToken", null, null, null, null, 200, "ok"]),
        ),
        (
            gateway.log_in("manage-lake", "wrong").await,
            json!([null, "getToken", null, null, null, null, 401, "denied"]),
        ),
        (
            gateway.admin.get("/admin/v1/audit").await,
            json!(["admin", "searchAudit", null, null, null, null, 200, "ok"]),
        ),
    ] {
        assert_eq!(summary(&gateway.record_of(&answer).await), expected);
    }

    remote.next(Script::text(204, ""));
    let renamed =
        engine.post("/v1/lake/tables/rename", &rename(&identifier("sales", "a"), &identifier("sales", "b"))).await;
    let record = gateway.record_of(&renamed).await;
    assert_eq!((&record["table"], &record["also"][0]["table"]), (&json!("a"), &json!("b")));
}

#[tokio::test]
async fn a_change_of_settings_is_recorded_with_before_and_after() {
    let Lake { gateway, .. } = &Lake::start().await;
    let (one, two) = (json!({"name": "etl", "groups": ["one"]}), json!({"name": "etl", "groups": ["two"]}));
    for (answer, before, after) in [
        (gateway.try_put("clients/etl", one.clone()).await, json!(null), one.clone()),
        (gateway.try_put("clients/etl", two.clone()).await, one, two.clone()),
        (gateway.admin.delete("/admin/v1/clients/etl").await, two, json!(null)),
    ] {
        let change = &gateway.record_of(&answer).await["change"];
        assert_eq!(
            (&change["resource"], &change["before"]["groups"], &change["after"]["groups"]),
            (&json!("clients/etl"), &before["groups"], &after["groups"])
        );
    }
}

#[tokio::test]
async fn a_caller_who_hangs_up_on_a_read_is_on_record() {
    let Lake { gateway, remote, engine } = Lake::start_with(json!({"limits": {"timeout": "10m"}})).await;
    remote.always(Script::silence());
    let load = tokio::spawn(async move { engine.get(ORDERS).await });
    eventually(async || remote.count() == 1).await;
    load.abort();
    eventually(async || {
        gateway.audit("operation=loadTable").await.first().is_some_and(|record| record["status"].is_null())
    })
    .await;
}

#[tokio::test]
async fn records_reach_the_database_unasked_and_a_load_does_not_wait_for_it() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    let store = gateway.store().await;
    let last = || sqlx::query_scalar::<_, i64>("SELECT sequence FROM audit_head").fetch_one(store.reader());
    let before = gateway.admin.get("/admin/v1/audit/status").await.is(200)["last"].as_i64().unwrap();
    gateway.run_sql("ALTER TABLE audit_blocks RENAME TO broken").await;
    engine.get(ORDERS).await.is(200);
    gateway.run_sql("ALTER TABLE broken RENAME TO audit_blocks").await;
    eventually(async || last().await.unwrap() == before + 2).await;
}

#[tokio::test]
async fn a_commit_is_on_record_with_who_where_why_as_whom_and_what_changed() {
    let Lake { gateway, remote, .. } = &Lake::start_with(json!({"reader": {"type": "none"}})).await;
    gateway.client("etl", &[json!({"role": "write", "catalog": "lake", "namespace": ["sales"]})]).await;
    gateway.put("clients/etl", json!({"groups": ["jobs"]})).await;
    let etl =
        gateway.anonymous.bearing(gateway.log_in("etl", "etl-secret").await.is(200)["access_token"].as_str().unwrap());
    let mut reply = table_with(json!({"metadata-location": "s3://lake/orders/2.json"}));
    reply["metadata"]["metadata-log"] =
        json!([{"metadata-file": "s3://lake/orders/0.json"}, {"metadata-file": "s3://lake/orders/1.json"}]);
    remote.next(Script::ok(&reply).with("x-amzn-requestid", "theirs").delayed(Duration::from_millis(30)));
    let spark = etl.with("user-agent", "Apache-HttpClient/5").with("x-client-version", "Apache Iceberg 1.12.0");
    let mut record = gateway.record_of(&spark.post(ORDERS, &append(8, Some(7))).await).await;

    let table = gateway.admin.get("/admin/v1/tables").await.is(200)["items"][0].clone();
    assert!(record["remote-micros"].as_u64() >= Some(30_000) && record["gateway-micros"].as_u64() > Some(0));
    for varying in ["sequence", "time", "request-id", "remote-micros", "gateway-micros", "hash"] {
        record.as_object_mut().unwrap().remove(varying).unwrap();
    }
    let versions = json!({"snapshot-before": 7, "snapshot-after": 8, "metadata-before": "s3://lake/orders/1.json", "metadata-after": "s3://lake/orders/2.json"});
    assert_eq!(
        record,
        json!({
            "principal": "client:etl", "groups": ["group:clients/jobs"], "source": "127.0.0.1",
            "engine": "Apache-HttpClient/5, Apache Iceberg 1.12.0", "operation": "updateTable",
            "catalog": "lake", "namespace": ["sales"], "table": "orders", "table-id": table["id"],
            "place": {"remote": "finance", "namespace": ["sales_prod"], "name": "orders"}, "versions": versions,
            "grant": "etl-0", "remote": "finance", "login": {"name": "writer", "type": "bearer", "acts-as-caller": false},
            "remote-request-id": "theirs", "status": 200, "outcome": "ok", "stage": "conclusion",
        })
    );

    let reader = gateway.client_with("read", "lake").await;
    assert_eq!(gateway.record_of(&reader.get(ORDERS).await).await["login"]["name"], "reader");
    gateway
        .put(
            "grants/never",
            json!({"grantee": "group:clients/jobs", "role": "read", "effect": "deny", "catalog": "lake"}),
        )
        .await;
    let denied = gateway.record_of(&etl.get(ORDERS).await).await;
    assert_eq!((&denied["grant"], &denied["place"]["name"]), (&json!("never"), &json!("orders")));
}

#[tokio::test]
async fn each_table_of_a_transaction_a_create_and_a_drop_has_its_id_and_versions() {
    let Pair { gateway, engine, a, .. } = &Pair::with_orders().await;
    let created = gateway.record_of(&engine.post("/v1/a/namespaces/sales/tables", &new_table("items")).await).await;
    assert!(created["table-id"].is_string());
    assert_eq!(created["versions"]["metadata-after"], json!(a.pointer("sales.items")));

    let changes = [(identifier("sales", "orders"), append(1, None)), (identifier("sales", "items"), append(2, None))];
    let both = gateway.record_of(&engine.post("/v1/a/transactions/commit", &transaction(&changes)).await).await;
    assert_eq!(
        (&both["versions"]["snapshot-after"], &both["also"][0]["versions"]["snapshot-after"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(both["also"][0]["table-id"], created["table-id"]);

    let last = a.pointer("sales.items");
    let dropped = gateway.record_of(&engine.delete("/v1/a/namespaces/sales/tables/items").await).await;
    assert_eq!((&dropped["table-id"], &dropped["versions"]["metadata-before"]), (&created["table-id"], &json!(last)));
}

#[tokio::test]
async fn a_forwarded_address_is_believed_only_from_a_trusted_proxy() {
    let source = async |gateway: &Gateway, forwarded: &str| {
        gateway.record_of(&gateway.anonymous.with("x-forwarded-for", forwarded).get(ORDERS).await).await["source"]
            .clone()
    };
    assert_eq!(source(&Gateway::start().await, "192.0.2.7").await, "127.0.0.1");
    let trusted = ["127.0.0.1/32", "10.0.0.0/8"].map(|network| network.parse().unwrap());
    let gateway = Gateway::start_with(|options| options.trusted_proxies = trusted.into()).await;
    for (forwarded, expected) in [
        ("192.0.2.7", "192.0.2.7"),
        ("198.51.100.1, 192.0.2.7:4711, 10.1.2.3", "192.0.2.7"),
        ("[2001:db8::1]:443", "2001:db8::1"),
        ("192.0.2.7, nonsense, 10.1.2.3", "10.1.2.3"),
    ] {
        assert_eq!(source(&gateway, forwarded).await, expected);
    }
}

#[tokio::test]
async fn a_refused_login_names_its_client_and_a_read_of_the_log_its_question() {
    let Lake { gateway, .. } = &Lake::start().await;
    assert_eq!(
        gateway.record_of(&gateway.log_in("manage-lake", "wrong").await).await["attempted-as"],
        "client:manage-lake"
    );
    assert!(!gateway.record_of(&gateway.log_in("hunter2", "manage-lake").await).await.to_string().contains("hunter2"));
    let auditor = gateway.client("auditor", &[json!({"role": "audit"})]).await;
    let read = gateway.record_of(&auditor.get("/admin/v1/audit/usage?table=orders").await).await;
    assert_eq!((&read["path"], &read["grant"]), (&json!("/admin/v1/audit/usage?table=orders"), &json!("auditor-0")));
}
