//! Finding records.

use floegate::server::Database;
use floegate::store::Sealer;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{each, make_noise};
use crate::support::pair::{AT_A, Pair};
use crate::support::samples::{append, identifier, new_table, rename};
use crate::support::{Gateway, Lake, ORDERS, SECRET_KEY, eventually};

#[tokio::test]
async fn filters_and_pages_find_each_record_once_and_newest_first_after_a_restart() {
    let Lake { gateway, engine, .. } = Lake::start().await;
    let mut expected = Vec::new();
    // Each search ends a batch, so the pages cross both batches and the reads of several batches.
    for _ in 0..40 {
        let loads = join_all((0..3).map(|_| engine.get(ORDERS))).await;
        expected.extend(loads.iter().map(|answer| json!(answer.header("x-request-id"))));
        gateway.admin.get("/admin/v1/audit?page-size=1").await;
    }
    let last = engine.get(ORDERS).await;
    let gateway = gateway.restart().await;
    expected.push(gateway.record_of(&last).await["request-id"].clone());

    let filter = "principal=client:manage-lake&operation=loadTable&outcome=ok";
    let (mut found, mut token) = (Vec::new(), json!(""));
    while let Some(next) = token.as_str() {
        let page = gateway.admin.get(&format!("/admin/v1/audit?{filter}&page-size=7&page-token={next}")).await.is(200);
        found.extend(page["items"].as_array().unwrap().clone());
        token = page["next-page-token"].clone();
    }
    assert_eq!(found, gateway.audit(filter).await);
    let time = |record: &Value| record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(found.is_sorted_by(|newer, older| newer["sequence"].as_i64() > older["sequence"].as_i64()));
    assert!(found.len() == expected.len() && found.iter().all(|record| expected.contains(&record["request-id"])));

    let (until, since) = (time(&found[30]), time(&found[90]));
    found.retain(|record| (since..until).contains(&time(record)));
    assert_eq!(gateway.audit(&format!("{filter}&since={since}&until={until}")).await, found);
}

#[tokio::test]
async fn a_mistyped_filter_is_refused_and_not_ignored() {
    let Lake { gateway, .. } = &Lake::start().await;
    for (query, text) in [
        ("principle=x", "did you mean 'principal'"),
        ("since=yesterday", "a time such as"),
        ("outcome=bad", "ok, denied"),
        ("page-token=x", "page-token"),
        ("principal=", "not empty"),
        ("principal=etl", "client:<name>"),
        ("operation=updatetable", "did you mean 'updateTable'"),
        ("since=2027-02-01&until=2027-01-01", "before until"),
    ] {
        gateway.admin.get(&format!("/admin/v1/audit?{query}")).await.fails(400, text);
    }
    assert!(!gateway.audit("since=2020-01-01T01:00:00+01:00").await.is_empty());
}

#[tokio::test]
async fn a_table_is_followed_across_a_rename_and_a_move_under_any_of_its_names() {
    let pair = Pair::with_orders().await;
    let Pair { gateway, engine, .. } = &pair;
    let id = pair.table("a:sales.orders").await["id"].clone();
    let stranger = gateway.client("stranger", &[json!({"role": "read", "catalog": "lake", "namespace": ["hr"]})]).await;
    engine.post("/v1/a/namespaces/sales/tables", &new_table("other")).await.is(200);
    stranger.get("/v1/lake/namespaces/sales/tables/orders").await.is(403);
    engine.post(AT_A, &append(1, None)).await.is(200);
    engine
        .post("/v1/a/tables/rename", &rename(&identifier("sales", "orders"), &identifier("sales", "deals")))
        .await
        .is(204);
    pair.moved("a:sales.deals", "b:sales.moved").await;
    engine.get("/v1/b/namespaces/sales/tables/moved").await.is(200);
    engine.get("/v1/lake/namespaces/sales/tables/other").await.is(200);

    let expected = json!(["loadTable", "moveTable", "renameTable", "updateTable", "loadTable", "createTable"]);
    for query in [
        format!("table-id={}", id.as_str().unwrap()),
        "table=orders".to_owned(),
        "catalog=lake&namespace=sales&table=orders".to_owned(),
        "catalog=lake&namespace=sales&table=deals".to_owned(),
        "remote=b&namespace=sales&table=moved".to_owned(),
    ] {
        let mut records = gateway.audit(&query).await;
        records.retain(|record| record["operation"] != "changeTable");
        assert_eq!(each(&records, "/operation"), expected, "{query}");
    }
    assert_eq!(
        each(&gateway.audit("catalog=lake&namespace=sales&operation=loadTable").await, "/table"),
        json!(["other", "orders"])
    );
    assert_eq!(each(&gateway.audit("remote=b&operation=loadTable").await, "/table"), json!(["moved"]));
    assert!(gateway.audit("catalog=lake&namespace=hr&table=orders").await.is_empty());
}

type Predicate<'a> = &'a dyn Fn(&Value) -> bool;

/// Quicker than requests, and at any time.
async fn store_old_entries(gateway: &Gateway, entries: &[Value]) {
    let mut transaction = gateway.store().await.begin().await.unwrap();
    for (number, chunk) in entries.chunks(20).enumerate() {
        let lines: String = chunk.iter().flat_map(|entry| [entry.to_string(), "\n".to_owned()]).collect();
        let insert = sqlx::query("INSERT INTO audit_inbox (id, tag, entries) VALUES ($1, $2, $3)");
        insert
            .bind(format!("{number:032x}"))
            .bind(Sealer::new(SECRET_KEY).unwrap().tag(&lines))
            .bind(lines)
            .execute(&mut *transaction)
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn the_index_finds_what_a_plain_reading_finds_also_where_times_are_out_of_order() {
    let (gateway, mut random) = (Gateway::start().await, fastrand::Rng::with_seed(7));
    let time = |second: i64| jiff::Timestamp::from_second(1_700_000_000 + second).unwrap();
    let rare = |random: &mut fastrand::Rng| random.u32(1..).leading_zeros();
    let entry = |number: i64| {
        let second = if random.u16(..5000) == 0 { random.i64(0..35_000) } else { number };
        let id = uuid::Builder::from_unix_timestamp_millis(
            time(second).as_millisecond().unsigned_abs(),
            &[random.u8(..); 10],
        );
        json!({
            "time": time(second), "request-id": id.into_uuid(), "principal": format!("client:c{}", rare(&mut random)),
            "operation": "loadTable", "catalog": "lake", "namespace": ["n"], "table": format!("t\"{}", rare(&mut random)),
            "remote": null, "status": 200, "outcome": if rare(&mut random) > 8 { "denied" } else { "ok" }, "duration-micros": 5,
        })
    };
    let entries: Vec<_> = (0..35_000).map(entry).collect();
    store_old_entries(&gateway, &entries).await;
    make_noise(&gateway.anonymous, 1).await;
    eventually(async || gateway.admin.get("/admin/v1/audit/status").await.is(200)["last"].as_i64() > Some(35_000))
        .await;

    let (since, until, one) = (time(16_000), time(17_000), &entries[20_000]["request-id"]);
    let during = |entry: &Value| (since..until).contains(&entry["time"].as_str().unwrap().parse().unwrap());
    let cases: [(String, Predicate<'_>); 6] = [
        ("principal=client:c9".into(), &|entry| entry["principal"] == "client:c9"),
        ("table=t%2211".into(), &|entry| entry["table"] == "t\"11"),
        ("principal=client:c3&table=t%224".into(), &|entry| {
            entry["principal"] == "client:c3" && entry["table"] == "t\"4"
        }),
        ("outcome=denied".into(), &|entry| entry["outcome"] == "denied"),
        (format!("request-id={}", one.as_str().unwrap()), &|entry| entry["request-id"] == *one),
        (format!("since={since}&until={until}"), &during),
    ];
    let store = gateway.store().await;
    for is_merged in [false, true] {
        let unmerged =
            || sqlx::query("SELECT stripe FROM audit_unindexed WHERE stripe < 130").fetch_optional(store.reader());
        eventually(async || !is_merged || unmerged().await.unwrap().is_none()).await;
        for (query, keep) in &cases {
            let ids = |entries: Vec<&Value>| {
                entries.iter().map(|entry| entry["request-id"].to_string()).collect::<std::collections::BTreeSet<_>>()
            };
            let expected = ids(entries.iter().filter(|entry| keep(entry)).collect());
            assert!(!expected.is_empty());
            assert_eq!(ids(gateway.audit(query).await.iter().collect()), expected, "{query}");
        }
    }
    assert_eq!(gateway.admin.verdict().await["ok"], true);
}

#[tokio::test]
async fn entries_from_before_the_chain_join_it() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}?mode=rwc", folder.path().join("floegate.db").display());
    let mut old = <sqlx::SqliteConnection as sqlx::Connection>::connect(&url).await.unwrap();
    sqlx::migrate!().run_direct(Some(4), &mut old, false).await.unwrap();
    let entry = json!({"time": "2027-01-02T03:04:05Z", "request-id": uuid::Uuid::now_v7(), "principal": "client:old", "outcome": "ok", "duration-micros": 7});
    sqlx::query("INSERT INTO audit_batches (id, entries) VALUES ('00', $1)")
        .bind(format!("{entry}\n"))
        .execute(&mut old)
        .await
        .unwrap();

    let gateway = Gateway::start_with(|options| {
        options.database = Database { data_dir: folder.path().to_owned(), database_url: None }
    })
    .await;
    assert_eq!(each(&gateway.audit("principal=client:old").await, "/gateway-micros"), json!([7]));
    assert_eq!(gateway.admin.verdict().await["ok"], true);
}
