//! The wire format: operations, names, envelopes and errors. Nothing here opens a socket or a file.

mod body;
mod budget;
mod call;
mod caller;
mod error;
mod gzip;
mod identity;
mod json;
mod metadata;
mod name;
pub mod oauth;
mod operation;
mod properties;
mod query;
mod role;
mod route;

pub use body::{BodyError, Chunks, MAX_REQUEST_BYTES, Reception, json_response, read_body, read_request_body};
pub use budget::{Budget, Reservation};
pub use call::{
    Call, DELEGATION, IDEMPOTENCY_KEY, OWNER, PURPOSE, REMOTE_SIGNING, REQUEST_ID, Reply, VENDED_CREDENTIALS,
};
pub use caller::{BOOTSTRAP_ADMIN, CLIENT_GROUPS, Caller, OutsideToken};
pub use error::{ApiError, Result};
pub use identity::{Identity, folder_holds, locations_named, normal_location};
pub use json::{JsonError, Object, offset_in, to_json};
pub use metadata::{KnownMetadata, Split, split_metadata_reply};
pub use name::{Name, Namespace, UNIT_SEPARATOR, fold_case};
pub use operation::{Effect, Operation, Shape, Subject};
pub use properties::{refuse_unsafe_commit, refuse_unsafe_create, remove_unsafe_keys};
pub use query::Query;
pub use role::Role;
pub use route::{Route, decode_segment, encode, find_operation, object_path};
