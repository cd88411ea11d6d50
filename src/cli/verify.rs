//! `floegate audit verify`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::json;

use super::api::Connection;
use super::output::print;
use crate::audit::{Checkpoint, Verdict, Verifier};
use crate::store::read_text;

#[derive(clap::Args)]
pub(super) struct Verify {
    /// A JSON Lines export, or - for standard input [default: the gateway's own log]
    file: Option<PathBuf>,
    /// A file with checkpoints, one on each line. The log must have all that retention has left, under the same key
    #[arg(long, value_name = "FILE")]
    checkpoints: Option<PathBuf>,
    /// The id that the log must have, as `floegate audit status` gives it
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    log: Option<String>,
    /// Check only the gateway's entries after this one; for a file, it is meant to begin there
    #[arg(long, value_name = "SEQUENCE")]
    after: Option<u64>,
}

impl Verify {
    pub(super) async fn run(self, connection: &Connection) -> anyhow::Result<()> {
        let held = self.checkpoints.as_deref().map(read_checkpoints).transpose()?.unwrap_or_default();
        let is_pinned = !held.is_empty() || self.log.is_some();
        let verifier = Verifier::new(held, self.log.clone(), self.after.map(u64::cast_signed));
        let verdict = match &self.file {
            Some(file) => verify_file(verifier, file).with_context(|| format!("cannot read {}", file.display()))?,
            None => self.verify_gateway(connection, is_pinned.then_some(verifier)).await?,
        };
        let Verdict { first, last, checkpoints_matched, .. } = verdict;
        if connection.json {
            print(format!("{:#}", json!(verdict)))?;
        } else if verdict.ok {
            print(format!(
                "Entries {first} to {last} of the log {} are intact.",
                verdict.log.as_deref().unwrap_or_default()
            ))?;
            print(if is_pinned {
                format!("Checkpoints that fall on them: {checkpoints_matched}.")
            } else {
                "Whoever has that log's key could have written them anew; --checkpoints rules that out.".to_owned()
            })?;
        }
        match verdict.first_bad {
            Some(sequence) => bail!("entry {sequence} is the first bad one. {}", verdict.problem.unwrap_or_default()),
            None => Ok(()),
        }
    }

    /// Only the gateway can check its index. Checkpoints are checked here, since they are there to catch the gateway.
    async fn verify_gateway(&self, connection: &Connection, verifier: Option<Verifier>) -> anyhow::Result<Verdict> {
        let (api, after) = (connection.open().await?.without_deadline(), self.after.map(|after| after.to_string()));
        let query: Vec<_> = after.iter().map(|after| ("after", after.as_str())).collect();
        let its_own: Verdict = serde_json::from_value(api.get("/admin/v1/audit/verify", &query).await?)?;
        let Some(mut verifier) = verifier.filter(|_| its_own.ok) else { return Ok(its_own) };
        let check = |line: &[u8]| {
            verifier.line(line);
            Ok(())
        };
        api.stream_lines("/admin/v1/audit/export", &query, check).await?;
        Ok(verifier.finish())
    }
}

fn read_checkpoints(file: &Path) -> anyhow::Result<Vec<Checkpoint>> {
    let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let parse = |(number, line)| {
        Checkpoint::parse(line)
            .with_context(|| format!("{}, line {number}: not a validly signed checkpoint", file.display()))
    };
    let held = lines.map(parse).collect::<anyhow::Result<Vec<_>>>()?;
    anyhow::ensure!(!held.is_empty(), "{} has no checkpoint", file.display());
    Ok(held)
}

fn verify_file(mut verifier: Verifier, file: &Path) -> std::io::Result<Verdict> {
    let bytes: Box<dyn Read> =
        if file == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(file)?) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 20, text), Vec::new());
    while verifier.is_sound() && reader.read_until(b'\n', &mut line)? > 0 {
        if !line.trim_ascii().is_empty() {
            verifier.line(line.trim_ascii());
        }
        line.clear();
    }
    Ok(verifier.finish())
}
