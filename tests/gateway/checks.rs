//! `remote check` and `map`. A second gateway is the remote wherever a real one will do.

use serde_json::{Value, json};

use crate::support::pair::Pair;
use crate::support::process::{against, assert_fails, printed};
use crate::support::provider::unsigned;
use crate::support::samples::{merged, new_table};
use crate::support::{Catalog, Gateway, MintingLake, Remote, Script, dead_address};
use crate::tls::secure_remote;

async fn check(gateway: &Gateway, remote: &str, asked: Value) -> Value {
    gateway.admin.post(&format!("/admin/v1/remotes/{remote}/check"), &asked).await.is(200)
}

async fn check_of(gateway: &Gateway, settings: Value) -> Value {
    gateway.put("remotes/far", settings).await;
    check(gateway, "far", json!({})).await
}

/// As in `login:ok config:failed`.
fn outline(check: &Value) -> String {
    let steps = check["steps"].as_array().unwrap().iter();
    steps
        .map(|step| format!("{}:{}", step["step"].as_str().unwrap(), step["result"].as_str().unwrap()))
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_ends(check: &Value, step: &str, cause: &str, fix: &str) {
    let last = check["steps"].as_array().unwrap().last().unwrap();
    let says = |field: &str, text| last[field].as_str().is_some_and(|said| said.contains(text));
    assert!(outline(check).ends_with(step) && says("cause", cause) && says("fix", fix), "{check:#}");
}

fn topics(check: &Value) -> Vec<&str> {
    check["warnings"].as_array().unwrap().iter().map(|warning| warning["topic"].as_str().unwrap()).collect()
}

async fn row(gateway: &Gateway, remote: &str) -> Value {
    let map = gateway.admin.get("/admin/v1/map").await.is(200);
    map["remotes"].as_array().unwrap().iter().find(|row| row["name"] == remote).unwrap().clone()
}

/// Makes the catalog add `config` to each table that it is asked for with credentials.
fn vend(catalog: &Catalog, config: &Value) {
    let metadata = catalog.metadata("sales.orders");
    let table =
        json!({"metadata-location": "s3://lake/orders/metadata/a b+é.json", "metadata": metadata, "config": config});
    catalog.intercept(move |catalog, request| {
        if request.header("x-iceberg-access-delegation").is_some() {
            Script::ok(&table)
        } else {
            catalog.handle(request)
        }
    });
}

#[tokio::test]
async fn each_mistake_in_reaching_a_remote_gets_its_own_advice() {
    let ((_far, authority, settings), gateway) = (secure_remote().await, Gateway::start().await);
    assert_ends(
        &check_of(&gateway, settings.clone()).await,
        "login:failed",
        "from a CA that the gateway does not know",
        "ca-certificates",
    );

    let good = merged(settings, json!({"ca-certificates": authority}));
    let with = async |overrides| check_of(&gateway, merged(good.clone(), overrides)).await;
    let working = with(json!({})).await;
    assert_eq!(outline(&working), "login:ok config:ok list:ok load:warning");
    assert_eq!(working["steps"][0]["detail"], "The remote sees sub=client:read-home");

    let wrong_secret =
        with(json!({"reader": merged(good["reader"].clone(), json!({"client-secret": "not-this-one"}))})).await;
    assert_ends(&wrong_secret, "login:failed", "secret is wrong", "reader.client-secret");
    assert!(!wrong_secret.to_string().contains("not-this-one"));
    assert_ends(&with(json!({"warehouse": "hom"})).await, "config:failed", "warehouse is wrong", "it is now 'hom'");

    let (uri, (_socket, dead)) = (good["uri"].as_str().unwrap(), dead_address());
    assert_ends(&with(json!({"uri": dead})).await, "login:failed", "address is wrong", &dead);
    assert_ends(
        &with(json!({"uri": format!("{uri}/v1")})).await,
        "login:failed",
        "no token endpoint",
        "/v1/v1/oauth/tokens",
    );
    let login = merged(good["reader"].clone(), json!({"token-uri": format!("{uri}/v1/oauth/tokens")}));
    assert_ends(
        &with(json!({"uri": format!("{uri}/api"), "reader": login})).await,
        "config:failed",
        "no Iceberg catalog",
        "without /v1",
    );
    assert_ends(
        &with(json!({"uri": gateway.admin.base.replace("http:", "https:")})).await,
        "login:failed",
        "does not speak TLS",
        "scheme",
    );
    assert_ends(
        &with(json!({"uri": uri.replace("https:", "http:")})).await,
        "login:failed",
        "address is wrong",
        "scheme",
    );
    assert_ends(
        &with(json!({"uri": uri.replace("127.0.0.1", "localhost")})).await,
        "login:failed",
        "another host name",
        "certificate",
    );
}

#[tokio::test]
async fn a_wrong_scope_is_told_from_a_wrong_secret() {
    let (gateway, remote) = (Gateway::start().await, Remote::start().await);
    let settings = remote
        .settings(json!({"writer": {"type": "client-credentials", "client-id": "gw", "client-secret": "hush-hush"}}));
    remote.always(Script::json(400, &json!({"error": "invalid_scope", "error_description": "The scope is invalid"})));
    assert_ends(&check_of(&gateway, settings.clone()).await, "login:failed", "scope is wrong", "writer.scope");

    remote.always(Script::ok(
        &json!({"access_token": unsigned(&json!({"sub": "7", "principalName": "gw", "scope": "PRINCIPAL_ROLE:none"}))}),
    ));
    remote.respond_to_own_calls(|_| Script::error(403, "ForbiddenException", "not authorized for op LIST_NAMESPACES"));
    assert_ends(&check_of(&gateway, settings).await, "list:failed", "scope is too narrow", "writer.scope");
}

#[tokio::test]
async fn a_check_logs_in_anew_and_leaves_the_working_token_alone() {
    let (gateway, remote) = (Gateway::start().await, Remote::start().await);
    gateway
        .put(
            "remotes/far",
            remote.settings(json!({"writer": {"type": "client-credentials", "client-secret": "hush-hush"}})),
        )
        .await;
    let engine = gateway.client_with("read", "far").await;
    remote.next(Script::ok(&json!({"access_token": "still-good"})));
    engine.get("/v1/far/namespaces/a/tables/orders").await.is(200);
    remote.next(Script::json(401, &json!({"error": "invalid_client"})));
    assert_ends(&check(&gateway, "far", json!({})).await, "login:failed", "secret is wrong", "writer.client-secret");
    remote.take();
    engine.get("/v1/far/namespaces/a/tables/orders").await.is(200);
    assert_eq!(remote.only().header("authorization"), Some("Bearer still-good"));
}

#[tokio::test]
async fn a_remote_that_vends_nothing_is_a_warning_and_shows_in_the_map() {
    let Pair { gateway, a, .. } = &Pair::with_orders().await;
    assert_eq!(
        (&row(gateway, "a").await["vending"], &row(gateway, "a").await["read"]),
        (&json!("relayed"), &json!("unchecked"))
    );
    let found = check(gateway, "a", json!({})).await;
    assert_ends(&found, "list:ok load:ok credentials:warning", "vends nothing", "`storage`");
    assert_eq!((&found["result"], topics(&found)), (&json!("warning"), vec!["static-secret", "service-login"]));
    assert!(a.remote.take_own_calls().iter().all(|call| call.line.starts_with("GET")) && a.remote.take().is_empty());
    let shown = row(gateway, "a").await;
    assert_eq!(
        ["vending", "read", "write", "identity"].map(|field| shown[field].as_str().unwrap()),
        ["none", "works", "unchecked", "service"]
    );

    let careful = json!({"writer": {"type": "none"}, "relay-credentials": false, "review-by": "2020-01-31", "contact": "a|b <c>"});
    gateway.put("remotes/a", a.remote.settings(careful)).await;
    assert_eq!(
        (&row(gateway, "a").await["check-outdated"], &row(gateway, "a").await["read"]),
        (&json!(true), &json!("unchecked"))
    );
    assert_eq!(topics(&check(gateway, "a", json!({})).await), ["review"]);
    let markdown = printed(against(gateway, "map --format markdown").await);
    assert!(
        markdown.contains(r"| a | rest | works | unchecked | none | none | none | always | a\|b \<c\> | warning, 20"),
        "{markdown}"
    );
    assert_eq!(printed(against(gateway, "remote checks a").await).lines().count(), 3);
}

#[tokio::test]
async fn a_file_is_read_with_the_credential_but_only_at_a_store_that_an_admin_named() {
    let (Pair { gateway, a, .. }, store) = (&Pair::start().await, Remote::start().await);
    a.create("sales.orders", "s3://lake/orders");
    vend(a, &json!({"s3.access-key-id": "VENDED", "s3.secret-access-key": "vended-secret", "s3.endpoint": store.url}));
    assert_ends(
        &check(gateway, "a", json!({})).await,
        "credentials:ok file:warning",
        "only a remote has named",
        "--storage-endpoint",
    );
    assert!(store.take().is_empty());

    let at_store = json!({"storage-endpoint": store.url});
    let found = check(gateway, "a", at_store.clone()).await;
    assert!(
        outline(&found).ends_with("credentials:ok file:ok") && !found.to_string().contains("vended-secret"),
        "{found}"
    );
    let read = store.only();
    assert_eq!(read.line, "GET /lake/orders/metadata/a%20b%2B%C3%A9.json");
    assert!(read.header("authorization").unwrap().contains("Credential=VENDED/"));

    let tried = &gateway.audit("operation=tryCredential&remote=a").await[0];
    assert_eq!((&tried["path"], &tried["credential"]["fingerprint"]), (&json!(store.url), &json!("VENDED")));
    assert!(topics(&found).contains(&"reader-credentials"));
    store.next(Script::text(200, "<html>"));
    assert_ends(&check(gateway, "a", at_store.clone()).await, "file:failed", "not at this store", "endpoint");

    store.next(Script::text(403, "<Error><Code>AccessDenied</Code><Message>vended-secret</Message></Error>"));
    let refused = check(gateway, "a", at_store).await;
    assert_ends(&refused, "file:failed", "does not open the table's files", "role");
    assert!(!refused.to_string().contains("vended-secret"));
    assert_eq!(row(gateway, "a").await["read"], "fails");
}

#[tokio::test]
async fn a_minted_credential_is_tried_at_each_cloud() {
    for (storage, location, line, proof) in [
        (json!({}), "s3://lake/root/t", "GET /lake/root/t/m.json", "Credential=KEY"),
        (json!({"type": "gcs"}), "gs://lake/root/t", "GET /lake/root/t/m.json", "Bearer narrow-"),
        (json!({"type": "adls"}), "abfss://c@acct.dfs.core.windows.net/root/t", "GET /c/root/t/m.json?sp=", ""),
    ] {
        let (MintingLake { lake, sts: _sts, .. }, store) = (&MintingLake::start(storage).await, Remote::start().await);
        let table = json!({"metadata-location": format!("{location}/m.json"), "metadata": {"location": location}, "identifiers": []});
        lake.remote.respond_to_all(move |_| Script::ok(&table));
        let asked = json!({"namespace": ["sales_prod"], "table": "t", "storage-endpoint": store.url});
        let found = check(&lake.gateway, "finance", asked).await;
        assert_eq!(outline(&found), "login:ok config:ok list:ok load:ok credentials:ok file:ok", "{found}");
        let read = store.only();
        assert!(
            read.line.starts_with(line) && read.header("authorization").unwrap_or_default().contains(proof),
            "{read:?}"
        );
    }
}

#[tokio::test]
async fn only_when_asked_it_commits_to_a_scratch_table_and_cleans_up() {
    let Pair { gateway, a, storage, .. } = &Pair::start().await;
    let (writing, listing) = (json!({"namespace": ["sales"], "write": true}), "/v1/a/namespaces/sales/tables");
    assert!(outline(&check(gateway, "a", writing.clone()).await).ends_with("commit:ok cleanup:ok"));
    let (typo, calls) = (json!({"namespace": ["allocations"], "write": true}), a.remote.count());
    assert_ends(&check(gateway, "a", typo).await, "list:failed commit:failed", "not there", "as the remote spells it");
    assert_eq!(
        (&row(gateway, "a").await["read"], &row(gateway, "a").await["write"]),
        (&json!("unchecked"), &json!("works"))
    );
    assert_eq!((storage.files().purged.len(), calls), (1, 3));
    assert_eq!(gateway.audit("operation=updateTable&principal=admin&outcome=ok").await.len(), 1);
    check(gateway, "a", json!({})).await;
    assert_eq!(row(gateway, "a").await["write"], "works");

    a.intercept(|catalog, request| match request.line.as_str() {
        line if line.ends_with("purgeRequested=true") => Script::error(403, "ForbiddenException", "no purge"),
        line if line.starts_with("POST") && !line.ends_with("/tables") => {
            Script::error(403, "ForbiddenException", "no commit")
        }
        _ => catalog.handle(request),
    });
    assert!(outline(&check(gateway, "a", writing.clone()).await).ends_with("commit:failed cleanup:ok"));
    assert_eq!(gateway.client_with("read", "a").await.get(listing).await.is(200)["identifiers"], json!([]));
    assert_eq!(row(gateway, "a").await["write"], "fails");
    assert_fails(&against(gateway, "remote check a --write sales").await, "failed at: writer commit");

    gateway.admin.post("/admin/v1/remotes/a/check", &json!({"write": true})).await.fails(400, "namespace is missing");
    gateway.put("remotes/a", a.remote.settings(json!({"writer": null, "reader": {"type": "none"}}))).await;
    gateway.admin.post("/admin/v1/remotes/a/check", &writing).await.fails(403, "read-only");
    gateway.admin.post("/admin/v1/remotes/nowhere/check", &json!({})).await.is(404);
}

#[tokio::test]
async fn a_local_remote_passes_and_its_results_outlast_a_restart() {
    let gateway = Gateway::start().await;
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let engine = gateway.client_with("manage", "home").await;
    for namespace in [json!(["a"]), json!(["a", "b"])] {
        engine.post("/v1/home/namespaces", &json!({ "namespace": namespace })).await.is(200);
    }
    engine.post("/v1/home/namespaces/a%1Fb/tables", &new_table("deep")).await.is(200);
    let report = printed(against(&gateway, "remote check home --write a").await);
    assert!(
        report.contains("ok       commit: A commit through the gateway shows at its owner, home:a.floegate_check_"),
        "{report}"
    );
    assert!(printed(against(&gateway, "remote check home").await).contains("ok       load: It loads a.b.deep"));

    let auditor = gateway.client("auditor", &[json!({"role": "audit"})]).await;
    auditor.post("/admin/v1/remotes/home/check", &json!({})).await.is(403);
    auditor.get("/admin/v1/map").await.is(200);
    engine.get("/admin/v1/map").await.is(403);
    let kept = gateway.restart().await.admin.get("/admin/v1/remotes/home/checks").await.is(200);
    assert_eq!(
        [&kept["items"][0]["result"], &kept["items"][1]["result"], &kept["items"][2]],
        [&json!("ok"), &json!("warning"), &Value::Null]
    );
}

#[tokio::test]
async fn a_login_that_needs_a_person_says_so_to_the_bootstrap_admin() {
    let (gateway, remote) = (Gateway::start().await, Remote::start().await);
    let found = check_of(&gateway, remote.settings(json!({"writer": {"type": "forward"}}))).await;
    assert_ends(&found, "login:warning", "acts as the caller", "floegate login");
    assert_eq!((topics(&found), &row(&gateway, "far").await["identity"]), (vec!["reader-credentials"], &json!("user")));
}
