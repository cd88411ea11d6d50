//! Exporting and following the log, over HTTP and with the command.

use http::Method;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{each, lines_of, make_noise};
use crate::support::process::{against, assert_fails, floegate, printed};
use crate::support::samples::append;
use crate::support::{Lake, ORDERS, TABLES, eventually};

#[tokio::test]
async fn a_filtered_export_has_the_records_of_a_search_and_a_whole_one_every_entry() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    engine.post(ORDERS, &append(1, None)).await.is(200);
    make_noise(engine, 600).await;
    let mut searched = gateway.audit("principal=client:manage-lake").await;
    searched.reverse();
    assert_eq!(lines_of(&printed(against(gateway, "audit export --principal client:manage-lake").await)), searched);

    let mut whole = lines_of(&printed(against(gateway, "audit export").await));
    assert_eq!(each(&whole, "/sequence"), json!((1..=whole.len()).collect::<Vec<_>>()));
    whole.retain(|entry| entry["operation"] == "updateTable");
    assert_eq!((&whole[0]["stage"], &whole[0]["outcome"]), (&json!("intent"), &json!("unknown")));
    assert_eq!(whole.last().unwrap()["status"], 200);
    assert_fails(&against(gateway, "audit export --after 99999 -o never.jsonl").await, "has no entry 99999");
    assert!(!gateway.folder().join("never.jsonl").exists());
}

#[tokio::test]
async fn cells_stay_text_in_a_spreadsheet() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    let names = [
        ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =1", "' =1"),
        ("＝1", "'＝1"),
        ("007", "'007"),
        ("a;=1\n=2", "a;'=1\n'=2"),
        ("größe, \"x\"", "größe, \"x\""),
    ];
    for (name, _) in names {
        engine.with("user-agent", "=1+1").get(&format!("{TABLES}/{}", floegate::protocol::encode(name))).await.is(200);
    }
    engine.post(ORDERS, &append(i64::MAX, None)).await.is(200);
    let text = printed(against(gateway, "audit export --format csv --catalog lake").await);
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    for (row, (_, cell)) in rows.iter().zip(names) {
        assert_eq!((&*row["table_name"], &*row["engine"], &*row["source"]), (cell, "'=1+1", "127.0.0.1"));
    }
    assert_eq!((rows.len(), &*rows[names.len()]["snapshot_after"]), (names.len() + 1, "'9223372036854775807"));
}

#[tokio::test]
async fn the_command_follows_new_records_and_shows_the_reports() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    engine.get(&format!("{TABLES}/earlier")).await;
    let mut command = floegate("audit --follow --json --catalog lake");
    command.env("FLOEGATE_URL", &gateway.admin.base).env("FLOEGATE_ADMIN_TOKEN", gateway.admin.token());
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    eventually(async || !gateway.audit("operation=exportAudit").await.is_empty()).await;
    for answer in [engine.post(ORDERS, &append(1, None)).await, engine.get(ORDERS).await] {
        assert_eq!(lines_of(&lines.next_line().await.unwrap().unwrap()), [gateway.record_of(&answer).await]);
    }
    for (task, text) in [("", "updateTable"), (" usage", "finance:sales_prod.orders"), (" reach", "manage-lake-0")] {
        let shown = printed(against(gateway, &format!("audit{task} --table lake:sales.orders")).await);
        assert!(shown.contains(text) && !shown.contains("earlier"), "{shown}");
    }
}

#[tokio::test]
async fn a_stream_ends_with_its_grant_and_holds_up_no_shutdown() {
    let Lake { gateway, .. } = Lake::start().await;
    let auditor = gateway.client("auditor", &[json!({"role": "audit"})]).await;
    let (path, admin) = ("/admin/v1/audit/export?follow=true", gateway.admin.clone());
    let (revoked, stopped) =
        (auditor.open(Method::GET, path, "").await.unwrap(), admin.open(Method::GET, path, "").await.unwrap());
    admin.delete("/admin/v1/grants/auditor-0").await.is(204);
    assert!(revoked.text().await.is_err());
    gateway.restart().await;
    assert!(stopped.text().await.is_err());
}
