//! Counts output tokens where the server does not, away from the forwarding threads.
//!
//! `registry` knows which tokenizer each model has. One that is `named` comes from a file or the `hub`, and `auto`
//! asks the `engine`. A `search` repeats an attempt that fails, and the `loader` keeps them all within the memory
//! limit. A request collects its text in a `count`, which goes through the `queue` to a `vocabulary`, or to the
//! engine (`remote`).

mod auto;
mod count;
mod engine;
mod error;
mod gguf;
mod hub;
mod loader;
mod named;
mod queue;
mod registry;
mod remote;
mod running;
mod search;
mod settings;
mod vocabulary;

pub use error::{FileFormatError, SearchError, TokenizerError};
pub use registry::Tokens;
pub use running::RunningCount;
pub use settings::{Settings, TokenizerSetting, TokenizerSettingError};
pub use vocabulary::Vocabulary;
