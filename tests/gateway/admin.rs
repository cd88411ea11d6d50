//! The admin API and the store under it.

use futures_util::future::join_all;
use http::Method;
use serde_json::json;

use crate::support::{Gateway, Lake, ORDERS, eventually};

#[test]
fn the_openapi_document_is_current() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi/admin.json");
    let generated = floegate::admin::openapi_document();
    if std::env::var_os("FLOEGATE_UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run FLOEGATE_UPDATE_OPENAPI=1 cargo test openapi");
}

#[tokio::test]
async fn every_resource_is_created_shown_replaced_kept_and_deleted_alike() {
    let mut gateway = Gateway::start().await;
    let remote = json!({"kind": "local", "limits": {"concurrency": 8, "timeout": "1m 30s", "retries": 1, "pause-after-failures": 5}, "contact": "é\u{0}", "review-by": "2027-06-30"});
    let resources = [
        ("remotes/home", remote),
        ("catalogs/lake", json!({"mounts": [{"path": ["a"], "remote": "home", "namespace": ["b"]}]})),
        ("clients/etl", json!({"groups": ["jobs"]})),
        ("grants/etl-rw", json!({"grantee": "client:etl", "role": "write", "catalog": "lake", "namespace": ["a"]})),
    ];
    for (path, document) in &resources {
        let url = format!("/admin/v1/{path}");
        gateway.admin.get(&url).await.is(404);
        gateway.admin.put(&url, document).await.is(201);
        gateway = gateway.restart().await;
        let shown = gateway.admin.get(&url).await.is(200);
        assert!(document.as_object().unwrap().iter().all(|(key, value)| shown[key] == *value), "{shown}");
        assert_eq!(gateway.admin.put(&url, &shown).await.is(200), shown);
        let list = gateway.admin.get(url.rsplit_once('/').unwrap().0).await.is(200);
        assert_eq!(list, json!({"items": [shown], "next-page-token": null}));
    }
    for (path, user) in
        [("remotes/home", "catalog 'lake'"), ("catalogs/lake", "grant 'etl-rw'"), ("clients/etl", "grant 'etl-rw'")]
    {
        gateway.admin.delete(&format!("/admin/v1/{path}")).await.fails(409, user);
    }
    for (path, _) in resources.iter().rev() {
        gateway.admin.delete(&format!("/admin/v1/{path}")).await.is(204);
        gateway.admin.delete(&format!("/admin/v1/{path}")).await.is(404);
    }
}

#[tokio::test]
async fn a_clients_secret_is_shown_once_and_kept_by_later_puts() {
    let gateway = Gateway::start().await;
    let created = gateway.put("clients/etl", json!({})).await;
    assert_eq!(gateway.put("clients/etl", json!({"groups": ["jobs"]})).await.get("client-secret"), None);
    gateway.log_in("etl", created["client-secret"].as_str().unwrap()).await.is(200);
    assert_eq!(gateway.put("clients/own", json!({"client-secret": "supplied"})).await.get("client-secret"), None);
}

#[tokio::test]
async fn if_match_lets_only_one_of_several_writers_through() {
    let gateway = Gateway::start().await;
    let path = "/admin/v1/clients/etl";
    gateway.admin.with("if-match", "*").put(path, &json!({})).await.is(412);
    let holder = gateway.admin.with("if-match", gateway.admin.put(path, &json!({})).await.header("etag").unwrap());
    let document = json!({"groups": ["mine"]});
    let mut statuses: Vec<_> =
        join_all((0..4).map(|_| holder.put(path, &document))).await.iter().map(|answer| answer.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412, 412, 412]);
    holder.delete(path).await.fails(412, "get it again");
}

#[tokio::test]
async fn a_bad_document_is_refused_with_its_cause_and_changes_nothing() {
    let Lake { gateway, remote, .. } = &Lake::start().await;
    let before = gateway.admin.get("/admin/v1/remotes").await.is(200);
    let grant = |scope: serde_json::Value| json!({"grantee": "group:clients/g", "role": scope[0], "catalog": scope[1], "table": scope[2]});
    for (path, document, status, text) in [
        (
            "remotes/finance",
            remote.settings(json!({"warehous": "x"})),
            400,
            "Unknown field 'warehous'; did you mean 'warehouse'?",
        ),
        (
            "remotes/finance",
            remote.settings(json!({"writer": {"type": "bearer", "tokn": "x"}})),
            400,
            "did you mean 'token'?",
        ),
        (
            "remotes/finance",
            remote.settings(json!({"writer": {"type": "client_credentials"}})),
            400,
            "did you mean 'client-credentials'?",
        ),
        (
            "remotes/finance",
            remote.settings(json!({"kind": "REST"})),
            400,
            "kind: Unknown value 'REST'; did you mean 'rest'?",
        ),
        (
            "remotes/finance",
            remote.settings(json!({"limits": {"timeout": "20"}})),
            400,
            "limits.timeout: expected a time with its unit",
        ),
        (
            "remotes/finance",
            remote.settings(json!({"limits": {"concurrency": 0}})),
            400,
            "limits.concurrency: expected a whole number above 0",
        ),
        ("remotes/finance", remote.settings(json!({"name": "other"})), 400, "must name 'finance'"),
        ("remotes/new", json!({}), 400, "missing field 'kind'"),
        ("remotes/new", json!([]), 400, "must be a JSON object"),
        ("remotes/new", json!({"kind": "rest", "writer": {"type": "none"}}), 400, "uri is missing"),
        ("remotes/new", remote.settings(json!({"writer": null})), 400, "needs a reader or a writer"),
        ("remotes/new", remote.settings(json!({"writer": {"type": "bearer"}})), 400, "writer.token is missing"),
        ("remotes/new", remote.settings(json!({"kind": "local"})), 400, "takes no uri"),
        ("remotes/a%20b", json!({"kind": "local"}), 400, "must start with a letter or digit"),
        ("remotes/lake", json!({"kind": "local"}), 409, "also a catalog"),
        ("catalogs/finance", json!({"mounts": []}), 409, "also a catalog"),
        (
            "catalogs/new",
            json!({"mounts": [{"remote": "finanse"}]}),
            400,
            "Unknown remote 'finanse'; did you mean 'finance'?",
        ),
        ("catalogs/new", json!({"mounts": [{"remote": "finance"}, {"remote": "finance"}]}), 400, "Two mounts"),
        (
            "catalogs/new",
            json!({"mounts": [{"remote": "finance", "path": "sales"}]}),
            400,
            "mounts[0].path: expected an array",
        ),
        ("grants/new", json!({"grantee": "etl", "role": "audit"}), 400, "grantee must be"),
        ("grants/new", json!({"grantee": "client:absent", "role": "audit"}), 400, "Unknown client 'absent'"),
        ("grants/new", grant(json!(["read"])), 400, "needs a catalog"),
        ("grants/new", grant(json!(["admin", "lake"])), 400, "takes no catalog"),
        ("grants/new", grant(json!(["read", "lak"])), 400, "did you mean 'lake'?"),
        ("grants/new", grant(json!(["read", "lake", "orders"])), 400, "needs the table's namespace"),
    ] {
        gateway.try_put(path, document).await.fails(status, text);
    }
    gateway
        .admin
        .send(Method::PUT, "/admin/v1/remotes/new", "{\n\"kind\": \"local\",\n}")
        .await
        .fails(400, "trailing comma at line 3");
    assert_eq!(gateway.admin.get("/admin/v1/remotes").await.is(200), before);
}

#[tokio::test]
async fn a_document_saved_on_windows_reads_the_same() {
    let gateway = Gateway::start().await;
    let text = "\u{feff}{\r\n  \"groups\": [\"é\"]\r\n}\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(gateway.admin.send(Method::PUT, "/admin/v1/clients/etl", bytes).await.json["groups"], json!(["é"]));
    }
}

#[tokio::test]
async fn lists_are_paged_by_name() {
    let gateway = Gateway::start().await;
    for name in ["c", "a", "b"] {
        gateway.put(&format!("clients/{name}"), json!({})).await;
    }
    let first = gateway.admin.get("/admin/v1/clients?page-size=2").await.is(200);
    let second = gateway
        .admin
        .get(&format!("/admin/v1/clients?page-token={}", first["next-page-token"].as_str().unwrap()))
        .await
        .is(200);
    assert_eq!(
        [&first["items"][1]["name"], &second["items"][0]["name"], &second["next-page-token"]],
        [&json!("b"), &json!("c"), &json!(null)]
    );
}

#[tokio::test]
async fn a_change_reaches_other_replicas_and_is_checked_against_theirs() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    let replica = gateway.replica().await;
    let there = replica.anonymous.bearing(engine.token());
    there.get(ORDERS).await.is(200);
    gateway.admin.delete("/admin/v1/grants/manage-lake-0").await.is(204);
    eventually(async || there.get(ORDERS).await.status == 403).await;

    gateway.put("remotes/new", json!({"kind": "local"})).await;
    replica.put("catalogs/uses-new", json!({"mounts": [{"remote": "new"}]})).await;
    gateway.admin.delete("/admin/v1/remotes/new").await.is(409);
}

#[tokio::test]
async fn the_bundled_sqlite_has_the_fix_for_wal_resets() {
    let folder = tempfile::tempdir().unwrap();
    let store = floegate::store::Store::sqlite(&folder.path().join("db")).await.unwrap();
    let version: String = sqlx::query_scalar("SELECT sqlite_version()").fetch_one(store.reader()).await.unwrap();
    assert!(version.split('.').map(|part| part.parse::<u32>().unwrap()).ge([3, 51, 3]), "{version}");
}
