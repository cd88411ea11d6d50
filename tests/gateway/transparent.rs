//! Transparent: what the gateway does not need to understand passes unchanged, and names mean one thing.

use floegate::protocol::{Name, Namespace, Operation, Route, encode, find_operation};
use http::Method;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::samples::{append, identifier, listed, new_table, new_view, rename, transaction};
use crate::support::{Gateway, Lake, ORDERS, Script, TABLES};

/// No typed model keeps all of this: unknown fields and types, 64-bit ids, spacing, escapes and the order of keys.
const ODD_JSON: &str = r#"{ "z": 1.10, "id": -9223372036854775808, "big": 18446744073709551616123, "type": "geometry(srid:4326)",
    "text": "\u00e9\/\ud83e\uddca é", "a": [ {}, null ] }"#;

#[tokio::test]
async fn metadata_and_unknown_fields_of_a_reply_pass_byte_for_byte() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    let padding = "x".repeat(100_000);
    for metadata in [ODD_JSON.to_owned(), format!(r#"{{"pad": "{padding}", "more": {ODD_JSON}}}"#)] {
        let reply = format!(r#"{{"metadata-location":"m","metadata":{metadata},"from-the-future":{ODD_JSON}}}"#);
        remote.always(Script::text(200, &reply));
        // The second load takes the path that compares and does not scan.
        for _ in 0..2 {
            assert_eq!(engine.get(ORDERS).await.text, reply);
        }
        assert_eq!(engine.post(ORDERS, &append(1, None)).await.text, reply);
    }
}

#[tokio::test]
async fn remembered_metadata_never_stands_in_for_other_bytes() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    let replies = [
        r#"{"a":"1","metadata":{"v":1},"z":"1"}"#,
        r#"{"a":"2","metadata":{"v":1},"z":"longer"}"#,
        r#"{"a":"longer","metadata":{"v":1},"z":"1"}"#,
        r#"{"a":"1","metadata":{"v":2},"z":"1"}"#,
        r#"{"a":{"metadata":{"v":2}},"metadata":{}}"#,
        r#"{"a":"1","metadatX":{"v":2},"metadata":{}}"#,
    ];
    for reply in replies {
        remote.next(Script::text(200, reply));
        assert_eq!(engine.get(ORDERS).await.text, reply);
    }
    for broken in
        [r#"{"a":"1","metadatX":{"v":2},"metadata":{}"#, r#"{"a":"1","metadatX":{"v":2},"metadata":{},"metadata":{}}"#]
    {
        remote.next(Script::text(200, broken));
        engine.get(ORDERS).await.fails(502, "Remote 'finance'");
    }
}

#[tokio::test]
async fn a_staged_create_and_its_commit_arrive_as_they_were_sent() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    let create = format!(
        r#"{{"name":"orders", "stage-create":true,"properties":{{"format-version":"3"}},"schema":{ODD_JSON}}}"#
    );
    engine.send(Method::POST, TABLES, create.clone()).await.is(200);
    assert_eq!(remote.only().body, create);

    let rest = format!(
        r#""requirements":[{{"type":"assert-create"}}],"updates":[{{"action":"upgrade-format-version","format-version":3}},{{"action":"new","x":{ODD_JSON}}}],"y":{ODD_JSON}}}"#
    );
    engine.send(Method::POST, ORDERS, format!("{{{rest}")).await.is(200);
    assert_eq!(remote.only().body, format!("{{{rest}"));

    let named = |namespace| format!(r#"{{"identifier":{{"namespace":["{namespace}"],"name":"orders","new":1}},{rest}"#);
    engine.send(Method::POST, ORDERS, named("sales")).await.is(200);
    assert_eq!(remote.only().body, named("sales_prod"));
}

fn odd_name() -> impl Strategy<Value = String> {
    let pieces = [
        "/", "+", " ", "%", "%2F", "%1F", "%2e", ".", "..", "?", "#", "&", "=", ",", ";", "\\", "\"", "'", "\0", "\n",
        "é", "🧊", "A",
    ];
    let piece = prop_oneof![3 => prop::sample::select(pieces.to_vec()).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    let name = prop::collection::vec(piece, 1..6).prop_map(|pieces| pieces.concat());
    name.prop_filter("not a valid level", |name| name != "." && name != ".." && !name.contains('\x1f'))
}

fn odd_names(count: usize) -> Vec<(Vec<String>, String)> {
    let (strategy, mut runner) = ((prop::collection::vec(odd_name(), 1..4), odd_name()), TestRunner::deterministic());
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// As Java encodes names, with `+` for a space.
fn java_path(levels: &[String]) -> String {
    form_urlencoded::byte_serialize(levels.join("\x1f").as_bytes()).collect()
}

#[test]
fn any_name_survives_the_way_into_a_url_and_back() {
    for (levels, name) in odd_names(5000) {
        let namespace = Namespace::new(levels.iter().map(|level| Name::new(level).unwrap()).collect()).unwrap();
        let route = Route::new(Operation::LoadTable, namespace, Some(Name::new(&name).unwrap()));
        let mut url = "http://remote".to_owned();
        route.write_path(&mut url, "p", "%1F");
        let url = url::Url::parse(&url).unwrap();
        let operation = find_operation(&Method::GET, url.path()).unwrap();
        assert_eq!(Route::parse(operation, url.path()).unwrap(), ("p".into(), route));
    }
}

#[tokio::test]
async fn any_name_is_the_same_to_the_grant_the_remote_and_the_record() {
    let Lake { gateway, remote, .. } = &Lake::start().await;
    for (levels, name) in odd_names(40) {
        let grant = json!({"role": "read", "catalog": "finance", "namespace": levels, "table": name});
        let engine = gateway.client("odd", &[grant]).await;
        let path =
            format!("/v1/finance/namespaces/{}/tables/{}", java_path(&levels), java_path(std::slice::from_ref(&name)));
        let answer = engine.get(&path).await;
        answer.is(200);
        engine.get(&format!("{path}x")).await.is(403);

        let line = remote.only().line;
        let decoded: Vec<_> =
            line.split('/').map(|segment| percent_decode_str(segment).decode_utf8().unwrap()).collect();
        assert_eq!(decoded[3..], ["namespaces", &levels.join("\x1f"), "tables", &name]);
        let record = gateway.record_of(&answer).await;
        assert_eq!((&record["namespace"], &record["table"]), (&json!(levels), &json!(name)));
    }
}

#[tokio::test]
async fn any_name_works_in_a_local_catalog() {
    let gateway = Gateway::start().await;
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let engine = gateway.client_with("manage", "home").await;
    let longest = (vec!["é".repeat(512); 8], "🧊".repeat(256));
    for (index, (levels, name)) in odd_names(20).into_iter().chain([longest]).enumerate() {
        let levels = [vec![index.to_string()], levels].concat();
        let tables = format!("/v1/home/namespaces/{}/tables", java_path(&levels));
        engine.post("/v1/home/namespaces", &json!({ "namespace": levels })).await.is(200);
        engine.post(&tables, &new_table(&name)).await.is(200);
        assert_eq!(engine.get(&tables).await.is(200)["identifiers"], json!([{"namespace": levels, "name": name}]));
        let (last, parent) = levels.split_last().unwrap();
        assert_eq!(
            listed(&engine.get(&format!("/v1/home/namespaces?parent={}", java_path(parent))).await.is(200)),
            [last]
        );
        engine.delete(&format!("{tables}/{}", encode(&name))).await.is(204);
    }
}

#[tokio::test]
async fn a_plus_is_a_space_and_goes_out_as_percent_20() {
    let Lake { gateway, remote, .. } = &Lake::start().await;
    let engine = gateway.client_with("read", "finance").await;
    for namespace in ["sales+eu", "sales%20eu"] {
        engine.get(&format!("/v1/finance/namespaces/{namespace}/tables/a%2Bb")).await.is(200);
        assert_eq!(remote.only().line, "GET /v1/wh/namespaces/sales%20eu/tables/a%2Bb");
    }
}

#[tokio::test]
async fn no_spelling_reaches_another_table() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    for namespace in ["sales%1F..", "sales%1F%2E", "sales%1F%1Fx", "sales%FF"] {
        engine.get(&format!("/v1/lake/namespaces/{namespace}/tables/t")).await.is(400);
    }
    engine.post(TABLES, &new_table("..")).await.fails(400, "cannot be '..'");
    engine.post("/v1/lake/namespaces", &json!({"namespace": ["sales", "a\u{1f}b"]})).await.fails(400, "U+001F");
    engine.post(TABLES, &json!({"name": "mine", "NAME": "yours"})).await.fails(400, "must be spelled 'name'");
    engine.send(Method::POST, TABLES, r#"{"name": "mine", "n\u0061me": "yours"}"#).await.fails(400, "repeated");
    let mut commit = append(1, None);
    commit["identifier"] = identifier("sales", "other");
    engine.post(ORDERS, &commit).await.fails(400, "names sales.other, but the path names sales.orders");
    assert_eq!(remote.count(), 0);
}

#[tokio::test]
async fn a_remote_with_its_own_separator_gets_it_and_never_an_ambiguous_level() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.config(Script::ok(&json!({"defaults": {}, "overrides": {"namespace-separator": "%2E"}})));
    engine.get("/v1/lake/namespaces/sales%1Feu/tables/a.b").await.is(200);
    assert_eq!(remote.only().line, "GET /v1/namespaces/sales_prod%2Eeu/tables/a.b");
    engine.get("/v1/lake/namespaces/sales%1Feu.secret/tables/t").await.fails(404, "NoSuchTableException");
    engine.post("/v1/lake/namespaces", &json!({"namespace": ["sales", "a.b"]})).await.fails(400, "separator");
    assert_eq!(remote.count(), 0);
}

#[tokio::test]
async fn a_remotes_prefix_is_used_byte_for_byte() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    for prefix in ["catalogs/main", "catalogs/111:sub:bucket", "arn%3Aaws%3As3tables%3Ar%3A111%3Abucket%2Fb"] {
        remote.config(Script::ok(&json!({"defaults": {"prefix": "loses"}, "overrides": {"prefix": prefix}})));
        gateway.put("remotes/finance", remote.settings(json!({"warehouse": "my wh/1"}))).await;
        assert_eq!(engine.get("/v1/config").await.is(200)["overrides"]["prefix"], "lake");
        engine.get(ORDERS).await.is(200);
        assert_eq!(remote.only().line, format!("GET /v1/{prefix}/namespaces/sales_prod/tables/orders"));
    }
    assert_eq!(remote.handshakes()[0].line, "GET /v1/config?warehouse=my%20wh%2F1");
}

#[tokio::test]
async fn names_in_bodies_and_queries_are_translated_both_ways() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.next(Script::ok(&json!({"namespace": ["sales_prod", "eu"], "properties": {"k": "v"}, "new": 1})));
    let created = engine.post("/v1/lake/namespaces", &json!({"namespace": ["sales", "eu"], "x": 1})).await.is(200);
    assert_eq!(remote.only().json(), json!({"namespace": ["sales_prod", "eu"], "x": 1}));
    assert_eq!(created, json!({"namespace": ["sales", "eu"], "properties": {"k": "v"}, "new": 1}));

    remote.next(Script::text(204, ""));
    engine.post("/v1/lake/tables/rename", &rename(&identifier("sales", "a"), &identifier("sales", "b"))).await.is(204);
    assert_eq!(remote.only().json(), rename(&identifier("sales_prod", "a"), &identifier("sales_prod", "b")));

    engine.get(&format!("{ORDERS}?snapshots=refs&referenced-by=sales%1Fv%2C1,sales%1Fv2")).await.is(200);
    assert!(remote.only().line.ends_with("?referenced-by=sales_prod%1Fv%2C1,sales_prod%1Fv2&snapshots=refs"));
    engine.get(&format!("{ORDERS}?referenced-by=elsewhere%1Fv")).await.is(200);
    assert!(remote.only().line.ends_with("/orders"));
}

#[tokio::test]
async fn a_metadata_table_probe_is_always_no_such_table() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let probe = "/v1/lake/namespaces/sales%1Forders/tables/snapshots";
    for script in
        [Script::error(404, "NoSuchNamespaceException", "no"), Script::error(400, "InvalidInputException", "one level")]
    {
        remote.next(script);
        engine.get(probe).await.fails(404, "NoSuchTableException");
    }
    let narrow = gateway
        .client("narrow", &[json!({"role": "read", "catalog": "lake", "namespace": ["sales"], "table": "orders"})])
        .await;
    narrow.get(probe).await.fails(404, "NoSuchTableException");
    narrow.get(&probe.replace("orders", "other")).await.is(403);
    engine.get("/v1/lake/namespaces/unmounted/tables/t").await.fails(404, "NoSuchTableException");
}

#[tokio::test]
async fn a_remote_without_views_looks_like_one_with_none() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    let views = "/v1/lake/namespaces/sales/views";
    let unlisted = json!({"defaults": {}, "overrides": {}});
    let listed_without = json!({"defaults": {}, "overrides": {}, "endpoints": [Operation::LoadTable.endpoint()]});
    for (config, script) in [
        (&unlisted, Script::text(404, "404 page not found")),
        (&unlisted, Script::text(405, "")),
        (&unlisted, Script::error(404, "NotFound", "Path not found")),
        (&unlisted, Script::error(406, "OperationNotSupportedException", "no views")),
        (&listed_without, Script::hang_up()),
    ] {
        remote.config(Script::ok(config));
        remote.always(script);
        gateway.put("remotes/finance", remote.settings(json!({}))).await;
        assert_eq!(engine.get(views).await.is(200)["identifiers"], json!([]));
        engine.get(&format!("{views}/v")).await.fails(404, "NoSuchViewException");
        engine.head(&format!("{views}/v")).await.is(404);
        engine.post(&format!("{ORDERS}/metrics"), &json!({})).await.is(204);
        engine.post(views, &new_view("v")).await.is(406);
    }
}

#[tokio::test]
async fn an_existence_check_that_the_remote_does_not_list_becomes_a_load() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.config(Script::ok(&json!({"defaults": {}, "overrides": {}})));
    engine.head(ORDERS).await.is(204);
    assert_eq!(remote.only().line, "GET /v1/namespaces/sales_prod/tables/orders");
}

#[tokio::test]
async fn a_one_table_transaction_goes_out_as_a_plain_commit() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    let commit = append(1, None);
    engine
        .post("/v1/lake/transactions/commit", &transaction(&[(identifier("sales", "orders"), commit.clone())]))
        .await
        .is(204);
    let sent = remote.only();
    assert_eq!(sent.line, "POST /v1/wh/namespaces/sales_prod/tables/orders");
    assert_eq!(sent.json(), transaction(&[(identifier("sales_prod", "orders"), commit)])["table-changes"][0]);
}

#[tokio::test]
async fn purge_is_always_stated_and_never_invented() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    remote.always(Script::text(204, ""));
    for (query, sent) in
        [("", "false"), ("?purgeRequested=False", "false"), ("?purgeRequested=True", "true"), ("?purge=true", "false")]
    {
        engine.delete(&format!("{ORDERS}{query}")).await.is(204);
        assert!(remote.only().line.ends_with(&format!("/orders?purgeRequested={sent}")));
    }
    engine.delete(&format!("{ORDERS}?purgeRequested=yes")).await.fails(400, "true or false");
    engine.delete(&format!("{ORDERS}?purgeRequested=false&purgeRequested=true")).await.fails(400, "more than once");
}

#[tokio::test]
async fn a_remotes_error_of_any_form_becomes_the_envelope() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    for (script, status, text) in [
        (
            Script::error(404, "NoSuchTableException", "Table does not exist: x"),
            404,
            "NoSuchTableException: Table does not exist: x",
        ),
        (
            Script::json(404, &json!({"error": {"code": "NotFound", "message": "gone"}})),
            404,
            "NoSuchTableException: gone",
        ),
        (Script::json(403, &json!({"message": "bad signature"})), 403, "Remote 'finance' answered 403: bad signature"),
        (Script::json(502, &json!({"error": {"code": 400, "type": "X", "message": "inner"}})), 502, "Remote 'finance'"),
        (
            Script::text(404, "<html>nginx</html>"),
            404,
            "NotFoundException: Remote 'finance' answered 404 with something that is not JSON",
        ),
        (Script::text(200, "<html>Sign in</html>"), 502, "Check its uri"),
        (Script::ok(&json!({"Output": {}})), 502, "no table metadata"),
        (Script::text(304, ""), 502, "Remote 'finance'"),
        (Script::text(401, ""), 502, "refused the gateway's login"),
        (Script::text(429, "slow down"), 429, "Remote 'finance'"),
        (Script::hang_up(), 502, "broke off"),
    ] {
        remote.next(script);
        engine.get(ORDERS).await.fails(status, text);
    }
}
