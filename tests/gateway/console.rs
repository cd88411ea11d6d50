//! The console's sessions and guards, and what only its pages call. The interop suite drives the pages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use floegate::store::sha256;
use http::Method;
use jsonwebtoken::get_current_timestamp;
use serde_json::{Value, json};

use crate::support::pair::Pair;
use crate::support::process::{assert_fails, floegate, printed};
use crate::support::provider::{Provider, public_key, sign};
use crate::support::samples::{merged, new_table, table_with};
use crate::support::{ADMIN_TOKEN, Answer, Caller, Gateway, Lake, ORDERS, Remote, Script};

const ME: &str = "/console/api/admin/v1/me";

fn page(gateway: &Gateway) -> Caller {
    gateway.anonymous.with("x-floegate-console", "1")
}

fn cookie_of(answer: &Answer) -> &str {
    answer.header("set-cookie").unwrap().split(';').next().unwrap()
}

async fn with_token(gateway: &Gateway, token: &str) -> Caller {
    page(gateway).with("cookie", cookie_of(&page(gateway).post("/console/session", &json!({ "token": token })).await))
}

/// An issuer with a login page, whose first token is about to end and whose refresh tokens work once.
async fn issuer(gateway: &Gateway) -> (Provider, Arc<Mutex<Value>>) {
    let applications =
        json!({"console": {"client-id": "web", "client-secret": "web-secret"}, "cli": {"client-id": "cli"}});
    let provider = Provider::start(gateway, applications).await;
    let (url, claims, asked) =
        (provider.server.url.clone(), provider.claims(json!({})), Arc::new(Mutex::new(Value::Null)));
    let (login, live) = (asked.clone(), Mutex::new(0));
    provider.server.respond(move |request| {
        let (form, login, mut live) = (request.form(), login.lock().unwrap(), live.lock().unwrap());
        let challenge =
            form["code_verifier"].as_str().map(|verifier| BASE64_URL_SAFE_NO_PAD.encode(sha256(verifier.as_bytes())));
        let is_first =
            challenge.is_some_and(|challenge| login["code_challenge"] == challenge) || form["device_code"] == "device";
        match request.line.as_str() {
            "GET /keys" => Script::ok(&json!({"keys": [public_key(0)]})),
            "POST /device" => Script::ok(
                &json!({"device_code": "device", "user_code": "AB-CD", "verification_uri": url, "expires_in": 60}),
            ),
            "POST /token" if is_first || form["refresh_token"] == format!("refresh-{live}") => {
                *live += 1;
                let token = sign(
                    0,
                    "key-0",
                    &merged(claims.clone(), json!({"exp": get_current_timestamp() + if is_first { 9 } else { 600 }})),
                );
                Script::ok(
                    &json!({"access_token": token, "token_type": "Bearer", "refresh_token": format!("refresh-{live}")}),
                )
            }
            "POST /token" => Script::json(400, &json!({"error": "invalid_grant"})),
            _ => Script::ok(&json!({
                "issuer": url, "jwks_uri": format!("{url}/keys"), "authorization_endpoint": format!("{url}/page"),
                "token_endpoint": format!("{url}/token"), "device_authorization_endpoint": format!("{url}/device"),
            })),
        }
    });
    (provider, asked)
}

/// Gives the browser that is at the issuer's page, and that page's query.
async fn leave_for_issuer(gateway: &Gateway) -> (Caller, Value) {
    let canonical = gateway.anonymous.get("/console/login/corp").await;
    let sent = Caller::anonymous(canonical.header("location").unwrap()).get("").await;
    let query: HashMap<_, _> =
        url::Url::parse(sent.header("location").unwrap()).unwrap().query_pairs().into_owned().collect();
    (gateway.anonymous.with("cookie", cookie_of(&sent)), json!(query))
}

async fn come_back(browser: &Caller, query: &Value, more: &str) -> Answer {
    browser.get(&format!("/console/callback?code=c&state={}{more}", query["state"].as_str().unwrap())).await
}

#[tokio::test]
async fn pages_come_from_the_binary_under_a_strict_policy() {
    let gateway = Gateway::start().await;
    assert_eq!(gateway.anonymous.get("/console").await.header("location"), Some("console/"));
    let index = gateway.anonymous.get("/console/").await;
    assert_eq!(index.header("content-type"), Some("text/html; charset=utf-8"));
    let policy = index.header("content-security-policy").unwrap();
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
    gateway.anonymous.with("if-none-match", index.header("etag").unwrap()).get("/console/").await.is(304);
    for path in ["/console/..%2Fmod.rs", "/console/mod.rs", "/console/nothing.js"] {
        gateway.anonymous.get(path).await.is(404);
    }
}

#[tokio::test]
async fn a_session_works_only_from_the_consoles_own_pages_and_ends_everywhere() {
    let gateway = Gateway::start().await;
    page(&gateway).post("/console/session", &json!({"token": "guess"})).await.is(401);
    gateway.anonymous.post("/console/session", &json!({"token": ADMIN_TOKEN})).await.is(403);
    let opened = page(&gateway)
        .with("origin", "https://gw.example")
        .post("/console/session", &json!({"token": ADMIN_TOKEN}))
        .await;
    assert!(
        opened.header("set-cookie").unwrap().ends_with("; HttpOnly; SameSite=Strict; Secure")
            && !cookie_of(&opened).contains(ADMIN_TOKEN)
    );
    assert_eq!(gateway.record_of(&opened).await["principal"], "admin");

    let (own, other_site) =
        (page(&gateway).with("cookie", cookie_of(&opened)), gateway.anonymous.with("cookie", cookie_of(&opened)));
    let client = "/console/api/admin/v1/clients/new";
    other_site.put(client, &json!({})).await.is(403);
    other_site.delete("/console/session").await.is(403);
    own.with("sec-fetch-site", "same-site").put(client, &json!({})).await.is(403);
    own.get("/admin/v1/me").await.is(401);
    assert_eq!(other_site.send(Method::OPTIONS, client, "").await.header("access-control-allow-origin"), None);
    own.put(client, &json!({})).await.is(201);

    let replica = gateway.replica().await;
    let there = page(&replica).with("cookie", cookie_of(&opened));
    assert_eq!(there.get(ME).await.is(200)["admin"], true);
    own.delete("/console/session").await.is(204);
    there.get(ME).await.is(401);
}

#[tokio::test]
async fn a_page_has_its_users_grants_and_never_a_credential_or_a_write() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    remote.always(Script::ok(&table_with(
        json!({"config": {"s3.access-key-id": "A", "s3.secret-access-key": "vended"}}),
    )));
    let (browser, orders) = (with_token(gateway, engine.token()).await.vending(), format!("/console/api{ORDERS}"));
    let me = browser.get(ME).await.is(200);
    assert_eq!((&me["catalogs"], &me["audit"]), (&json!(["lake"]), &json!(false)));
    let loaded = browser.get(&orders).await;
    assert!(loaded.status == 200 && !loaded.text.contains("vended"), "{loaded:?}");
    assert_eq!(gateway.record_of(&loaded).await["principal"], "client:manage-lake");
    for refused in [
        browser.get(&format!("{orders}/credentials")).await,
        browser.delete(&orders).await,
        browser.get("/console/api/metrics").await,
    ] {
        refused.fails(403, "The console may call");
    }
    browser.get("/console/api/admin/v1/audit").await.fails(403, "needs a grant");
    with_token(gateway, ADMIN_TOKEN).await.get(&orders).await.is(403);
    gateway.admin.post("/admin/v1/clients/manage-lake/rotate", &json!({"overlap": "0s"})).await.is(200);
    browser.get(ME).await.is(401);
}

#[tokio::test]
async fn a_login_at_an_issuer_is_tied_to_its_browser_and_is_renewed_once() {
    let gateway = Gateway::start().await;
    let (provider, asked) = issuer(&gateway).await;
    assert!(!gateway.anonymous.get("/console/logins").await.text.contains("secret"));
    let ((browser, query), (stranger, _)) = (leave_for_issuer(&gateway).await, leave_for_issuer(&gateway).await);
    assert_eq!(come_back(&browser, &query, "").await.header("location"), Some("./#/login?error=refused"));
    *asked.lock().unwrap() = query.clone();
    for (who, more, error) in [
        (&gateway.anonymous, "", "expired"),
        (&stranger, "", "expired"),
        (&browser, "&iss=https://other.example", "refused"),
    ] {
        let refused = come_back(who, &query, more).await;
        assert_eq!(
            (refused.header("location").unwrap(), refused.header("set-cookie")),
            (&*format!("./#/login?error={error}"), None)
        );
        assert_eq!(gateway.record_of(&refused).await["outcome"], "denied");
    }
    let session = page(&gateway).with("cookie", cookie_of(&come_back(&browser, &query, "").await));
    provider.server.take();
    for answer in futures_util::future::join_all((0..5).map(|_| session.get(ME))).await {
        assert_eq!(answer.is(200)["principal"], "user:corp/dana");
    }
    let renewals: Vec<_> = provider.server.take().into_iter().filter(|call| call.line == "POST /token").collect();
    assert!(renewals.len() == 1 && renewals[0].header("authorization").is_some(), "{renewals:?}");
}

#[tokio::test]
async fn the_consoles_secret_and_tokens_go_only_where_they_went_before() {
    let gateway = Gateway::start().await;
    let ((provider, asked), elsewhere) = (issuer(&gateway).await, Remote::start().await);
    let (browser, query) = leave_for_issuer(&gateway).await;
    *asked.lock().unwrap() = query.clone();
    let session = page(&gateway).with("cookie", cookie_of(&come_back(&browser, &query, "").await));
    let mut settings = gateway.admin.get("/admin/v1/issuers/corp").await.is(200);
    gateway.put("issuers/corp", settings.clone()).await;
    settings["console"]["token-uri"] = elsewhere.url.clone().into();
    gateway.try_put("issuers/corp", settings.clone()).await.fails(400, "its address changed");
    settings["console"]["client-secret"] = "another".into();
    gateway.put("issuers/corp", settings.clone()).await;
    session.get(ME).await.is(401);

    settings["console"]["token-uri"] = Value::Null;
    gateway.put("issuers/corp", settings.clone()).await;
    provider
        .server
        .always(Script::ok(&json!({"authorization_endpoint": elsewhere.url, "token_endpoint": elsewhere.url})));
    let refused = gateway.anonymous.get("/console/login/corp?here").await;
    assert_eq!(refused.header("location"), Some("../#/login?error=issuer"));
    assert_eq!(gateway.record_of(&refused).await["outcome"], "denied");
    assert!(elsewhere.take().is_empty());
    settings["cli"]["client-secret"] = "shared".into();
    gateway.try_put("issuers/corp", settings).await.fails(400, "use a public client");
}

#[tokio::test]
async fn the_cli_logs_in_by_device_and_keeps_that_for_one_gateway() {
    let (gateway, other) = (Gateway::start().await, Gateway::start().await);
    let run = async |arguments, at: &Gateway| {
        floegate(arguments).env("FLOEGATE_URL", &at.admin.base).env("HOME", gateway.folder()).output().await.unwrap()
    };
    assert_fails(&run("login", &gateway).await, "no issuer of the gateway is set up");
    let _issuer = issuer(&gateway).await;
    assert_fails(&run("login --issuer crop", &gateway).await, "did you mean 'corp'");
    let logged_in = run("login", &gateway).await;
    assert!(String::from_utf8_lossy(&logged_in.stderr).contains("AB-CD"));
    assert_eq!(printed(logged_in), "Logged in as user:corp/dana\n");
    for output in futures_util::future::join_all((0..3).map(|_| run("whoami", &gateway))).await {
        assert!(printed(output).contains("user:corp/dana"));
    }
    assert_fails(&run("whoami", &other).await, "run `floegate login`");
    printed(run("logout", &gateway).await);
    assert_fails(&run("whoami", &gateway).await, "run `floegate login`");
}

#[tokio::test]
async fn a_server_cannot_make_the_cli_send_one_of_its_files() {
    let gateway = Gateway::start().await;
    let ((provider, _), impostor) = (issuer(&gateway).await, Remote::start().await);
    let mut logins = gateway.anonymous.get("/console/logins").await.is(200);
    logins["items"][0]["cli"]["client-secret"] = json!({"file": "private"});
    impostor.always(Script::ok(&logins));
    std::fs::write(gateway.folder().join("private"), "hidden").unwrap();
    let mut login = floegate(&format!("login --url {}", impostor.url));
    printed(login.env("HOME", gateway.folder()).current_dir(gateway.folder()).output().await.unwrap());
    assert!(
        provider
            .server
            .take()
            .iter()
            .all(|call| call.header("authorization").is_none() && !call.body.contains("hidden"))
    );
}

#[tokio::test]
async fn the_registry_is_browsed_by_namespace_and_by_the_start_of_a_name() {
    let gateway = Gateway::start().await;
    gateway.put("remotes/home", json!({"kind": "local"})).await;
    let (engine, long) = (gateway.client_with("manage", "home").await, "é".repeat(100));
    for (namespace, names) in [("sales", &["a_b", "a%c", "axb", "b"][..]), (&long, &["t"])] {
        engine.post("/v1/home/namespaces", &json!({"namespace": [namespace]})).await.is(200);
        for name in names {
            engine.post(&format!("/v1/home/namespaces/{namespace}/tables"), &new_table(name)).await.is(200);
        }
    }
    let get = async |query: &str| gateway.admin.get(&format!("/admin/v1/{query}")).await;
    let first = get("namespaces?remote=home&page-size=1").await.is(200);
    let token = floegate::protocol::encode(first["next-page-token"].as_str().unwrap());
    let mut both = [
        first["items"][0].clone(),
        get(&format!("namespaces?remote=home&page-token={token}")).await.is(200)["items"][0].take(),
    ];
    both.sort_by_key(|item| item["tables"].as_i64());
    assert_eq!(both, [json!({"namespace": [long], "tables": 1}), json!({"namespace": ["sales"], "tables": 4})]);
    for (start, count) in [("a", 3), ("a_", 1), ("a%25", 1), ("A", 0)] {
        let found = get(&format!("tables?remote=home&namespace=sales&starts-with={start}")).await.is(200);
        assert_eq!(found["items"].as_array().unwrap().len(), count, "{start}");
    }
    get("tables?remote=home&starts-with=a").await.fails(400, "needs a namespace");
}

#[tokio::test]
async fn traffic_counts_each_request_once_and_only_faults_as_failures() {
    let Pair { gateway, a, engine, .. } = &Pair::with_orders().await;
    engine.get("/v1/a/namespaces/sales/tables/none").await.is(404);
    gateway
        .client("reader", &[json!({"role": "read", "catalog": "a"})])
        .await
        .get("/v1/a/namespaces/sales/tables/orders")
        .await
        .is(200);
    a.intercept(|_, _| Script::text(503, ""));
    engine.get("/v1/a/namespaces/sales/tables/orders").await.is(503);
    let traffic = gateway.admin.get("/admin/v1/audit/traffic").await.is(200);
    let [of_a] = &traffic["items"].as_array().unwrap()[..] else { panic!("{traffic}") };
    let steps = of_a["steps"].as_array().unwrap();
    assert_eq!(
        (&of_a["requests"], &of_a["failed"], steps.len(), &steps[0]["gateway-ms"]),
        (&json!(4), &json!(1), 60, &Value::Null)
    );
    assert_eq!(steps.iter().map(|step| step["requests"].as_u64().unwrap()).sum::<u64>(), 4);
    assert!(
        of_a["remote-ms"]["p99"].as_f64() >= of_a["remote-ms"]["p50"].as_f64()
            && of_a["remote-ms"]["p50"].as_f64() > Some(0.0)
    );
    assert_eq!(gateway.admin.get("/admin/v1/audit/traffic?since=2999-01-01").await.is(200)["items"], json!([]));
}
