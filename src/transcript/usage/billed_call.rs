//! One model call that was paid for, and the key by which its copies are recognised.

use std::sync::Arc;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::model::Run;
use crate::support::clock::Millis;
use crate::transcript::event::{ReplyUsage, Tokens};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BilledCall {
    /// Every copy of the call has the same key, in whichever transcript the copy is.
    pub key: u64,
    pub at: Millis,
    pub model: Option<Arc<str>>,
    pub tokens: Tokens,
    pub reported_cost: Option<f64>,
    /// The transcript says that another one has the original.
    #[serde(default)]
    pub is_copy: bool,
}

impl BilledCall {
    /// A later record of the same call counts, unless it has less output.
    pub(super) fn correct(&mut self, later: Self) {
        if later.tokens.output >= self.tokens.output {
            self.tokens = later.tokens;
            self.reported_cost = later.reported_cost.or(self.reported_cost);
        }
    }
}

/// The ledger stores keys, so the same call must have the same key in every release.
pub(super) fn key_of(run: &Run, reply: &ReplyUsage, at: Option<Millis>) -> u64 {
    let tokens = reply.tokens;
    // A test model can give one id to different replies, so the size of the request is included.
    let identity = match &reply.reply_id {
        Some(id) if reply.is_sum => format!("{} {id}", run.id),
        Some(id) => format!("{id} {}", tokens.prompt()),
        None => format!(
            "{} {} {} {}",
            run.session,
            at.unwrap_or(0),
            tokens.prompt(),
            tokens.output
        ),
    };
    key_of_text(&identity)
}

pub(super) fn key_of_text(identity: &str) -> u64 {
    let mut key = [0; 8];
    key.copy_from_slice(&Sha256::digest(identity)[..8]);
    u64::from_be_bytes(key)
}
