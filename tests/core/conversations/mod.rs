//! Conversations and their cache misses, on composed requests.

mod apis;
mod clients;
mod misses;
mod play;
mod spelling;
