//! The listener's certificate, read again when its files change.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::store::read_text;

#[derive(Debug)]
pub(super) struct Certificate {
    /// Of the chain and of the key.
    files: [PathBuf; 2],
    current: ArcSwap<CertifiedKey>,
}

impl Certificate {
    pub(super) fn open(files: [PathBuf; 2]) -> anyhow::Result<Arc<Self>> {
        let current = ArcSwap::from_pointee(with_key(&files, read_chain(&files)?)?);
        Ok(Self { files, current }.into())
    }

    pub(super) fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// The old pair serves until both new files are there and match.
    pub(super) async fn reload(self: Arc<Self>) -> anyhow::Result<()> {
        let reload = move || {
            let chain = read_chain(&self.files)?;
            if chain != self.current.load().cert {
                self.current.store(with_key(&self.files, chain)?.into());
                tracing::info!("the TLS certificate was replaced");
            }
            Ok(())
        };
        tokio::task::spawn_blocking(reload).await?
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

fn read_chain([file, _]: &[PathBuf; 2]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    chain.filter(|chain| !chain.is_empty()).with_context(|| format!("{} has no certificate in PEM", file.display()))
}

fn with_key([chain_file, file]: &[PathBuf; 2], chain: Vec<CertificateDer<'static>>) -> anyhow::Result<CertifiedKey> {
    let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).ok();
    let key = key.with_context(|| format!("{} has no private key in PEM, or an encrypted one", file.display()))?;
    CertifiedKey::from_der(chain, key, &default_provider()).with_context(|| {
        format!("{} is not the key of the first certificate in {}", file.display(), chain_file.display())
    })
}
