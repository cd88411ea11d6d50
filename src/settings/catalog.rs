//! What an engine names as its warehouse.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Context, Grant, Remote, Resource, Settings, kept_in};
use crate::protocol::{ApiError, Namespace, Result};

/// What an engine names as its `warehouse`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Catalog {
    /// The same as in the path, if given.
    #[serde(default)]
    pub name: String,
    pub mounts: Vec<Mount>,
}

/// Shows a remote namespace, and all under it, at a path in the catalog. The longest path wins.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Mount {
    /// Empty for the catalog's root.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub path: Namespace,
    pub remote: String,
    /// Empty for the whole remote.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub namespace: Namespace,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold_case: Option<FoldCase>,
}

/// `upper` shows the remote's upper-case names in lower case, which is all that Trino can say. Names in mixed case
/// stay as they are, and those in lower case cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FoldCase {
    Upper,
}

impl Resource for Catalog {
    kept_in!(catalogs, "catalog");

    fn prepare(&mut self, context: &Context<'_, Self>) -> Result<Option<String>> {
        context.settings.refuse_name_of::<Remote>(&self.name)?;
        let mut paths = HashSet::new();
        for (index, mount) in self.mounts.iter().enumerate() {
            context
                .settings
                .require::<Remote>(&mount.remote)
                .map_err(|error| error.in_field(format!("mounts[{index}].remote")))?;
            if !paths.insert(&mount.path) {
                return Err(ApiError::bad_request(format!("Two mounts have the path '{}'", mount.path)));
            }
        }
        Ok(None)
    }

    fn users(name: &str, settings: &Settings) -> Vec<String> {
        Grant::on_catalog(name, settings)
    }
}
