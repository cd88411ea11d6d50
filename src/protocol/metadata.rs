//! Splitting a reply that holds table metadata. Scanning is most of what a large load costs, so the metadata is
//! scanned once, and when it is the same as at the last load it is only compared.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use tokio::sync::OnceCell;
use twox_hash::XxHash3_64;

use super::gzip::Deflated;
use super::json::offset_in;
use super::{Identity, JsonError, Object, remove_unsafe_keys};

pub(super) const METADATA: &str = "metadata";
const METADATA_KEY: &[u8] = br#""metadata":"#;
const STAND_IN: &[u8] = b"{}";

/// Table metadata that has been checked.
pub struct KnownMetadata {
    /// A slice, which keeps the whole of its reply in memory.
    received: Bytes,
    /// `None` unless unsafe properties had to go.
    cleaned: Option<Bytes>,
    pub identity: Arc<Identity>,
    digest: u64,
    pub(super) deflated: OnceCell<Deflated>,
}

/// A reply that holds table metadata.
#[derive(Clone)]
pub struct Split {
    pub reply: Object,
    pub metadata: Arc<KnownMetadata>,
}

impl KnownMetadata {
    /// Checks the object that starts at `start`.
    fn scan(reply: &Bytes, start: usize) -> Result<Arc<Self>, JsonError> {
        let (mut fields, length) = Object::parse_leading(&reply.slice(start..))?;
        let cleaned = remove_unsafe_keys(&mut fields, "properties")?.then(|| fields.to_bytes());
        let (received, identity) = (reply.slice(start..start + length), Identity::of(&fields).into());
        Ok(Self { digest: XxHash3_64::oneshot(&received), received, cleaned, identity, deflated: OnceCell::new() }
            .into())
    }

    /// What engines are sent.
    pub(super) fn text(&self) -> &Bytes {
        self.cleaned.as_ref().unwrap_or(&self.received)
    }

    /// What it holds besides `reply`, with room for its compressed form.
    pub fn bytes_beside(&self, reply: &Bytes) -> usize {
        let is_slice = reply.as_ptr_range().contains(&self.received.as_ptr());
        let own = if is_slice { 0 } else { self.received.len() };
        own + self.cleaned.as_ref().map_or(0, Bytes::len) + self.received.len() / 8
    }

    /// Of a reply with this metadata. It depends on the content alone, so every replica gives the same. It is weak,
    /// because the compressed reply has it too.
    pub fn etag_of(&self, reply: &Object) -> HeaderValue {
        let others = reply.fields().filter(|(key, _)| *key != METADATA);
        let digest = others.fold(self.digest, |seed, (_, value)| XxHash3_64::oneshot_with_seed(seed, value));
        let mut tag = *b"W/\"0000000000000000\"";
        const_hex::encode_to_slice(digest.to_be_bytes(), &mut tag[3..19]).expect("eight bytes are sixteen digits");
        HeaderValue::from_bytes(&tag).expect("hex digits are ASCII")
    }

    fn put_into(self: Arc<Self>, mut reply: Object) -> Split {
        reply.set_raw(METADATA, self.text().clone());
        Split { reply, metadata: self }
    }
}

/// Splits the reply and removes unsafe table properties.
pub fn split_metadata_reply(reply: &Bytes, known: Option<&Arc<KnownMetadata>>) -> Result<Split, JsonError> {
    if let Some(split) = split_at_first_key(reply, known) {
        return Ok(split);
    }
    let object = Object::parse(reply)?;
    let raw = object.raw(METADATA).ok_or_else(|| JsonError::new("it has no table metadata"))?;
    let metadata = KnownMetadata::scan(reply, offset_in(reply, raw))?;
    Ok(metadata.put_into(object))
}

/// Guesses that the first `"metadata":` is the top-level field, and proves it by parsing the reply with a stand-in
/// for the metadata.
fn split_at_first_key(reply: &Bytes, known: Option<&Arc<KnownMetadata>>) -> Option<Split> {
    let after_key = memchr::memmem::find(reply, METADATA_KEY)? + METADATA_KEY.len();
    let start = reply.len() - reply[after_key..].trim_ascii_start().len();
    let known = known.filter(|known| reply[start..].starts_with(&known.received));
    let metadata = known.cloned().or_else(|| KnownMetadata::scan(reply, start).ok())?;
    let skeleton = Bytes::from([&reply[..start], STAND_IN, &reply[start + metadata.received.len()..]].concat());
    let object = Object::parse(&skeleton).ok()?;
    (offset_in(&skeleton, object.raw(METADATA)?) == start).then(|| metadata.put_into(object))
}
