//! From a name to a place that the caller is allowed to reach. Only this file makes a [`Target`], and nothing is
//! sent without one.

use std::sync::Arc;

use super::Exchange;
use crate::audit::Touched;
use crate::auth::Standing;
use crate::federation::Place;
use crate::protocol::{ApiError, Name, Namespace, Result, Role, Subject};
use crate::remote::{Authority, Privilege, Remote};

pub(super) struct Target<'a> {
    remote: &'a Arc<Remote>,
    place: Place,
    authority: Authority,
}

impl<'a> Target<'a> {
    pub(super) fn remote(&self) -> &'a Arc<Remote> {
        self.remote
    }

    pub(super) fn place(&self) -> &Place {
        &self.place
    }

    pub(super) fn authority(&self) -> &Authority {
        &self.authority
    }
}

impl<'a> Exchange<'a> {
    /// Where a name leads, if anywhere, and the caller's standing there.
    pub(super) fn locate(&self, namespace: &Namespace, name: Option<&Name>) -> (Option<Place>, Standing<'a>) {
        // A name that would be too deep at the remote leads nowhere.
        let place = self.catalog.place(namespace, name).ok().flatten();
        let standing =
            self.gateway.standing(self.snapshot, &self.access, self.catalog, namespace, name, place.as_ref());
        (place, standing)
    }

    /// A table, view or function on which the caller has `role`.
    pub(super) fn resolve(&mut self, role: Role, namespace: &Namespace, name: &Name) -> Result<Target<'a>> {
        let (place, standing) = self.locate(namespace, Some(name));
        let subject = self.route.operation.subject();
        self.note(namespace, Some(name), place.as_ref(), standing, role);
        if !standing.permits(role) {
            if standing.denied_by(role).is_none() && self.is_probe_of_readable_table(namespace) {
                return Err(subject.missing(namespace.qualify(name)));
            }
            return Err(self.refusal(standing, role, &namespace.qualify(name)));
        }
        self.target(place.filter(|place| !place.namespace.is_empty()), standing).ok_or_else(|| match subject {
            Subject::Namespace => {
                subject.missing(format!("{namespace} (no mount leads from there to a remote's namespace)"))
            }
            _ => subject.missing(namespace.qualify(name)),
        })
    }

    /// The table, view or function in the request's path, with the role that its operation needs.
    pub(super) fn resolve_route(&mut self) -> Result<Target<'a>> {
        let name = self.route.name.clone().ok_or_else(|| ApiError::bad_request("The name is missing"))?;
        self.resolve(self.route.operation.role(), &self.route.namespace.clone(), &name)
    }

    /// A namespace on which the caller has `role`. `None` if no mount holds it.
    pub(super) fn resolve_namespace(&mut self, role: Role, namespace: &Namespace) -> Result<Option<Target<'a>>> {
        let (place, standing) = self.locate(namespace, None);
        self.note(namespace, None, place.as_ref(), standing, role);
        // To find one table, an engine must see the namespaces that lead to it.
        if !(standing.permits(role) || role == Role::Read && standing.is_visible()) {
            return Err(self.refusal(standing, role, &namespace.to_string()));
        }
        Ok(self.target(place, standing))
    }

    /// Of several names in a request, the grant on record is that of the first, or the one that refuses.
    fn note(
        &mut self,
        namespace: &Namespace,
        name: Option<&Name>,
        place: Option<&Place>,
        standing: Standing<'_>,
        role: Role,
    ) {
        let record = &mut self.trail.record;
        let is_first = record.place.is_none() && record.grant.is_none();
        if is_first || !standing.permits(role) {
            record.grant = standing.decided_by(role);
        }
        let is_this = |touched: &&mut Touched| touched.namespace == *namespace && Some(&touched.table) == name;
        match record.also.last_mut().filter(|_| !is_first).filter(is_this) {
            Some(touched) => touched.place = place.cloned(),
            None if is_first => record.place = place.cloned(),
            None => {}
        }
    }

    fn target(&mut self, place: Option<Place>, standing: Standing<'_>) -> Option<Target<'a>> {
        let place = place?;
        let remote = self.snapshot.remotes.get(&place.remote)?;
        self.trail.record.remote.get_or_insert_with(|| remote.name.clone());
        Some(Target {
            remote,
            place,
            authority: Authority::of(self.caller, Privilege::of(standing)).noted_in(self.trail),
        })
    }

    fn refusal(&self, standing: Standing<'_>, role: Role, dotted: &str) -> ApiError {
        let catalog = format!("the catalog '{}'", self.catalog.name);
        standing.refusal(self.caller, role, &if dotted.is_empty() { catalog } else { format!("{dotted} in {catalog}") })
    }

    /// For `db.t.snapshots` Java first asks for a table in the namespace `db.t`, and a 403 would stop it there.
    fn is_probe_of_readable_table(&self, namespace: &Namespace) -> bool {
        self.route.operation.is_lookup()
            && namespace.split_last().is_some_and(|(parent, table)| {
                !parent.is_empty() && self.locate(&parent, Some(table)).1.permits(Role::Read)
            })
    }
}
