//! From a remote's reply, in whatever form it chose, to a success of the right shape or an error that engines
//! understand.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use super::loads::Kept;
use super::{Failure, Profile};
use crate::outbound::{Fault, FaultKind, redact};
use crate::protocol::{
    ApiError, Call, Effect, Identity, KnownMetadata, Object, Operation, PURPOSE, Reply, Reservation, Shape, Subject,
    remove_unsafe_keys, split_metadata_reply,
};
use crate::settings::Kind;

const MAX_COMPLAINT_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 4096;

const BAD_SIGNATURE: &[&str] = &[
    "request signature we calculated",
    "Signature expired",
    "Signature not yet current",
    "Credential should be scoped",
    "security token included in the request",
    "SignatureDoesNotMatch",
    "InvalidAccessKeyId",
];

/// Without these a catalog is of no use, so a 404 for them never means that the route is missing.
const ESSENTIAL: &[Operation] = &[
    Operation::ListNamespaces,
    Operation::LoadNamespaceMetadata,
    Operation::NamespaceExists,
    Operation::DropNamespace,
    Operation::ListTables,
    Operation::CreateTable,
    Operation::LoadTable,
    Operation::TableExists,
    Operation::UpdateTable,
    Operation::DropTable,
];

#[derive(Clone)]
pub struct Answer {
    /// `None` for an operation without a reply body.
    pub body: Option<Object>,
    /// For a reply with table metadata.
    pub identity: Option<Arc<Identity>>,
    pub known_metadata: Option<Arc<KnownMetadata>>,
    /// For one that the remote was not asked for just now.
    pub age: Option<Duration>,
    /// The memory that it counts for, until it has been passed on.
    pub reservation: Option<Arc<Reservation>>,
    pub profile: Arc<Profile>,
}

impl Answer {
    pub(super) fn new(body: Option<Object>, profile: Arc<Profile>) -> Self {
        Self { body, identity: None, known_metadata: None, age: None, reservation: None, profile }
    }

    pub(super) fn of_table(body: Object, metadata: Arc<KnownMetadata>, profile: Arc<Profile>) -> Self {
        Self {
            identity: Some(metadata.identity.clone()),
            known_metadata: Some(metadata),
            ..Self::new(Some(body), profile)
        }
    }

    /// One that no remote gave just now, and that so holds no storage settings.
    pub fn recalled(body: Option<Object>) -> Self {
        Self::new(body, Profile::serving(Kind::Rest.traits(), |_| false).into())
    }

    /// The fields of the table's metadata.
    pub fn metadata(&self) -> Object {
        self.body.as_ref().and_then(|body| body.object("metadata").ok()?).unwrap_or_default()
    }

    pub fn metadata_location(&self) -> Option<String> {
        self.body.as_ref()?.get("metadata-location").ok()?
    }
}

/// What an error reply says, in any of the forms that vendors use. A stack trace is left out.
pub(super) struct Complaint {
    status: StatusCode,
    kind: Option<String>,
    message: Option<String>,
    is_envelope: bool,
    /// A page or plain text, as a proxy or a web server sends it.
    is_foreign: bool,
}

impl Complaint {
    pub(super) fn of(reply: &Reply) -> Self {
        let json = Some(&reply.body).filter(|body| body.len() <= MAX_COMPLAINT_BYTES);
        let body: Value = json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|text| !text.is_empty())
                .map(|text| redact(text, &reply.sent_secrets).chars().take(MAX_MESSAGE_CHARS).collect())
        };
        // AWS throttles with a 400, which engines would take as final.
        let is_throttled = [&body["error"]["type"], &body["__type"]]
            .iter()
            .filter_map(|kind| kind.as_str())
            .any(|kind| kind.ends_with("ThrottlingException"));
        Self {
            status: if is_throttled && reply.status == StatusCode::BAD_REQUEST {
                StatusCode::TOO_MANY_REQUESTS
            } else {
                reply.status
            },
            kind: text(&body["error"]["type"]),
            message: [&body["error"]["message"], &body["message"], &body["Message"], &body["error"]]
                .into_iter()
                .find_map(text),
            is_envelope: body["error"].is_object(),
            is_foreign: !body.is_object() && !reply.body.trim_ascii().is_empty(),
        }
    }

    /// Whether waiting may help.
    pub(super) fn is_passing(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }

    /// Whether the remote did not take the login at all. AWS says so with a 403, as it does of a missing permission.
    pub(super) fn is_about_login(&self) -> bool {
        let says = |text: &Option<String>| {
            text.as_ref().is_some_and(|text| BAD_SIGNATURE.iter().any(|sign| text.contains(sign)))
        };
        matches!(self.status.as_u16(), 401 | 419)
            || self.status == StatusCode::FORBIDDEN && (says(&self.message) || says(&self.kind))
    }

    /// Completes the sentence "The remote ...".
    pub(super) fn describe(&self) -> String {
        let status = self.status.as_u16();
        match (&self.kind, self.message.as_deref().map(|message| message.trim_end_matches('.'))) {
            (Some(kind), Some(message)) => format!("answered {status} {kind}: {message}"),
            (None, Some(message)) => format!("answered {status}: {message}"),
            _ if self.status.is_redirection() => {
                format!("answered {status}, a redirect, which the gateway does not follow")
            }
            _ if self.is_foreign => format!("answered {status} with something that is not JSON, such as a web page"),
            _ => format!("answered {status}"),
        }
    }
}

pub(super) struct Reading<'a> {
    pub(super) remote: &'a Arc<str>,
    pub(super) call: &'a Call,
    pub(super) profile: &'a Arc<Profile>,
    pub(super) kept: Option<&'a Kept>,
}

impl Reading<'_> {
    fn operation(&self) -> Operation {
        self.call.route.operation
    }

    fn answer(&self, body: Option<Object>) -> Answer {
        Answer::new(body, self.profile.clone())
    }

    pub(super) fn interpret(&self, reply: Reply) -> Result<Answer, Failure> {
        if reply.status.is_success() {
            let mut known_metadata = None;
            let body = self.success_body(&reply, &mut known_metadata).map_err(|problem| {
                let (status, operation) = (reply.status.as_u16(), self.operation().id());
                Fault::new(
                    FaultKind::BadAnswer,
                    format!("answered {status} with no {operation} reply: {problem}. Check its uri"),
                )
            })?;
            let identity = known_metadata.as_ref().map(|metadata| metadata.identity.clone());
            return Ok(Answer { identity, known_metadata, reservation: reply.reservation, ..self.answer(body) });
        }
        let complaint = Complaint::of(&reply);
        if self.means_unserved(&complaint) {
            return self.unserved();
        }
        if !reply.status.is_client_error() {
            let kind =
                if reply.status.is_server_error() { FaultKind::Failed(reply.status) } else { FaultKind::BadAnswer };
            return Err(Fault::new(kind, complaint.describe()).into());
        }
        let retry_after_seconds =
            (complaint.status == StatusCode::TOO_MANY_REQUESTS).then(|| reply.retry_after_seconds.unwrap_or(1).min(60));
        Err(ApiError { retry_after_seconds, ..self.refusal(complaint) }.into())
    }

    fn success_body(&self, reply: &Reply, known: &mut Option<Arc<KnownMetadata>>) -> Result<Option<Object>, String> {
        let operation = self.operation();
        let object = match operation.reply() {
            Shape::Empty if !operation.writes() || matches!(reply.body.trim_ascii(), b"" | b"null") => return Ok(None),
            Shape::Table => split_metadata_reply(&reply.body, self.kept.map(|kept| &kept.metadata)).map(|split| {
                *known = Some(split.metadata);
                split.reply
            }),
            Shape::Empty | Shape::AnyObject | Shape::Field(_) => Object::parse(&reply.body),
        };
        let mut object = object.map_err(|problem| problem.to_string())?;
        if self.profile.traits.echoes_properties && remove_unsafe_keys(&mut object, "config").is_err() {
            object.remove("config");
        }
        // Google says `added`, and clients require `updated`.
        if operation == Operation::UpdateProperties
            && object.raw("updated").is_none()
            && let Some(added) = object.remove("added")
        {
            object.set_raw("updated", added);
        }
        let required = match operation.reply() {
            Shape::Field(field) => Some(field),
            Shape::Table if operation == Operation::UpdateTable => Some("metadata-location"),
            Shape::Empty if object.keys().next().is_none() => return Ok(None),
            Shape::Empty => return Err("it has a body".to_owned()),
            // Glue answers 200 to a route that it lacks, with the error under `Output`.
            Shape::AnyObject if object.raw("Output").or(object.raw("error")).is_some() => {
                return Err("it is an error".to_owned());
            }
            Shape::AnyObject | Shape::Table => None,
        };
        match required.filter(|field| object.raw(field).is_none()) {
            Some(field) => Err(format!("it has no '{field}'")),
            None => Ok(Some(object)),
        }
    }

    fn means_unserved(&self, complaint: &Complaint) -> bool {
        let operation = self.operation();
        let is_probe = !operation.writes()
            && (matches!(operation.subject(), Subject::View | Subject::Function)
                || matches!(operation, Operation::ListViews | Operation::ListFunctions | Operation::ReportMetrics));
        !ESSENTIAL.contains(&operation)
            && match complaint.status.as_u16() {
                404 if is_probe => !complaint.kind.as_ref().is_some_and(|kind| kind.starts_with("NoSuch")),
                405 | 406 | 501 if is_probe => true,
                // SeaweedFS answers a route that it lacks in Iceberg's envelope, but with a type of its own.
                404 | 405 => !complaint.is_envelope || complaint.kind.as_deref() == Some("NotFound"),
                _ => false,
            }
    }

    /// Engines probe for views and report metrics in the course of ordinary work, and must not fail on that.
    pub(super) fn unserved(&self) -> Result<Answer, Failure> {
        let operation = self.operation();
        match (operation, operation.subject()) {
            (Operation::ListViews | Operation::ListFunctions, _) => Ok(self.answer(Some(Object::default()))),
            (Operation::ReportMetrics, _) => Ok(self.answer(None)),
            (_, subject @ (Subject::View | Subject::Function)) => Err(subject.missing(self.call.route.dotted()).into()),
            _ => {
                Err(ApiError::unsupported(format!("Remote '{}' does not support {}", self.remote, operation.id()))
                    .into())
            }
        }
    }

    fn refusal(&self, complaint: Complaint) -> ApiError {
        let (operation, status) = (self.operation(), complaint.status);
        // For `db.t.snapshots` Java first loads a table in the namespace `db.t`, and goes on only after this error.
        // The gateway's own loads must not take a refusal for the table's absence.
        let may_be_probe =
            operation.is_lookup() && self.call.route.namespace.len() > 1 && !self.call.headers.contains_key(PURPOSE);
        if may_be_probe
            && (status == StatusCode::BAD_REQUEST
                || complaint.kind.as_deref() == Some(Subject::Namespace.missing_type()))
        {
            return operation.subject().missing(format!(
                "{} (the remote {})",
                self.call.route.dotted(),
                complaint.describe()
            ));
        }

        // A conflict or a missing table is about the request, and clients match such messages. The rest is about
        // the remote, and says so.
        let is_about_request = complaint.is_envelope && !matches!(status.as_u16(), 403 | 429);
        let message = match &complaint.message {
            Some(message) if is_about_request => message.clone(),
            _ => format!("Remote '{}' {}", self.remote, complaint.describe()),
        };
        let implied = match (status.as_u16(), operation) {
            _ if complaint.is_foreign => None,
            (404, _) => Some(operation.subject().missing_type()),
            (409, Operation::DropNamespace) => Some("NamespaceNotEmptyException"),
            (409, _) if operation.effect() == Effect::Commits => Some("CommitFailedException"),
            (409, _) => Some("AlreadyExistsException"),
            _ => None,
        };
        // S3 Tables has types such as `no_such_bucket`, which no client knows.
        let kind = complaint.kind.filter(|kind| implied.is_none() || !kind.contains('_'));
        match kind.or(implied.map(str::to_owned)) {
            Some(kind) => ApiError::new(status, kind, message),
            None => ApiError::of_status(status, message),
        }
    }
}
