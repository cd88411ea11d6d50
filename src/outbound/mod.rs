//! Calls that leave the gateway: the bounded HTTP client, and logins at other systems.

mod assertion;
mod aws;
mod client;
mod fault;
mod flows;
mod identity;
mod keyring;
mod oauth;
mod renewing;
mod session;

use std::sync::Arc;

pub use aws::{AssumeRole, Payload, session_name, signature};
pub use client::HttpClient;
pub use fault::{Fault, FaultKind, redact};
pub use keyring::{Keyring, PublishedKey};
pub use oauth::TokenRequest;
pub use renewing::{Lease, Renewing};
pub use session::Session;

use crate::settings::Remote;
use crate::store::Vault;

/// What every login needs.
pub struct Outbound {
    pub client: HttpClient,
    pub keyring: Arc<Keyring>,
    pub vault: Vault,
}

impl Outbound {
    pub fn for_remote(&self, remote: &Remote) -> Arc<Self> {
        Self { client: self.client.for_remote(remote), keyring: self.keyring.clone(), vault: self.vault.clone() }.into()
    }
}
