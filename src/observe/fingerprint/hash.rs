//! The one hash function, and its key.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

/// The standard library seeds its hashers from the system's randomness.
static KEY: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

pub fn hash_of(bytes: &[u8]) -> u64 {
    xxh3_64_with_seed(bytes, *KEY)
}

/// The hash of one thing followed by another.
pub fn mix(first: u64, second: u64) -> u64 {
    hash_of(&(u128::from(first) << 64 | u128::from(second)).to_le_bytes())
}

/// For text that comes in pieces. It gives what `hash_of` gives for the whole.
pub(super) fn hasher() -> Xxh3 {
    Xxh3::with_seed(*KEY)
}
