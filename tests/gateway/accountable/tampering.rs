//! Whoever alters the stored log or an export is caught, at the entry that was altered.

use std::time::Duration;

use floegate::store::sha256;
use serde_json::{Value, json};

use super::make_noise;
use crate::support::process::{against, assert_fails, floegate, printed};
use crate::support::samples::append;
use crate::support::{Gateway, Lake, ORDERS, Script, dead_address, eventually};

/// Entry `n` is line `n - 1`.
type Alteration = fn(&mut Vec<String>);

fn edit(lines: &mut [String]) {
    lines[99] = lines[99].replace(r#""status":404"#, r#""status":200"#);
}

/// As docs/audit.md describes the chain.
fn rehash(lines: &mut [String]) {
    let mut hash = "0".repeat(64);
    for line in lines {
        let (body, rest) = line.rsplit_once(r#","hash":""#).unwrap();
        hash = const_hex::encode(sha256([&hash, body].concat().as_bytes()));
        *line = format!(r#"{body},"hash":"{hash}{}"#, &rest[64..]);
    }
}

const ALTERATIONS: [(Alteration, i64, &str); 6] = [
    (|lines| edit(lines), 100, "was edited"),
    (|lines| drop(lines.remove(99)), 100, "deleted or moved"),
    (|lines| lines.swap(99, 100), 100, "deleted or moved"),
    (|lines| lines.insert(99, lines[98].clone()), 100, "deleted or moved"),
    (|lines| lines.truncate(99), 100, "cut off"),
    (|lines| lines[99] = lines[99].replace(r#""}"#, r#"","status":200}"#), 100, "edited or reformatted"),
];

/// With 300 entries and more, which fill more than one block.
async fn busy_gateway() -> Gateway {
    let gateway = Gateway::start().await;
    make_noise(&gateway.anonymous, 300).await;
    gateway.restart().await
}

async fn alter_stored(gateway: &Gateway, alter: impl FnOnce(&mut Vec<String>)) {
    let mut transaction = gateway.store().await.begin().await.unwrap();
    let blocks = sqlx::query_as("SELECT first, entries FROM audit_blocks ORDER BY first");
    let blocks: Vec<(i64, Vec<u8>)> = blocks.fetch_all(&mut *transaction).await.unwrap();
    let unpack = |(_, entries): &(i64, Vec<u8>)| String::from_utf8(zstd::decode_all(&entries[..]).unwrap()).unwrap();
    let texts: Vec<_> = blocks.iter().map(unpack).collect();
    let mut lines: Vec<_> = texts.concat().lines().map(str::to_owned).collect();
    alter(&mut lines);
    let mut lines = lines.into_iter().map(|line| line + "\n");
    for ((first, _), text) in blocks.iter().zip(&texts) {
        let text: String = lines.by_ref().take(text.lines().count()).collect();
        let update = sqlx::query("UPDATE audit_blocks SET entries = $1, bytes = $2 WHERE first = $3");
        let update =
            update.bind(zstd::encode_all(text.as_bytes(), 1).unwrap()).bind(i64::try_from(text.len()).unwrap());
        update.bind(first).execute(&mut *transaction).await.unwrap();
    }
    transaction.commit().await.unwrap();
}

#[track_caller]
fn assert_bad(verdict: &Value, sequence: i64, text: &str) {
    assert!(verdict["ok"] == false && verdict["first-bad"] == sequence, "{verdict}");
    assert!(verdict["problem"].as_str().unwrap().contains(text), "{verdict}");
}

#[tokio::test]
async fn editing_deleting_reordering_and_truncating_stored_entries_are_caught() {
    for (alter, sequence, text) in ALTERATIONS {
        let gateway = busy_gateway().await;
        alter_stored(&gateway, alter).await;
        assert_bad(&gateway.admin.verdict().await, sequence, text);
        // The log goes on, and later entries neither hide the flaw nor suffer from it.
        assert_eq!(gateway.admin.verdict().await["first-bad"], sequence);
        let last = gateway.admin.get("/admin/v1/audit/status").await.is(200)["last"].as_i64().unwrap();
        assert_eq!(gateway.admin.get(&format!("/admin/v1/audit/verify?after={last}")).await.is(200)["ok"], true);
    }
}

#[tokio::test]
async fn a_forger_without_the_key_cannot_get_a_new_chain_signed() {
    let gateway = busy_gateway().await;
    alter_stored(&gateway, |lines| {
        edit(lines);
        rehash(lines);
    })
    .await;
    assert_bad(&gateway.admin.verdict().await, 1, "differs from what was signed");
    assert_bad(&gateway.admin.verdict().await, 301, "have new hashes");

    for (sql, sequence) in [
        ("DELETE FROM audit_blocks WHERE first >= 256; UPDATE audit_head SET sequence = 255", 256),
        ("DELETE FROM audit_blocks WHERE first < 256", 1),
        ("UPDATE audit_head SET start = checkpoint", 1),
        ("DELETE FROM audit_blocks; UPDATE audit_head SET sequence = 0, checkpoint = ''", 1),
    ] {
        let gateway = busy_gateway().await;
        gateway.run_sql(sql).await;
        make_noise(&gateway.anonymous, 1).await;
        let verdict = gateway.admin.verdict().await;
        assert!(verdict["ok"] == false && verdict["first-bad"] == sequence, "{sql}: {verdict}");
    }
}

#[tokio::test]
async fn the_start_of_an_export_does_not_pass_for_retention_and_the_inbox_takes_no_forgery() {
    let gateway = busy_gateway().await;
    let forged = r#"{"time":"2026-03-15T00:00:00Z","request-id":"01900000-0000-7000-8000-000000000000","principal":"client:framed","outcome":"ok"}"#;
    let later = super::lines_of(&gateway.admin.get("/admin/v1/audit/export?after=255").await.text);
    let mut transaction = gateway.store().await.begin().await.unwrap();
    for (sql, value) in [
        ("UPDATE audit_head SET start = $1", later[0]["start"].as_str().unwrap()),
        ("INSERT INTO audit_inbox (id, entries) VALUES ('0', $1)", forged),
    ] {
        sqlx::query(sql).bind(value).execute(&mut *transaction).await.unwrap();
    }
    transaction.commit().await.unwrap();
    gateway.run_sql("DELETE FROM audit_blocks WHERE first < 256").await;
    assert_bad(&gateway.admin.verdict().await, 1, "not validly signed");
    assert!(gateway.audit("principal=client:framed").await.is_empty());
    assert_eq!(gateway.audit("operation=findForeignEntry").await[0]["change"]["after"], forged);
}

#[tokio::test]
async fn a_damaged_block_fails_what_would_be_short_without_it() {
    let gateway = busy_gateway().await;
    gateway.run_sql("UPDATE audit_blocks SET bytes = 1 WHERE first = 1").await;
    assert_bad(&gateway.admin.verdict().await, 1, "damaged");
    gateway.admin.get("/admin/v1/audit/usage").await.fails(409, "damaged at entry 1");
    assert_fails(&against(&gateway, "audit export --format csv -o all.csv").await, "broke off");
    assert!(!gateway.folder().join("all.csv").exists());
}

#[tokio::test]
async fn hiding_entries_from_searches_is_caught() {
    for sql in [
        "DELETE FROM audit_unindexed; DELETE FROM audit_index",
        "UPDATE audit_blocks SET earliest = latest",
        "DELETE FROM audit_open",
        "INSERT INTO audit_open VALUES ('other', 1, 0)",
    ] {
        let Lake { gateway, remote, engine } = Lake::start().await;
        remote.next(Script::hang_up());
        engine.post("/v1/lake/namespaces", &json!({"namespace": ["sales", "eu"]})).await.is(500);
        assert_eq!(gateway.audit("outcome=unknown").await.len(), 1);
        assert_eq!(gateway.admin.verdict().await["ok"], true);
        gateway.run_sql(sql).await;
        assert!(gateway.admin.verdict().await["problem"].as_str().unwrap().contains("a search can miss it"), "{sql}");
    }
}

#[tokio::test]
async fn a_log_that_was_rolled_back_or_replaced_is_caught_by_a_checkpoint_kept_elsewhere() {
    let gateway = busy_gateway().await;
    gateway
        .run_sql(
            "CREATE TABLE old_head AS SELECT * FROM audit_head; CREATE TABLE old_blocks AS SELECT * FROM audit_blocks",
        )
        .await;
    make_noise(&gateway.anonymous, 20).await;
    std::fs::write(gateway.folder().join("held"), printed(against(&gateway, "audit checkpoint").await)).unwrap();
    assert!(printed(against(&gateway, "audit verify --checkpoints held").await).contains("fall on them: 1"));

    let other = Gateway::start().await;
    make_noise(&other.anonymous, 1).await;
    std::fs::copy(gateway.folder().join("held"), other.folder().join("held")).unwrap();
    assert_fails(&against(&other, "audit verify --checkpoints held").await, "a checkpoint is of");

    let gateway = gateway.restart().await;
    gateway.run_sql("DELETE FROM audit_head; INSERT INTO audit_head SELECT * FROM old_head; DELETE FROM audit_blocks; INSERT INTO audit_blocks SELECT * FROM old_blocks").await;
    assert_eq!(gateway.admin.verdict().await["ok"], true);
    assert_fails(&against(&gateway, "audit verify --checkpoints held").await, "cut off");
    make_noise(&gateway.anonymous, 30).await;
    assert_fails(&against(&gateway, "audit verify --checkpoints held").await, "differs from what was signed");
}

#[tokio::test]
async fn an_export_is_verified_without_a_gateway() {
    let gateway = busy_gateway().await;
    let export = printed(against(&gateway, "audit export").await);
    let later = printed(against(&gateway, "audit export --after 300").await);
    let verify = async |bytes: Vec<u8>| {
        let file = gateway.folder().join("export.jsonl");
        std::fs::write(&file, bytes).unwrap();
        serde_json::from_slice::<Value>(&floegate("audit verify --json").arg(file).output().await.unwrap().stdout)
            .unwrap()
    };
    let utf16 = format!("\u{feff}{export}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for sound in [export.clone().into(), format!("\u{feff}{}\r\n", export.replace('\n', "\r\n")).into(), utf16] {
        let verdict = verify(sound).await;
        assert_eq!((&verdict["ok"], &verdict["first"], &verdict["last"]), (&json!(true), &json!(1), &json!(300)));
    }
    assert_eq!(verify(later.clone().into()).await["first"], 301);
    assert_eq!(verify([&*export, &later].concat().into()).await["last"], 301);

    let more: [(Alteration, i64, &str); 2] = [
        (|lines| drop(lines.drain(..10)), 11, "the first were cut off"),
        (
            |lines| {
                edit(lines);
                rehash(lines);
            },
            1,
            "differs from what was signed",
        ),
    ];
    for (alter, sequence, text) in ALTERATIONS.into_iter().chain(more) {
        let mut lines = export.lines().map(str::to_owned).collect();
        alter(&mut lines);
        assert_bad(&verify(lines.join("\n").into()).await, sequence, text);
    }
    assert_bad(
        &verify(printed(against(&gateway, "audit export --outcome failed").await).into()).await,
        1,
        "filtered export",
    );
    assert_bad(&verify(Vec::new()).await, 1, "no entries");
}

#[tokio::test]
async fn replicas_write_one_chain() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    let replica = gateway.replica().await;
    let commit = append(1, None);
    tokio::join!(
        make_noise(&gateway.anonymous, 300),
        make_noise(&replica.anonymous, 300),
        engine.post(ORDERS, &commit)
    );
    assert_eq!(replica.admin.verdict().await["ok"], true);
    assert_eq!(gateway.audit("outcome=failed").await.len(), 600);
}

#[tokio::test]
async fn retention_deletes_old_entries_waits_for_webhooks_and_leaves_the_rest_verifiable() {
    let (gateway, (_socket, nowhere)) = (busy_gateway().await, dead_address());
    gateway.put("webhooks/dead", json!({"url": nowhere})).await;
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let engine = gateway.client_with("manage", "home").await;
    engine.post("/v1/home/namespaces", &json!({"namespace": ["db"]})).await.is(200);
    engine.post("/v1/home/namespaces/db/tables", &crate::support::samples::new_table("t")).await.is(200);
    let gateway = gateway.restart_with(|options| options.audit_retention = Some(Duration::from_secs(1))).await.unwrap();
    eventually(async || gateway.audit("outcome=failed").await.is_empty()).await;
    assert!(
        !gateway.audit("operation=expireAudit").await.is_empty()
            && gateway.audit("operation=createTable").await.len() == 1
    );

    gateway.admin.delete("/admin/v1/webhooks/dead").await.is(204);
    eventually(async || gateway.audit("operation=createTable").await.is_empty()).await;
    let gateway = gateway.restart_with(|options| options.audit_retention = None).await.unwrap();
    let verdict = gateway.admin.verdict().await;
    assert!(verdict["ok"] == true && verdict["first"].as_i64() > Some(300), "{verdict}");
    printed(against(&gateway, "audit export -o rest.jsonl").await);
    assert!(printed(against(&gateway, "audit verify rest.jsonl").await).contains("intact"));
    for (query, text) in [
        ("export?after=5", "has no entry 5"),
        ("export?after=5&format=csv", "has no entry 5"),
        ("usage?since=2020-01-01", "Retention has"),
    ] {
        gateway.admin.get(&format!("/admin/v1/audit/{query}")).await.fails(400, text);
    }
}

#[tokio::test]
async fn retention_does_not_delete_evidence() {
    let gateway = busy_gateway().await;
    alter_stored(&gateway, |lines| edit(lines)).await;
    let gateway = gateway.restart_with(|options| options.audit_retention = Some(Duration::from_secs(1))).await.unwrap();
    eventually(async || gateway.admin.verdict().await["first"] == 100).await;
    assert_bad(&gateway.admin.verdict().await, 100, "was edited");
}
