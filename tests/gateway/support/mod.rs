mod caller;
mod catalog;
mod gateway;
pub mod pair;
pub mod process;
pub mod provider;
mod remote;
pub mod samples;
mod sts;

use std::time::{Duration, Instant};

pub use caller::{Answer, Caller};
pub use catalog::{Catalog, Storage};
pub use gateway::{ADMIN_TOKEN, Gateway, Lake, SECRET_KEY, new_database};
pub use remote::{Received, Remote, Script};
pub use sts::MintingLake;

/// The table of [`Lake`], as an engine names it.
pub const ORDERS: &str = "/v1/lake/namespaces/sales/tables/orders";
pub const TABLES: &str = "/v1/lake/namespaces/sales/tables";

/// Waits for something that happens in the background. The limit only keeps a broken test from hanging.
pub async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_mins(2) {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("the condition never held");
}

/// A loopback address that refuses connections: bound, so that no other test takes it, but not listening.
pub fn dead_address() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
