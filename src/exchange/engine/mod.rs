//! What all the requests together show of the engine: whose prefill holds up the streams, and whether it hangs.
//!
//! An engine works in steps, and each step gives every stream a token. A step that also reads a prompt takes longer,
//! so all the streams fall silent together. `timeline` finds such slow steps, `spell` says whose they were,
//! `suspects` divides their cost, and `roster` keeps each request's account. None of them has a clock or a lock. `watch`
//! shares them between threads.
//!
//! All of this runs on the forwarding threads. So an ending never looks at the other open requests, and whatever must
//! look at them all does so only once for each slow step.

mod hang;
mod roster;
mod spell;
mod suspects;
mod timeline;
mod usual_step;
mod watch;

pub(super) use roster::PromptSent;
pub(super) use watch::{Attendance, EngineWatch};
