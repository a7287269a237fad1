//! What several requests on one made-up clock show of the engine.

mod batching;
mod hang;
mod interference;
mod play;
