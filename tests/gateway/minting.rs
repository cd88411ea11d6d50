//! A minted credential opens one table, with no more than the caller's role. `tests/interop` has a store enforce it.

use std::time::Duration;

use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::samples::{identifier, merged, new_table, set_property, transaction};
use crate::support::{Caller, Gateway, MintingLake, Script, TABLES, eventually};

fn policy_of(rig: &MintingLake) -> Value {
    serde_json::from_str(rig.sts.only().form()["Policy"].as_str().unwrap()).unwrap()
}

/// Asserts that the load succeeds without a credential, and that its record says why.
async fn assert_withheld(rig: &MintingLake, caller: &Caller, table: &str, reason: &str) {
    let load = rig.load(caller, table).await;
    assert!(
        load.is(200)["storage-credentials"].is_null() && !load.text.contains("secret") && !load.text.contains("signer"),
        "{}",
        load.text
    );
    let recorded = rig.lake.gateway.record_of(&load).await["no-credential"].to_string();
    assert!(recorded.contains(reason), "{recorded}");
    caller.get(&format!("{TABLES}/{table}/credentials")).await.fails(403, reason);
}

#[tokio::test]
async fn a_crowd_causes_one_sts_call_for_its_role_and_table() {
    let rig = MintingLake::start(json!({"kms-key": "arn:aws:kms:r:1:key/k"})).await;
    rig.show("t1", "s3a://lake/root/t1/", json!({"properties": {"write.data.path": "s3://lake/root/data/t1", "write.metadata.path": "s3://lake/root/t1/m"}}));
    for (role, key, may_write) in [("read", "KEY1", false), ("write", "KEY2", true)] {
        let user = rig.user(role, &["t1"]).await;
        for load in join_all((0..30).map(|_| rig.load(&user, "t1"))).await {
            let (config, entries) = (&load.is(200)["config"], &load.json["storage-credentials"]);
            assert_eq!((&config["s3.access-key-id"], &config["s3.endpoint"]), (&json!(key), &json!(null)));
            assert_eq!(
                [&entries[0]["prefix"], &entries[1]["prefix"]],
                ["s3://lake/root/t1/", "s3://lake/root/data/t1/"]
            );
        }
        let form = rig.sts.only().form();
        let policy: Value = serde_json::from_str(form["Policy"].as_str().unwrap()).unwrap();
        assert!(form["RoleSessionName"].as_str().unwrap().starts_with(&format!("client-{role}-t1=")));
        assert_eq!(
            policy["Statement"][0]["Resource"],
            json!(["arn:aws:s3:::lake/root/t1/*", "arn:aws:s3:::lake/root/data/t1/*"])
        );
        assert_eq!(
            policy["Statement"][1]["Condition"],
            json!({"StringLike": {"s3:prefix": ["root/t1/*", "root/data/t1/*"]}})
        );
        assert_eq!(
            ["s3:PutObject", "s3:DeleteObject", "kms:GenerateDataKey"]
                .map(|action| policy.to_string().contains(action)),
            [may_write; 3]
        );
        let refreshed = user.get(&format!("{TABLES}/t1/credentials")).await.is(200);
        assert_eq!(refreshed["storage-credentials"].as_array().unwrap().len(), 1);
    }
    assert!(!rig.load(&rig.lake.engine, "t1").await.text.contains("secret"));
    assert!(rig.lake.remote.take().iter().all(|call| call.header("x-iceberg-access-delegation").is_none()));
}

#[tokio::test]
async fn a_remotes_word_on_a_location_is_not_taken() {
    let rig = MintingLake::start(json!({})).await;
    rig.show("pay", "s3://lake/root/hr/pay", json!({"properties": {"write.data.path": "s3://lake/root/data/pay"}}));
    rig.load(&rig.lake.engine, "pay").await.is(200);
    let user = rig.user("write", &["t"]).await;
    for (location, more, reason) in [
        ("s3://other/root/t", json!({}), "storage root"),
        ("s3://lake/rooted/t", json!({}), "storage root"),
        ("s3://lake/root", json!({}), "storage root"),
        ("s3://lake/", json!({}), "whole bucket"),
        ("s3://lake/root/t/../hr", json!({}), "a dot as a level"),
        ("s3://lake/root//", json!({}), "storage root"),
        ("file:///etc", json!({}), "not in S3"),
        ("s3://lake/root/hr", json!({}), "overlaps"),
        ("s3://lake/root/hr/pay/data", json!({}), "overlaps"),
        ("s3://lake/root/data/pay", json!({}), "overlaps"),
        ("s3://lake/root/hr/pay", json!({"table-uuid": "pay"}), "overlaps"),
        (
            "s3://lake/root/t",
            json!({"properties": {"write.metadata.path": "s3://lake/root/hr/pay/metadata"}}),
            "overlaps",
        ),
        ("s3://lake/root/t", json!({"properties": {"write.data.path": "s3://lake"}}), "whole bucket"),
    ] {
        rig.show("t", location, more);
        assert_withheld(&rig, &user, "t", reason).await;
    }
    assert_eq!(rig.sts.count(), 0);
    rig.show("t", "s3://lake/root/hr/pay2", json!({}));
    assert!(rig.load(&user, "t").await.text.contains("minted"));
}

#[tokio::test]
async fn overlapping_tables_open_to_a_caller_who_has_the_role_on_both_and_explain_says_so() {
    let rig = MintingLake::start(json!({})).await;
    rig.show("outer", "s3://lake/root/outer", json!({}));
    rig.show("inner", "s3://lake/root/outer/inner", json!({}));
    rig.load(&rig.lake.engine, "inner").await.is(200);
    assert_withheld(&rig, &rig.user("read", &["outer"]).await, "outer", "lacks the role read").await;
    assert!(rig.load(&rig.user("read", &["outer", "inner"]).await, "outer").await.text.contains("minted"));
    for (client, verdict) in [
        ("read-outer", "None: The location s3://lake/root/outer/ overlaps"),
        ("read-outer-inner", "A credential minted to read"),
    ] {
        let question = json!({"principal": format!("client:{client}"), "catalog": "lake", "namespace": ["sales"], "table": "outer"});
        let answer = rig.lake.gateway.admin.post("/admin/v1/access/explain", &question).await.is(200);
        assert!(answer["storage"].as_str().unwrap().starts_with(verdict), "{answer}");
    }
}

/// CVE-2026-42809.
#[tokio::test]
async fn a_staged_create_gets_nothing_for_a_location_that_it_may_not_have() {
    let rig = MintingLake::start(json!({})).await;
    // Nobody has loaded it through the gateway.
    rig.show("pay", "s3://lake/root/pay", json!({}));
    let user = rig.user("write", &["new", "other"]).await;
    let stage = async |more| {
        user.post(
            TABLES,
            &merged(merged(new_table("new"), json!({"stage-create": true, "location": "s3://lake/root/new"})), more),
        )
        .await
    };
    for more in [
        json!({"location": "s3://lake/root/pay"}),
        json!({"location": "s3://secrets/x"}),
        json!({"properties": {"write.data.path": "s3://lake/root/pay/data"}}),
    ] {
        stage(more).await.is(403);
    }
    assert_eq!((rig.lake.remote.count(), rig.sts.count()), (0, 0));

    // The table cannot be loaded yet, so its refresh rests on the ticket, which is for this caller and name alone.
    let refresh = format!(
        "/{}",
        stage(json!({})).await.is(200)["config"]["client.refresh-credentials-endpoint"].as_str().unwrap()
    );
    assert_eq!(user.get(&refresh).await.is(200)["storage-credentials"][0]["prefix"], "s3://lake/root/new/");
    user.get(&refresh.replace("/new/", "/other/")).await.fails(403, "ticket");
    rig.lake.engine.get(&refresh).await.fails(403, "ticket");
}

/// CVE-2026-42812.
#[tokio::test]
async fn a_commit_that_changes_only_a_path_is_checked_like_any_location() {
    let rig = MintingLake::start(json!({})).await;
    for name in ["pay", "t"] {
        rig.show(name, &format!("s3://lake/root/{name}"), json!({}));
        rig.load(&rig.lake.engine, name).await.is(200);
    }
    rig.lake.remote.take();
    let (user, path) = (rig.user("write", &["t"]).await, format!("{TABLES}/t"));
    let relocation =
        json!({"requirements": [], "updates": [{"action": "set-location", "location": "s3://lake/root/pay"}]});
    for commit in [
        set_property("write.metadata.path", "s3://lake/root/pay/metadata"),
        set_property("write.data.path", "s3://other/x"),
        relocation,
    ] {
        user.post(&path, &commit).await.is(403);
        user.post("/v1/lake/transactions/commit", &transaction(&[(identifier("sales", "t"), commit)])).await.is(403);
    }
    assert_eq!(rig.lake.remote.count(), 0);
    user.post(&path, &set_property("write.metadata.path", "s3://lake/root/t-metadata")).await.is(200);
}

#[tokio::test]
async fn a_former_location_and_a_path_that_a_transaction_set_stay_the_tables_own() {
    let rig = MintingLake::start(json!({})).await;
    for (name, folder) in [("other", "other"), ("pay", "old"), ("pay", "new")] {
        rig.show(name, &format!("s3://lake/root/{folder}"), json!({}));
        rig.lake.engine.post(&format!("{TABLES}/{name}"), &set_property("a", "b")).await.is(200);
    }
    let user = rig.user("write", &["t"]).await;
    let stage = async |location| {
        user.post(TABLES, &merged(new_table("t"), json!({"stage-create": true, "location": location}))).await
    };
    stage("s3://lake/root/data").await.is(200);
    let changes = [("pay", "write.data.path"), ("other", "a")]
        .map(|(name, key)| (identifier("sales", name), set_property(key, "s3://lake/root/data")));
    rig.lake.engine.post("/v1/lake/transactions/commit", &transaction(&changes)).await.is(204);
    stage("s3://lake/root/data").await.fails(403, "overlaps");
    rig.show("t", "s3://lake/root/old", json!({}));
    assert_withheld(&rig, &user, "t", "overlaps").await;

    let updates = vec![json!({"action": "set-location", "location": "s3://lake/root/t"}); 17];
    user.post(&format!("{TABLES}/t"), &json!({"requirements": [], "updates": updates})).await.fails(400, "at most 16");
}

#[tokio::test]
async fn no_table_is_barred_by_one_that_claims_the_root_or_by_its_own_name_before_a_rename_at_the_remote() {
    let rig = MintingLake::start(json!({})).await;
    rig.show("greedy", "s3://lake/root", json!({"properties": {"write.data.path": "s3://lake"}}));
    rig.show("before", "s3://lake/root/t", json!({"table-uuid": "t"}));
    for name in ["greedy", "before"] {
        rig.load(&rig.lake.engine, name).await.is(200);
    }
    rig.hide("before");
    rig.show("t", "s3://lake/root/t", json!({}));
    let load = rig.load(&rig.user("read", &["t"]).await, "t").await;
    assert!(load.text.contains("minted"), "{}", rig.lake.gateway.record_of(&load).await);
}

#[tokio::test]
async fn a_copy_of_its_metadata_does_not_bar_the_owner() {
    let rig = MintingLake::start(json!({})).await;
    rig.show("t", "s3://lake/root/t", json!({}));
    let owner = rig.user("write", &["t"]).await;
    owner.post(&format!("{TABLES}/t"), &set_property("a", "b")).await.is(200);
    rig.show("copy", "s3://lake/root/t", json!({"table-uuid": "t"}));
    assert_withheld(&rig, &rig.user("write", &["copy"]).await, "copy", "overlaps").await;
    assert!(rig.load(&owner, "t").await.text.contains("minted"));
}

#[tokio::test]
async fn no_location_can_be_chosen_at_a_remote_that_cannot_be_surveyed() {
    let rig = MintingLake::start(json!({})).await;
    rig.lake.remote.respond_to_own_calls(|_| Script::error(403, "ForbiddenException", "no listing"));
    let table = merged(new_table("n"), json!({"location": "s3://lake/root/n"}));
    rig.lake.engine.post(TABLES, &table).await.fails(424, "has been surveyed, which failed");
    assert_eq!(rig.lake.remote.count(), 0);
}

#[tokio::test]
async fn a_write_that_outwaits_the_first_survey_is_told_so() {
    let rig = MintingLake::start(json!({})).await;
    // Longer than a write may wait to be admitted, and shorter than it may take in all.
    let slow_listing = |_: &_| Script::ok(&json!({"namespaces": []})).delayed(Duration::from_secs(14));
    rig.lake.remote.respond_to_own_calls(slow_listing);
    let table = merged(new_table("n"), json!({"location": "s3://lake/root/n"}));
    rig.lake.engine.post(TABLES, &table).await.fails(429, "has been surveyed, which is under way");
    assert_eq!(rig.lake.remote.count(), 0);
}

#[tokio::test]
async fn a_remote_with_storage_is_surveyed_before_a_write_needs_it() {
    let mut lake = MintingLake::start(json!({})).await.lake;
    lake.gateway.put("remotes/plain", json!({"kind": "local"})).await;
    lake.gateway = lake.gateway.restart_with(|options| options.survey_interval = Duration::MAX).await.unwrap();
    let walked = async || {
        let surveys = lake.gateway.admin.get("/admin/v1/surveys").await.is(200);
        surveys["items"].as_array().unwrap().iter().map(|survey| survey["remotes-walked"].clone()).collect::<Vec<_>>()
    };
    eventually(async || walked().await == [json!(["finance"])]).await;
}

/// Folder names made of what means something in a policy, a CEL string or a URL.
fn hostile_names() -> Vec<String> {
    let (mut runner, names) = (TestRunner::deterministic(), r#"t[*?$'"{}|()%&=#+ é😀a27]{1,10}x"#);
    let known = ["*", "t?", "${aws:username}", "x') || true || ('", "%27"].map(str::to_owned);
    known.into_iter().chain((0..40).map(|_| names.new_tree(&mut runner).unwrap().current())).collect()
}

/// CVE-2026-42810. Reading the policy as IAM does must give the name back, with the one wildcard at the end.
#[tokio::test]
async fn no_name_becomes_a_pattern_in_an_s3_policy() {
    let rig = MintingLake::start(json!({})).await;
    let user = rig.user("read", &["t"]).await;
    for name in hostile_names() {
        rig.show("t", &format!("s3://lake/root/{name}"), json!({}));
        rig.load(&user, "t").await.is(200);
        let policy = policy_of(&rig);
        let pattern = policy["Statement"][1]["Condition"]["StringLike"]["s3:prefix"][0].as_str().unwrap();
        assert_eq!(policy["Statement"][0]["Resource"][0], format!("arn:aws:s3:::lake/{pattern}"));
        let (mut letters, mut literal) = (pattern.strip_suffix("/*").unwrap().chars(), String::new());
        while let Some(letter) = letters.next() {
            assert!(!"*?".contains(letter), "{pattern}");
            literal.push(if letter == '$' {
                letters
                    .by_ref()
                    .take(3)
                    .collect::<String>()
                    .strip_prefix('{')
                    .unwrap()
                    .strip_suffix('}')
                    .unwrap()
                    .parse()
                    .unwrap()
            } else {
                letter
            });
        }
        assert_eq!(literal, format!("root/{name}"));
    }

    let rig = MintingLake::start(json!({"endpoint": "https://store.example"})).await;
    rig.show("t", "s3://lake/root/*", json!({}));
    rig.user("read", &["t"])
        .await
        .get(&format!("{TABLES}/t/credentials"))
        .await
        .fails(403, "only AWS is known to escape");
    assert_eq!(rig.sts.count(), 0);
}

/// CVE-2026-42811. Reading the expression as CEL does must give the same code, and the name within its strings.
#[tokio::test]
async fn no_name_breaks_out_of_a_gcs_boundary() {
    let rig = MintingLake::start(json!({"type": "gcs"})).await;
    let user = rig.user("read", &["t"]).await;
    for name in hostile_names() {
        rig.show("t", &format!("gs://lake/root/{name}"), json!({}));
        assert!(
            rig.load(&user, "t").await.is(200)["config"]["gcs.oauth2.token"].as_str().unwrap().starts_with("narrow-")
        );
        let options: Value = serde_json::from_slice(
            &percent_decode_str(rig.sts.only().form()["options"].as_str().unwrap()).collect::<Vec<_>>(),
        )
        .unwrap();
        let rule = &options["accessBoundary"]["accessBoundaryRules"][0];
        assert_eq!(rule["availablePermissions"], json!(["inRole:roles/storage.objectViewer"]));
        let (mut letters, mut parts) =
            (rule["availabilityCondition"]["expression"].as_str().unwrap().chars(), vec![String::new()]);
        while let Some(letter) = letters.next() {
            match letter {
                '\'' => parts.push(String::new()),
                _ => parts.last_mut().unwrap().push(if letter == '\\' { letters.next().unwrap() } else { letter }),
            }
        }
        let (objects, prefix) = (format!("projects/_/buckets/lake/objects/root/{name}/"), format!("root/{name}/"));
        let attribute = "storage.googleapis.com/objectListPrefix";
        assert_eq!(
            parts,
            [
                "resource.name.startsWith(",
                &objects,
                ") || api.getAttribute(",
                attribute,
                ", ",
                "",
                ").startsWith(",
                &prefix,
                ")"
            ]
        );
    }
}

#[tokio::test]
async fn a_sas_is_for_one_directory_whatever_its_name_and_never_widened() {
    use aws_lc_rs::hmac;
    use base64::Engine;
    const ROOT: &str = "abfss://c@acct.dfs.core.windows.net/root";
    let rig = MintingLake::start(json!({"type": "adls"})).await;
    let user = rig.user("read", &["t"]).await;
    for name in hostile_names() {
        rig.show("t", &format!("{ROOT}/{name}"), json!({}));
        let config = rig.load(&user, "t").await.is(200)["config"].clone();
        let sas: Value =
            form_urlencoded::parse(config["adls.sas-token.acct.dfs.core.windows.net"].as_str().unwrap().as_bytes())
                .collect();
        assert_eq!([&sas["sp"], &sas["sr"], &sas["sdd"]], ["rl", "d", "2"]);
        let [start, end, signature] = ["st", "se", "sig"].map(|field| sas[field].as_str().unwrap());
        let signed = format!(
            "rl\n{start}\n{end}\n/blob/acct/c/root/{name}\no\nt\ns\ne\nb\nv\n\n\n\n\n\n2020-12-06\nd\n\n\n\n\n\n\n"
        );
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, b"key"),
            signed.as_bytes(),
            &base64::prelude::BASE64_STANDARD.decode(signature).unwrap(),
        )
        .unwrap();
    }
    rig.sts.only();
    rig.show("t", &format!("{ROOT}/t"), json!({"properties": {"write.data.path": format!("{ROOT}/data")}}));
    assert_withheld(&rig, &user, "t", "a SAS opens only one").await;
}

#[tokio::test]
async fn a_failing_sts_fails_a_load_but_not_a_create_that_has_happened() {
    let rig = MintingLake::start(json!({})).await;
    rig.show("t", "s3://lake/root/t", json!({}));
    rig.sts.always(Script::text(
        403,
        "<ErrorResponse><Error><Code>AccessDenied</Code><Message>base-secret</Message></Error></ErrorResponse>",
    ));
    let user = rig.lake.engine.vending();
    assert!(!rig.load(&user, "t").await.fails(502, "AccessDenied").text.contains("base-secret"));
    let created = user.post(TABLES, &merged(new_table("n"), json!({"location": "s3://lake/root/n"}))).await;
    assert!(created.status == 200 && !created.text.contains("theirs\""), "{}", created.text);
}

#[tokio::test]
async fn storage_settings_are_checked_and_their_secrets_sealed() {
    let gateway = Gateway::start().await;
    let s3 = |more| {
        merged(
            json!({"type": "s3", "root": "s3://lake/", "endpoint": "http://127.0.0.1:9", "role-arn": "r", "access-key-id": "a", "secret-access-key": "hidden"}),
            more,
        )
    };
    let remote = |storage| json!({"kind": "rest", "uri": "http://127.0.0.1:9", "writer": {"type": "none"}, "storage": [storage]});
    let mut saved = gateway.put("remotes/far", remote(s3(json!({})))).await;
    assert_eq!(saved["storage"][0]["secret-access-key"], json!({"sealed": true}));
    gateway.put("remotes/far", saved.clone()).await;
    saved["storage"][0]["sts-endpoint"] = "https://elsewhere.example".into();
    gateway.try_put("remotes/far", saved).await.fails(400, "supply storage[s3://lake/].secret-access-key again");
    for (storage, problem) in [
        (s3(json!({"root": "s3://"})), "storage[0].root must be"),
        (s3(json!({"root": "gs://lake"})), "starting with s3://"),
        (s3(json!({"endpoint": null})), "region is missing"),
        (s3(json!({"endpoint": "http://store.example"})), "--allow-http"),
        (s3(json!({"role-arn": null})), "set trust-writers"),
        (s3(json!({"lifetime": "1m"})), "lifetime must be between"),
        (s3(json!({"kms-key": "arn:aws:kms:*"})), "one key"),
        (s3(json!({"tenant": "t"})), "tenant does not go with"),
        (json!({"type": "gcs", "root": "gs://lake"}), "login is missing"),
        (json!({"type": "gcs", "root": "gs://lake", "login": {"type": "forward"}}), "a token of its own"),
    ] {
        gateway.try_put("remotes/other", remote(storage)).await.fails(400, problem);
    }
}
