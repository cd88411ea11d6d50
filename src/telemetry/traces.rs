//! A span for each request and for each of its calls. Without a collector, a caller's trace still reaches the remote.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const FLUSH_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Traces(Option<(SdkTracerProvider, SdkTracer)>);

/// A span of the gateway's, or else its caller's.
#[derive(Clone)]
pub struct Trace {
    context: Context,
    tracer: Option<SdkTracer>,
}

impl Traces {
    /// Spans go out in batches from a thread of their own, and are dropped if the collector does not keep up.
    pub fn exporting_to(collector: &str) -> anyhow::Result<Self> {
        let endpoint = format!("{}/v1/traces", collector.trim_end_matches("/v1/traces"));
        let exporter = SpanExporter::builder().with_http().with_endpoint(endpoint).build()?;
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "floegate".to_owned());
        let resource = Resource::builder().with_service_name(name).build();
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        let tracer = provider.tracer("floegate");
        Ok(Self(Some((provider, tracer))))
    }

    pub fn begin(&self, request: &HeaderMap) -> Option<Trace> {
        let tracer = self.0.as_ref().map(|(_, tracer)| tracer.clone());
        (tracer.is_some() || request.contains_key(TRACEPARENT)).then(|| {
            let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(request));
            Trace { context, tracer }.child("request", SpanKind::Server)
        })
    }

    pub async fn flush(&self) {
        if let Some((provider, _)) = self.0.clone() {
            let _ = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_WAIT)).await;
        }
    }
}

impl Trace {
    fn child(&self, name: &'static str, kind: SpanKind) -> Self {
        let Some(tracer) = &self.tracer else { return self.clone() };
        let span = SpanBuilder::from_name(name).with_kind(kind).start_with_context(tracer, &self.context);
        Self { context: self.context.with_span(span), tracer: self.tracer.clone() }
    }

    /// Starts the span of a call, and names it in the call's headers.
    pub fn begin_call(&self, operation: &'static str, call: &mut HeaderMap) -> Self {
        let child = self.child(operation, SpanKind::Client);
        TraceContextPropagator::new().inject_context(&child.context, &mut Headers(call));
        child
    }

    /// `status` is `None` if there was no reply.
    pub fn end(&self, operation: &str, status: Option<u16>, facts: &[(&'static str, Option<&str>)]) {
        let span = self.context.span();
        if !span.is_recording() {
            return;
        }
        span.update_name(operation.to_owned());
        span.set_attributes(facts.iter().filter_map(|(key, value)| Some(KeyValue::new(*key, (*value)?.to_owned()))));
        span.set_attributes(status.map(|status| KeyValue::new("http.response.status_code", i64::from(status))));
        if status.is_none_or(|status| status >= 500) {
            span.set_status(Status::error(""));
        }
        span.end();
    }
}

struct Headers<M>(M);

impl Extractor for Headers<&HeaderMap> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}

impl Injector for Headers<&mut HeaderMap> {
    fn set(&mut self, key: &str, value: String) {
        self.0.extend(key.parse::<HeaderName>().ok().zip(value.parse().ok()).filter(|_| !value.is_empty()));
    }
}
