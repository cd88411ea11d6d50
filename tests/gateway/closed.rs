//! Closed: no secret and no way round the gateway gets out.

use serde_json::json;

use crate::support::samples::{identifier, merged, new_table, set_property, table_with, transaction};
use crate::support::{Gateway, Lake, ORDERS, Remote, Script, TABLES, eventually};

const OTHER_KEY: &str = "ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8=";

#[tokio::test]
async fn only_allowed_config_reaches_an_engine_and_no_override_is_followed() {
    let (Lake { remote, engine, .. }, elsewhere) = (&Lake::start().await, Remote::start().await);
    let config = json!({
        "uri": elsewhere.url, "prefix": "wh-1", "token": "t", "credential": "c", "oauth2-server-uri": "u", "header.Authorization": "h",
        "io-impl": "a.B", "py-io-impl": "a.B", "s3.signer.uri": "u", "s3.remote-signing-enabled": "true", "s3.proxy-uri": "u",
        "client.refresh-credentials-endpoint": "u", "s3.secret-access-key": "k", "table-default.s3.secret-access-key": "k",
        "s3.sse.type": "custom", "s3.sse.key": "k", "client.region": "eu-north-1", "s3.endpoint": null,
    });
    let allowed = json!({"client.region": "eu-north-1", "s3.sse.type": "custom"});
    remote.config(Script::ok(&json!({"defaults": config, "overrides": config})));
    remote.always(Script::ok(&table_with(
        json!({"config": config, "remote-signing-config": {"headers": {"a": ["secret"]}}}),
    )));

    let gateways = engine.get("/v1/config").await.is(200);
    assert_eq!(
        gateways["defaults"],
        merged(allowed.clone(), json!({"header.X-Iceberg-Access-Delegation": "vended-credentials"}))
    );
    assert_eq!(
        gateways["overrides"],
        json!({"client.region": "eu-north-1", "s3.sse.type": "custom", "prefix": "lake"})
    );
    for answer in [
        engine.get(ORDERS).await,
        engine.post(TABLES, &new_table("orders")).await,
        engine.post(ORDERS, &set_property("a", "b")).await,
    ] {
        assert_eq!(answer.is(200), table_with(json!({ "config": allowed })));
    }

    remote.next(Script::text(307, "").with("location", &elsewhere.url));
    assert_eq!(engine.get(ORDERS).await.fails(502, "does not follow").header("location"), None);
    assert_eq!((elsewhere.count(), elsewhere.handshakes().len()), (0, 0));
}

#[tokio::test]
async fn with_several_remotes_each_table_carries_its_own_remotes_storage_settings() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    remote.config(Script::ok(
        &json!({"defaults": {"s3.endpoint": "https://store.example", "token": "t"}, "overrides": {}}),
    ));
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    gateway
        .put("catalogs/lake", json!({"mounts": [{"remote": "finance"}, {"path": ["home"], "remote": "home"}]}))
        .await;
    assert_eq!(engine.get("/v1/config").await.is(200)["defaults"]["s3.endpoint"], json!(null));
    assert_eq!(engine.get(ORDERS).await.is(200)["config"], json!({"s3.endpoint": "https://store.example"}));
}

#[tokio::test]
async fn properties_that_redirect_clients_are_refused_in_writes_and_removed_from_loads() {
    let Lake { remote, engine, .. } = &Lake::start().await;
    for key in
        ["s3.signer.uri", "s3.signer", "uri", "s3.endpoint", "s3.proxy-uri", "py-io-impl", "adls.connection-string"]
    {
        let in_transaction = transaction(&[(identifier("sales", "t"), set_property(key, "x"))]);
        engine.post(TABLES, &json!({"name": "t", "properties": {key: "x"}})).await.fails(400, key);
        engine.post(ORDERS, &set_property(key, "x")).await.fails(400, key);
        engine.post("/v1/lake/transactions/commit", &in_transaction).await.fails(400, key);
    }
    assert_eq!(remote.count(), 0);

    remote.always(Script::text(
        200,
        r#"{"metadata":{"a":1.0,"propert\u0069es":{"owner":"me","s3.\u0065ndpoint":"x"},"z":[ 1 ]}}"#,
    ));
    for _ in 0..2 {
        assert_eq!(engine.get(ORDERS).await.text, r#"{"metadata":{"a":1.0,"properties":{"owner":"me"},"z":[ 1 ]}}"#);
    }
}

#[tokio::test]
async fn the_callers_headers_stay_with_the_gateway() {
    let Lake { remote, engine, .. } = &Lake::start_with(json!({"writer": {"type": "none"}})).await;
    let answer = engine.with("cookie", "session=1").with("x-forwarded-host", "elsewhere").get(ORDERS).await;
    let sent = remote.only();
    let mut names: Vec<_> = sent.headers.keys().map(http::HeaderName::as_str).collect();
    names.sort_unstable();
    assert_eq!(names, ["accept", "host", "user-agent", "x-request-id"]);
    assert_eq!(sent.header("x-request-id"), answer.header("x-request-id"));
}

#[tokio::test]
async fn secrets_are_in_no_reply_record_or_stored_row() {
    let Lake { gateway, remote, engine } =
        &Lake::start_with(json!({"reader": {"type": "client-credentials", "client-secret": "reader/secret"}})).await;
    let reader = gateway.client_with("read", "lake").await;
    let generated = gateway.put("clients/new", json!({})).await["client-secret"].as_str().unwrap().to_owned();
    remote.respond(|request| {
        let echo = format!("{:?} {}", request.header("authorization"), request.body);
        Script::json(400, &json!({"error": {"message": echo, "type": "Echo", "code": 400, "stack": [echo]}}))
    });

    let mut seen = vec![
        engine.get(ORDERS).await.fails(400, "Bearer <secret>").text.clone(),
        reader.get(ORDERS).await.fails(502, "client_secret=<secret>").text.clone(),
        gateway.try_put("remotes/typo", json!({"kind": "rest", "writer": "writer-token"})).await.text,
    ];
    for path in ["remotes", "remotes/finance", "clients", "clients/new", "audit/export"] {
        seen.push(gateway.admin.get(&format!("/admin/v1/{path}")).await.text);
    }
    let dump = "SELECT document || sealed FROM settings";
    seen.extend(sqlx::query_scalar::<_, String>(dump).fetch_all(gateway.store().await.reader()).await.unwrap());
    for secret in [
        "writer-token",
        "reader/secret",
        "reader%2Fsecret",
        "manage-lake-secret",
        &generated,
        engine.token(),
        gateway.admin.token(),
    ] {
        assert_eq!(seen.iter().find(|text| text.contains(secret)), None);
    }
}

#[tokio::test]
async fn a_stored_secret_is_kept_only_for_the_same_addresses() {
    let (Lake { gateway, remote, engine }, elsewhere) = (&Lake::start().await, Remote::start().await);
    let mut shown = gateway.admin.get("/admin/v1/remotes/finance").await.is(200);
    assert_eq!(shown["writer"], json!({"type": "bearer", "token": {"sealed": true}}));
    shown["contact"] = "finance-data@example.com".into();
    for document in [shown.clone(), remote.settings(json!({"writer": {"type": "bearer"}}))] {
        gateway.put("remotes/finance", document).await;
        engine.get(ORDERS).await.is(200);
        assert_eq!(remote.only().header("authorization"), Some("Bearer writer-token"));
    }
    shown["uri"] = elsewhere.url.as_str().into();
    gateway.try_put("remotes/finance", shown).await.fails(400, "supply writer.token again");

    gateway
        .put(
            "remotes/finance",
            remote.settings(json!({"writer": {"type": "client-credentials", "client-secret": "s"}})),
        )
        .await;
    let moved = remote.settings(json!({"writer": {"type": "client-credentials", "token-uri": elsewhere.url}}));
    gateway.try_put("remotes/finance", moved).await.fails(400, "supply writer.client-secret again");
}

#[tokio::test]
async fn a_secret_file_is_read_again_when_it_changes() {
    let Lake { gateway, remote, engine } =
        &Lake::start_with(json!({"writer": {"type": "bearer", "token": {"file": "finance"}}})).await;
    engine.get(ORDERS).await.fails(502, "the file 'finance' in the secrets folder cannot be read");
    let folder = gateway.folder().join("secrets");
    std::fs::create_dir(&folder).unwrap();
    for (contents, header) in [("first\n", "Bearer first"), ("\u{feff}second\r\n", "Bearer second")] {
        std::fs::write(folder.join("finance"), contents).unwrap();
        eventually(async || {
            engine.get(ORDERS).await.status == 200 && remote.only().header("authorization") == Some(header)
        })
        .await;
    }
    let outside = remote.settings(json!({"writer": {"type": "bearer", "token": {"file": "../secret-key"}}}));
    gateway.try_put("remotes/finance", outside).await.fails(400, "plain file name");
}

#[tokio::test]
async fn the_secret_key_can_be_rotated_and_a_wrong_one_stops_the_start() {
    use secrecy::ExposeSecret;
    let Lake { gateway, remote, engine } = Lake::start().await;
    let first_key = gateway.options.secret_key.clone().unwrap();
    let both = format!("{OTHER_KEY}, {}", first_key.expose_secret());
    let gateway = gateway.restart_with(|options| options.secret_key = Some(both.into())).await.unwrap();
    let gateway = gateway.restart_with(|options| options.secret_key = Some(OTHER_KEY.into())).await.unwrap();
    gateway.anonymous.bearing(engine.token()).get(ORDERS).await.is(200);
    assert_eq!(remote.only().header("authorization"), Some("Bearer writer-token"));

    let refusal = gateway.restart_with(|options| options.secret_key = Some(first_key)).await.err().unwrap();
    assert!(refusal.to_string().contains("FLOEGATE_SECRET_KEY"), "{refusal}");
}

#[tokio::test]
async fn plain_http_needs_loopback_or_the_operators_word() {
    // Registering makes no call, so these hosts are never contacted.
    let gateway = Gateway::start_with(|options| options.allow_http = vec!["named.invalid".to_owned()]).await;
    let register = async |uri: &str| {
        gateway.try_put("remotes/r", json!({"kind": "rest", "uri": uri, "writer": {"type": "none"}})).await
    };
    register("http://other.invalid").await.fails(400, "--allow-http other.invalid");
    register("https://user:password@other.invalid").await.fails(400, "cannot hold a user or password");
    register("file:///etc").await.fails(400, "https://");
    register("http://named.invalid:8181").await.is(201);
    register("https://other.invalid").await.is(200);
}
