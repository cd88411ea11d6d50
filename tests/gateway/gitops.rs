//! `apply` and `export`.

use std::process::Output;

use serde_json::{Value, json};

use crate::support::pair::Pair;
use crate::support::process::{against, assert_fails, floegate, printed};
use crate::support::provider::Provider;
use crate::support::{Caller, Gateway, Lake, ORDERS};

/// Each section refers to one that comes after it.
const SETTINGS: &str = "\
grants:
  etl-rw: {grantee: 'client:etl', role: write, catalog: lake, namespace: [sales]}
clients:
  etl:
    client-secret: {env: ETL_SECRET}
catalogs:
  lake:
    mounts:
      - {path: [sales], remote: finance, namespace: [sales_prod]}
x-login: &login
  type: bearer
  token: hidden-token
remotes:
  echo: {kind: rest, uri: 'https://echo.invalid', mirror-of: [finance], reader: *login}
  finance:
    kind: rest
    uri: https://finance.invalid
    warehouse: 012345678901
    classification: no
    review-by: 2099-06-30
    purpose: |
      month-end
      close # é
    writer:
      <<: *login
";

async fn apply(gateway: &Gateway, file: impl AsRef<[u8]>, flags: &str) -> Output {
    std::fs::write(gateway.folder().join("f.yaml"), file).unwrap();
    let mut command = floegate(format!("apply -f f.yaml {flags}").trim());
    command.envs([
        ("FLOEGATE_URL", &*gateway.admin.base),
        ("FLOEGATE_ADMIN_TOKEN", gateway.admin.token()),
        ("ETL_SECRET", "s3cret"),
    ]);
    command.current_dir(gateway.folder()).output().await.unwrap()
}

async fn exported(gateway: &Gateway) -> Value {
    gateway.admin.get("/admin/v1/export").await.is(200)
}

fn problems(output: &Output) -> Vec<String> {
    assert_fails(output, "nothing was changed");
    String::from_utf8_lossy(&output.stderr)
        .lines()
        .filter(|line| !line.starts_with("error:"))
        .map(str::to_owned)
        .collect()
}

#[tokio::test]
async fn a_file_is_shown_as_a_diff_and_then_applied_and_recorded() {
    let gateway = Gateway::start().await;
    let planned = printed(apply(&gateway, SETTINGS, "--dry-run").await);
    assert!(
        planned.contains("+ remotes/finance\n") && planned.contains("    + writer.token: (a secret)\n"),
        "{planned}"
    );
    assert_eq!(exported(&gateway).await, json!({}));

    assert!(printed(apply(&gateway, SETTINGS, "").await).ends_with("5 created, 0 changed, 0 deleted, 0 unchanged\n"));
    gateway.log_in("etl", "s3cret").await.is(200);
    let finance = &exported(&gateway).await["remotes"]["finance"];
    let typed = ["warehouse", "classification", "purpose"].map(|field| finance[field].as_str().unwrap());
    assert_eq!(typed, ["012345678901", "no", "month-end\nclose # é\n"]);

    let changed = SETTINGS.replace("role: write", "role: read").replace("hidden-token", "other-token");
    let diff = printed(apply(&gateway, changed, "").await);
    assert!(diff.contains("~ grants/etl-rw\n    - role: write\n    + role: read\n"), "{diff}");
    assert!(diff.contains("~ remotes/finance\n    ~ a secret is replaced\n") && !diff.contains("-token"), "{diff}");
    let records = gateway.audit("operation=putGrant").await;
    let roles: Vec<_> = records.iter().map(|record| &record["change"]["after"]["role"]).collect();
    assert_eq!((roles, &records[0]["principal"]), (vec![&json!("read"), &json!("write")], &json!("admin")));
    let log = json!(gateway.audit("").await).to_string();
    assert!(["hidden-token", "other-token", "s3cret"].iter().all(|secret| !log.contains(secret)));
    assert_eq!(gateway.admin.verdict().await["ok"], true);
}

#[tokio::test]
async fn applying_an_export_changes_nothing_however_it_was_saved() {
    let gateway = Gateway::start().await;
    printed(apply(&gateway, SETTINGS, "").await);
    Provider::start(&gateway, json!({"console": {"client-id": "007", "client-secret": "hidden-too"}})).await;
    gateway.put("webhooks/hook", json!({"url": "https://hook.invalid"})).await;
    gateway.put("remotes/2024", json!({"kind": "local", "contact": " a: #b\r\n\t😀", "purpose": "null"})).await;
    gateway
        .put("exports/log", json!({"remote": "2024", "namespace": ["1e3", "~", "yes", "0x1F", "<<"], "table": "true"}))
        .await;
    let version = async || gateway.admin.get("/admin/v1/remotes/finance").await.header("etag").unwrap().to_owned();
    let (before, version_before) = (exported(&gateway).await, version().await);

    for format in ["yaml", "json"] {
        let file = printed(against(&gateway, &format!("export --format {format}")).await);
        assert!(!file.contains("hidden") && !file.contains("s3cret") && !file.contains("whsec"), "{file}");
        let utf16: Vec<u8> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let commented = format!("# one\n{}\n# two\n", file.replacen('\n', " # three\n", 1));
        for saved in [
            file.clone().into(),
            file.replace('\n', "\r\n").into(),
            format!("\u{feff}{file}").into(),
            commented.into(),
            utf16,
        ] {
            assert_eq!(
                printed(apply(&gateway, saved, "--prune").await),
                "0 created, 0 changed, 0 deleted, 9 unchanged\n"
            );
        }
    }
    assert_eq!((exported(&gateway).await, version().await), (before, version_before));
    gateway.log_in("etl", "s3cret").await.is(200);

    let elsewhere = apply(&Gateway::start().await, printed(against(&gateway, "export").await), "").await;
    assert!(problems(&elsewhere).iter().any(|problem| problem.ends_with("remotes/finance: writer.token is missing")));
}

#[tokio::test]
async fn all_problems_come_at_once_with_their_lines_and_nothing_is_applied() {
    let gateway = Gateway::start().await;
    let file = "\
remotes:
  good: {kind: local}
  finance:
    knd: rest
    warehouse: 111122223333
    writer:
      type: berer
catalogs:
  lake:
    mounts:
      - remote: finance
  pond:
    mounts:
      - remote: good
      - {remote: good, pth: [a]}
grants:
  narrow:
    grantee: admin
    role: read
    catalog: good
    table:
  lost: {grantee: admin, role: read, catalog: nowhere}
clients:
  etl: {client-secret: {env: UNSET}}
grnts: {}
---
remotes:
  good: {kind: local}
";
    let expected = [
        "f.yaml:4: remotes/finance: knd: Unknown field 'knd'; did you mean 'kind'?",
        "f.yaml:5: remotes/finance: warehouse: expected a string; put it in quotes",
        "f.yaml:7: remotes/finance: writer.type: Unknown value 'berer'; did you mean 'bearer'?",
        "f.yaml:15: catalogs/pond: mounts[1].pth: Unknown field 'pth'; did you mean 'path'?",
        "f.yaml:21: grants/narrow: a field on this line has no value",
        "f.yaml:22: grants/lost: catalog: Unknown catalog 'nowhere'",
        "f.yaml:24: clients/etl: client-secret: the environment variable UNSET is not set",
        "f.yaml:25: grnts: Unknown section 'grnts'; did you mean 'grants'?",
        "f.yaml:28: remotes/good: it is given more than once (also at f.yaml:2)",
    ];
    let found = problems(&apply(&gateway, file, "").await);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{found:#?}"
    );
    assert_eq!(exported(&gateway).await, json!({}));

    let broken = problems(&apply(&gateway, "remotes:\n  a: {kind: local}\n  b: {token: \"hidden\n", "").await);
    assert!(broken[0].starts_with("f.yaml:") && !broken[0].contains("hidden"), "{broken:?}");
    assert!(problems(&apply(&gateway, "clients:\n  a: {}\n  a: {}\n", "").await)[0].starts_with("f.yaml:3:"));
    assert!(
        problems(&apply(&gateway, "clients:\n  - name: a\n", "").await)[0]
            .starts_with("f.yaml:1: clients: expected each client")
    );

    for (secret, problem) in
        [("!hidden", "tag"), ("abc,hidden", "no value"), ("'${HIDDEN}'", "placeholder"), ("<no value>", "placeholder")]
    {
        let found = problems(&apply(&gateway, format!("clients:\n  a: {{client-secret: {secret}}}\n"), "").await);
        assert!(
            found[0].starts_with("f.yaml:2:") && found[0].contains(problem) && !found.concat().contains("hidden"),
            "{found:?}"
        );
    }
    assert!(problems(&apply(&gateway, "# nothing\n", "").await)[0].contains("it is empty"));

    let refused = gateway.admin.post("/admin/v1/apply", &json!({"remotes": {"a": {}, "b": 1}})).await;
    assert_eq!(refused.fails(400, "and 1 more").json["problems"][1]["resource"], "remotes/b");
    assert_eq!(gateway.record_of(&refused).await["outcome"], "failed");
}

#[tokio::test]
async fn an_export_applies_although_a_later_change_has_left_a_grant_without_its_users() {
    let gateway = Gateway::start().await;
    gateway.put("clients/trino", json!({"may-impersonate": true})).await;
    gateway.put("grants/dana", json!({"grantee": "user:trino/dana", "role": "audit"})).await;
    gateway.put("clients/trino", json!({})).await;
    let mut bundle = exported(&gateway).await;
    assert_eq!(
        gateway.admin.post("/admin/v1/apply?prune=true", &bundle).await.is(200),
        json!({"changes": [], "unchanged": 2})
    );
    bundle["grants"]["dana"]["role"] = "admin".into();
    gateway.admin.post("/admin/v1/apply", &bundle).await.fails(400, "Unknown issuer");
}

#[tokio::test]
async fn applies_at_two_replicas_at_once_each_take_effect_whole() {
    let gateway = Gateway::start().await;
    let replica = gateway.replica().await;
    let bundle =
        |team: &str| json!({"clients": (0..250).map(|index| (format!("{team}{index}"), json!({}))).collect::<Value>()});
    let apply_at = async |at: &Gateway, team| at.admin.post("/admin/v1/apply?prune=true", &bundle(team)).await.is(200);
    tokio::join!(apply_at(&gateway, "a"), apply_at(&replica, "b"), apply_at(&gateway, "c"));
    let clients = exported(&replica.restart().await).await["clients"].as_object().unwrap().clone();
    let teams: std::collections::BTreeSet<_> = clients.keys().map(|name| &name[..1]).collect();
    assert_eq!((clients.len(), teams.len()), (250, 1));
}

#[tokio::test]
async fn a_failure_of_the_database_half_way_leaves_nothing() {
    let gateway = Gateway::start().await;
    gateway.run_sql("ALTER TABLE feeds RENAME TO gone").await;
    let bundle = json!({"clients": {"etl": {}}, "webhooks": {"hook": {"url": "https://hook.invalid"}}});
    gateway.admin.post("/admin/v1/apply", &bundle).await.is(503);
    gateway.run_sql("ALTER TABLE gone RENAME TO feeds").await;
    assert_eq!(exported(&gateway.restart().await).await, json!({}));
}

#[tokio::test]
async fn prune_deletes_the_rest_but_not_what_is_needed() {
    let Pair { gateway, .. } = &Pair::with_mirror().await;
    let mut bundle = exported(gateway).await;
    let prune = async |caller: &Caller, bundle: &Value| caller.post("/admin/v1/apply?prune=true", bundle).await;
    prune(&gateway.admin, &json!({"remotes": {}})).await.fails(400, "would delete all");
    prune(&gateway.admin, &json!({"catalogs": bundle["catalogs"], "remotes": {"b": bundle["remotes"]["b"]}}))
        .await
        .fails(400, "mounts[0].remote: the remote 'a' is not given");
    prune(&gateway.admin, &json!({"remotes": {"b": bundle["remotes"]["b"]}}))
        .await
        .fails(400, "move or drop those first");

    let operator = gateway.client("operator", &[json!({"role": "admin"})]).await;
    prune(&operator, &bundle).await.fails(400, "client:operator would lose the role admin");
    bundle["grants"] = Value::Null;
    let deleted = prune(&gateway.admin, &bundle).await.is(200)["changes"].as_array().unwrap().len();
    assert_eq!((deleted, exported(gateway).await.get("grants")), (5, None));
    operator.get("/admin/v1/me").await.is(401);
}

#[tokio::test]
async fn a_generated_secret_stays_out_of_a_log_and_folders_are_read() {
    let gateway = Gateway::start().await;
    assert!(printed(apply(&gateway, "clients:\n  a:\n", "").await).contains("floegate client rotate a"));
    let shown: Value =
        serde_json::from_str(&printed(apply(&gateway, "clients:\n  b:\n", "--json --show-secrets").await)).unwrap();
    gateway.log_in("b", shown["changes"][0]["secret"].as_str().unwrap()).await.is(200);
    let hidden: Value = serde_json::from_str(&printed(apply(&gateway, "clients:\n  c:\n", "--json").await)).unwrap();
    assert_eq!(hidden["changes"][0]["secret"], Value::Null);

    let folder = gateway.folder().join("settings");
    std::fs::create_dir_all(folder.join("more")).unwrap();
    let escaped = "{\n\t\"remotes\": {\"home\": {\"kind\": \"local\", \"contact\": \"\\ud83d\\ude00\\/\"}}\n}";
    for (name, text) in
        [("a.yml", "clients: {a: {}}"), ("more/b.json", escaped), ("README.md", "# no"), ("none.yaml", "{}")]
    {
        std::fs::write(folder.join(name), text).unwrap();
    }
    assert!(
        printed(against(&gateway, "apply -f settings --prune").await)
            .ends_with("1 created, 0 changed, 2 deleted, 1 unchanged\n")
    );
    assert_eq!(exported(&gateway).await["remotes"]["home"]["contact"], "😀/");
}

#[tokio::test]
async fn nobody_could_reach_a_table_between_the_changes_of_one_apply() {
    let Lake { gateway, engine, .. } = &Lake::start().await;
    engine.get(ORDERS).await.is(200);
    let grant = |effect| json!({"grantee": "client:late", "role": "read", "catalog": "lake", "effect": effect});
    let bundle =
        json!({"clients": {"late": {}}, "grants": {"a": grant("allow"), "b": grant("deny"), "c": grant("allow")}});
    gateway.admin.post("/admin/v1/apply", &bundle).await.is(200);
    let ever = "/admin/v1/audit/reach?catalog=lake&namespace=sales&table=orders&since=2000-01-01";
    let of_late = async || {
        let mut rows = gateway.admin.get(ever).await.is(200)["items"].as_array().unwrap().clone();
        rows.retain(|row| row["grantee"] == "client:late" && row["role"] == "read");
        rows.len()
    };
    assert_eq!(of_late().await, 0);
    gateway.admin.delete("/admin/v1/grants/b").await.is(204);
    assert_eq!(of_late().await, 1);
}
