//! What some servers do that their responses don't say.

use crate::proxy::ServerQuirks;

pub const SERVER_QUIRKS: &[ServerQuirks] = &[
    // It promises keep-alive, but closes just after each stream, which the next request would cross.
    ServerQuirks { server: "llama.cpp", closes_after_streams: true },
];
