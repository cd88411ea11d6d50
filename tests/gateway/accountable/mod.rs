//! Every request leaves a record that an auditor can find and trust.

mod crashes;
mod exports;
mod records;
mod reports;
mod searches;
mod streams;
mod tampering;
mod webhooks;

use futures_util::{StreamExt, stream};
use serde_json::Value;

use crate::support::Caller;

/// Leaves this many records quickly.
async fn make_noise(caller: &Caller, count: usize) {
    stream::iter(0..count).map(|_| caller.get("/noise")).buffer_unordered(16).count().await;
}

/// One field of each item.
fn each(items: &[Value], pointer: &str) -> Value {
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn lines_of(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
