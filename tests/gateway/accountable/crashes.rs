//! The real binary is killed under load, or runs out of disk.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use super::exports::{caught_up, start_export};
use crate::support::process::{Installation, Process};
use crate::support::samples::{append, table_with};
use crate::support::{Caller, Remote, Script, eventually};

const ORDERS: &str = "/v1/far/namespaces/sales/tables/orders";

/// The admin may write there, and gets a new credential with each load.
async fn vending_remote(admin: &Caller) -> Remote {
    let (remote, issued) = (Remote::start().await, AtomicUsize::new(0));
    remote.respond(move |_| {
        let config = json!({"s3.access-key-id": format!("KEY{}", issued.fetch_add(1, SeqCst)), "s3.secret-access-key": "secret"});
        Script::ok(&table_with(json!({"config": config})))
    });
    admin.put("/admin/v1/remotes/far", &remote.settings(json!({}))).await.is(201);
    admin.put("/admin/v1/grants/far", &json!({"grantee": "admin", "role": "write", "catalog": "far"})).await.is(201);
    remote
}

/// `None` once the gateway is dead.
async fn call(caller: &Caller, method: Method, body: String) -> Option<Value> {
    let response = caller.open(method, ORDERS, body).await.ok()?;
    assert_eq!(response.status(), 200);
    response.json().await.ok()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_kills_each_write_and_credential_has_its_record_its_event_and_its_row() {
    let (installation, receiver, mut random) =
        (Installation::new().await, Remote::start().await, fastrand::Rng::with_seed(3));
    let mut process = installation.launch().await;
    let remote = vending_remote(&process.admin).await;
    start_export(&process.admin, "1h").await;
    process.admin.put("/admin/v1/webhooks/all", &json!({"url": receiver.url, "remote": "far"})).await.is(201);
    let (next_id, keys) = (AtomicUsize::new(1), Mutex::new(Vec::new()));
    for _ in 0..4 {
        let Process { admin, child } = &mut process;
        let work = async |_| {
            loop {
                let loaded = call(&admin.vending(), Method::GET, String::new()).await?;
                keys.lock().unwrap().push(loaded["config"]["s3.access-key-id"].as_str().unwrap().to_owned());
                let id = i64::try_from(next_id.fetch_add(1, SeqCst)).unwrap();
                call(admin, Method::POST, append(id, None).to_string()).await?;
            }
        };
        let kill = async {
            let target = next_id.load(SeqCst) + 40;
            eventually(async || next_id.load(SeqCst) > target).await;
            tokio::time::sleep(Duration::from_millis(random.u64(..200))).await;
            child.kill().await.unwrap();
        };
        let _: (Vec<Option<()>>, ()) = tokio::join!(join_all((0..8).map(work)), kill);
        process = installation.launch().await;
    }

    let records = process.admin.audit("remote=far&page-size=1000").await;
    let by_id: HashMap<_, _> = records.iter().map(|record| (record["request-id"].as_str().unwrap(), record)).collect();
    assert_eq!(by_id.len(), records.len(), "a request reads as two items");
    for write in remote.take().iter().filter(|received| received.line.starts_with("POST")) {
        let record = by_id[write.header("x-request-id").unwrap()];
        assert_eq!(record["versions"]["snapshot-after"], write.json()["updates"][0]["snapshot"]["snapshot-id"]);
    }
    let fingerprints: BTreeSet<_> =
        records.iter().filter_map(|record| record["credential"]["fingerprint"].as_str()).collect();
    assert!(keys.into_inner().unwrap().iter().all(|key| fingerprints.contains(&**key)));
    assert_eq!(process.admin.verdict().await["ok"], true);
    caught_up(&process.admin).await;

    // This remote never shows a snapshot, so only commits before the first unclear one can be delivered now.
    let mut commits: Vec<_> = records.iter().filter(|record| record["operation"] == "updateTable").collect();
    commits.sort_by_key(|record| record["request-id"].as_str());
    let clear = commits.iter().take_while(|record| record["outcome"] == "ok");
    let mut owed: BTreeSet<_> =
        clear.filter_map(|record| record["versions"]["snapshot-after"].as_i64()).take(16).collect();
    assert!(!owed.is_empty());
    eventually(async || {
        receiver
            .take()
            .iter()
            .filter_map(|event| event.json()["data"]["versions"]["snapshot-after"].as_i64())
            .for_each(|id| _ = owed.remove(&id));
        owed.is_empty()
    })
    .await;
}

#[tokio::test]
async fn with_the_disk_full_writes_and_new_credentials_are_refused_unsent_and_no_record_is_lost() {
    let installation = Installation { database: None, ..Installation::new().await };
    let Process { admin, child } = installation.launch().await;
    let remote = vending_remote(&admin).await;
    admin.post(ORDERS, &append(1, None)).await.is(200);
    let limit_files = async |bytes: &str| {
        let limited = Command::new("prlimit")
            .args([format!("--pid={}", child.id().unwrap()), format!("--fsize={bytes}:")])
            .status();
        assert!(limited.await.unwrap().success());
    };
    limit_files("0").await;
    remote.take();

    let refused = admin.post(ORDERS, &append(2, Some(1))).await;
    refused.fails(429, "cannot write its audit log; check its database and disk. Nothing was changed");
    assert_eq!(remote.count(), 0);
    assert!(!admin.vending().get(ORDERS).await.fails(429, "cannot write its audit log").text.contains("KEY"));
    admin.put("/admin/v1/clients/new", &json!({})).await.fails(503, "database");
    let load = admin.get(ORDERS).await;
    load.is(200);

    limit_files("unlimited").await;
    admin.post(ORDERS, &append(2, Some(1))).await.is(200);
    for answer in [refused, load] {
        let query = format!("request-id={}", answer.header("x-request-id").unwrap());
        eventually(async || admin.audit(&query).await.first().is_some_and(|record| record["status"] == answer.status))
            .await;
    }
    assert_eq!(admin.verdict().await["ok"], true);
}
