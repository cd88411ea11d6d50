//! One revision of the settings, in the forms that requests and jobs need.

use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;

use crate::auth::Grants;
use crate::federation::{Catalog, Catalogs, Place};
use crate::protocol::{ApiError, Name, Namespace, Result};
use crate::remote::{self, Remote, Remotes, remotes_for};
use crate::settings::{Case, Settings, SettingsStore, unknown_name};
use crate::store::locked;

/// A request sees one from start to end.
pub struct Snapshot {
    pub settings: Arc<Settings>,
    pub catalogs: Catalogs,
    pub grants: Grants,
    pub remotes: Remotes,
}

impl Snapshot {
    fn derive(settings: Arc<Settings>, previous: &Remotes, shared: &Arc<remote::Shared>) -> Self {
        let catalogs = Catalogs::new(&settings);
        Self {
            grants: Grants::new(&settings, &catalogs),
            remotes: remotes_for(&settings, previous, shared),
            catalogs,
            settings,
        }
    }

    pub fn remote(&self, name: &str) -> Result<&Arc<Remote>> {
        let unknown = || ApiError::bad_request(unknown_name("remote", name, self.remotes.keys().map(AsRef::as_ref)));
        self.remotes.get(name).ok_or_else(unknown)
    }

    pub fn catalog(&self, name: &str) -> Result<&Catalog> {
        let unknown =
            || ApiError::bad_request(unknown_name("catalog", name, self.catalogs.iter().map(|catalog| &*catalog.name)));
        self.catalogs.get(name).ok_or_else(unknown)
    }

    /// The one spelling under which the registry knows a place.
    pub fn canonical(&self, place: &Place) -> Place {
        let ignores_case =
            self.remotes.get(&place.remote).is_some_and(|remote| remote.settings().kind.traits().case == Case::Ignored);
        if !ignores_case {
            return place.clone();
        }
        let namespace = Namespace::new(place.namespace.iter().map(Name::to_lower).collect());
        let namespace = namespace.unwrap_or_else(|_| place.namespace.clone());
        Place { remote: place.remote.clone(), namespace, name: place.name.as_ref().map(Name::to_lower) }
    }
}

pub struct Snapshots {
    pub settings: SettingsStore,
    pub shared: Arc<remote::Shared>,
    current: ArcSwap<Snapshot>,
    deriving: Mutex<()>,
}

impl Snapshots {
    pub fn new(settings: SettingsStore, shared: remote::Shared) -> Self {
        let shared = Arc::new(shared);
        let current = ArcSwap::from_pointee(Snapshot::derive(settings.current(), &Remotes::new(), &shared));
        Self { settings, shared, current, deriving: Mutex::default() }
    }

    /// Derived when first needed, so that a run of admin changes does not build the indexes once for each.
    pub fn current(&self) -> Arc<Snapshot> {
        let current =
            || Some(self.current.load_full()).filter(|snapshot| snapshot.settings.revision == self.settings.revision());
        current().unwrap_or_else(|| {
            let _deriving = locked(&self.deriving);
            current().unwrap_or_else(|| {
                let snapshot =
                    Arc::new(Snapshot::derive(self.settings.current(), &self.current.load().remotes, &self.shared));
                self.current.store(snapshot.clone());
                snapshot
            })
        })
    }
}
