//! Why a call gave no usable answer, and whether the other side may have acted on it.

use std::fmt::Display;

use http::StatusCode;

use crate::protocol::ApiError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Not sent, and waiting may help.
    Unavailable,
    /// Not sent, because the deadline passed first.
    TimedOutUnsent,
    /// Not sent, or refused for the gateway's login. An admin must act.
    Misconfigured,
    /// Not sent, because the other side does not take whoever the login stands for.
    Refused,
    /// Not carried out, because the caller cannot be, or is not taken as, anyone at the remote.
    CallerRefused,
    /// Sent, with no answer in time.
    TimedOut,
    /// Sent, and the connection broke.
    Broken,
    /// Sent, and answered with nonsense.
    BadAnswer,
    /// Sent, and answered with this 5xx.
    Failed(StatusCode),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub kind: FaultKind,
    /// Completes the sentence "Remote 'finance' ...". Holds no secret.
    pub detail: String,
}

impl Fault {
    pub fn new(kind: FaultKind, detail: impl Display) -> Self {
        Self { kind, detail: detail.to_string() }
    }

    pub fn not_called(reason: impl Display) -> Self {
        Self::new(FaultKind::Misconfigured, format!("was not called, because {reason}"))
    }

    /// Whether the other side as a whole seems to be in trouble, so that the same call may work later.
    pub fn is_outage(&self) -> bool {
        match self.kind {
            FaultKind::Failed(status) => (502..=504).contains(&status.as_u16()),
            kind => matches!(
                kind,
                FaultKind::Unavailable | FaultKind::TimedOutUnsent | FaultKind::TimedOut | FaultKind::Broken
            ),
        }
    }

    /// The fault of a login or handshake, as it bears on the call that needed it: that one was never sent.
    #[must_use]
    pub fn while_preparing(self, step: &str) -> Self {
        let kind = match self.kind {
            FaultKind::Unavailable | FaultKind::Broken | FaultKind::Failed(_) => FaultKind::Unavailable,
            FaultKind::TimedOut | FaultKind::TimedOutUnsent => FaultKind::TimedOutUnsent,
            FaultKind::Misconfigured | FaultKind::BadAnswer => FaultKind::Misconfigured,
            refused @ (FaultKind::Refused | FaultKind::CallerRefused) => refused,
        };
        // The first step that is named is the one that failed.
        if self.detail.ends_with(')') && self.detail.contains(" (at ") {
            return Self { kind, ..self };
        }
        Self::new(kind, format!("{} (at {step})", self.detail))
    }

    /// What the caller is told. Engines delete files after a 4xx and resend after a 429 or 503, so a write gets
    /// those only when it surely did not happen.
    pub fn to_error(&self, remote: &str, writes: bool) -> ApiError {
        let message = format!("Remote '{remote}' {}", self.detail);
        match (self.kind, writes) {
            (FaultKind::CallerRefused, _) => ApiError::forbidden(message),
            (FaultKind::Unavailable | FaultKind::TimedOutUnsent, true) => {
                ApiError::try_again(format!("{message}. Nothing was changed"))
            }
            (FaultKind::Misconfigured | FaultKind::Refused, true) => {
                ApiError::of_status(StatusCode::FAILED_DEPENDENCY, format!("{message}. Nothing was changed"))
            }
            (_, true) => ApiError::state_unknown(format!("{message}. The change may or may not have been applied")),
            (FaultKind::Unavailable | FaultKind::Failed(StatusCode::SERVICE_UNAVAILABLE), false) => {
                ApiError::unavailable(message)
            }
            (FaultKind::TimedOut | FaultKind::TimedOutUnsent, false) => {
                ApiError::of_status(StatusCode::GATEWAY_TIMEOUT, message)
            }
            (FaultKind::Failed(status @ (StatusCode::INTERNAL_SERVER_ERROR | StatusCode::GATEWAY_TIMEOUT)), false) => {
                ApiError::of_status(status, message)
            }
            (_, false) => ApiError::of_status(StatusCode::BAD_GATEWAY, message),
        }
    }
}

/// Another system's error text without the secrets that it was sent, since some echo the request.
pub fn redact(text: &str, secrets: &[String]) -> String {
    // A secret of a letter or two occurs in any text, and is none.
    let secrets = secrets.iter().filter(|secret| secret.len() > 3);
    secrets.fold(text.to_owned(), |text, secret| {
        let in_form: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        text.replace(secret, "<secret>").replace(&in_form, "<secret>")
    })
}
