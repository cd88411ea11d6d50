//! The files of local catalogs. Every location comes from a caller, so each is confined to the root first.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use crate::protocol::{ApiError, Result};
use crate::store::write_synced;

const MAX_METADATA_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct Warehouse {
    /// Absolute.
    root: Arc<Path>,
}

impl Warehouse {
    pub fn new(root: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(root)?;
        Ok(Self { root: root.canonicalize()?.into() })
    }

    pub(super) fn folder_of(&self, remote: &str) -> String {
        location_of(&self.root.join(remote))
    }

    /// Named by id and not by name, so that no name needs escaping and a rename frees nothing.
    pub(super) fn default_location(&self, remote: &str, id: Uuid) -> String {
        format!("{}/{id}", self.folder_of(remote))
    }

    /// Whether `location` is a folder made for one table, by a local catalog or by Trino. A purge deletes no other.
    pub(super) fn is_table_folder(&self, location: &str) -> bool {
        let is_id = |text: &str| text.parse::<Uuid>().is_ok();
        location.rsplit_once('/').is_some_and(|(parent, folder)| {
            parent.rsplit_once('/').is_some_and(|(root, _)| root == location_of(&self.root))
                && (is_id(folder) || folder.rsplit('-').next().is_some_and(is_id))
        })
    }

    /// The one spelling of a location under the root.
    pub fn confine(&self, location: &str) -> Result<String> {
        self.path_of(location).map(|path| location_of(&path))
    }

    fn path_of(&self, location: &str) -> Result<PathBuf> {
        let path = Path::new(location.strip_prefix("file:").unwrap_or(location));
        let climbs = path.components().any(|component| component == Component::ParentDir);
        if climbs || location.contains('\0') || !path.starts_with(&self.root) || *path == *self.root {
            return Err(ApiError::bad_request(format!(
                "A local catalog keeps its files under {}, and {location} is outside; leave the location out",
                location_of(&self.root)
            )));
        }
        Ok(path.components().collect())
    }

    pub(super) async fn read(&self, location: &str) -> Result<Bytes> {
        let path = self.path_of(location)?;
        let read = blocking(move || match std::fs::metadata(&path)? {
            file if file.is_file() && file.len() <= MAX_METADATA_BYTES => std::fs::read(&path),
            _ => Err(ErrorKind::InvalidData.into()),
        });
        read.await.map(Bytes::from).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                ApiError::not_found("NotFoundException", format!("Failed to open input stream for file: {location}"))
            }
            ErrorKind::InvalidData | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                ApiError::bad_request(format!("{location} is not a file of at most {} MiB", MAX_METADATA_BYTES >> 20))
            }
            _ => ApiError::internal(format!("cannot read {location}: {cause}")),
        })
    }

    /// Makes the folder for a staged table's manifests, since DuckDB takes it for granted.
    pub(super) async fn prepare(&self, folder: &str) -> Result<()> {
        let path = self.path_of(folder)?.join("metadata");
        blocking(move || create_synced(&path)).await.map_err(|cause| unwritable(folder, &cause))
    }

    /// Writes the next metadata file of the table or view at `folder`, synced, because a pointer to it comes next.
    pub(super) async fn write(&self, folder: &str, previous: Option<&str>, json: Bytes) -> Result<String> {
        let number = |location: &str| location.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok();
        let version = previous.and_then(number).map_or(0, |number| number.saturating_add(1));
        let path = self.path_of(folder)?.join(format!("metadata/{version:05}-{}.metadata.json", Uuid::new_v4()));
        let location = location_of(&path);
        let written = blocking(move || {
            path.parent().map_or(Ok(()), create_synced)?;
            write_synced(&path, &json, 0o644)
        });
        written.await.map_err(|cause| unwritable(folder, &cause))?;
        Ok(location)
    }

    /// For a file that no pointer ever named.
    pub(super) async fn delete_file(&self, location: &str) {
        self.delete(location, std::fs::remove_file).await;
    }

    pub(super) async fn delete_folder(&self, location: &str) {
        self.delete(location, std::fs::remove_dir_all).await;
    }

    async fn delete(&self, location: &str, remove: fn(PathBuf) -> io::Result<()>) {
        let Ok(path) = self.path_of(location) else { return };
        if let Err(cause) = blocking(move || remove(path)).await {
            tracing::warn!(%cause, location, "cannot delete files of a local catalog");
        }
    }
}

fn create_synced(folder: &Path) -> io::Result<()> {
    let new_folders: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    std::fs::create_dir_all(folder)?;
    new_folders
        .iter()
        .filter_map(|folder| folder.parent())
        .try_for_each(|parent| std::fs::File::open(parent)?.sync_all())
}

fn unwritable(folder: &str, cause: &io::Error) -> ApiError {
    match cause.kind() {
        ErrorKind::NotADirectory | ErrorKind::InvalidFilename | ErrorKind::AlreadyExists => {
            ApiError::bad_request(format!("{folder} cannot be a folder: {cause}"))
        }
        // Waiting cannot help.
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => ApiError::of_status(
            http::StatusCode::FAILED_DEPENDENCY,
            format!("The local catalog may not write in {folder}: {cause}"),
        ),
        _ => ApiError::try_again(format!("The local catalog cannot write in {folder}: {cause}")),
    }
}

fn location_of(path: &Path) -> String {
    format!("file://{}", path.display())
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
