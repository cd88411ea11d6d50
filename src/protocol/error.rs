//! The one error that callers see, in Iceberg's envelope.

use std::borrow::Cow;
use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use super::json_response;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

const STATE_UNKNOWN: &str = "CommitStateUnknownException";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    /// The envelope's `type`, by which engines pick an exception.
    pub kind: Cow<'static, str>,
    pub message: String,
    pub retry_after_seconds: Option<u32>,
}

impl ApiError {
    pub fn new(status: StatusCode, kind: impl Into<Cow<'static, str>>, message: impl Display) -> Self {
        Self { status, kind: kind.into(), message: message.to_string(), retry_after_seconds: None }
    }

    /// An error with the type that Iceberg's own servers give this status.
    pub fn of_status(status: StatusCode, message: impl Display) -> Self {
        let kind = match status.as_u16() {
            400 => "BadRequestException",
            401 => "NotAuthorizedException",
            403 => "ForbiddenException",
            404 => "NotFoundException",
            405 | 406 => "UnsupportedOperationException",
            409 => "ConflictException",
            412 => "PreconditionFailedException",
            413 => "RequestTooLargeException",
            422 => "UnprocessableEntityException",
            429 => "TooManyRequestsException",
            503 => "ServiceUnavailableException",
            500.. => "ServiceFailureException",
            _ => "RESTException",
        };
        Self::new(status, kind, message)
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::of_status(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthenticated(message: impl Display) -> Self {
        Self::of_status(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::of_status(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(kind: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, kind, message)
    }

    pub fn no_route(path: &str) -> Self {
        Self::not_found(
            "NoSuchRouteException",
            format!(
                "There is no route {path}. An engine's catalog URI is the gateway's address without a path; \
                 the admin API is under /admin/v1"
            ),
        )
    }

    pub fn wrong_method(method: &http::Method, path: &str) -> Self {
        Self::of_status(StatusCode::METHOD_NOT_ALLOWED, format!("{path} does not take {method}"))
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::of_status(StatusCode::NOT_ACCEPTABLE, message)
    }

    pub fn conflict(kind: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, kind, message)
    }

    pub fn already_exists(message: impl Display) -> Self {
        Self::conflict("AlreadyExistsException", message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::of_status(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(1)
    }

    /// For a write that surely did not happen. 429 is the one status on which every Java release resends.
    pub fn try_again(message: impl Display) -> Self {
        Self::of_status(StatusCode::TOO_MANY_REQUESTS, message).retry_after(1)
    }

    /// For a write that may have happened. 500 without `Retry-After` is the one answer that no Java release
    /// resends and none cleans up after.
    pub fn state_unknown(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, STATE_UNKNOWN, message)
    }

    /// Logs the cause and keeps it from the caller.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed inside the gateway");
        Self::of_status(StatusCode::INTERNAL_SERVER_ERROR, "The gateway failed; its log has the cause")
    }

    #[must_use]
    pub fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after_seconds: Some(seconds), ..self }
    }

    /// Names the field of a document that it is about.
    #[must_use]
    pub fn in_field(self, field: impl Display) -> Self {
        Self { message: format!("{field}: {}", self.message), ..self }
    }

    pub fn is_state_unknown(&self) -> bool {
        self.kind == STATE_UNKNOWN
    }

    /// Whether it says that the table or its namespace is not there, as opposed to a route or a file.
    pub fn is_missing_table(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && self.kind.starts_with("NoSuch")
    }

    /// The failure of a read or of the database, as it bears on a write that was therefore not sent.
    #[must_use]
    pub fn before_write(self) -> Self {
        let message = format!("{}. Nothing was changed", self.message);
        match self.status {
            _ if self.is_state_unknown() || !self.status.is_server_error() => self,
            StatusCode::BAD_GATEWAY => Self::of_status(StatusCode::FAILED_DEPENDENCY, message),
            _ => Self::try_again(message),
        }
    }

    pub fn model(&self) -> serde_json::Value {
        json!({"message": self.message, "type": self.kind, "code": self.status.as_u16()})
    }

    pub fn envelope(&self) -> Vec<u8> {
        json!({ "error": self.model() }).to_string().into_bytes()
    }

    /// Sends `body` with this error's status and headers.
    pub fn respond_with(&self, body: Vec<u8>) -> Response {
        let mut response = json_response(self.status, body);
        if let Some(seconds) = self.retry_after_seconds {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.respond_with(self.envelope())
    }
}

impl From<sqlx::Error> for ApiError {
    fn from(cause: sqlx::Error) -> Self {
        tracing::error!(%cause, "a database call failed");
        Self::unavailable("The gateway cannot use its database; its log has the cause")
    }
}
