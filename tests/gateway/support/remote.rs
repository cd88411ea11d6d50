//! A remote that answers as it is told to, and keeps what it was sent.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use floegate::protocol::Operation;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::samples::{merged, table_reply};

#[derive(Clone, Debug)]
pub struct Received {
    /// Such as `GET /v1/wh/namespaces?parent=a`, as it was on the wire.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn form(&self) -> Value {
        form_urlencoded::parse(self.body.as_bytes())
            .map(|(key, value)| (key.into_owned(), value.into_owned()))
            .collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// One answer.
#[derive(Clone)]
pub struct Script {
    /// `None` closes the connection instead.
    status: Option<u16>,
    headers: Vec<(&'static str, String)>,
    body: String,
    held: Option<Arc<Semaphore>>,
    delay: Duration,
}

impl Script {
    pub fn text(status: u16, body: &str) -> Self {
        Self { status: Some(status), headers: Vec::new(), body: body.to_owned(), held: None, delay: Duration::ZERO }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::text(status, &body.to_string())
    }

    pub fn ok(body: &Value) -> Self {
        Self::json(200, body)
    }

    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::json(status, &json!({"error": {"code": status, "type": kind, "message": message}}))
    }

    pub fn hang_up() -> Self {
        Self { status: None, ..Self::text(200, "") }
    }

    pub fn silence() -> Self {
        Self::hang_up().held_by(&Arc::new(Semaphore::new(0)))
    }

    /// Each answer waits for a permit.
    pub fn held_by(self, gate: &Arc<Semaphore>) -> Self {
        Self { held: Some(gate.clone()), ..self }
    }

    pub fn delayed(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }
}

type Responder = Box<dyn Fn(&Received) -> Script + Send>;

struct State {
    config: Script,
    queued: VecDeque<Script>,
    otherwise: Responder,
    received: Vec<Received>,
    handshakes: Vec<Received>,
    /// Answers the calls that the gateway makes for its own purposes, which are kept apart.
    own_calls: Option<Responder>,
    own_received: Vec<Received>,
}

#[derive(Clone)]
pub struct Remote {
    pub url: String,
    state: Arc<Mutex<State>>,
}

/// [`table_reply`] for `orders`, and for any other name a table of its own.
fn table_of(request: &Received) -> Value {
    let (mut reply, path) = (table_reply(), request.line.split([' ', '?']).nth(1).unwrap());
    if !path.ends_with("/orders") {
        reply["metadata"]["location"] = format!("s3://lake{path}").into();
    }
    reply
}

impl Remote {
    /// It has the prefix `wh`, lists every endpoint, and answers anything with a table.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoints: Vec<_> = Operation::ALL.iter().map(|operation| operation.endpoint()).collect();
        let state = State {
            config: Script::ok(&json!({"defaults": {}, "overrides": {"prefix": "wh"}, "endpoints": endpoints})),
            queued: VecDeque::new(),
            otherwise: Box::new(|request| Script::ok(&table_of(request))),
            received: Vec::new(),
            handshakes: Vec::new(),
            own_calls: Some(Box::new(|request| Script::ok(&table_of(request)))),
            own_received: Vec::new(),
        };
        let remote = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::new(state.into()) };
        let server = remote.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let server = server.clone();
                let service = hyper::service::service_fn(move |request| server.clone().answer(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        remote
    }

    async fn answer(self, request: http::Request<Incoming>) -> Result<Response, &'static str> {
        let (parts, body) = request.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned();
        let received = Received { line: format!("{} {}", parts.method, parts.uri), headers: parts.headers, body };
        let script = {
            let mut state = self.state.lock().unwrap();
            if parts.uri.path().ends_with("/v1/config") {
                state.handshakes.push(received);
                state.config.clone()
            } else if received.header("x-floegate-purpose").is_some() {
                let script = state.own_calls.as_ref().unwrap_or(&state.otherwise)(&received);
                state.own_received.push(received);
                script
            } else {
                let script = state.queued.pop_front().unwrap_or_else(|| (state.otherwise)(&received));
                state.received.push(received);
                script
            }
        };
        if !script.delay.is_zero() {
            tokio::time::sleep(script.delay).await;
        }
        if let Some(gate) = script.held {
            gate.acquire().await.unwrap().forget();
        }
        let response = Response::builder().status(script.status.ok_or("hung up")?);
        let response =
            script.headers.into_iter().fold(response, |response, (name, value)| response.header(name, value));
        Ok(response.body(Body::from(script.body)).unwrap())
    }

    /// The document that registers this remote, with `overrides`; a null removes a field.
    pub fn settings(&self, overrides: Value) -> Value {
        let mut settings = merged(
            json!({"kind": "rest", "uri": self.url, "writer": {"type": "bearer", "token": "writer-token"}, "limits": {}}),
            overrides,
        );
        // A scripted failure is meant for the caller to see.
        settings["limits"] = merged(json!({"retries": 0, "pause-after-failures": 0}), settings["limits"].take());
        settings
    }

    pub fn config(&self, script: Script) {
        self.state.lock().unwrap().config = script;
    }

    /// The answer to one coming request.
    pub fn next(&self, script: Script) {
        self.state.lock().unwrap().queued.push_back(script);
    }

    pub fn always(&self, script: Script) {
        self.respond(move |_| script.clone());
    }

    pub fn respond(&self, responder: impl Fn(&Received) -> Script + Send + 'static) {
        self.state.lock().unwrap().otherwise = Box::new(responder);
    }

    pub fn respond_to_own_calls(&self, responder: impl Fn(&Received) -> Script + Send + 'static) {
        self.state.lock().unwrap().own_calls = Some(Box::new(responder));
    }

    /// For engines' requests and the gateway's own calls alike.
    pub fn respond_to_all(&self, responder: impl Fn(&Received) -> Script + Send + 'static) {
        self.respond(responder);
        self.state.lock().unwrap().own_calls = None;
    }

    pub fn take_own_calls(&self) -> Vec<Received> {
        std::mem::take(&mut self.state.lock().unwrap().own_received)
    }

    /// The requests since the last call, without handshakes and the gateway's own calls.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.state.lock().unwrap().received)
    }

    pub fn lines(&self) -> Vec<String> {
        self.take().into_iter().map(|received| received.line).collect()
    }

    /// Asserts that there was exactly one request since the last call.
    #[track_caller]
    pub fn only(&self) -> Received {
        let mut received = self.take();
        assert_eq!(received.len(), 1, "{received:?}");
        received.remove(0)
    }

    pub fn count(&self) -> usize {
        self.state.lock().unwrap().received.len()
    }

    pub fn handshakes(&self) -> Vec<Received> {
        self.state.lock().unwrap().handshakes.clone()
    }
}
