//! Bodies: read within a limit, and sent without copying their large parts.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::budget::UNIT_BYTES;
use super::{ApiError, Budget, Reservation};

pub const MAX_REQUEST_BYTES: usize = 32 << 20;
/// Below this, copying a value costs less than sending it as a chunk of its own.
const COPY_BELOW_BYTES: usize = 2048;
const REQUEST_BODY_TIMEOUT: Duration = Duration::from_mins(1);
/// A declared length is only a claim, so no more than this is set aside before the bytes arrive.
const MAX_RESERVED_BYTES: usize = 8 << 20;

/// A body of known length, held as pieces.
#[derive(Default)]
pub struct Chunks {
    sealed: VecDeque<Bytes>,
    tail: Vec<u8>,
}

impl Chunks {
    pub(super) fn push_small(&mut self, bytes: &[u8]) {
        if self.tail.capacity() == 0 {
            self.tail.reserve(256);
        }
        self.tail.extend_from_slice(bytes);
    }

    pub(super) fn push(&mut self, bytes: &Bytes) {
        if bytes.len() < COPY_BELOW_BYTES {
            return self.push_small(bytes);
        }
        self.sealed.push_back(std::mem::take(&mut self.tail).into());
        self.sealed.push_back(bytes.clone());
    }

    pub(super) fn push_key(&mut self, key: &str) {
        serde_json::to_writer(&mut self.tail, key).expect("memory can be written");
        self.tail.push(b':');
    }

    /// Keeps the reservation until the connection has let go of the large pieces.
    #[must_use]
    pub fn holding(mut self, reservation: Option<&Arc<Reservation>>) -> Self {
        struct Held(Bytes, #[expect(dead_code, reason = "it is there to be dropped")] Arc<Reservation>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        if let Some(reservation) = reservation {
            for piece in &mut self.sealed {
                *piece = Bytes::from_owner(Held(std::mem::take(piece), reservation.clone()));
            }
        }
        self
    }

    pub(super) fn into_bytes(mut self) -> Bytes {
        if self.sealed.is_empty() {
            return self.tail.into();
        }
        self.sealed.push_back(self.tail.into());
        self.sealed.make_contiguous().concat().into()
    }
}

impl From<Vec<u8>> for Chunks {
    fn from(tail: Vec<u8>) -> Self {
        Self { sealed: VecDeque::new(), tail }
    }
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let chunk = self.sealed.pop_front().unwrap_or_else(|| std::mem::take(&mut self.tail).into());
        Poll::Ready(Some(Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.sealed.is_empty() && self.tail.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.sealed.iter().map(Bytes::len).sum::<usize>() + self.tail.len()) as u64)
    }
}

pub fn json_response(status: StatusCode, body: impl Into<Chunks>) -> Response {
    let mut response = Response::new(axum::body::Body::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub enum BodyError<E> {
    TooLarge,
    Broken(E),
}

#[derive(Clone, Copy)]
pub struct Reception<'a> {
    pub limit: usize,
    /// The body that is likely to come. As long as it does, it is only compared, and then given back itself.
    pub expected: Option<&'a Bytes>,
    /// With the principal whose share of it is used.
    pub budget: Option<(&'a Budget, Option<&'a Arc<str>>)>,
}

impl Reception<'_> {
    pub fn up_to(limit: usize) -> Self {
        Self { limit, expected: None, budget: None }
    }
}

/// Reads a whole body. One that declares more than the limit is refused before any of it is read.
pub async fn read_body<B>(
    mut body: B,
    reception: Reception<'_>,
) -> Result<(Bytes, Option<Arc<Reservation>>), BodyError<B::Error>>
where
    B: Body<Data = Bytes> + Unpin,
{
    let Reception { limit, mut expected, budget } = reception;
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(BodyError::TooLarge);
    }
    let (mut whole, mut full, mut length, mut reservation) = (Vec::new(), Vec::new(), 0, None);
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(BodyError::Broken)?.into_data() else { continue };
        let (start, end) = (length, length + chunk.len());
        if end > limit {
            return Err(BodyError::TooLarge);
        }
        length = end;
        if expected.is_some_and(|expected| expected.get(start..end) == Some(&chunk[..])) {
            continue;
        }
        let needed = declared.max(end);
        if let Some((budget, principal)) = budget.filter(|_| needed >= UNIT_BYTES) {
            Box::pin(budget.cover(principal, reservation.get_or_insert_default(), needed)).await;
        }
        if whole.is_empty() {
            whole.reserve_exact(if budget.is_some() { needed } else { needed.min(MAX_RESERVED_BYTES) });
            whole.extend_from_slice(expected.take().map_or(&[], |expected| &expected[..start]));
        }
        // Doubling a large buffer again and again would leave more memory behind than the body has.
        if whole.len() >= UNIT_BYTES && whole.capacity() - whole.len() < chunk.len() {
            full.push(std::mem::replace(&mut whole, Vec::with_capacity(2 * UNIT_BYTES)));
        }
        whole.extend_from_slice(&chunk);
    }
    if !full.is_empty() {
        full.push(whole);
        whole = full.concat();
    }
    whole.shrink_to_fit();
    Ok((expected.map_or_else(|| whole.into(), |expected| expected.slice(..length)), reservation.map(Arc::new)))
}

pub async fn read_request_body(body: axum::body::Body, limit: usize) -> Result<Bytes, ApiError> {
    match tokio::time::timeout(REQUEST_BODY_TIMEOUT, read_body(body, Reception::up_to(limit))).await {
        Ok(Ok((bytes, _))) => Ok(bytes),
        Ok(Err(BodyError::TooLarge)) => Err(ApiError::of_status(
            StatusCode::PAYLOAD_TOO_LARGE,
            match limit >> 20 {
                0 => format!("The request body is over the limit of {} KiB", limit >> 10),
                mebibytes => format!("The request body is over the limit of {mebibytes} MiB"),
            },
        )),
        Ok(Err(BodyError::Broken(cause))) => Err(ApiError::bad_request(format!("The request body broke off: {cause}"))),
        Err(_) => Err(ApiError::of_status(
            StatusCode::REQUEST_TIMEOUT,
            format!("The request body did not arrive within the limit of {REQUEST_BODY_TIMEOUT:?}"),
        )),
    }
}
