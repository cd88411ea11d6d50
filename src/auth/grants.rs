//! Grant decisions. An allow is about a name in a catalog. A deny is about the place that the name leads to, so it
//! also holds under every other name for that place.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::rules::{Rule, RuleTree};
use crate::federation::{Catalog, Catalogs, Mount, Place};
use crate::protocol::{ApiError, BOOTSTRAP_ADMIN, Caller, Name, Namespace, Result, Role};
use crate::settings::{Case, Export, Grant, GrantEffect, Grantee, Remote, Settings};

type Trees = HashMap<Arc<str>, RuleTree>;

/// The grants of one grantee.
#[derive(Default)]
struct Rights {
    allows_by_catalog: Trees,
    denies_by_catalog: Trees,
    denies_by_remote: Trees,
}

pub struct Grants {
    by_grantee: HashMap<String, Rights>,
    /// For each issuer, its groups that have a deny.
    denied_groups: HashMap<String, BTreeSet<String>>,
    /// Holds for everyone: only the gateway writes the tables to which it exports its log.
    exports: Option<Rights>,
}

/// Where a remote may take two spellings for one name, a deny holds for both.
fn place_denies<'a>(rights: &'a mut Rights, remote: Arc<str>, settings: &Settings) -> &'a mut RuleTree {
    let ignores_case =
        settings.find::<Remote>(&remote).is_none_or(|remote| remote.kind.traits().case != Case::Sensitive);
    rights.denies_by_remote.entry(remote).or_insert_with(|| RuleTree::new(ignores_case))
}

impl Grants {
    pub fn new(settings: &Settings, catalogs: &Catalogs) -> Self {
        let mut by_grantee = HashMap::<String, Rights>::new();
        let mut denied_groups = HashMap::<String, BTreeSet<String>>::new();
        for (name, stored) in settings.grants.iter() {
            let grant = &stored.value;
            let Some(catalog) = grant.catalog.as_deref().and_then(|catalog| catalogs.get(catalog)) else { continue };
            let rights = by_grantee.entry(grant.grantee.clone()).or_default();
            let rule = Rule { grant: name.clone(), role: grant.role, except: Vec::new() };
            let by_catalog = match grant.effect {
                GrantEffect::Allow => &mut rights.allows_by_catalog,
                GrantEffect::Deny => {
                    if let Ok(Grantee::Group { issuer }) = Grantee::parse(&grant.grantee) {
                        denied_groups.entry(issuer.to_owned()).or_default().insert(grant.grantee.clone());
                    }
                    for (place, except) in places_under(catalog, grant) {
                        let tree = place_denies(rights, place.remote, settings);
                        tree.insert(&place.namespace, place.name.as_ref(), Rule { except, ..rule.clone() });
                    }
                    &mut rights.denies_by_catalog
                }
            };
            let tree = by_catalog.entry(catalog.name.clone()).or_insert_with(|| RuleTree::new(false));
            tree.insert(&grant.namespace, grant.table.as_ref(), rule);
        }
        let mut exports = None;
        for export in settings.all::<Export>() {
            let rule = Rule { grant: format!("exports/{}", export.name).into(), role: Role::Write, except: Vec::new() };
            let tree = place_denies(exports.get_or_insert_default(), export.remote.as_str().into(), settings);
            tree.insert(&export.namespace, Some(&export.table), rule);
        }
        Self { by_grantee, denied_groups, exports }
    }

    pub fn of(&self, caller: &Caller) -> Access<'_> {
        let rights_of = |grantee: &str| self.by_grantee.get(grantee);
        let rights = caller.grantees().filter_map(rights_of).collect();
        let mut access = Access { rights, only_denies: Vec::new(), exports: self.exports.as_ref() };
        // Nobody knows the groups of an impersonated user, so the denies of them all hold, and so do the actor's.
        if let Some(actor) = &caller.actor {
            let groups = caller.issuer().and_then(|issuer| self.denied_groups.get(issuer)).into_iter().flatten();
            access.only_denies = groups.map(String::as_str).chain(actor.grantees()).filter_map(rights_of).collect();
        }
        access
    }

    /// A deny, for any grantee, that holds at `from` and would not hold at `to`.
    pub fn deny_escaped(&self, from: &Place, to: &Place) -> Option<&str> {
        self.by_grantee.values().find_map(|rights| {
            let [before, after] = [from, to].map(|place| {
                let mut standing = Standing::default();
                standing.add_place_denies(rights, place);
                standing.deny
            });
            before.filter(|before| after.is_none_or(|after| after.role > before.role)).map(|rule| &*rule.grant)
        })
    }
}

/// Every place that the grant's name covers, each without the parts that a deeper mount hides.
fn places_under(catalog: &Catalog, grant: &Grant) -> Vec<(Place, Vec<Namespace>)> {
    let covered = |mount: &Mount, namespace: &Namespace| {
        let hidden = catalog.mounts_below(namespace).filter_map(|deeper| mount.place(&deeper.path, None).ok());
        Some((mount.place(namespace, grant.table.as_ref()).ok()?, hidden.map(|place| place.namespace).collect()))
    };
    let enclosing = catalog.mount_of(&grant.namespace).and_then(|mount| covered(mount, &grant.namespace));
    let below = catalog.mounts_below(&grant.namespace).filter(|_| grant.table.is_none());
    enclosing.into_iter().chain(below.filter_map(|mount| covered(mount, &mount.path))).collect()
}

/// The grants that reach one caller.
pub struct Access<'a> {
    rights: Vec<&'a Rights>,
    only_denies: Vec<&'a Rights>,
    exports: Option<&'a Rights>,
}

impl<'a> Access<'a> {
    /// Whether anything in the catalog is allowed.
    pub fn uses(&self, catalog: &Catalog) -> bool {
        self.rights.iter().any(|rights| rights.allows_by_catalog.contains_key(&catalog.name))
    }

    /// Whether anything may be denied at a place, by a grant or for an export.
    pub fn is_restricted(&self) -> bool {
        self.exports.is_some() || self.has_denies()
    }

    pub fn has_denies(&self) -> bool {
        self.rights.iter().chain(&self.only_denies).any(|rights| !rights.denies_by_remote.is_empty())
    }

    /// Only the denies, on places under whatever name.
    pub fn at_places<'p>(&self, places: impl Iterator<Item = &'p Place>) -> Standing<'a> {
        let mut standing = Standing::default();
        for place in places {
            let all = self.rights.iter().chain(&self.only_denies).chain(&self.exports);
            all.for_each(|rights| standing.add_place_denies(rights, place));
        }
        standing
    }

    /// `places` are where the name leads, if anywhere, and every other place that leads to the same table.
    pub fn standing<'p>(
        &self,
        catalog: &Catalog,
        namespace: &[Name],
        name: Option<&Name>,
        places: impl Iterator<Item = &'p Place>,
    ) -> Standing<'a> {
        let mut standing = self.at_places(places);
        for rights in &self.rights {
            if let Some(allows) = rights.allows_by_catalog.get(&catalog.name) {
                standing.leads_to_allow |= allows.visit(namespace, name, |rule| {
                    standing.allow = standing.allow.filter(|best| best.role >= rule.role).or(Some(rule));
                });
            }
        }
        for rights in self.rights.iter().chain(&self.only_denies) {
            if let Some(denies) = rights.denies_by_catalog.get(&catalog.name) {
                denies.visit(namespace, name, |rule| standing.add_deny(rule));
            }
        }
        standing
    }
}

/// The highest allow and the lowest deny on one name.
#[derive(Clone, Copy, Default)]
pub struct Standing<'a> {
    allow: Option<&'a Rule>,
    deny: Option<&'a Rule>,
    leads_to_allow: bool,
}

impl<'a> Standing<'a> {
    fn add_deny(&mut self, rule: &'a Rule) {
        self.deny = self.deny.filter(|lowest| lowest.role <= rule.role).or(Some(rule));
    }

    fn add_place_denies(&mut self, rights: &'a Rights, place: &Place) {
        if let Some(denies) = rights.denies_by_remote.get(&place.remote) {
            denies.visit(&place.namespace, place.name.as_ref(), |rule| {
                if rule.covers(&place.namespace) {
                    self.add_deny(rule);
                }
            });
        }
    }

    pub fn denied_by(&self, role: Role) -> Option<&'a str> {
        self.deny.filter(|rule| rule.role <= role).map(|rule| &*rule.grant)
    }

    pub fn allowed_by(&self, role: Role) -> Option<&'a str> {
        self.allow.filter(|rule| rule.role >= role).map(|rule| &*rule.grant)
    }

    /// The grant that denies `role`, or else allows it.
    pub fn decided_by(&self, role: Role) -> Option<Arc<str>> {
        let rule = self.deny.filter(|rule| rule.role <= role).or(self.allow.filter(|rule| rule.role >= role));
        rule.map(|rule| rule.grant.clone())
    }

    pub fn permits(&self, role: Role) -> bool {
        self.denied_by(role).is_none() && self.allowed_by(role).is_some()
    }

    /// Whether a namespace shows: the caller may read it, or something in it.
    pub fn is_visible(&self) -> bool {
        self.denied_by(Role::Read).is_none() && (self.allow.is_some() || self.leads_to_allow)
    }

    pub fn refusal(&self, caller: &Caller, role: Role, what: &str) -> ApiError {
        refusal(caller, role, what, self.denied_by(role))
    }
}

/// Checks `audit` or `admin`. This reads the settings themselves, so that a run of admin calls builds no index.
pub fn require_gateway_role(
    settings: &Settings,
    caller: &Caller,
    role: Role,
    decided_by: &mut Option<Arc<str>>,
) -> Result<()> {
    if &*caller.principal == BOOTSTRAP_ADMIN {
        return Ok(());
    }
    if caller.actor.is_some() {
        return Err(ApiError::forbidden("A client that acts for a user cannot use the admin API as that user"));
    }
    *decided_by = None;
    for grant in settings.all::<Grant>().filter(|grant| !grant.role.applies_to_catalogs()) {
        match grant.effect {
            _ if !caller.grantees().any(|grantee| grantee == grant.grantee) => {}
            GrantEffect::Deny if grant.role <= role => {
                *decided_by = Some(grant.name.as_str().into());
                return Err(refusal(caller, role, "the gateway", Some(&grant.name)));
            }
            GrantEffect::Allow if grant.role >= role => *decided_by = Some(grant.name.as_str().into()),
            GrantEffect::Allow | GrantEffect::Deny => {}
        }
    }
    if decided_by.is_some() { Ok(()) } else { Err(refusal(caller, role, "the gateway", None)) }
}

fn refusal(caller: &Caller, role: Role, what: &str, denied_by: Option<&str>) -> ApiError {
    let principal = &caller.principal;
    ApiError::forbidden(match denied_by {
        Some(export) if export.contains('/') => {
            format!("Only the gateway writes to {what}: it holds the log ({export})")
        }
        Some(grant) => format!("The grant '{grant}' denies {principal} the role {role} on {what}"),
        None => format!("{principal} needs a grant of the role {role} on {what}"),
    })
}
