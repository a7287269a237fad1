//! Which request continues which, how much of its prompt a cache could have given, and why it did not.
//!
//! It sees only a prompt's `Fingerprint`. Each request is looked up once, when its upload ends, and that takes the same
//! time however many conversations there are.
//!
//! | File | Question |
//! |---|---|
//! | `keys` | Under which hashes is a prompt found? |
//! | `memory` | What is remembered of a turn, and for how long? |
//! | `link` | Which turn does this one continue? |
//! | `miss` | Was its history read again, and why? |
//!
//! `monitor` is the sink that feeds them.

mod keys;
mod link;
mod memory;
mod miss;
mod monitor;

pub use monitor::ConversationMonitor;
