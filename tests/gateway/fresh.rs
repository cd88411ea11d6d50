//! Loads share calls and reuse metadata, and still reflect every commit that finished before they arrived.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::samples::{merged, table_reply, table_with};
use crate::support::{Caller, Lake, ORDERS, Received, Remote, Script, eventually};

fn version(number: i64, padding: usize) -> Value {
    let mut reply = table_reply();
    reply["metadata"]["properties"] = json!({"version": number, "padding": "floe ".repeat(padding / 5)});
    reply
}

/// Serves the version that the counter has when a call arrives, with ETags.
fn versioned(remote: &Remote, delay: Duration) -> Arc<AtomicI64> {
    let counter = Arc::new(AtomicI64::new(0));
    let current = counter.clone();
    remote.respond(move |request| {
        let number = current.load(SeqCst);
        let etag = format!("\"{number}\"");
        let is_known = request.header("if-none-match") == Some(&etag);
        if is_known { Script::text(304, "") } else { Script::ok(&version(number, 0)).with("etag", &etag) }
            .delayed(delay)
    });
    counter
}

#[tokio::test]
async fn a_crowd_shares_calls_and_no_load_misses_a_commit_that_came_before_it() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let counter = versioned(remote, Duration::from_millis(100));
    let caller = async |_| {
        for _ in 0..4 {
            // Every load follows a commit of its own, so a call that began before it would be stale.
            let owed = counter.fetch_add(1, SeqCst) + 1;
            assert!(engine.get(ORDERS).await.is(200)["metadata"]["properties"]["version"].as_i64() >= Some(owed));
        }
    };
    join_all((0..128).map(caller)).await;
    let calls: Vec<_> = remote.take().iter().map(|call| json!(call.header("x-request-id"))).collect();
    assert!(calls.len() <= 128 * 4 / 2, "{}", calls.len());
    let records = gateway.audit("operation=loadTable").await;
    assert_eq!(records.len(), 128 * 4);
    assert!(
        records.iter().all(|record| calls.contains(record.get("remote-request-id").unwrap_or(&record["request-id"])))
    );
}

#[tokio::test]
async fn only_loads_with_the_same_login_query_and_delegation_share_and_each_is_authorized_alone() {
    let Lake { gateway, remote, engine } =
        &Lake::start_with(json!({"reader": {"type": "bearer", "token": "reader-token"}})).await;
    let (reader, gate) = (gateway.client_with("read", "lake").await, Arc::new(Semaphore::new(0)));
    let stranger = gateway.client("stranger", &[json!({"role": "read", "catalog": "lake", "namespace": ["hr"]})]).await;
    let asked = |request: &Received| {
        json!([
            request.header("authorization"),
            request.line.contains("refs"),
            request.header("x-iceberg-access-delegation")
        ])
    };
    let held = gate.clone();
    remote.respond(move |request| Script::ok(&table_with(json!({"asked": asked(request)}))).held_by(&held));
    let refs = format!("{ORDERS}?snapshots=refs");
    let kinds = [
        (engine.clone(), ORDERS, json!(["Bearer writer-token", false, null])),
        (engine.clone(), &refs, json!(["Bearer writer-token", true, null])),
        (engine.vending(), ORDERS, json!(["Bearer writer-token", false, "vended-credentials"])),
        (reader, ORDERS, json!(["Bearer reader-token", false, null])),
    ];
    let loads = kinds
        .iter()
        .cycle()
        .take(40)
        .map(async |(caller, path, expected)| assert_eq!(&caller.get(path).await.is(200)["asked"], expected));
    let release = async {
        gateway.has_in_flight(40).await;
        stranger.get(ORDERS).await.is(403);
        gate.add_permits(40);
    };
    tokio::join!(join_all(loads), release);
    assert!(gateway.metric(r#"loads_total{remote="finance",source="shared"}"#).await > 0.0);
}

#[tokio::test]
async fn neither_a_call_that_hangs_nor_a_caller_who_hangs_up_strands_the_others() {
    let Lake { gateway, remote, engine } = &Lake::start_with(json!({"limits": {"timeout": "10m"}})).await;
    let load = || {
        let engine = engine.clone();
        tokio::spawn(async move { engine.get(ORDERS).await.is(200) })
    };
    (0..3).for_each(|_| remote.next(Script::silence()));
    let stuck = [load(), load()];
    eventually(async || remote.count() == 2).await;
    let crowd: Vec<_> = (0..5).map(|_| load()).collect();
    eventually(async || remote.count() >= 3).await;
    engine.get(ORDERS).await.is(200);

    // Whichever of the crowd made the call that hangs, the last one gets its own in the end.
    let mut crowd = crowd.into_iter();
    let last = crowd.next_back().unwrap();
    crowd.chain(stuck).for_each(|task| task.abort());
    last.await.unwrap();
    gateway.has_in_flight(0).await;
}

#[tokio::test]
async fn metadata_is_revalidated_at_the_remote_and_engines_get_304_from_any_remote() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let counter = versioned(remote, Duration::ZERO);
    let first = engine.get(ORDERS).await;
    let holder = engine.with("if-none-match", &format!("\"other\", {}", first.header("etag").unwrap()));
    assert_eq!(engine.get(ORDERS).await.text, first.text);
    assert_eq!(holder.get(ORDERS).await.status, 304);
    counter.store(1, SeqCst);
    assert_eq!(holder.get(ORDERS).await.is(200)["metadata"], version(1, 0)["metadata"]);
    let sent: Vec<_> = remote.take().iter().map(|call| call.header("if-none-match").map(str::to_owned)).collect();
    assert_eq!(json!(sent), json!([null, "\"0\"", "\"0\"", "\"0\""]));

    remote.always(Script::ok(&version(0, 0)));
    let replica = gateway.replica().await;
    let elsewhere = replica.anonymous.bearing(engine.token()).with("if-none-match", first.header("etag").unwrap());
    assert_eq!(elsewhere.get(ORDERS).await.status, 304);
    remote.always(Script::ok(&merged(version(0, 0), json!({"config": {"s3.region": "new"}}))));
    assert_eq!(holder.get(ORDERS).await.status, 200);
    remote.always(Script::error(404, "NoSuchTableException", "gone"));
    holder.get(ORDERS).await.fails(404, "gone");
}

#[tokio::test]
async fn a_reply_that_differs_anywhere_from_the_last_is_passed_on_exactly() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    let (mut random, base) = (fastrand::Rng::with_seed(5), version(0, 1_500_000).to_string());
    for round in 0..12 {
        let mut text = base.clone();
        match round % 4 {
            0 => text.push_str("  "),
            1 => text.insert_str(base.len() - 1, r#","more":1"#),
            2 => text.insert(random.usize(1000..1_400_000), '!'),
            _ => {}
        }
        remote.next(Script::text(200, &text));
        assert!(engine.get(ORDERS).await.text == text.trim(), "round {round}");
    }
    remote.next(Script::text(200, &base[..base.len() - 1]));
    engine.get(ORDERS).await.is(502);
}

#[tokio::test]
async fn gzip_holds_the_same_reply_with_each_callers_own_credential() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    for key in ["first", "second"] {
        let config = json!({"s3.access-key-id": key, "s3.secret-access-key": "s".repeat(70_000)});
        remote.always(Script::ok(&merged(version(0, 100_000), json!({"config": config}))));
        for caller in [engine.clone(), engine.vending()] {
            let plain = caller.with("accept-encoding", "br, gzip;q=0").get(ORDERS).await;
            let packed =
                caller.with("accept-encoding", "deflate, GZIP;q=0.5").open(Method::GET, ORDERS, "").await.unwrap();
            assert_eq!(packed.headers()["content-encoding"], "gzip");
            let (bytes, mut text) = (packed.bytes().await.unwrap(), String::new());
            flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
            assert!(text == plain.text && bytes.len() + 90_000 < text.len());
        }
    }
}

#[tokio::test]
async fn stale_metadata_goes_only_to_readers_says_its_age_and_ends() {
    let Lake { gateway, remote, engine } = &Lake::start_with(json!({"max-staleness": "1h"})).await;
    let (reader, counter) = (gateway.client_with("read", "lake").await, versioned(remote, Duration::ZERO));
    let seen = async |caller: &Caller| {
        let answer = caller.get(ORDERS).await;
        (answer.is(200)["metadata"]["properties"]["version"].as_i64().unwrap(), answer.header("age").is_some())
    };
    assert_eq!(seen(&reader).await, (0, false));
    counter.store(1, SeqCst);
    assert_eq!(
        [seen(&reader).await, seen(&reader.vending()).await, seen(engine).await],
        [(0, true), (1, false), (1, false)]
    );

    gateway.put("remotes/finance", remote.settings(json!({"max-staleness": "200ms"}))).await;
    seen(&reader).await;
    counter.store(2, SeqCst);
    eventually(async || seen(&reader).await.0 == 2).await;
    gateway.admin.delete("/admin/v1/grants/read-lake-0").await.is(204);
    reader.get(ORDERS).await.is(403);
}

#[tokio::test]
async fn metadata_that_must_not_be_kept_is_not() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    versioned(remote, Duration::ZERO);
    engine.get(ORDERS).await.is(200);
    assert!(gateway.metric("metadata_cache_bytes").await > 0.0);
    gateway.put("remotes/finance", remote.settings(json!({"cache-metadata": false}))).await;
    remote.take();
    engine.get(ORDERS).await.is(200);
    engine.get(ORDERS).await.is(200);
    assert!(remote.take().iter().all(|call| call.header("if-none-match").is_none()));
    eventually(async || gateway.metric("metadata_cache_bytes").await < 1.0).await;
    let both = remote.settings(json!({"cache-metadata": false, "max-staleness": "1s"}));
    gateway.try_put("remotes/finance", both).await.fails(400, "cache-metadata forbids");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_crowd_gets_by_with_one_slot() {
    let Lake { engine, .. } = &Lake::start_with(json!({"limits": {"concurrency": 1}})).await;
    let caller = async |_| {
        for _ in 0..60 {
            engine.get(ORDERS).await.is(200);
        }
    };
    join_all((0..12).map(caller)).await;
    engine.get(&format!("{ORDERS}?snapshots=some")).await.fails(400, "all or refs");
}
