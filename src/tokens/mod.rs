//! Counts output tokens where the server does not, away from the forwarding threads.
//!
//! `registry` knows which tokenizer each model has. It comes from a file or the `hub`, or `discovery` asks the
//! `engine` for it: for `server` once a reply has lacked a count, and for `auto` from the start. A `search` repeats an
//! attempt that fails, and the `loader` keeps them all within the memory limit.
//!
//! A request collects its text in a `buffer`, which goes through the `queue` to a `vocabulary`, or in `calls` to the
//! engine. Each choice's joined output is counted, with no special tokens. A tokenizer sees only text, so it misses
//! the end-of-sequence token, stop strings and a tool call's markup.

mod auto;
mod buffer;
mod calls;
mod discovery;
mod engine;
mod error;
mod gguf;
mod hub;
mod loader;
mod queue;
mod registry;
mod search;
mod server;
mod vocabulary;

pub use error::{FileFormatError, SearchError, TokenizerError};
pub use registry::{Settings, TokenizerSetting, TokenizerSettingError, Tokens};
pub use vocabulary::{ChunkedCounter, Vocabulary};
