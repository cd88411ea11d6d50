//! Metrics and traces. tests/interop checks them with Prometheus's and OpenTelemetry's own code.

use std::time::Duration;

use crate::support::samples::table_reply;
use crate::support::{Lake, ORDERS, Remote, Script};

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[tokio::test]
async fn metrics_tell_the_gateways_time_from_the_remotes_and_name_nothing_of_a_callers() {
    let Lake { gateway, remote, engine } = &Lake::start().await;
    remote.always(Script::ok(&table_reply()).delayed(Duration::from_millis(50)));
    engine.get(ORDERS).await.is(200);
    engine.get(ORDERS).await.is(200);
    engine.get("/v1/secret-catalog/namespaces/x/tables/y").await.is(404);
    let site = r#"remote="finance",operation="loadTable"}"#;
    let mut values = Vec::new();
    for series in [
        format!(r#"requests_total{{status="200",outcome="ok",{site}"#),
        format!(r#"remote_calls_total{{outcome="2xx",{site}"#),
        format!("gateway_seconds_count{{{site}"),
        format!("remote_fetched_bytes_total{{{site}"),
        r#"loads_total{remote="finance",source="unchanged"}"#.to_owned(),
    ] {
        values.push(gateway.metric(&series).await.to_string());
    }
    assert_eq!(values, ["2", "2", "2", &(2 * table_reply().to_string().len()).to_string(), "1"]);
    assert!(gateway.metric(&format!("remote_seconds_sum{{{site}")).await >= 0.1);
    let page = gateway.anonymous.get("/metrics").await.text;
    assert!(!["secret-catalog", "orders", "manage-lake"].iter().any(|name| page.contains(name)));
}

#[tokio::test]
async fn a_trace_continues_into_the_remote_with_or_without_a_collector() {
    let Lake { gateway, remote, engine } = Lake::start().await;
    let parent = format!("00-{TRACE_ID}-00f067aa0ba902b7-01");
    for (sent, passed_on) in [(&*parent, Some(&*parent)), ("nonsense", None)] {
        engine.with("traceparent", sent).get(ORDERS).await.is(200);
        assert_eq!(remote.only().header("traceparent"), passed_on);
    }

    let collector = Remote::start().await;
    collector.always(Script::text(200, ""));
    let gateway = gateway.restart_with(|options| options.otlp_endpoint = Some(collector.url.clone())).await.unwrap();
    let load = gateway.anonymous.bearing(engine.token()).with("traceparent", &parent).get(ORDERS).await;
    let child = remote.only().header("traceparent").unwrap().to_owned();
    assert!(child.starts_with(&format!("00-{TRACE_ID}-")) && child != parent);
    gateway.restart().await;
    let spans = collector.take();
    assert!(
        spans
            .iter()
            .any(|batch| batch.line == "POST /v1/traces" && batch.body.contains(load.header("x-request-id").unwrap()))
    );
}
