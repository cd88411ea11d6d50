//! No caller can flatten a remote or crowd out the others, and a failing remote is left alone.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::samples::{append, table_reply};
use crate::support::{Gateway, Lake, ORDERS, Script, TABLES, eventually};

#[tokio::test]
async fn a_read_is_tried_again_after_an_outage_and_a_write_never() {
    let Lake { remote, engine, .. } = &Lake::start_with(json!({"limits": {"retries": 2, "timeout": "2s"}})).await;
    for (scripts, status) in [
        (vec![Script::hang_up(), Script::text(503, ""), Script::ok(&table_reply())], 200),
        (vec![Script::text(502, ""); 3], 502),
        (vec![Script::text(500, "")], 500),
        (vec![Script::error(429, "Slow", "down")], 429),
    ] {
        let calls = scripts.len();
        for script in scripts {
            remote.next(script);
        }
        assert_eq!((engine.get(ORDERS).await.status, remote.take().len()), (status, calls));
    }
    remote.always(Script::text(503, ""));
    engine.post(ORDERS, &append(1, None)).await.is(500);
    remote.only();
}

#[tokio::test]
async fn a_remote_that_keeps_failing_is_paused_and_resumes_by_itself() {
    let Lake { gateway, remote, engine } = &Lake::start_with(json!({"limits": {"pause-after-failures": 3}})).await;
    engine.post(ORDERS, &append(1, None)).await.is(200);
    remote.always(Script::error(500, "Broken", "one table"));
    for _ in 0..5 {
        engine.get(ORDERS).await.fails(500, "one table");
    }
    remote.always(Script::text(503, ""));
    for _ in 0..3 {
        engine.get(ORDERS).await.is(503);
    }
    // A trial may slip in on a slow machine.
    eventually(async || {
        remote.take();
        engine.get(ORDERS).await.text.contains("calls to it are paused. At the last it answered 503")
            && remote.count() == 0
    })
    .await;
    assert!(gateway.metric("remote_paused").await > 0.0);
    engine.get(&format!("{TABLES}/other")).await.fails(503, "answered 503");
    assert!(remote.take().iter().any(|call| call.line.ends_with("/other")));

    remote.always(Script::ok(&table_reply()));
    let mut id = 1;
    eventually(async || {
        id += 1;
        let answer = engine.post(ORDERS, &append(id, Some(1))).await;
        assert_eq!(
            (answer.status, remote.take().len()),
            if answer.text.contains("Nothing was changed") { (429, 0) } else { (200, 1) }
        );
        answer.status == 200
    })
    .await;
    engine.get(ORDERS).await.is(200);
}

#[tokio::test]
async fn principals_take_turns_at_a_busy_remote_even_for_a_table_that_they_share() {
    let Lake { gateway, remote, engine } =
        &Lake::start_with(json!({"limits": {"concurrency": 1, "timeout": "10m"}})).await;
    let (modest, gate) = (gateway.client_with("write", "lake").await, Arc::new(Semaphore::new(0)));
    remote.always(Script::ok(&table_reply()).held_by(&gate));
    let paths: Vec<_> = (0..30).map(|number| format!("{TABLES}/t{number}")).collect();
    let flood = async {
        let others = join_all(paths.iter().map(|path| engine.get(path)));
        let same = async {
            eventually(async || gateway.metric("remote_queued").await >= 29.0).await;
            join_all((0..4).map(|_| engine.get(ORDERS))).await
        };
        tokio::join!(others, same)
    };
    let one_load = async {
        eventually(async || gateway.metric("remote_queued").await >= 33.0).await;
        let let_three_through = async {
            eventually(async || gateway.metric("remote_queued").await >= 34.0).await;
            gate.add_permits(3);
        };
        tokio::join!(modest.get(ORDERS), let_three_through).0.is(200);
        gate.add_permits(100);
    };
    let ((others, same), ()) = tokio::join!(flood, one_load);
    assert!(others.iter().chain(&same).all(|answer| answer.status == 200));
}

#[tokio::test]
async fn a_principal_over_its_rate_is_refused_alone_and_a_resend_still_hears_the_truth() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let (other, commit) = (gateway.client_with("read", "lake").await, append(1, None));
    let mut landed = table_reply();
    landed["metadata"]["snapshots"] = json!([commit["updates"][0]["snapshot"]]);
    remote.respond_to_all(move |_| Script::ok(&landed));
    engine.post(ORDERS, &commit).await.is(200);
    gateway.put("clients/manage-lake", json!({"requests-per-second": 1})).await;
    remote.take();

    let burst = join_all((0..20).map(|_| engine.get(ORDERS))).await;
    let refused = burst.iter().find(|answer| answer.status != 200).unwrap();
    assert_eq!(
        refused.fails(429, "client:manage-lake is over its limit of 1 requests").header("retry-after"),
        Some("1")
    );
    assert!(join_all((0..3).map(|_| engine.post(ORDERS, &commit))).await.iter().all(|answer| answer.status == 200));
    assert!(join_all((0..20).map(|_| other.get(ORDERS))).await.iter().all(|answer| answer.status == 200));

    let limited = Gateway::start_with(|options| options.requests_per_second = std::num::NonZeroU32::new(1)).await;
    limited.put("remotes/home", json!({"kind": "local"})).await;
    let client = limited.client_with("read", "home").await;
    assert!(join_all((0..20).map(|_| client.get("/v1/config"))).await.iter().any(|answer| answer.status == 429));
}
