//! `floegate serve`.

use std::io::IsTerminal;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::server::{Options, Server};

#[derive(clap::Args)]
pub(super) struct Serve {
    #[command(flatten)]
    pub(super) options: Options,

    /// The form of the log on standard error [default: text on a terminal, otherwise json]
    #[arg(long, env = "FLOEGATE_LOG_FORMAT")]
    log_format: Option<LogFormat>,

    /// What to log, as in `debug` or `warn,floegate=info`
    #[arg(long, env = "FLOEGATE_LOG", default_value = "warn,floegate=info")]
    log: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    /// Runs until SIGINT or SIGTERM. `on_start` is called once the gateway answers.
    pub(super) async fn run(
        self,
        on_start: impl AsyncFnOnce(&Server, &Options) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.start_logging()?;
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let server = Server::start(&self.options).await?;
        tracing::info!(address = %server.address(), data_dir = %self.options.database.data_dir.display(), "listening");
        let started = on_start(&server, &self.options).await;
        if started.is_ok() {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            tracing::info!("stopping");
        }
        server.stop().await;
        started
    }

    fn start_logging(&self) -> anyhow::Result<()> {
        let is_terminal = std::io::stderr().is_terminal();
        let logger =
            tracing_subscriber::fmt().with_env_filter(EnvFilter::try_new(&self.log)?).with_writer(std::io::stderr);
        match self.log_format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
            LogFormat::Text => logger.with_ansi(is_terminal).init(),
            LogFormat::Json => logger.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
