//! A JSON object split at its top level. Values stay slices of the received bytes, so what the gateway does not
//! inspect passes unchanged and uncopied.

use std::borrow::Cow;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{ApiError, Chunks, fold_case};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

impl JsonError {
    pub(super) fn new(message: &str) -> Self {
        Self(message.to_owned())
    }
}

impl From<sonic_rs::Error> for JsonError {
    // The parser's own message quotes the input, which may hold a secret.
    fn from(error: sonic_rs::Error) -> Self {
        Self(format!("not a valid JSON object (line {}, column {})", error.line(), error.column()))
    }
}

impl From<JsonError> for ApiError {
    fn from(error: JsonError) -> Self {
        Self::bad_request(format!("Malformed request body: {error}"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Object(IndexMap<Cow<'static, str>, Bytes, foldhash::fast::RandomState>);

/// The fields of every load cost no allocation.
fn key_of(text: &str) -> Cow<'static, str> {
    let common =
        ["metadata", "metadata-location", "config", "storage-credentials"].into_iter().find(|key| *key == text);
    common.map_or_else(|| text.to_owned().into(), Cow::Borrowed)
}

impl Object {
    /// Checks the whole text. A repeated field is refused, because parsers disagree about which one counts.
    pub fn parse(json: &Bytes) -> Result<Self, JsonError> {
        let (object, length) = Self::parse_leading(json)?;
        if !json[length..].iter().all(|byte| b" \t\r\n".contains(byte)) {
            return Err(JsonError::new("text follows the JSON object"));
        }
        Ok(object)
    }

    /// The object that `json` begins with, and its length.
    pub(super) fn parse_leading(json: &Bytes) -> Result<(Self, usize), JsonError> {
        let mut object = Self::default();
        let mut parsed = 0;
        for field in sonic_rs::to_object_iter(&json[..]) {
            let (key, value) = field?;
            let raw = json.slice_ref(value.as_raw_str().as_bytes());
            parsed = offset_in(json, &raw) + raw.len();
            if let (index, Some(_)) = object.0.insert_full(key_of(&key), raw) {
                return Err(JsonError(format!("the field '{}' is repeated", object.0.keys()[index])));
            }
        }
        let closing = json[parsed..].iter().position(|&byte| byte == b'}');
        Ok((object, parsed + closing.ok_or_else(|| JsonError::new("the JSON object is not closed"))? + 1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(AsRef::as_ref)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// The text of a field; `None` if it is absent or null.
    pub fn raw(&self, key: &str) -> Option<&Bytes> {
        self.0.get(key).filter(|value| value.as_ref() != b"null")
    }

    /// The text of a field that decides what a request may do. Go's parser takes `NAME` for `name`, so such a twin
    /// could make a remote act on a value that the gateway never saw.
    fn unambiguous(&self, key: &str) -> Result<Option<&Bytes>, JsonError> {
        match self.keys().find(|other| *other != key && fold_case(other) == key) {
            Some(twin) => Err(JsonError(format!("the field '{twin}' must be spelled '{key}'"))),
            None => Ok(self.raw(key)),
        }
    }

    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>, JsonError> {
        let parse =
            |raw: &'a Bytes| serde_json::from_slice(raw).map_err(|error| JsonError(format!("'{key}': {error}")));
        self.unambiguous(key)?.map(parse).transpose()
    }

    pub fn require<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T, JsonError> {
        self.get(key)?.ok_or_else(|| missing(key))
    }

    pub fn object(&self, key: &str) -> Result<Option<Self>, JsonError> {
        let parse = |raw| Self::parse(raw).map_err(|error| JsonError(format!("'{key}': {error}")));
        self.unambiguous(key)?.map(parse).transpose()
    }

    pub fn require_object(&self, key: &str) -> Result<Self, JsonError> {
        self.object(key)?.ok_or_else(|| missing(key))
    }

    /// The texts of the items of an array field; none if the field is absent.
    pub fn items(&self, key: &str) -> Result<Vec<Bytes>, JsonError> {
        let Some(array) = self.unambiguous(key)? else { return Ok(Vec::new()) };
        sonic_rs::to_array_iter(&array[..])
            .map(|item| item.map(|item| array.slice_ref(item.as_raw_str().as_bytes())))
            .collect::<Result<_, _>>()
            .map_err(|_| JsonError(format!("'{key}' must be an array")))
    }

    pub fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.set_raw(key, to_json(value).into());
    }

    /// As [`Self::set`], with a writer that is faster on long strings such as tokens.
    pub fn set_long_texts(&mut self, key: &str, value: &impl Serialize) {
        self.set_raw(key, sonic_rs::to_vec(value).expect("the gateway's types have only string keys").into());
    }

    /// `json` must be a valid JSON value.
    pub fn set_raw(&mut self, key: &str, json: Bytes) {
        match self.0.get_mut(key) {
            Some(value) => *value = json,
            None => drop(self.0.insert(key_of(key), json)),
        }
    }

    /// Sets a field to an array of valid JSON values.
    pub fn set_items<'a>(&mut self, key: &str, items: impl IntoIterator<Item = &'a Bytes>) {
        let mut array = vec![b'['];
        for item in items {
            if array.len() > 1 {
                array.push(b',');
            }
            array.extend_from_slice(item);
        }
        array.push(b']');
        self.set_raw(key, array.into());
    }

    pub fn remove(&mut self, key: &str) -> Option<Bytes> {
        self.0.shift_remove(key)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub fn to_chunks(&self) -> Chunks {
        self.write(|chunks, _, value| chunks.push(value))
    }

    /// What comes before and after the value of a field.
    pub(super) fn text_around(&self, field: &str) -> [Bytes; 2] {
        let mut before = Bytes::new();
        let split = |chunks: &mut Chunks, key: &str, value: &Bytes| {
            if key == field { before = std::mem::take(chunks).into_bytes() } else { chunks.push(value) }
        };
        let after = self.write(split).into_bytes();
        [before, after]
    }

    fn write(&self, mut push_value: impl FnMut(&mut Chunks, &str, &Bytes)) -> Chunks {
        let mut chunks = Chunks::default();
        chunks.push_small(b"{");
        for (index, (key, value)) in self.fields().enumerate() {
            if index > 0 {
                chunks.push_small(b",");
            }
            chunks.push_key(key);
            push_value(&mut chunks, key, value);
        }
        chunks.push_small(b"}");
        chunks
    }

    pub fn to_bytes(&self) -> Bytes {
        self.to_chunks().into_bytes()
    }
}

/// Serializes a value of the gateway's own types.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    serde_json::to_vec(value).expect("the gateway's types have only string keys and infallible serializers")
}

/// Where `slice`, which was cut from `whole`, starts in it.
pub fn offset_in(whole: &[u8], slice: &[u8]) -> usize {
    slice.as_ptr().addr() - whole.as_ptr().addr()
}

fn missing(key: &str) -> JsonError {
    JsonError(format!("the field '{key}' is missing"))
}
