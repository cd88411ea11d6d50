//! Small files that must survive a crash, and text files that people write.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::Context;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a new file, and syncs it and its entry in the folder.
pub fn write_synced(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    file.write_all(contents)?;
    file.sync_all()?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// A text file without its byte-order mark and surrounding white space.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.trim().to_owned())
}

/// An environment variable without surrounding white space, unless that leaves nothing.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The secret in `path`, which is made first if there is none.
pub fn read_or_create_secret(path: &Path, generate: impl FnOnce() -> String) -> anyhow::Result<String> {
    if !path.exists() {
        write_synced(path, format!("{}\n", generate()).as_bytes(), 0o600)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let secret = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!secret.is_empty(), "{} is empty; delete it to have a new secret made", path.display());
    Ok(secret)
}

/// 256 random bits in hex, which needs no quoting in a form, a header or a shell.
pub fn random_text() -> String {
    let [high, low] = [(); 2].map(|()| u128::from_be_bytes(super::sealing::random()));
    format!("{high:032x}{low:032x}")
}
