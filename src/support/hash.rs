//! A fast hash for telling values apart. It is the same in every process of one build.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

pub fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
