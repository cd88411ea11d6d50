//! The hash chain: how an entry is written as a line, and how lines are checked. No I/O.
//!
//! A line is `{"sequence":N,…,"hash":"H"}`. H is the SHA-256, in hex, of the previous line's H followed by all of
//! this line before `,"hash":"`. An export adds `start` and `checkpoint` after the hash.

use std::sync::LazyLock;

use memchr::memmem::FinderRev;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::checkpoint::Mark;
use super::{Checkpoint, Record};
use crate::store::sha256;

const OPENING: &[u8] = br#"{"sequence":"#;
const HASH_KEY: &[u8] = br#","hash":""#;

/// The end of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Link {
    pub(super) sequence: i64,
    pub(super) hash: String,
}

impl Link {
    pub(super) fn origin() -> Self {
        Self { sequence: 0, hash: "0".repeat(64) }
    }

    /// One that follows from nothing, not even the origin.
    pub(super) fn broken(sequence: i64) -> Self {
        Self { sequence, hash: "f".repeat(64) }
    }

    /// Numbers the record and appends its line.
    pub(super) fn write(&mut self, record: &mut Record, lines: &mut Vec<u8>, scratch: &mut Vec<u8>) {
        (record.sequence, record.hash) = (self.sequence + 1, None);
        let start = lines.len();
        serde_json::to_writer(&mut *lines, record).expect("a record has only string keys");
        lines.pop();
        self.advance(&lines[start..], scratch);
        for part in [HASH_KEY, self.hash.as_bytes(), b"\"}\n"] {
            lines.extend_from_slice(part);
        }
    }

    fn advance(&mut self, body: &[u8], scratch: &mut Vec<u8>) {
        scratch.clear();
        scratch.extend_from_slice(self.hash.as_bytes());
        scratch.extend_from_slice(body);
        self.sequence += 1;
        self.hash.clear();
        self.hash.push_str(const_hex::Buffer::<32>::new().format(&sha256(scratch)));
    }
}

pub(super) fn sequence_of(line: &[u8]) -> Option<i64> {
    let rest = line.strip_prefix(OPENING)?;
    str::from_utf8(&rest[..memchr::memchr(b',', rest)?]).ok()?.parse().ok()
}

/// What follows the hashed part of a line. Any other field there would pass for part of the entry.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trailer {
    pub(super) hash: String,
    start: Option<String>,
    checkpoint: Option<String>,
}

pub(super) fn split(line: &[u8]) -> Option<(&[u8], Trailer)> {
    static LAST_HASH: LazyLock<FinderRev<'static>> = LazyLock::new(|| FinderRev::new(HASH_KEY));
    let (body, rest) = line.split_at(LAST_HASH.rfind(line)?);
    Some((body, serde_json::from_slice(&[b"{", &rest[1..]].concat()).ok()?))
}

/// Adds a checkpoint to the last of `lines`.
pub(super) fn attach(lines: &mut Vec<u8>, key: &str, token: &str) {
    lines.truncate(lines.len().saturating_sub("}\n".len()));
    lines.extend_from_slice(format!(",\"{key}\":{}}}\n", serde_json::json!(token)).as_bytes());
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Verdict {
    pub ok: bool,
    /// The log's id, which is the key that signs its checkpoints.
    pub log: Option<String>,
    /// The first entry. If it is not 1, retention deleted the earlier ones, or the check was asked to begin there.
    pub first: i64,
    /// The last entry that is sound.
    pub last: i64,
    /// How many of the given checkpoints fall on those entries.
    pub checkpoints_matched: usize,
    /// The sequence number of the first bad entry.
    pub first_bad: Option<i64>,
    pub problem: Option<String>,
}

/// Takes lines in order, and stops at the first flaw.
pub struct Verifier {
    /// Last first.
    held: Vec<Checkpoint>,
    /// Where the entries are meant to begin, if not with all that the log had.
    after: Option<i64>,
    link: Option<Link>,
    /// The last entry that a checkpoint vouches for, and whether that says that the log ended there.
    vouched: (i64, bool),
    verdict: Verdict,
    scratch: Vec<u8>,
}

impl Verifier {
    /// `held` are checkpoints that were kept elsewhere. They and `log` also say which key must have signed.
    pub fn new(mut held: Vec<Checkpoint>, log: Option<String>, after: Option<i64>) -> Self {
        held.sort_by_key(|checkpoint| -checkpoint.sequence);
        let verdict = Verdict { ok: true, log, first: 1, ..Verdict::default() };
        Self { held, after, link: None, vouched: (0, false), verdict, scratch: Vec::new() }
    }

    pub(super) fn fail(&mut self, sequence: i64, problem: impl Into<String>) {
        if self.verdict.ok {
            let verdict = &mut self.verdict;
            (verdict.ok, verdict.first_bad, verdict.problem) = (false, Some(sequence), Some(problem.into()));
            verdict.last = verdict.last.min(sequence - 1);
        }
    }

    pub fn is_sound(&self) -> bool {
        self.verdict.ok
    }

    pub(super) fn next(&self) -> i64 {
        self.verdict.last + 1
    }

    pub(super) fn begin_after(&mut self, token: &str) {
        let Some(start) = Checkpoint::parse(token).filter(|start| start.marks != Mark::Head) else {
            return self.fail(self.next(), "The checkpoint that says where the entries begin is not validly signed");
        };
        if self.link.is_none() {
            (self.verdict.first, self.verdict.last) = (start.sequence + 1, start.sequence);
            (self.link, self.vouched) = (Some(start.link()), (start.sequence, false));
            let log = self.verdict.log.get_or_insert_with(|| start.log.clone()).clone();
            if let Some(other) = self.held.iter().find(|held| held.log != log) {
                let problem = format!("These entries are of the log {log}, and a checkpoint is of {}", other.log);
                return self.fail(self.next(), problem);
            }
            if start.marks == Mark::Export
                && self.after != Some(start.sequence)
                && self.held.iter().any(|held| held.sequence < start.sequence)
            {
                let problem = format!(
                    "The entries up to {0} are missing, and a checkpoint is of one of them; if that is meant, say --after {0}",
                    start.sequence
                );
                return self.fail(1, problem);
            }
            self.held.retain(|held| held.sequence >= start.sequence);
        }
        self.compare(&start, false);
        self.compare_held();
    }

    /// Takes a line without its line end.
    pub fn line(&mut self, line: &[u8]) {
        let (Some(sequence), Some((body, trailer))) = (sequence_of(line), split(line)) else {
            let problem = match self.link {
                Some(_) => "It is not an entry as the gateway writes them: it was edited or reformatted",
                None => {
                    "This does not begin as a JSON Lines export does. CSV cannot be verified, and a compressed file must be unpacked"
                }
            };
            return self.fail(self.next(), problem);
        };
        if let Some(start) = &trailer.start {
            self.begin_after(start);
        }
        let expected = self.next();
        let Some(link) = self.link.as_mut().filter(|_| self.verdict.ok) else {
            let problem = "Nothing signed says where the entries begin: the first were cut off, or this is a \
                filtered export, which cannot be verified";
            return self.fail(sequence, problem);
        };
        if sequence != expected {
            return self.fail(expected, format!("It was deleted or moved: entry {sequence} stands in its place"));
        }
        link.advance(body, &mut self.scratch);
        if link.hash != trailer.hash {
            let problem = "It does not have its hash: it was edited, or entries before it were and have new hashes";
            return self.fail(sequence, problem);
        }
        (self.verdict.last, self.vouched.1) = (sequence, false);
        self.compare_held();
        if let Some(checkpoint) = &trailer.checkpoint {
            self.end_at(checkpoint);
        }
    }

    pub(super) fn end_at(&mut self, token: &str) {
        match Checkpoint::parse(token).filter(|end| end.marks == Mark::Head) {
            Some(end) => self.compare(&end, true),
            None => self.fail(self.vouched.0 + 1, "The checkpoint that covers it is not validly signed"),
        }
    }

    fn compare_held(&mut self) {
        while let Some(held) = self.held.pop_if(|held| held.sequence == self.verdict.last) {
            self.compare(&held, self.vouched.1);
            self.verdict.checkpoints_matched += usize::from(self.verdict.ok);
        }
    }

    fn compare(&mut self, checkpoint: &Checkpoint, is_end: bool) {
        let (Checkpoint { log, sequence, time, .. }, first) = (checkpoint, self.vouched.0 + 1);
        if self.verdict.log.as_ref() != Some(log) {
            let expected = self.verdict.log.clone().unwrap_or_default();
            self.fail(first, format!("It is signed by the log {log}, and not by {expected}"));
        } else if *sequence > self.verdict.last {
            self.fail(self.next(), format!("It was cut off: at {time:.0} the log had reached entry {sequence}"));
        } else if self.link != Some(checkpoint.link()) {
            let problem =
                format!("It or a later one differs from what was signed at {time:.0}, up to entry {sequence}");
            self.fail(first.min(*sequence), problem);
        } else {
            self.vouched = (*sequence, is_end);
        }
    }

    pub fn finish(mut self) -> Verdict {
        if let Some(beyond) = self.held.first().cloned().filter(|_| self.link.is_some()) {
            self.compare(&beyond, false);
        }
        if self.link.is_none() {
            self.fail(1, "There are no entries");
        } else if !self.vouched.1 {
            self.fail(self.next(), "It was cut off: nothing signed says that the entries end before it");
        }
        self.verdict
    }
}
