//! Many resources at once: what they would change, and all that is wrong with them. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::document::parse_fully;
use super::{Context, Policy, Resource, Settings, Stored, adopt_name, for_each_resource, unknown_name};

/// Each suggests the nearest name, which costs a look at all names.
pub const MOST_PROBLEMS: usize = 200;

/// For each type of resource, its documents by name.
pub type Bundle = Map<String, Value>;

#[derive(Serialize, Deserialize)]
pub struct Problem {
    /// Such as `grants/etl-rw`, or `grants` for the whole section.
    pub resource: String,
    /// It begins with the field's path, if it is about one.
    pub message: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = SettingsDifference)]
pub struct Difference {
    pub resource: String,
    /// Null if it is created.
    pub before: Value,
    /// Null if it is deleted.
    pub after: Value,
    /// A stored secret is replaced, which the documents do not show.
    pub replaces_secret: bool,
    /// The one that was generated for a new client or webhook, which only this reply shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The name under which the log has such a change.
    #[serde(skip)]
    pub operation: String,
}

/// Each resource is checked against the settings as they will be, so their order never matters.
pub struct Plan {
    pub settings: Settings,
    pub differences: Vec<Difference>,
    pub unchanged: usize,
    pub problems: Vec<Problem>,
    /// The resources that were given, by section.
    given: BTreeMap<&'static str, BTreeSet<String>>,
    /// The names of those that could not be read, and so must not count as missing.
    unreadable: BTreeSet<String>,
    /// Also those that only follow from another.
    faults: usize,
}

impl Settings {
    /// Without secrets, and without empty sections.
    pub fn bundle(&self) -> Vec<(&'static str, Value)> {
        fn section<R: Resource>(settings: &Settings) -> Option<(&'static str, Value)> {
            let documents = R::collection(settings).iter().map(|(name, stored)| {
                let mut document = json!(stored.value);
                document.as_object_mut().map(|fields| fields.remove("name"));
                (name.to_string(), document)
            });
            (!R::collection(settings).is_empty()).then(|| (R::PLURAL, documents.collect()))
        }
        for_each_resource!(R => section::<R>(self)).into_iter().flatten().collect()
    }
}

impl Plan {
    /// With `prunes`, whatever the bundle does not name is deleted.
    pub fn new(mut bundle: Bundle, prunes: bool, current: &Settings, policy: &Policy) -> Self {
        let (differences, unchanged, problems, given, unreadable, faults) = Default::default();
        let mut plan = Self { settings: current.clone(), differences, unchanged, problems, given, unreadable, faults };
        for_each_resource!(R => plan.read::<R>(bundle.remove(R::PLURAL), prunes));
        for section in bundle.keys() {
            plan.refuse(section, unknown_name("section", section, for_each_resource!(R => R::PLURAL).into_iter()));
        }
        for_each_resource!(R => plan.check::<R>(current, policy));
        plan
    }

    pub fn is_worth_storing(&self) -> bool {
        self.problems.is_empty() && !self.differences.is_empty()
    }

    pub fn refuse(&mut self, resource: &str, message: impl std::fmt::Display) {
        self.problems.push(Problem { resource: resource.to_owned(), message: message.to_string() });
    }

    fn read<R: Resource>(&mut self, section: Option<Value>, prunes: bool) {
        let documents = match section.unwrap_or_default() {
            Value::Object(documents) => documents,
            Value::Null => Map::new(),
            _ => {
                return self.refuse(R::PLURAL, format!("expected each {} under its name, and no list", R::SINGULAR));
            }
        };
        if prunes {
            Arc::make_mut(R::collection_mut(&mut self.settings)).retain(|name, _| documents.contains_key(&**name));
        }
        for (name, document) in documents {
            let value = parse_fully::<R>(if document.is_null() { json!({}) } else { document });
            match value.and_then(|value| adopt_name(&name, value).map_err(|fault| vec![fault])) {
                Ok(value) => {
                    self.set(&name, Arc::new(Stored { version: self.settings.revision, value }));
                    self.given.entry(R::PLURAL).or_default().insert(name);
                }
                Err(faults) => {
                    for fault in faults.iter().take(MOST_PROBLEMS.saturating_sub(self.problems.len())) {
                        self.refuse(&format!("{}/{name}", R::PLURAL), fault);
                    }
                    self.unreadable.insert(name);
                }
            }
        }
    }

    fn set<R: Resource>(&mut self, name: &str, stored: Arc<Stored<R>>) {
        Arc::make_mut(R::collection_mut(&mut self.settings)).insert(name.into(), stored);
    }

    fn check<R: Resource>(&mut self, current: &Settings, policy: &Policy) {
        for name in self.given.remove(R::PLURAL).unwrap_or_default() {
            let value = self.settings.find::<R>(&name).filter(|_| self.problems.len().max(self.faults) < MOST_PROBLEMS);
            let (Some(mut value), previous) = (value.cloned(), R::collection(current).get(&*name)) else { return };
            let before = previous.map(|stored| &stored.value);
            let secret = match value.prepare(&Context { previous: before, settings: &self.settings, policy }) {
                Ok(secret) => secret,
                Err(fault) if self.is_as_faulty_as_before::<R>(&name, &fault.message, current, policy) => {
                    previous.inspect(|same| self.set(&name, Arc::clone(same)));
                    self.unchanged += 1;
                    continue;
                }
                Err(fault) => {
                    self.faults += 1;
                    self.refuse_unless_known(&format!("{}/{name}", R::PLURAL), &fault.message, current);
                    continue;
                }
            };
            let difference = Difference { secret, ..Difference::between(&name, before, Some(&value)) };
            if let Some(same) =
                previous.filter(|_| difference.before == difference.after && !difference.replaces_secret)
            {
                self.set(&name, same.clone());
                self.unchanged += 1;
            } else {
                self.set(&name, Arc::new(Stored { version: self.settings.revision, value }));
                self.differences.push(difference);
            }
        }
        let pruned = R::collection(current).iter().filter(|(name, _)| self.settings.find::<R>(name).is_none());
        self.differences.extend(pruned.map(|(name, stored)| Difference::between(name, Some(&stored.value), None)));
    }

    /// A later change, or the gateway's flags, can leave a stored resource with a fault. Its export must still apply.
    fn is_as_faulty_as_before<R: Resource>(
        &self,
        name: &str,
        fault: &str,
        current: &Settings,
        policy: &Policy,
    ) -> bool {
        let (given, previous) = (self.settings.find::<R>(name), current.find::<R>(name));
        let same = given.filter(|given| json!(given) == json!(previous) && given.export_secrets().is_none());
        let context = Context { previous, settings: current, policy };
        same.cloned().is_some_and(|mut same| same.prepare(&context).is_err_and(|old| old.message == fault))
    }

    /// A reference to what could not be read is no further problem.
    fn refuse_unless_known(&mut self, resource: &str, message: &str, current: &Settings) {
        let (field, unknown) = message.split_once("Unknown ").unwrap_or_default();
        let missing = unknown.split('\'').nth(1);
        let was_there = |name: &str| for_each_resource!(R => current.find::<R>(name).is_some() && self.settings.find::<R>(name).is_none());
        match missing {
            Some(name) if self.unreadable.contains(name) => {}
            Some(name) if was_there(name).contains(&true) => {
                self.refuse(
                    resource,
                    format!(
                        "{field}the {}'{name}' is not given, and so would be pruned",
                        unknown.split('\'').next().unwrap_or_default()
                    ),
                );
            }
            _ => self.refuse(resource, message),
        }
    }
}

impl Difference {
    fn between<R: Resource>(name: &str, before: Option<&R>, after: Option<&R>) -> Self {
        Self {
            resource: format!("{}/{name}", R::PLURAL),
            before: json!(before),
            after: json!(after),
            replaces_secret: before.zip(after).is_some_and(|(old, new)| old.export_secrets() != new.export_secrets()),
            secret: None,
            operation: format!("{}{}", if after.is_some() { "put" } else { "delete" }, R::name()),
        }
    }
}
