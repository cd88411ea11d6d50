//! `floegate ready`, for an image that has no other program.

use std::time::{Duration, Instant};

use super::api::Connection;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Ready {
    /// Go on asking for this long, as in 5m
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    wait: Duration,
    #[command(flatten)]
    connection: Connection,
}

impl Ready {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (api, began) = (self.connection.anonymous()?, Instant::now());
        loop {
            match api.get("/readyz", &[]).await {
                Err(_) if began.elapsed() < self.wait => tokio::time::sleep(POLL_INTERVAL).await,
                answer => return answer.map(drop),
            }
        }
    }
}
