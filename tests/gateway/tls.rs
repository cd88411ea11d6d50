//! TLS on the listener, and a private CA and a proxy on the way to a remote. The remote is a second gateway.

use std::path::Path;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::samples::merged;
use crate::support::{Gateway, eventually};

/// Writes a certificate for loopback and its key, and gives that of a new CA that signed it.
fn issue(folder: &Path) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
    let (authority, key) =
        (CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    std::fs::write(folder.join("chain.pem"), format!("\u{feff}{}", certificate.pem().replace('\n', "\r\n"))).unwrap();
    std::fs::write(folder.join("key.pem"), key.serialize_pem()).unwrap();
    authority.pem()
}

/// A gateway with TLS and the catalog `home`, its CA, and the settings of a remote that logs in there.
pub async fn secure_remote() -> (Gateway, String, Value) {
    let far = Gateway::start().await;
    far.put("remotes/home", json!({"kind": "local"})).await;
    far.client_with("read", "home").await;
    let (authority, folder) = (issue(far.folder()), far.folder().to_owned());
    let secure = |options: &mut floegate::server::Options| {
        (options.tls_certificate, options.tls_key) = (Some(folder.join("chain.pem")), Some(folder.join("key.pem")));
    };
    let far = far.restart_with(secure).await.unwrap();
    let login = json!({"type": "client-credentials", "client-id": "read-home", "client-secret": "read-home-secret"});
    let settings =
        json!({"kind": "rest", "uri": far.admin.base.replace("http:", "https:"), "warehouse": "home", "reader": login});
    (far, authority, settings)
}

#[tokio::test]
async fn a_private_ca_is_trusted_for_its_remote_alone_and_a_new_certificate_is_picked_up() {
    let ((far, old, settings), gateway) = (secure_remote().await, Gateway::start().await);
    let list = async |name: &str, authority: Option<&str>| {
        gateway.put(&format!("remotes/{name}"), merged(settings.clone(), json!({"ca-certificates": authority}))).await;
        gateway.client_with("read", name).await.get(&format!("/v1/{name}/namespaces")).await
    };
    list("trusted", Some(&old)).await.is(200);
    list("other", None).await.fails(502, "give its ca-certificates");

    let new = issue(far.folder());
    eventually(async || list("renewed", Some(&new)).await.status == 200).await;
    list("trusted", Some(&old)).await.is(502);

    std::fs::write(far.folder().join("key.pem"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert!(format!("{:#}", far.restart_with(|_| {}).await.err().unwrap()).contains("is not the key of"));
    for (text, problem) in [("nonsense", "in PEM"), (&KeyPair::generate().unwrap().serialize_pem(), "private key")] {
        gateway
            .try_put("remotes/bad", merged(settings.clone(), json!({"ca-certificates": text})))
            .await
            .fails(400, problem);
    }
}

#[tokio::test]
async fn the_login_and_the_calls_go_through_the_proxy_and_a_new_proxy_needs_the_secret_again() {
    let ((far, authority, settings), gateway) = (secure_remote().await, Gateway::start().await);
    let (proxy, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    // Nothing listens at the remote's uri, so only the proxy leads there.
    let (_socket, nowhere) = crate::support::dead_address();
    let route = json!({"uri": nowhere.replace("http:", "https:"), "ca-certificates": authority, "proxy": format!("http://{}", proxy.local_addr().unwrap())});
    let (lines, target) = (asked.clone(), far.admin.base.replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((stream, _)) = proxy.accept().await {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            lines.lock().unwrap().push(head);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut onward = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut stream, &mut onward).await });
        }
    });
    let saved = gateway.put("remotes/far", merged(settings, route)).await;
    gateway.client_with("read", "far").await.get("/v1/far/namespaces").await.is(200);
    assert!(asked.lock().unwrap()[0].starts_with(&nowhere.replace("http://", "CONNECT ")));

    gateway.put("remotes/far", saved.clone()).await;
    gateway
        .try_put("remotes/far", merged(saved, json!({"proxy": nowhere})))
        .await
        .fails(400, "supply reader.client-secret again");
}
