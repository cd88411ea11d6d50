//! Reading a JSON document that a person wrote, with errors that say what to fix and repeat no value, since a
//! value may be a secret.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::protocol::{ApiError, Result};

const MOST_NAMES_LISTED: usize = 16;
const MOST_FAULTS: usize = 20;

pub fn parse_document<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(ApiError::bad_request("The document is not UTF-8 text"));
    }
    // Serde would also take an array for a struct.
    if !text.trim_start().starts_with('{') {
        return Err(ApiError::bad_request("The document must be a JSON object"));
    }
    let mut parser = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| describe(&error.path().to_string(), error.inner()))?;
    parser.end().map_err(|error| describe(".", &error))?;
    Ok(value)
}

/// As [`parse_document`], but with every fault: each field that is at fault is left out in turn.
pub(super) fn parse_fully<T: DeserializeOwned>(mut document: Value) -> Result<T, Vec<ApiError>> {
    let mut faults = Vec::new();
    while document.is_object() {
        let error = match serde_path_to_error::deserialize(&document) {
            Ok(value) if faults.is_empty() => return Ok(value),
            Ok(_) => return Err(faults),
            Err(error) => error,
        };
        // It may be missing only because it was misspelt, or left out here.
        if faults.is_empty() || !error.inner().to_string().starts_with("missing field") {
            faults.push(describe(&error.path().to_string(), error.inner()));
        }
        if faults.len() == MOST_FAULTS || leave_out(&mut document, &error.path().iter().collect::<Vec<_>>()).is_none() {
            return Err(faults);
        }
    }
    Err(vec![ApiError::bad_request("expected its fields, each with a name and a value")])
}

/// An item of a list is left out with the whole list, so that the others keep their numbers.
fn leave_out(document: &mut Value, path: &[&Segment]) -> Option<Value> {
    let field = path.iter().rposition(|segment| matches!(segment, Segment::Map { .. }))?;
    let parent = path[..field].iter().try_fold(document, |value, segment| match segment {
        Segment::Map { key } => value.get_mut(key),
        Segment::Seq { index } => value.get_mut(index),
        _ => None,
    });
    parent?.as_object_mut()?.remove(&path[field].to_string())
}

fn describe(path: &str, error: &serde_json::Error) -> ApiError {
    if !error.is_data() {
        return ApiError::bad_request(format!("Malformed JSON: {error}"));
    }
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let choices = expected.split('`').skip(1).step_by(2);
    let quoted = |prefix| found.strip_prefix(prefix).and_then(|rest: &str| rest.split('`').next());

    let problem = if let Some(field) = quoted("unknown field `") {
        unknown_name("field", field, choices)
    } else if let Some(value) = quoted("unknown variant `") {
        unknown_name("value", value, choices)
    } else if expected == "a string" && ["integer", "floating point", "boolean"].iter().any(|kind| found.contains(kind))
    {
        "expected a string; put it in quotes".to_owned()
    } else if found.starts_with("invalid ") && !expected.is_empty() {
        format!("expected {}", plain_words(expected))
    } else {
        message.replace('`', "'")
    };
    ApiError::bad_request(if path == "." { problem } else { format!("{path}: {problem}") })
}

fn plain_words(expected: &str) -> &str {
    match expected {
        "a sequence" => "an array",
        "a nonzero u32" => "a whole number above 0",
        _ if expected.contains("struct ") || expected.contains("enum ") => "an object",
        _ => expected,
    }
}

pub(super) fn nearest_hint<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let lowered = name.chars().take(128).collect::<String>().to_lowercase();
    let likenesses = known.map(|other| (strsim::jaro_winkler(&lowered, &other.to_lowercase()), other));
    let nearest = likenesses.max_by(|left, right| left.0.total_cmp(&right.0));
    nearest.map(|(_, nearest)| format!("; did you mean '{nearest}'?")).unwrap_or_default()
}

/// Says that `name` is no known `noun`, and which one is nearest.
pub fn unknown_name<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.collect();
    let name: String = name.chars().take(128).collect();
    let hint = nearest_hint(&name, known.iter().copied());
    let listed = if (2..=MOST_NAMES_LISTED).contains(&known.len()) {
        format!(" Known: {}", known.join(", "))
    } else {
        String::new()
    };
    format!("Unknown {noun} '{name}'{hint}{listed}")
}
