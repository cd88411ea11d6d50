//! Events reach their receiver signed, at least once, and in order for each table.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use floegate::protocol::Operation;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::each;
use crate::support::pair::{AT_A, AT_B, Pair};
use crate::support::samples::{append, identifier, merged, new_table, rename};
use crate::support::{Catalog, Gateway, Received, Remote, Script, eventually};

async fn receiver(gateway: &Gateway, name: &str, settings: Value) -> (Remote, Value) {
    let receiver = Remote::start().await;
    receiver.always(Script::text(204, ""));
    let saved = gateway.put(&format!("webhooks/{name}"), merged(json!({"url": receiver.url}), settings)).await;
    (receiver, saved)
}

async fn next(receiver: &Remote, count: usize) -> Vec<Value> {
    eventually(async || receiver.count() >= count).await;
    receiver.take().iter().map(Received::json).collect()
}

#[tokio::test]
async fn a_commit_is_a_signed_cloud_event() {
    let pair = Pair::with_mirror().await;
    let (receiver, saved) = receiver(&pair.gateway, "refresh", json!({})).await;
    let commit = pair.engine.post(AT_B, &append(1, None)).await;
    eventually(async || receiver.count() == 1).await;

    let delivery = receiver.only();
    let key = BASE64_STANDARD.decode(saved["secret"].as_str().unwrap().strip_prefix("whsec_").unwrap()).unwrap();
    let signed =
        [delivery.header("webhook-id").unwrap(), delivery.header("webhook-timestamp").unwrap(), &delivery.body]
            .join(".");
    let signature = BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes()));
    assert_eq!(delivery.header("webhook-signature"), Some(&*format!("v1,{signature}")));
    let (event, table) = (delivery.json(), pair.table("a:sales.orders").await);
    assert_eq!(
        (&event["type"], &event["subject"], &event["data"]["place"]),
        (&json!("floegate.table.committed"), &table["id"], &table["owner"])
    );
    assert_eq!(event["data"]["request-id"], json!(commit.header("x-request-id")));
    assert_eq!(event["data"]["versions"]["metadata-after"], commit.json["metadata-location"]);

    let log = pair.gateway.admin.get("/admin/v1/audit/export").await.text
        + &pair.gateway.admin.get("/admin/v1/webhooks").await.text;
    assert!(!log.contains("whsec_"));
    pair.gateway.try_put("webhooks/weak", json!({"url": receiver.url, "secret": "short"})).await.fails(400, "16 bytes");
    pair.gateway.try_put("webhooks/plain", json!({"url": "http://hooks.example"})).await.fails(400, "--allow-http");
}

#[tokio::test]
async fn each_thing_that_happens_to_a_table_has_its_event_and_filters_apply() {
    let pair = Pair::start().await;
    let Pair { gateway, engine, a, b, .. } = &pair;
    let (all, _) = receiver(gateway, "all", json!({})).await;
    let (some, _) = receiver(gateway, "some", json!({"events": ["committed", "dropped"], "remote": "b"})).await;
    let tables = "/v1/a/namespaces/sales/tables";
    engine.post(tables, &merged(new_table("staged"), json!({"stage-create": true}))).await.is(200);
    engine.post(tables, &new_table("old")).await.is(200);
    engine
        .post("/v1/a/tables/rename", &rename(&identifier("sales", "old"), &identifier("sales", "orders")))
        .await
        .is(204);
    let resent = append(1, None);
    engine.post(AT_A, &resent).await.is(200);
    engine.post(AT_A, &resent).await.is(200);
    engine.post(AT_A, &append(2, None)).await.is(409);
    b.point("sales.orders", a.pointer("sales.orders"));
    engine.get(AT_B).await.is(200);
    pair.set_owner("a:sales.orders", &["b:sales.orders"]).await.is(200);
    pair.moved("a:sales.orders", "b:sales.orders").await;
    engine.post(AT_A, &append(3, Some(1))).await.is(200);
    engine.delete(AT_B).await.is(204);

    let types =
        ["committed", "renamed", "committed", "commit-conflicted", "conflict", "owner-changed", "committed", "dropped"];
    let types = types.map(|name| format!("floegate.table.{name}"));
    assert_eq!(each(&next(&all, types.len()).await, "/type"), json!(types));
    assert_eq!(each(&next(&some, 2).await, "/type"), json!(types[6..]));
}

#[tokio::test]
async fn events_wait_for_a_receiver_that_is_down_across_a_restart_and_no_request_does() {
    let Pair { gateway, engine, .. } = Pair::with_orders().await;
    let (receiver, _) = receiver(&gateway, "refresh", json!({})).await;
    receiver.next(Script::text(500, ""));
    receiver.always(Script::silence());
    for id in 1..=20 {
        engine.post(AT_A, &append(id, Some(id - 1).filter(|parent| *parent > 0))).await.is(200);
    }
    let problem = async |gateway: &Gateway| {
        gateway.admin.get("/admin/v1/audit/status").await.is(200)["feeds"][0]["problem"].clone()
    };
    eventually(async || {
        receiver.count() == 2 && problem(&gateway).await == "The receiver answered 500 Internal Server Error"
    })
    .await;
    assert_eq!(each(&next(&receiver, 2).await, "/data/versions/snapshot-after"), json!([1, 1]));

    receiver.always(Script::text(200, "thanks"));
    let gateway = gateway.restart().await;
    let _replica = gateway.replica().await;
    assert_eq!(each(&next(&receiver, 20).await, "/data/versions/snapshot-after"), json!((1..=20).collect::<Vec<_>>()));
    eventually(async || problem(&gateway).await == "").await;
}

#[tokio::test]
async fn a_commit_whose_reply_is_slow_holds_back_only_its_own_table() {
    let Pair { gateway, engine, a, .. } = &Pair::with_orders().await;
    gateway.put("remotes/a", a.remote.settings(json!({}))).await;
    let (receiver, _) = receiver(gateway, "refresh", json!({})).await;
    let (gate, is_first) = (Arc::new(Semaphore::new(0)), AtomicBool::new(true));
    let held = gate.clone();
    a.intercept(move |catalog, request| match catalog.handle(request) {
        reply if Catalog::operation_of(request).writes() && is_first.swap(false, SeqCst) => reply.held_by(&held),
        reply => reply,
    });
    let overtake = async {
        eventually(async || a.metadata("sales.orders")["refs"]["main"]["snapshot-id"] == 1).await;
        engine.post(AT_A, &append(2, Some(1))).await.is(200);
        engine.post("/v1/a/namespaces/sales/tables", &new_table("other")).await.is(200);
        assert_eq!(each(&next(&receiver, 1).await, "/data/table"), json!(["other"]));
        gate.add_permits(1);
    };
    let first = append(1, None);
    tokio::join!(engine.post(AT_A, &first), overtake);
    assert_eq!(each(&next(&receiver, 2).await, "/data/versions/snapshot-after"), json!([1, 2]));
}

#[tokio::test]
async fn a_write_that_cannot_be_settled_is_announced_as_unclear_before_later_ones() {
    let Pair { gateway, engine, a, .. } = &Pair::start().await;
    let (receiver, _) = receiver(gateway, "refresh", json!({})).await;
    a.intercept(|catalog, request| match (catalog.handle(request), Catalog::operation_of(request)) {
        (_, Operation::CreateTable) => Script::text(502, ""),
        (reply, _) => reply,
    });
    engine.post("/v1/a/namespaces/sales/tables", &new_table("orders")).await.is(500);
    engine.post(AT_A, &append(1, None)).await.is(200);
    let types = ["unclear", "owner-changed", "committed"].map(|name| format!("floegate.table.{name}"));
    assert_eq!(each(&next(&receiver, 3).await, "/type"), json!(types));
}
