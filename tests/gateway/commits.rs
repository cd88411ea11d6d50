//! A commit is sent once, and its answer never says more than the gateway knows.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::samples::{append, identifier, new_table, new_view, rename, table_reply, transaction};
use crate::support::{Lake, ORDERS, Script, TABLES, dead_address, eventually};

const TRANSACTION: &str = "/v1/lake/transactions/commit";

#[tokio::test]
async fn an_unclear_write_that_does_not_show_is_500_without_retry_after_and_is_never_resent() {
    let two_tables =
        transaction(&[(identifier("sales", "a"), append(1, None)), (identifier("sales", "b"), append(1, None))]);
    let one_table = transaction(&[(identifier("sales", "a"), append(101, None))]);
    let create = json!({"requirements": [{"type": "assert-create"}], "updates": []});
    let check = async |script: Script| {
        let Lake { gateway, remote, engine } = &Lake::start_with(json!({"limits": {"timeout": "4s"}})).await;
        remote.always(script);
        for (path, body) in
            [(ORDERS, &create), (TRANSACTION, &one_table), (TRANSACTION, &two_tables), (TABLES, &new_table("t"))]
        {
            let answer = engine.post(path, body).await;
            answer.fails(500, "CommitStateUnknownException: Remote 'finance'");
            assert_eq!(answer.header("retry-after"), None);
            remote.only();
            assert_eq!(gateway.record_of(&answer).await["outcome"], "unknown");
        }
    };
    let scripts = [
        Script::hang_up(),
        Script::text(503, "upstream connect error").with("retry-after", "1"),
        Script::error(500, "RuntimeException", "boom"),
        Script::json(502, &json!({"error": {"code": 400, "type": "BadRequestException", "message": "inner"}})),
        Script::text(200, "<html>Sign in</html>"),
        Script::ok(&json!({"Output": {"__type": "UnknownOperationException"}, "Version": "1.0"})),
        Script::text(307, "").with("location", "/v1/wh/again"),
    ];
    futures_util::future::join_all(scripts.map(check)).await;
}

#[tokio::test]
async fn a_commit_that_is_never_answered_is_unknown() {
    let Lake { remote, engine, .. } = &Lake::start_with(json!({"limits": {"timeout": "2s"}})).await;
    remote.always(Script::silence());
    engine.post(ORDERS, &append(1, None)).await.fails(500, "did not answer within its timeout of 2s");
    remote.only();
}

#[tokio::test]
async fn a_clear_refusal_keeps_its_status() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    remote.next(Script::error(409, "CommitFailedException", "Requirement failed: branch main has changed"));
    let answer = engine.post(ORDERS, &append(1, None)).await;
    answer.fails(409, "CommitFailedException: Requirement failed: branch main has changed");
    assert_eq!(gateway.record_of(&answer).await["outcome"], "failed");

    remote.take();
    remote.next(Script::error(400, "InvalidInputException", "Stage create is not supported"));
    engine.post(TABLES, &json!({"name": "t", "stage-create": true})).await.fails(400, "Stage create is not supported");
    remote.only();
}

#[tokio::test]
async fn a_write_that_surely_was_not_sent_says_so() {
    let (_held, address) = dead_address();
    let Lake { gateway, remote, engine } = &Lake::start_with(json!({ "uri": address })).await;
    assert_eq!(
        engine.post(ORDERS, &append(1, None)).await.fails(429, "Nothing was changed").header("retry-after"),
        Some("1")
    );

    gateway.put("remotes/finance", remote.settings(json!({}))).await;
    remote.always(Script::text(401, ""));
    engine.post(ORDERS, &append(1, None)).await.fails(424, "refused the gateway's login");
    remote.only();

    gateway.put("remotes/finance", remote.settings(json!({"writer": null, "reader": {"type": "none"}}))).await;
    engine.post(ORDERS, &append(1, None)).await.fails(403, "read-only");
    assert_eq!(remote.count(), 0);
}

#[tokio::test]
async fn a_write_finishes_and_is_recorded_after_the_engine_hangs_up() {
    let Lake { gateway, remote, engine } = Lake::start().await;
    let gate = Arc::new(Semaphore::new(0));
    remote.always(Script::ok(&table_reply()).held_by(&gate));
    let commit = tokio::spawn(async move { engine.post(ORDERS, &append(1, None)).await });
    eventually(async || remote.count() == 1).await;
    commit.abort();

    let intents = gateway.audit("operation=updateTable").await;
    assert_eq!((intents.len(), &intents[0]["outcome"], &intents[0]["status"]), (1, &json!("unknown"), &json!(null)));
    gate.add_permits(1);
    eventually(async || gateway.audit("operation=updateTable&outcome=ok").await.len() == 1).await;
    assert_eq!(gateway.audit("operation=updateTable").await.len(), 1);
    assert!(gateway.audit("outcome=unknown").await.is_empty());
}

#[tokio::test]
async fn a_shutdown_waits_for_a_commit_in_flight() {
    let Lake { gateway, remote, engine } = Lake::start().await;
    let gate = Arc::new(Semaphore::new(0));
    remote.always(Script::ok(&table_reply()).held_by(&gate));
    let address = engine.base.trim_start_matches("http://").to_owned();
    let commit = tokio::spawn(async move { engine.post(ORDERS, &append(1, None)).await });
    eventually(async || remote.count() == 1).await;

    let release = async {
        eventually(async || tokio::net::TcpStream::connect(&address).await.is_err()).await;
        gate.add_permits(1);
    };
    let (gateway, ()) = tokio::join!(gateway.restart(), release);
    let answer = commit.await.unwrap();
    answer.is(200);
    assert_eq!(gateway.record_of(&answer).await["outcome"], "ok");
}

#[tokio::test]
async fn a_failing_log_stops_a_write_before_it_is_sent_and_never_after() {
    let Lake { gateway, remote, engine } = Lake::start().await;
    let gate = Arc::new(Semaphore::new(0));
    remote.always(Script::ok(&table_reply()).held_by(&gate));
    let creator = engine.clone();
    let create = tokio::spawn(async move { creator.post("/v1/lake/namespaces/sales/views", &new_view("v")).await });
    eventually(async || remote.count() == 1).await;

    gateway.run_sql("ALTER TABLE audit_inbox RENAME TO broken").await;
    gate.add_permits(1);
    let created = create.await.unwrap();
    created.is(200);
    let refused = engine.post(ORDERS, &append(1, None)).await;
    refused.fails(429, "Nothing was changed");
    remote.only();

    gateway.run_sql("ALTER TABLE broken RENAME TO audit_inbox").await;
    assert_eq!(gateway.record_of(&created).await["outcome"], "ok");
    assert_eq!(gateway.record_of(&refused).await["outcome"], "failed");
}

#[tokio::test]
async fn nothing_that_spans_two_remotes_is_sent() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    gateway.put("remotes/other", remote.settings(json!({}))).await;
    gateway
        .put(
            "catalogs/lake",
            json!({"mounts": [{"remote": "finance"}, {"path": ["hr"], "remote": "other", "namespace": ["hr"]}]}),
        )
        .await;
    let (here, there) = (identifier("sales", "a"), identifier("hr", "b"));
    engine
        .post("/v1/lake/tables/rename", &rename(&here, &there))
        .await
        .fails(400, "cannot span the remotes 'finance' and 'other'");
    engine
        .post(TRANSACTION, &transaction(&[(here, append(1, None)), (there, append(1, None))]))
        .await
        .fails(400, "cannot span");
    assert_eq!(remote.count(), 0);
}
