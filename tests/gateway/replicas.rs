//! Several gateways on one database, and moving that database.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use floegate::server::Database;
use futures_util::future::join_all;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::support::process::{Installation, Process, assert_fails, floegate, printed, terminate};
use crate::support::samples::{append, new_table, set_property};
use crate::support::{Caller, Gateway, Lake, ORDERS, Remote, eventually, new_database};

#[tokio::test]
async fn replicas_that_start_together_on_an_empty_database_agree() {
    let installation = Installation::new().await;
    let replicas = join_all((0..installation.replicas()).map(|_| installation.launch())).await;
    replicas[0].admin.put("/admin/v1/clients/etl", &json!({"client-secret": "secret"})).await.is(201);
    let form = [("grant_type", "client_credentials")];
    let token = replicas[0].admin.basic("etl:secret").token_request(&form).await.is(200)["access_token"].clone();
    for Process { admin, .. } in &replicas {
        eventually(async || admin.bearing(token.as_str().unwrap()).get("/v1/config").await.status == 403).await;
        assert_eq!(admin.verdict().await["ok"], true);
    }
}

#[tokio::test]
async fn a_replica_without_its_database_takes_no_write_and_stops_serving_after_the_grace() {
    let Lake { gateway, remote, engine } = Lake::start().await;
    engine.post(ORDERS, &append(1, None)).await.is(200);
    let gateway = gateway.restart_with(|options| options.database_grace = Duration::from_secs(3)).await.unwrap();
    let engine = gateway.anonymous.bearing(engine.token());
    gateway.run_sql("ALTER TABLE settings_revision RENAME TO lost; ALTER TABLE audit_inbox RENAME TO gone").await;
    remote.take();
    engine.post(ORDERS, &set_property("a", "b")).await.fails(429, "Nothing was changed");
    assert_eq!(remote.count(), 0);
    eventually(async || engine.get(ORDERS).await.text.contains("has not reached its database for over 3s")).await;
    gateway.admin.get("/admin/v1/remotes").await.is(503);
    gateway.log_in("manage-lake", "manage-lake-secret").await.is(503);
    gateway.run_sql("ALTER TABLE lost RENAME TO settings_revision; ALTER TABLE gone RENAME TO audit_inbox").await;
    eventually(async || engine.get(ORDERS).await.status == 200).await;
}

/// Each caller keeps its connections, and goes only to replicas whose `/readyz` last said yes, as behind a balancer.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rolling_restart_under_load_fails_no_request() {
    let (installation, remote) = (Installation::new().await, Remote::start().await);
    let mut replicas = vec![installation.launch().await];
    replicas[0].admin.put("/admin/v1/remotes/far", &remote.settings(json!({}))).await.is(201);
    replicas[0]
        .admin
        .put("/admin/v1/grants/far", &json!({"grantee": "admin", "role": "write", "catalog": "far"}))
        .await
        .is(201);
    replicas.extend(join_all([installation.launch(), installation.launch()]).await);
    let ready = std::sync::Mutex::new(replicas.iter().map(|replica| replica.admin.clone()).collect::<Vec<Caller>>());
    let (is_done, answered, client) = (
        AtomicBool::new(false),
        AtomicUsize::new(0),
        reqwest::Client::builder().tls_certs_only([]).no_proxy().build().unwrap(),
    );
    let work = async |number: usize| {
        while !is_done.load(SeqCst) {
            let (turn, admin) = (
                answered.fetch_add(1, SeqCst),
                ready.lock().map(|ready| ready[fastrand::usize(..ready.len())].clone()).unwrap(),
            );
            let url = format!("{}/v1/far/namespaces/sales/tables/t{number}", admin.base);
            let request = if turn % 4 == 0 {
                client.post(url).json(&set_property("turn", &turn.to_string()))
            } else {
                client.get(url)
            };
            let response = request.bearer_auth(admin.token()).send().await.unwrap();
            assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
        }
    };
    let roll = async {
        let mut renewed = Vec::new();
        for Process { child, admin } in replicas {
            let take_out = async {
                eventually(async || admin.get("/readyz").await.status == 503).await;
                ready.lock().unwrap().retain(|other| other.base != admin.base);
            };
            tokio::join!(terminate(child), take_out);
            let next = installation.launch().await;
            ready.lock().unwrap().push(next.admin.clone());
            renewed.push(next);
        }
        is_done.store(true, SeqCst);
        renewed
    };
    let (_, renewed) = tokio::join!(join_all((0..8).map(work)), roll);
    let recorded = async || renewed[0].admin.audit("remote=far&catalog=far&outcome=ok&page-size=1000").await.len();
    eventually(async || recorded().await == answered.load(SeqCst)).await;
}

#[tokio::test]
async fn a_backup_restores_whole_on_either_database() {
    let gateway = Gateway::start_with(|options| options.database.database_url = None).await;
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let engine = gateway.client_with("manage", "home").await;
    for namespace in [json!(["z"]), json!(["z", "a"])] {
        engine.post("/v1/home/namespaces", &json!({"namespace": namespace})).await.is(200);
    }
    let table = engine.post("/v1/home/namespaces/z%1Fa/tables", &new_table("t")).await.is(200);
    let checkpoint = gateway.admin.get("/admin/v1/audit/status").await.is(200)["checkpoint"].clone();
    let run = async |verb: &str, file: &Path, database: &Database| {
        let mut command = floegate(&format!("database {verb}"));
        command.arg(file).env("FLOEGATE_DATA_DIR", &database.data_dir);
        command
            .envs(database.database_url.iter().map(|url| ("FLOEGATE_DATABASE_URL", url.expose_secret())))
            .output()
            .await
            .unwrap()
    };

    // From SQLite to the database under test, and from there to SQLite again.
    let (mut source, mut running) = (gateway.options.database.clone(), Vec::new());
    for (step, url) in [new_database().await, None].into_iter().enumerate() {
        let file = gateway.folder().join(format!("backup-{step}"));
        let target =
            Database { data_dir: gateway.folder().join(format!("data-{step}")), database_url: url.map(Into::into) };
        printed(run("backup", &file, &source).await);
        assert_fails(&run("backup", &file, &source).await, "exists already");
        assert_fails(&run("restore", &file, &source).await, "a gateway has used the target");
        assert_fails(&run("restore", Path::new(env!("CARGO_MANIFEST_PATH")), &target).await, "is not a backup");
        printed(run("restore", &file, &target).await);

        let warehouse = gateway.folder().join("warehouse");
        let restored =
            Gateway::start_with(|options| (options.database, options.local_root) = (target.clone(), Some(warehouse)))
                .await;
        let engine = restored.anonymous.bearing(engine.token());
        assert_eq!(engine.get("/v1/home/namespaces/z%1Fa/tables/t").await.is(200)["metadata"], table["metadata"]);
        assert_eq!(restored.admin.get("/admin/v1/tables").await.json, gateway.admin.get("/admin/v1/tables").await.json);
        let verdict = restored
            .admin
            .get(&format!("/admin/v1/audit/verify?checkpoint={}", checkpoint.as_str().unwrap()))
            .await
            .is(200);
        assert_eq!((&verdict["ok"], &verdict["checkpoints-matched"]), (&json!(true), &json!(1)));
        source = target;
        running.push(restored);
    }
}
