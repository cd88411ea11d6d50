//! What an engine learns about storage: settings, and the credentials or signatures that it may have.

mod adls;
mod credential;
mod folder;
mod gcs;
mod keys;
mod minter;
mod relay;
mod s3;
mod signing;
mod trial;

pub use credential::Credential;
pub use folder::Folder;
pub use minter::{Minter, Minters};
pub use relay::{Offer, RemoteSigner, catalog_config};
pub use s3::S3Keys;
pub use signing::{PATH_STYLE, SignRequest, Store, signer_settings};
