//! Settings files, read into one bundle, and the way from a problem back to its file and line.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};
use serde_saphyr::Spanned;

use super::resources::read_input;
use crate::settings::{Bundle, Problem};
use crate::store::{random_text, variable};

const EXTENSIONS: &[&str] = &["yaml", "yml", "json"];
/// Sections that begin so are for YAML's anchors, and are not sent.
const PRIVATE_PREFIX: &str = "x-";
const SECRET_FIELDS: &[&str] =
    &["token", "client-secret", "refresh-token", "private-key", "secret-access-key", "session-token", "secret"];

struct Source {
    name: String,
    text: String,
}

#[derive(Default)]
pub(super) struct Manifest {
    pub(super) bundle: Bundle,
    pub(super) problems: Vec<Problem>,
    /// Of the files that could not be read at all, and of names that are given twice.
    pub(super) faults: Vec<String>,
    sources: Vec<Source>,
}

impl Source {
    fn documents<T: DeserializeOwned>(&self) -> Result<Vec<T>, serde_saphyr::Error> {
        // `no` is a word and `012345678901` an AWS account. A snippet of the file could show a secret.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            reject_unsupported_tags: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_documents: 1 << 20, enforce_alias_anchor_ratio: false, max_merge_keys: 1 << 20 },
        };
        serde_saphyr::from_multiple_with_options(&self.text, options)
    }
}

/// A folder stands for the settings files in and under it, in the order of their names.
fn files_at(path: &Path, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.sort();
    let is_hidden = |entry: &Path| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_settings = |entry: &Path| {
        entry.extension().is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)))
    };
    entries
        .iter()
        .filter(|entry| !is_hidden(entry) && (entry.is_dir() || is_settings(entry)))
        .try_for_each(|entry| files_at(entry, files))
}

impl Manifest {
    pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut manifest, mut files) = (Self::default(), Vec::new());
        for path in paths {
            let before = files.len();
            files_at(path, &mut files)?;
            ensure!(files.len() > before, "{} has no .yaml, .yml or .json file", path.display());
        }
        for file in files {
            let (name, bytes) = (
                if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() },
                read_input(&file)?,
            );
            match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => manifest.add(Source { name, text: text.into_owned() }),
                _ => manifest.faults.push(format!("{name}: it is not UTF-8 text")),
            }
        }
        Ok(manifest)
    }

    fn add(&mut self, source: Source) {
        match source.documents::<Value>() {
            Ok(documents) => documents.into_iter().for_each(|document| self.add_document(document, &source.name)),
            Err(error) => {
                let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
                self.faults.push(format!(
                    "{}{line}: {}",
                    source.name,
                    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
                ));
            }
        }
        self.sources.push(source);
    }

    fn add_document(&mut self, document: Value, file: &str) {
        let Value::Object(sections) = document else {
            return self.faults.push(format!("{file}: expected sections such as remotes and grants"));
        };
        for (section, resources) in sections.into_iter().filter(|(section, _)| !section.starts_with(PRIVATE_PREFIX)) {
            let known = self.bundle.entry(&section).or_insert_with(|| json!({}));
            match (known.as_object_mut(), resources) {
                (Some(known), Value::Object(resources)) => {
                    for (name, mut document) in resources {
                        let mut refuse =
                            |message| self.problems.push(Problem { resource: format!("{section}/{name}"), message });
                        complete(&mut document, "", &mut refuse);
                        if known.insert(name.clone(), document).is_some() {
                            refuse("it is given more than once".to_owned());
                        }
                    }
                }
                (_, Value::Null) | (None, _) => {}
                // The gateway says what is wrong with it.
                (_, other) => *known = other,
            }
        }
    }

    /// Each as `file:line: resource: message`, in the order of the files.
    pub(super) fn located_problems(&self) -> Vec<String> {
        let outlines = self.sources.iter().enumerate().flat_map(|(index, source)| {
            source.documents::<Outline>().unwrap_or_default().into_iter().map(move |outline| (index, outline))
        });
        let outlines: Vec<_> = outlines.collect();
        let locate = |Problem { resource, message }: &Problem| {
            let field = message
                .split([' ', ':'])
                .next()
                .unwrap_or_default()
                .split(['.', '[', ']'])
                .filter(|step| !step.is_empty());
            let found = outlines
                .iter()
                .rev()
                .find_map(|(index, outline)| Some((*index, outline.line_of(resource.splitn(2, '/'), field.clone())?)));
            let place = found.map(|(index, line)| format!("{}:{line}: ", self.sources[index].name)).unwrap_or_default();
            (found, format!("{place}{resource}: {message}"))
        };
        let mut located: Vec<_> = self.problems.iter().map(locate).collect();
        located.sort_by_key(|(found, _)| *found);
        self.faults.iter().cloned().chain(located.into_iter().map(|(_, line)| line)).collect()
    }
}

/// Fills in each `{env: NAME}`, and refuses blanks: a template's unset value must not widen a grant.
fn complete(value: &mut Value, path: &str, refuse: &mut impl FnMut(String)) {
    let fields: &mut Map<_, _> = match value {
        Value::Array(items) => {
            return items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| complete(item, &format!("{path}[{index}]"), refuse));
        }
        Value::Object(fields) => fields,
        _ => return,
    };
    fields.retain(|field, value| {
        let path = if path.is_empty() { field.clone() } else { format!("{path}.{field}") };
        let named = value["env"]
            .as_str()
            .filter(|name| SECRET_FIELDS.contains(&field.as_str()) && *value == json!({ "env": name }));
        if let Some(name) = named {
            let secret = variable(name);
            if secret.is_none() {
                refuse(format!("{path}: the environment variable that it names is not set"));
            }
            // So that the rest can be checked. Nothing is applied while there is a problem.
            *value = secret.unwrap_or_else(random_text).into();
        } else if value.is_null() {
            refuse(format!("{path}: it has no value; give one, or leave the field out"));
        } else if field != "claims" {
            complete(value, &path, refuse);
        }
        !value.is_null()
    });
}

/// The line of each key or item of a document.
#[derive(Default)]
struct Outline(HashMap<String, (u64, Self)>);

impl Outline {
    /// That of the field, as far as it is there. `None` if the resource is not.
    fn line_of<'a>(
        &self,
        mut resource: impl Iterator<Item = &'a str>,
        field: impl Iterator<Item = &'a str>,
    ) -> Option<u64> {
        let (line, mut outline) = resource
            .try_fold((0, self), |(_, outline), step| outline.0.get(step).map(|(line, inner)| (*line, inner)))?;
        let deeper = field.map_while(|step| {
            let (line, inner) = outline.0.get(step)?;
            outline = inner;
            Some(*line)
        });
        Some(deeper.last().unwrap_or(line))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($method:ident $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    leaves!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("anything")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(self.0.len().to_string(), (item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.insert(key.value, (key.referenced.line(), value));
        }
        Ok(self)
    }
}
