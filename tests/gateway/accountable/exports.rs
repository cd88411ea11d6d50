//! The log as an Iceberg table. tests/interop reads it with real engines.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use floegate::feeds::files::TableFiles;
use iceberg::io::FileIO;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::make_noise;
use crate::support::samples::{append, identifier, new_table, rename, set_property, table_reply, transaction};
use crate::support::{Caller, Gateway, Lake, ORDERS, Script, eventually};

pub(super) const TABLE: &str = "/v1/vault/namespaces/audit/tables/requests";

/// Gives a client that manages the remote.
pub(super) async fn start_export(admin: &Caller, keep_snapshots: &str) -> Caller {
    let export = json!({"remote": "vault", "namespace": ["audit"], "table": "requests", "interval": "100ms", "keep-snapshots": keep_snapshots});
    for (path, document) in [
        ("remotes/vault", json!({"kind": "local"})),
        ("exports/main", export),
        ("grants/vault", json!({"grantee": "admin", "role": "manage", "catalog": "vault"})),
    ] {
        admin.put(&format!("/admin/v1/{path}"), &document).await.is(201);
    }
    admin.clone()
}

/// The outcome of each request in the table, and the number of its files. No request may be there twice.
pub(super) async fn exported(reader: &Caller) -> (BTreeMap<String, String>, usize) {
    let (mut loaded, mut rows) = (reader.get(TABLE).await, BTreeMap::new());
    let Ok(metadata) = serde_json::from_value(loaded.json["metadata"].take()) else { return (rows, 0) };
    let table = TableFiles { io: FileIO::new_with_fs(), metadata };
    let Some(snapshot) = table.metadata.current_snapshot() else { return (rows, 0) };
    let Ok((_, mut entries)) = table.entries_of(snapshot).await else { return (rows, 0) };
    entries.retain(|entry| entry.is_alive());
    for entry in &entries {
        let Ok(file) = std::fs::File::open(entry.file_path().strip_prefix("file://").unwrap()) else {
            return (BTreeMap::new(), 0);
        };
        for batch in ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().map(Result::unwrap) {
            let [ids, outcomes] = ["request_id", "outcome"].map(|name| batch[name].as_string::<i32>());
            for (id, outcome) in ids.iter().zip(outcomes) {
                assert_eq!(
                    rows.insert(id.unwrap().to_owned(), outcome.unwrap().to_owned()),
                    None,
                    "{id:?} is there twice"
                );
            }
        }
    }
    (rows, entries.len())
}

/// Waits until the table has each request that the log has now, with its outcome unless that may yet change.
/// Gives the number of files.
pub(super) async fn caught_up(admin: &Caller) -> usize {
    let (records, mut files) = (admin.audit("page-size=1000").await, 0);
    let text = |record: &Value, key: &str| record[key].as_str().unwrap().to_owned();
    eventually(async || {
        let rows;
        (rows, files) = exported(admin).await;
        let is_there = |record: &Value| {
            rows.get(&text(record, "request-id"))
                .is_some_and(|outcome| *outcome == record["outcome"] || record["outcome"] == "unknown")
        };
        records.iter().all(is_there)
    })
    .await;
    files
}

#[tokio::test]
async fn the_table_has_one_row_for_each_request_even_one_that_was_exported_in_flight() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let (admin, gate) = (start_export(&gateway.admin, "1h").await, Arc::new(Semaphore::new(0)));
    remote.next(Script::ok(&table_reply()).held_by(&gate));
    let meanwhile = async {
        eventually(async || remote.count() == 1).await;
        // So that the file with the intent is too large to be merged anyway.
        make_noise(engine, 600).await;
        caught_up(&admin).await;
        assert_eq!(exported(&admin).await.0[remote.only().header("x-request-id").unwrap()], "unknown");
        gate.add_permits(1);
    };
    let commit = append(1, None);
    let (answer, ()) = tokio::join!(engine.post(ORDERS, &commit), meanwhile);
    caught_up(&admin).await;
    assert_eq!(exported(&admin).await.0[answer.header("x-request-id").unwrap()], "ok");
}

#[tokio::test]
async fn it_does_not_feed_on_its_own_records_and_keeps_few_files() {
    let gateway = Gateway::start().await;
    let admin = start_export(&gateway.admin, "0s").await;
    for _ in 0..12 {
        make_noise(&admin, 10).await;
        assert!(caught_up(&admin).await <= 8);
    }
    let table = admin.get(TABLE).await.is(200);
    let data = std::fs::read_dir(format!(
        "{}/data",
        table["metadata"]["location"].as_str().unwrap().strip_prefix("file://").unwrap()
    ));
    assert!(table["metadata"]["snapshots"].as_array().unwrap().len() <= 2 && data.unwrap().count() <= 20);

    // Read behind the gateway's back, since a request would be news.
    let (store, mut last, mut unchanged) = (gateway.store().await, 0, 0);
    eventually(async || {
        let now: i64 = sqlx::query_scalar("SELECT sequence FROM audit_head").fetch_one(store.reader()).await.unwrap();
        unchanged = if std::mem::replace(&mut last, now) == now { unchanged + 1 } else { 0 };
        unchanged > 75
    })
    .await;
    assert!(!gateway.audit("principal=export:main&operation=updateTable&outcome=ok").await.is_empty());
}

#[tokio::test]
async fn no_engine_can_write_to_it_under_any_name() {
    let gateway = Gateway::start().await;
    let admin = start_export(&gateway.admin, "1h").await;
    caught_up(&admin).await;
    gateway
        .put("catalogs/alias", json!({"mounts": [{"path": ["x"], "remote": "vault", "namespace": ["audit"]}]}))
        .await;
    let (engine, alias) = (gateway.client_with("manage", "vault").await, gateway.client_with("manage", "alias").await);
    let (this, other, change) = (identifier("audit", "requests"), identifier("audit", "other"), set_property("a", "b"));
    let location = engine.get(TABLE).await.is(200)["metadata-location"].clone();
    let register = |name: &str| json!({"name": name, "metadata-location": location, "overwrite": true});
    engine.post("/v1/vault/namespaces/audit/tables", &new_table("other")).await.is(200);
    for refused in [
        engine.post(TABLE, &change).await,
        alias.post("/v1/alias/namespaces/x/tables/requests", &change).await,
        engine
            .post(
                "/v1/vault/transactions/commit",
                &transaction(&[(other.clone(), change.clone()), (this.clone(), change.clone())]),
            )
            .await,
        engine.delete(TABLE).await,
        engine.post(&format!("{TABLE}/unregister"), &json!({})).await,
        engine.post("/v1/vault/tables/rename", &rename(&this, &identifier("audit", "gone"))).await,
        engine.post("/v1/vault/tables/rename", &rename(&other, &this)).await,
        engine.post("/v1/vault/namespaces/audit/register", &register("requests")).await,
    ] {
        refused.fails(403, "Only the gateway writes");
    }
    engine.post("/v1/vault/namespaces/audit/register", &register("twin")).await.is(200);
    engine.post("/v1/vault/namespaces/audit/tables/twin", &change).await.is(403);
    engine.delete("/v1/vault/namespaces/audit/tables/twin?purgeRequested=true").await.is(403);
    caught_up(&admin).await;
}

#[tokio::test]
async fn a_table_that_is_not_its_own_is_left_alone() {
    let Lake { gateway, .. } = &Lake::start().await;
    let export = |remote: &str| json!({"remote": remote, "namespace": ["db"], "table": "mine", "interval": "100ms"});
    gateway.try_put("exports/far", export("finance")).await.fails(400, "must be local, or have S3 storage");
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let engine = gateway.client_with("manage", "home").await;
    engine.post("/v1/home/namespaces", &json!({"namespace": ["db"]})).await.is(200);
    let created = engine.post("/v1/home/namespaces/db/tables", &new_table("mine")).await.is(200);
    gateway.put("exports/main", export("home")).await;
    eventually(async || gateway.admin.get("/admin/v1/audit/status").await.text.contains("not an export of this log"))
        .await;
    assert_eq!(
        engine.get("/v1/home/namespaces/db/tables/mine").await.is(200)["metadata-location"],
        created["metadata-location"]
    );
    gateway.admin.delete("/admin/v1/remotes/home").await.fails(409, "export 'main'");
}

#[tokio::test]
async fn it_stops_when_the_log_has_lost_what_the_table_has() {
    let gateway = Gateway::start().await;
    start_export(&gateway.admin, "1h").await;
    gateway.run_sql("CREATE TABLE old_head AS SELECT * FROM audit_head").await;
    make_noise(&gateway.admin, 20).await;
    caught_up(&gateway.admin).await;
    gateway.admin.delete("/admin/v1/exports/main").await.is(204);
    let gateway = gateway.restart().await;
    gateway
        .run_sql("DELETE FROM audit_head; INSERT INTO audit_head SELECT * FROM old_head; DELETE FROM audit_blocks")
        .await;
    make_noise(&gateway.admin, 300).await;
    gateway.put("exports/main", json!({"remote": "vault", "namespace": ["audit"], "table": "requests"})).await;
    eventually(async || gateway.admin.get("/admin/v1/audit/status").await.text.contains("that the log has lost")).await;
}
