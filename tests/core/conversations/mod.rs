//! Conversations and their cache misses, on composed requests.

mod apis;
mod misses;
mod play;
mod spelling;
