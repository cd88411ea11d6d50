//! Settings files, read into one bundle, and the way from a problem back to its file and line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::outline::Outline;
use super::resources::read_input;
use crate::settings::{Bundle, MOST_PROBLEMS, Problem};
use crate::store::{random_text, variable};

const EXTENSIONS: &[&str] = &["yaml", "yml", "json"];
/// Sections that begin so are for YAML's anchors, and are not sent.
const PRIVATE_PREFIX: &str = "x-";
const SECRET_FIELDS: &[&str] =
    &["token", "client-secret", "refresh-token", "private-key", "secret-access-key", "session-token", "secret"];
/// More than a file of the greatest size has.
const MOST_VALUES: usize = 8 << 20;

struct Source {
    name: String,
    text: String,
}

/// A problem, and the path of the field that it is about.
struct Flaw {
    problem: Problem,
    field: String,
}

#[derive(Default)]
pub(super) struct Manifest {
    pub(super) bundle: Bundle,
    /// Of the files that could not be read at all.
    pub(super) faults: Vec<String>,
    flaws: Vec<Flaw>,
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
            budget: serde_saphyr::budget! {
                max_events: MOST_VALUES, max_nodes: MOST_VALUES, max_documents: MOST_VALUES, max_aliases: MOST_VALUES,
                max_merge_keys: MOST_VALUES, enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_multiple_with_options(&self.text, options)
    }

    /// Without what the parser quotes in backticks, which may be a secret that lacks its quotes.
    fn describe(&self, error: &serde_saphyr::Error) -> String {
        let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let unquoted = message
            .split_once('`')
            .zip(message.rsplit_once('`'))
            .map(|((before, _), (_, after))| format!("{before}...{after}"));
        format!("{}{line}: {}", self.name, unquoted.unwrap_or(message))
    }
}

/// A folder stands for the settings files in and under it, in the order of their names.
fn files_at(path: &Path, visited: &mut HashSet<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if !visited.insert(path.canonicalize()?) {
        return Ok(Vec::new());
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.sort();
    let is_hidden = |entry: &Path| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_settings = |entry: &Path| {
        entry.extension().is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)))
    };
    let wanted = entries.iter().filter(|entry| !is_hidden(entry) && (entry.is_dir() || is_settings(entry)));
    Ok(wanted.map(|entry| files_at(entry, visited)).collect::<anyhow::Result<Vec<_>>>()?.concat())
}

impl Manifest {
    pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut manifest = Self::default();
        for path in paths {
            let files = files_at(path, &mut HashSet::new())?;
            ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json file", path.display());
            for file in files {
                let name = if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() };
                match encoding_rs::UTF_8.decode(&read_input(&file)?) {
                    (text, _, false) => manifest.add(Source { name, text: text.into_owned() }),
                    _ => manifest.faults.push(format!("{name}: it is not UTF-8 text")),
                }
            }
        }
        Ok(manifest)
    }

    fn add(&mut self, source: Source) {
        match source.documents::<Value>() {
            // That is what a failed template leaves, and prune would delete all that it should have held.
            Ok(documents) if documents.is_empty() => {
                self.faults.push(format!("{}: it is empty; write {{}} if that is meant", source.name));
            }
            Ok(documents) => documents.into_iter().for_each(|document| self.add_document(document, &source.name)),
            Err(error) => self.faults.push(source.describe(&error)),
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
                        let mut refuse = |field: &str, message| {
                            let flaw = || Flaw {
                                problem: Problem { resource: format!("{section}/{name}"), message },
                                field: field.to_owned(),
                            };
                            self.flaws.extend((self.flaws.len() < MOST_PROBLEMS).then(flaw));
                        };
                        complete(&mut document, "", &mut refuse);
                        if known.insert(name.clone(), document).is_some() {
                            refuse("", "it is given more than once".to_owned());
                        }
                    }
                }
                (_, Value::Null) | (None, _) => {}
                // The gateway says what is wrong with it.
                (_, other) => *known = other,
            }
        }
    }

    pub(super) fn has_flaws(&self) -> bool {
        !self.flaws.is_empty()
    }

    pub(super) fn take_in(&mut self, problems: Vec<Problem>) {
        let field = |problem: &Problem| problem.message.split([' ', ':']).next().unwrap_or_default().to_owned();
        self.flaws.extend(problems.into_iter().map(|problem| Flaw { field: field(&problem), problem }));
    }

    /// Each as `file:line: resource: message`, in the order of the files.
    pub(super) fn located_problems(&self) -> Vec<String> {
        let outlines = self.sources.iter().enumerate().flat_map(|(index, source)| {
            source.documents::<Outline>().unwrap_or_default().into_iter().map(move |outline| (index, outline))
        });
        let outlines: Vec<_> = outlines.collect();
        let place = |(index, line): (usize, u64)| format!("{}:{line}", self.sources[index].name);
        let locate = |Flaw { problem: Problem { resource, message }, field }: &Flaw| {
            let field = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
            let mut found = outlines.iter().filter_map(|(index, outline)| {
                Some((*index, outline.line_of(resource.splitn(2, '/'), field.clone())?))
            });
            let (last, first) = (found.next_back(), found.next());
            let (at, also) = (
                last.map(|last| format!("{}: ", place(last))),
                first.map(|first| format!(" (also at {})", place(first))),
            );
            (last, format!("{}{resource}: {message}{}", at.unwrap_or_default(), also.unwrap_or_default()))
        };
        let mut located: Vec<_> = self.flaws.iter().map(locate).collect();
        located.sort_by_key(|(found, _)| *found);
        self.faults.iter().cloned().chain(located.into_iter().map(|(_, line)| line)).collect()
    }
}

fn is_variable(name: &str) -> bool {
    name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Such a secret would be known to whoever reads the file.
fn is_placeholder(secret: &str) -> bool {
    let is_bracketed = [("${", "}"), ("$(", ")"), ("{{", "}}"), ("<", ">")]
        .iter()
        .any(|(start, end)| secret.starts_with(start) && secret.ends_with(end));
    is_bracketed || secret.strip_prefix('$').is_some_and(is_variable)
}

/// Fills in each `{env: NAME}`, and refuses blanks: a template's unset value must not widen a grant.
fn complete(value: &mut Value, path: &str, refuse: &mut impl FnMut(&str, String)) {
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
        let (path, is_secret) = (
            if path.is_empty() { field.clone() } else { format!("{path}.{field}") },
            SECRET_FIELDS.contains(&field.as_str()),
        );
        if let Some(name) = value["env"].as_str().filter(|name| is_secret && *value == json!({ "env": name })) {
            let secret = variable(name);
            if secret.is_none() {
                // A shell may have put the secret itself there.
                let shown = if is_variable(name) { name } else { "that it names" };
                refuse(&path, format!("{path}: the environment variable {shown} is not set"));
            }
            // So that the rest can be checked. Nothing is applied while there is a problem.
            *value = secret.unwrap_or_else(random_text).into();
        } else if is_secret && value.as_str().is_some_and(|secret| is_placeholder(secret.trim())) {
            refuse(&path, format!("{path}: it looks like a placeholder, and none is filled in; write {{env: NAME}}"));
        } else if value.is_null() {
            // It is not named, since `{token:abc}` makes a secret a field without a value.
            refuse(&path, "a field on this line has no value; give one, or leave the field out".to_owned());
        } else if field != "claims" {
            complete(value, &path, refuse);
        }
        !value.is_null()
    });
}
