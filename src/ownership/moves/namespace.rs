//! Moving a namespace: everything under it, and at the end the mounts that show it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};

use super::plan::check_ends;
use super::{Move, Mover, PURPOSE, refusal};
use crate::audit::Record;
use crate::federation::Place;
use crate::ownership::Ownership;
use crate::ownership::observe::Inquiry;
use crate::protocol::{Call, Name, Namespace, Operation, Result, to_json};
use crate::remote::{Answer, Authority, Properties};
use crate::settings::{Catalog, Mount, Settings};

/// Tables that are announced together, so that they share the wait for that.
const ANNOUNCED_AT_ONCE: usize = 256;
/// Tables can be created while others move, so the source is listed until it has no new one.
const MAX_ROUNDS: usize = 10;
/// For every replica to have the new mounts.
const SETTINGS_SPREAD: Duration = Duration::from_secs(1);
/// Properties that belong to the catalog and not to the namespace.
const NOT_COPIED: &[&str] = &["location", "locationUri", "owner"];

/// Everything under a namespace, each with the place that it goes to. Parents come before their children.
pub(super) struct Contents {
    namespaces: Vec<(Place, Place)>,
    pub(super) tables: Vec<(Place, Place)>,
    views: Vec<(Place, Place)>,
}

impl Contents {
    pub(super) async fn read(ownership: &Ownership, order: &Move, inquiry: Inquiry<'_>) -> Result<Self> {
        let (snapshot, source) = (inquiry.snapshot, inquiry.snapshot.remote(&order.from.remote)?);
        let mut contents =
            Self { namespaces: vec![(order.from.clone(), order.to.clone())], tables: Vec::new(), views: Vec::new() };
        let mut next = 0;
        while let Some((from, to)) = contents.namespaces.get(next).cloned() {
            next += 1;
            let pair = |name: Name| -> (Place, Place) {
                [&from, &to].map(|parent| snapshot.canonical(&parent.named(Some(name.clone())))).into()
            };
            for child in source.names(PURPOSE, Operation::ListNamespaces, &from.namespace).await? {
                let below = |parent: &Place| {
                    parent
                        .namespace
                        .join(std::slice::from_ref(&child))
                        .map(|namespace| Place { namespace, ..parent.clone() })
                };
                contents.namespaces.push((below(&from)?, below(&to)?));
            }
            let listed = source.names(PURPOSE, Operation::ListTables, &from.namespace).await?;
            let names = listed.into_iter().chain(ownership.routes.names_in(&snapshot.canonical(&from)));
            contents.tables.extend(names.map(pair).collect::<BTreeSet<_>>());
            contents
                .views
                .extend(source.names(PURPOSE, Operation::ListViews, &from.namespace).await?.into_iter().map(pair));
        }
        Ok(contents)
    }

    pub(super) async fn notes(&self, order: &Move, inquiry: Inquiry<'_>) -> Vec<String> {
        let Ok(target) = inquiry.snapshot.remote(&order.to.remote) else { return Vec::new() };
        let there = target.names(PURPOSE, Operation::ListTables, &order.to.namespace).await.unwrap_or_default();
        let coming: BTreeSet<_> = self.tables.iter().map(|(_, to)| to).collect();
        let others = there
            .into_iter()
            .filter(|name| !coming.contains(&inquiry.snapshot.canonical(&order.to.named(Some(name.clone())))))
            .count();
        let shared = (others > 0).then(|| {
            format!("{} has {others} other tables, which the switched mounts will show to their grantees", order.to)
        });
        let views = (!self.views.is_empty())
            .then(|| "Views are registered at the target and stay at the source too, where denies on the switched mounts stop covering them".to_owned());
        shared.into_iter().chain(views).collect()
    }

    pub(super) async fn view_problems(&self, order: &Move, inquiry: Inquiry<'_>) -> Vec<String> {
        let mut problems = Vec::new();
        for (from, to) in &self.views {
            problems.extend(view_to_register(from, to, inquiry).await.err().map(|error| format!("{from}: {error}")));
        }
        let is_flat =
            inquiry.snapshot.remote(&order.to.remote).is_ok_and(|target| target.settings().kind.traits().is_flat);
        problems.extend(
            self.namespaces
                .iter()
                .filter(|(_, to)| is_flat && to.namespace.len() > 1)
                .map(|(_, to)| format!("{to}: the remote has no nested namespaces")),
        );
        problems
    }
}

async fn call(place: &Place, operation: Operation, body: Option<Value>, inquiry: Inquiry<'_>) -> Result<Answer> {
    let call =
        Call { body: body.map(|body| to_json(&body).into()).unwrap_or_default(), ..inquiry.call(place, operation) };
    inquiry.snapshot.remote(&place.remote)?.call(call, inquiry.authority).await
}

/// The metadata location of a view that the target lacks. One that it has must have the same definition.
async fn view_to_register(from: &Place, to: &Place, inquiry: Inquiry<'_>) -> Result<Option<String>> {
    let definition = |answer: &Answer| {
        let metadata = answer.metadata();
        let (current, versions): (Value, Vec<Value>) =
            (metadata.require("current-version-id").ok()?, metadata.require("versions").ok()?);
        Some(versions.into_iter().find(|version| version["version-id"] == current)?["representations"].take())
    };
    let view = call(from, Operation::LoadView, None, inquiry).await?;
    match call(to, Operation::LoadView, None, inquiry).await {
        Ok(there) if definition(&there) == definition(&view) => Ok(None),
        Ok(_) => Err(refusal(format!("{to} is a view with another definition; drop or replace it"))),
        Err(error) if error.status != StatusCode::NOT_FOUND => Err(error),
        Err(_)
            if inquiry
                .snapshot
                .remote(&to.remote)?
                .require_profile(inquiry.authority)
                .await?
                .serves(Operation::RegisterView) =>
        {
            Ok(view.metadata_location())
        }
        Err(_) => Err(refusal(format!("The target cannot register a view; create this one at {to} first, or drop it"))),
    }
}

/// Gives the new namespace the properties of `model`.
pub(super) async fn create_if_missing(model: &Place, namespace: &Place, inquiry: Inquiry<'_>) -> Result<()> {
    match call(namespace, Operation::NamespaceExists, None, inquiry).await {
        Err(error) if error.status == StatusCode::NOT_FOUND => {}
        other => return other.map(drop),
    }
    let model = call(model, Operation::LoadNamespaceMetadata, None, inquiry).await?;
    let mut properties: Properties = model.body.and_then(|body| body.get("properties").ok()?).unwrap_or_default();
    properties.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
    let body = json!({"namespace": namespace.namespace, "properties": properties});
    match call(namespace, Operation::CreateNamespace, Some(body), inquiry).await {
        Err(error) if error.status != StatusCode::CONFLICT => Err(error),
        _ => Ok(()),
    }
}

impl Move {
    /// The catalogs that show the source namespace, as they are to be afterwards.
    pub(super) fn switched_catalogs(&self, settings: &Settings) -> Vec<Catalog> {
        let switch = |catalog: &Catalog| {
            let mut mounts = catalog.mounts.clone();
            let mut is_changed = false;
            for (index, mount) in
                catalog.mounts.iter().enumerate().filter(|(_, mount)| *mount.remote == *self.from.remote)
            {
                let lead_to = |path, namespace| Mount {
                    path,
                    remote: self.to.remote.to_string(),
                    namespace,
                    fold_case: mount.fold_case,
                };
                if let Some(below) = mount.namespace.strip_prefix(&*self.from.namespace) {
                    mounts[index] = lead_to(mount.path.clone(), self.to.namespace.join(below).ok()?);
                    is_changed = true;
                } else if let Some(below) = self.from.namespace.strip_prefix(&*mount.namespace) {
                    let shown: Vec<_> = below
                        .iter()
                        .map(|level| if mount.fold_case.is_some() { level.to_lower() } else { level.clone() })
                        .collect();
                    let path: Namespace = mount.path.join(&shown).ok()?;
                    let is_hidden = catalog
                        .mounts
                        .iter()
                        .any(|other| other.path.len() > mount.path.len() && path.starts_with(&other.path));
                    if !is_hidden {
                        mounts.push(lead_to(path, self.to.namespace.clone()));
                        is_changed = true;
                    }
                }
            }
            is_changed.then(|| Catalog { name: catalog.name.clone(), mounts })
        };
        settings.all::<Catalog>().filter_map(switch).collect()
    }
}

impl Mover<'_> {
    pub(super) async fn move_namespace(&self) -> Result<()> {
        let snapshot = self.ownership.snapshots.current();
        let (inquiry, order) = (Inquiry::new(&snapshot, &Authority::GATEWAY, PURPOSE), &self.order);
        self.note(
            check_ends(snapshot.remote(&order.from.remote)?, snapshot.remote(&order.to.remote)?, order.drop_source)
                .await?
                .notes,
        );
        let contents = Contents::read(self.ownership, order, inquiry).await?;
        if let Some(problem) = contents.view_problems(order, inquiry).await.pop() {
            return Err(refusal(problem));
        }
        self.note(contents.notes(order, inquiry).await);

        let mut done = BTreeSet::new();
        self.sweep(&mut done, inquiry).await?;
        self.switch_mounts().await?;
        // A replica with the old mounts may have created one more table at the source.
        tokio::time::sleep(SETTINGS_SPREAD).await;
        self.sweep(&mut done, inquiry).await
    }

    async fn sweep(&self, done: &mut BTreeSet<Place>, inquiry: Inquiry<'_>) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let contents = Contents::read(self.ownership, &self.order, inquiry).await?;
            for (from, to) in contents.namespaces.iter().filter(|(from, _)| done.insert(from.clone())) {
                create_if_missing(from, to, inquiry).await?;
            }
            for (from, to) in contents.views.iter().filter(|(from, _)| done.insert(from.clone())) {
                if let Some(location) = view_to_register(from, to, inquiry).await? {
                    call(
                        to,
                        Operation::RegisterView,
                        Some(json!({"name": to.name, "metadata-location": location})),
                        inquiry,
                    )
                    .await?;
                }
            }
            let tables: Vec<_> = contents.tables.iter().filter(|(from, _)| done.insert(from.clone())).collect();
            if tables.is_empty() {
                return Ok(());
            }
            self.run.job().work.tables = contents.tables.len() as u64;
            let moves: Vec<_> = tables.into_iter().map(|(from, to)| self.move_listed(from, to)).collect();
            let failed = stream::iter(moves)
                .buffer_unordered(ANNOUNCED_AT_ONCE)
                .fold(0, async |failed, has_moved| failed + usize::from(!has_moved))
                .await;
            if failed > 0 {
                return Err(refusal(format!(
                    "{failed} tables did not move. Those that did work under both names; mend the problems and move again"
                )));
            }
        }
        Ok(())
    }

    async fn move_listed(&self, from: &Place, to: &Place) -> bool {
        match self.move_table(from, to).await {
            Ok(()) => true,
            // It was dropped since it was listed.
            Err(error) if error.is_missing_table() && matches!(self.ownership.registry.at(from).await, Ok(None)) => {
                true
            }
            Err(error) => {
                self.run.note_problem(format!("{from}: {error}"));
                false
            }
        }
    }

    async fn switch_mounts(&self) -> Result<()> {
        let mut change = self.ownership.snapshots.settings.begin().await?;
        for catalog in self.order.switched_catalogs(change.settings()) {
            let name = catalog.name.clone();
            let (before, after) = (json!(change.settings().find::<Catalog>(&name)), json!(catalog));
            change.put(&name, catalog).await?;
            let requested_by = self.run.job().requested_by.clone();
            let record =
                Record::of_job(requested_by, "switchMounts").changing(format!("catalogs/{name}"), before, after);
            self.ownership.registry.ledger.store_within(change.transaction(), record).await?;
            self.run.job().work.switched_catalogs.push(name);
        }
        if !self.run.keep(change.transaction()).await? {
            return Err(refusal("Another replica has taken over the move"));
        }
        change.commit().await
    }
}
