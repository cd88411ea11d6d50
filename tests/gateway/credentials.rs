//! A reader never gets a credential that can write, and nobody gets one without asking.

use serde_json::{Value, json};

use crate::support::provider::unsigned;
use crate::support::samples::{merged, new_table, table_with};
use crate::support::{Lake, ORDERS, Script, TABLES};

const DELEGATION: &str = "x-iceberg-access-delegation";

fn keys(refresh_endpoint: &str) -> Value {
    json!({
        "s3.access-key-id": "id",
        "s3.secret-access-key": "vended-secret",
        "s3.session-token": "session",
        "s3.session-token-expires-at-ms": "1900000000000",
        "client.refresh-credentials-endpoint": refresh_endpoint,
    })
}

/// The remote vends whether it is asked or not, as Lakekeeper and Databricks do.
async fn vending_lake(settings: Value) -> Lake {
    let lake = Lake::start_with(settings).await;
    let keys = keys("https://remote.example/v1/wh/credentials");
    let entries = json!([{"prefix": "s3://lake/orders", "config": keys}, {"prefix": "s3://lake/other", "config": {"token": "t"}}]);
    let reply = table_with(json!({"config": keys, "storage-credentials": entries, "status": "completed"}));
    lake.remote.always(Script::ok(&reply).with("etag", "\"m7\""));
    lake
}

#[tokio::test]
async fn a_writer_who_asks_gets_credentials_that_refresh_at_the_gateway() {
    let Lake { remote, engine, .. } = &vending_lake(json!({})).await;
    let engine = engine.with(DELEGATION, "remote-signing, vended-credentials");
    let expected = keys("v1/lake/namespaces/sales/tables/orders/credentials");
    let entries = json!([{"prefix": "s3://lake/orders", "config": expected}]);
    for answer in [
        engine.get(ORDERS).await,
        engine.post(TABLES, &new_table("orders")).await,
        engine.post("/v1/lake/namespaces/sales/register", &json!({"name": "orders"})).await,
        engine.post(&format!("{ORDERS}/plan"), &json!({})).await,
    ] {
        assert_eq!((&answer.is(200)["config"], &answer.json["storage-credentials"]), (&expected, &entries));
    }
    assert_eq!(engine.get(&format!("{ORDERS}/credentials")).await.is(200), json!({"storage-credentials": entries}));
    assert!(remote.take().iter().all(|request| request.header(DELEGATION) == Some("vended-credentials")));
}

#[tokio::test]
async fn a_remote_without_a_credentials_route_is_refreshed_by_a_load_with_one_entry() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.config(Script::ok(&json!({"defaults": {}, "overrides": {}})));
    let entries = ["s3://lake/other", "s3://lake/orders"].map(|prefix| json!({"prefix": prefix, "config": keys("")}));
    remote.always(Script::ok(&table_with(json!({"storage-credentials": entries}))));
    let refresh = engine.vending().get(ORDERS).await.is(200)["config"]["client.refresh-credentials-endpoint"].clone();
    let refreshed = engine.get(&format!("/{}", refresh.as_str().unwrap())).await.is(200);
    assert_eq!(
        refreshed,
        json!({"storage-credentials": [{"prefix": "s3://lake/orders", "config": keys(refresh.as_str().unwrap())}]})
    );
    assert!(remote.lines().iter().all(|line| line.ends_with("/tables/orders")));
    let old_java = engine.vending().with("x-client-version", "Apache Iceberg 1.8.1 (commit 9ce0fcf)").get(ORDERS).await;
    assert!(old_java.text.contains("vended-secret") && !old_java.text.contains("refresh"));
}

#[tokio::test]
async fn each_vendors_keys_are_spelled_for_every_engine() {
    const HOST: &str = "onelake.dfs.fabric.microsoft.com";
    let Lake { remote, engine, .. } = &Lake::start().await;
    let load = async |location: &str, fields| {
        remote.always(Script::ok(&merged(json!({"metadata": {"table-uuid": "u", "location": location}}), fields)));
        let reply = engine.vending().get(ORDERS).await.is(200);
        assert_eq!(
            reply["storage-credentials"],
            json!([{"prefix": format!("{location}/"), "config": reply["config"]}])
        );
        reply["config"].clone()
    };
    let s3 = json!({"s3.access-key-id": "a", "s3.secret-access-key": "s", "s3.session-token": "t", "expires-at-ms": 1_900_000_000_000_u64, "region": "r"});
    let s3 = load("s3://lake/t", json!({"config": s3, "storage-credentials": []})).await;
    assert_eq!(
        [&s3["s3.session-token-expires-at-ms"], &s3["client.region"], &s3["s3.region"]],
        ["1900000000000", "r", "r"]
    );
    let gcs = load(
        "gs://lake/t",
        json!({"config": {"gcs.oauth2.token": "t", "gcs.oauth2.token_expires_at": "1900000000000"}}),
    )
    .await;
    assert!(
        gcs["gcs.oauth2.token-expires-at"] == "1900000000000"
            && gcs["gcs.oauth2.refresh-credentials-endpoint"].is_string()
    );

    let entry = json!({"prefix": format!("https://{HOST}/w/t"), "config": {format!("adls.sas-token.{HOST}"): "sas", "expiration-time": "1900000000000"}});
    let adls = load(&format!("abfss://w@{HOST}/t"), json!({"storage-credentials": [entry]})).await;
    assert_eq!(
        [&adls["adls.sas-token"], &adls["adls.sas-token.onelake"], &adls["adls.account-name"]],
        ["sas", "sas", "onelake"]
    );
    let expiry = format!("adls.sas-token-expires-at-ms.{HOST}");
    assert_eq!(adls[&expiry], "1900000000000");
    remote.always(Script::ok(&json!({"storage-credentials": [entry]})));
    let refreshed = engine.get(&format!("{ORDERS}/credentials")).await.is(200);
    assert_eq!(refreshed["storage-credentials"][0]["config"][&expiry], "1900000000000");
}

#[tokio::test]
async fn a_staged_table_has_no_relayed_refresh_and_relay_can_be_turned_off() {
    let lake = vending_lake(json!({})).await;
    let staged = lake.engine.vending().post(TABLES, &merged(new_table("new"), json!({"stage-create": true}))).await;
    assert!(staged.text.contains("vended-secret") && !staged.text.contains("refresh"));
    let lake = vending_lake(json!({"relay-credentials": false})).await;
    for path in [ORDERS, &format!("{ORDERS}/credentials")] {
        assert!(!lake.engine.vending().get(path).await.is(200).to_string().contains("vended-secret"));
    }
}

#[tokio::test]
async fn a_refresh_by_the_engine_has_the_rights_of_its_user_and_not_its_own() {
    let Lake { gateway, remote, engine } =
        &vending_lake(json!({"reader": {"type": "bearer", "token": "reader-token"}})).await;
    gateway.put("clients/manage-lake", json!({"may-impersonate": true})).await;
    gateway.put("grants/dana", json!({"grantee": "user:manage-lake/d&a", "role": "read", "catalog": "lake"})).await;
    let dana = engine.exchanged(&unsigned(&json!({"sub": "d&a"}))).await.vending();
    let refresh = format!(
        "/{}",
        dana.get(ORDERS).await.is(200)["config"]["client.refresh-credentials-endpoint"].as_str().unwrap()
    );
    let answer = engine.get(&refresh).await;
    assert_eq!(answer.is(200)["storage-credentials"][0]["config"]["client.refresh-credentials-endpoint"], refresh[1..]);
    assert_eq!(gateway.record_of(&answer).await["principal"], "user:manage-lake/d&a");
    assert!(remote.take().iter().all(|request| request.header("authorization") == Some("Bearer reader-token")));

    gateway.client_with("write", "lake").await.get(&refresh).await.fails(403, "may not act for a user");
    gateway.admin.delete("/admin/v1/grants/dana").await.is(204);
    engine.get(&refresh).await.is(403);
}

#[tokio::test]
async fn no_new_credential_is_handed_out_while_the_log_cannot_be_written() {
    let Lake { gateway, engine, .. } = &vending_lake(json!({})).await;
    let first = engine.vending().get(ORDERS).await;
    let note = &gateway.record_of(&first).await["credential"];
    assert_eq!((&note["by"], &note["access"], &note["fingerprint"]), (&json!("relay"), &json!("write"), &json!("id")));
    let other = gateway.client_with("write", "lake").await.vending();
    gateway.run_sql("ALTER TABLE audit_inbox RENAME TO broken").await;
    other.get(ORDERS).await.fails(429, "cannot write its audit log");
    assert!(engine.vending().get(ORDERS).await.text.contains("vended-secret"));
    gateway.run_sql("ALTER TABLE broken RENAME TO audit_inbox").await;
}

#[tokio::test]
async fn nobody_gets_a_credential_without_asking() {
    let Lake { remote, engine, .. } = &vending_lake(json!({})).await;
    assert_eq!(engine.get(ORDERS).await.is(200), table_with(json!({"config": {}, "status": "completed"})));
    assert_eq!(remote.only().header(DELEGATION), None);
}

#[tokio::test]
async fn a_reader_gets_credentials_only_from_the_reader_login() {
    let Lake { gateway, remote, engine } = &vending_lake(json!({})).await;
    let reader = gateway.client_with("read", "lake").await.vending();
    let load = reader.get(ORDERS).await;
    assert!(
        load.status == 200 && !load.text.contains("vended-secret") && !load.text.contains("session"),
        "{}",
        load.text
    );
    assert!(!reader.post(&format!("{ORDERS}/plan"), &json!({})).await.text.contains("vended-secret"));
    reader.get(&format!("{ORDERS}/credentials")).await.fails(403, "has no reader login");
    remote.take();

    gateway
        .put("remotes/finance", remote.settings(json!({"reader": {"type": "bearer", "token": "reader-token"}})))
        .await;
    for (caller, token) in [(&reader, "Bearer reader-token"), (&engine.vending(), "Bearer writer-token")] {
        assert!(caller.get(ORDERS).await.text.contains("vended-secret"));
        assert_eq!(remote.only().header("authorization"), Some(token));
    }
}

#[tokio::test]
async fn a_reply_with_credentials_is_never_a_304_and_never_cached() {
    let Lake { remote, engine, .. } = &vending_lake(json!({})).await;
    let answer = engine.vending().with("if-none-match", "\"m7\"").get(ORDERS).await;
    assert_eq!((answer.status, answer.header("cache-control"), answer.header("etag")), (200, Some("no-store"), None));
    assert_eq!(remote.only().header("if-none-match"), None);
}
