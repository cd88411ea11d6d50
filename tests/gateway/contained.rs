//! Contained: everything has a limit, and a bad remote costs only its own callers.

use std::sync::Arc;

use futures_util::future::join_all;
use http::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::support::samples::{append, new_table, table_reply};
use crate::support::{Lake, ORDERS, Remote, Script, TABLES, dead_address, eventually};

#[tokio::test]
async fn a_hung_remote_costs_only_its_own_callers() {
    let Lake { gateway, remote: fast, engine } = &Lake::start().await;
    let slow = Remote::start().await;
    slow.always(Script::silence());
    gateway.put("remotes/slow", slow.settings(json!({"limits": {"concurrency": 8, "timeout": "5s"}}))).await;
    let stuck_engine = gateway.client_with("read", "slow").await;
    let stuck = tokio::spawn(async move {
        join_all(
            (0..200)
                .map(async |number| stuck_engine.get(&format!("/v1/slow/namespaces/a/tables/t{}", number % 20)).await),
        )
        .await
    });
    eventually(async || slow.count() >= 8).await;

    engine.get(ORDERS).await.is(200);
    fast.only();
    for answer in stuck.await.unwrap() {
        answer.fails(504, "Remote 'slow'");
    }
}

#[tokio::test]
async fn calls_beyond_the_concurrency_limit_wait_their_turn() {
    let Lake { remote, engine, .. } = &Lake::start_with(json!({"limits": {"concurrency": 3, "timeout": "1m"}})).await;
    let gate = Arc::new(Semaphore::new(0));
    remote.always(Script::ok(&table_reply()).held_by(&gate));
    let release = async {
        for answered in 0..9 {
            eventually(async || remote.count() >= answered + 3).await;
            assert_eq!(remote.count(), answered + 3);
            gate.add_permits(1);
        }
        gate.add_permits(3);
    };
    let (answers, ()) =
        tokio::join!(join_all((0..12).map(async |number| engine.get(&format!("{ORDERS}{number}")).await)), release);
    assert!(answers.iter().all(|answer| answer.status == 200));
}

#[tokio::test]
async fn a_write_that_times_out_in_the_queue_may_be_tried_again() {
    let Lake { remote, engine, .. } =
        &Lake::start_with(json!({"limits": {"requests-per-second": 1, "timeout": "400ms"}})).await;
    let commit = append(1, None);
    let answers = join_all((0..8).map(|_| engine.post(ORDERS, &commit))).await;
    let refused: Vec<_> = answers.iter().filter(|answer| answer.status == 429).collect();
    refused[0].fails(429, "had no free slot");
    assert!(remote.count() <= answers.len() - refused.len());
}

#[tokio::test]
async fn a_catalog_stays_usable_while_one_remote_is_down_or_hung() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let ((_held, dead), hung) = (dead_address(), Remote::start().await);
    hung.config(Script::silence());
    gateway.put("remotes/dead", remote.settings(json!({ "uri": dead }))).await;
    gateway.put("remotes/hung", hung.settings(json!({"limits": {"timeout": "10m"}}))).await;
    let mounts = ["dead", "finance", "hung"].map(|name| json!({"path": [name], "remote": name, "namespace": ["n"]}));
    gateway.put("catalogs/lake", json!({ "mounts": mounts })).await;

    assert_eq!(engine.get("/v1/config").await.is(200)["endpoints"].as_array().unwrap().len(), 33);
    assert_eq!(engine.get("/v1/lake/namespaces").await.is(200)["namespaces"], json!([["dead"], ["finance"], ["hung"]]));
    engine.get("/v1/lake/namespaces/finance/tables/t").await.is(200);
    engine.get("/v1/lake/namespaces/dead/tables").await.fails(503, "Remote 'dead' cannot be reached");
}

#[tokio::test]
async fn a_remote_that_recovers_is_used_at_once() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.config(Script::text(200, "<html>Sign in</html>"));
    engine.get(ORDERS).await.fails(502, "no Iceberg catalog's config. Check its uri");
    remote.config(Script::error(404, "NoSuchWarehouseException", "no such warehouse"));
    engine.get(ORDERS).await.fails(502, "no such warehouse. Check its uri and warehouse");
    remote.config(Script::ok(&json!({"defaults": {}, "overrides": {}})));
    engine.get(ORDERS).await.is(200);
}

#[tokio::test]
async fn names_past_a_limit_are_refused_by_name() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    engine.get(&format!("{TABLES}/{}", "n".repeat(1025))).await.fails(400, "the limit is 1024");
    engine.post(TABLES, &new_table(&"n".repeat(1025))).await.fails(400, "the limit is 1024");
    engine.get(&format!("/v1/lake/namespaces/sales{}/tables/t", "%1Fa".repeat(32))).await.fails(400, "the limit is 32");
    assert_eq!(remote.count(), 0);
    engine.get(&format!("/v1/lake/namespaces/sales{}/tables/{}", "%1Fa".repeat(31), "n".repeat(1024))).await.is(200);
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_before_it_is_read() {
    let Lake { engine, .. } = &Lake::start().await;
    let mut stream = TcpStream::connect(engine.base.trim_start_matches("http://")).await.unwrap();
    let length = (32 << 20) + 1;
    let head = format!(
        "POST {ORDERS} HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {}\r\ncontent-length: {length}\r\n\r\n",
        engine.token()
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("limit of 32 MiB"), "{reply}");
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused_before_it_is_read() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let Lake { engine, .. } =
        &Lake::start_with(json!({"uri": format!("http://{}", listener.local_addr().unwrap())})).await;
    let oversize = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 4096]).await.unwrap(), 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\n{").await.unwrap();
        stream
    };
    tokio::join!(engine.get(ORDERS), oversize).0.fails(502, "over the limit of 1 MiB");
}

#[tokio::test]
async fn deep_nesting_does_not_bring_the_gateway_down() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    remote.next(Script::text(200, &format!(r#"{{"metadata":{{"a":{deep}}},"config":{deep}}}"#)));
    assert!(matches!(engine.get(ORDERS).await.status, 200 | 502));
    assert!(matches!(
        engine.send(Method::POST, ORDERS, format!(r#"{{"requirements":{deep},"updates":[]}}"#)).await.status,
        200 | 400
    ));
    gateway.admin.send(Method::PUT, "/admin/v1/remotes/r", format!(r#"{{"writer":{deep}}}"#)).await.is(400);
    engine.get(ORDERS).await.is(200);
}
