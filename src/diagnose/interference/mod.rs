//! Whose prefill holds up the streams, as all the open requests together show it.
//!
//! An engine works in steps, and each step gives every stream a token. A step that also reads a prompt takes longer,
//! so all the streams fall silent together. One such slow step is a whole prefill, and several in a row are a chunked
//! one. A stream loses the time by which they exceed the usual step. Waits for a slow client, and the proxy's own
//! pauses, are left out.
//!
//! | File | Question |
//! |---|---|
//! | `usual_step` | How long does a step take, and which are slow? |
//! | `timeline` | Where does a run of slow steps begin and end? |
//! | `slow_steps` | Whose prefill was it? |
//! | `suspects` | How do several prompts in one step share its cost? |
//! | `requests` | What has each request lost and cost? |
//!
//! `monitor` is the sink that feeds them. It runs on the forwarding threads, under one lock. So an ending never looks at
//! the other open requests, and whatever must look at them all does so only once for each slow step.

mod monitor;
mod requests;
mod slow_steps;
mod suspects;
mod timeline;
mod usual_step;

pub use monitor::InterferenceMonitor;
