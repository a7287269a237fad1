//! The hand-over of output text to whatever counts its tokens, which takes too long to do in line.

use crate::observe::Loss;

/// Takes a request's count, or `Ok(None)` if there was nothing to count with.
pub type OnCounted = Box<dyn FnOnce(Result<Option<u64>, Loss>) + Send>;

pub trait TokenCounter: Send + Sync {
    /// `None` if there is no way to count this model's tokens.
    fn begin(&self, model: Option<&str>) -> Option<Box<dyn TextCount>>;
}

/// One reply's text on its way to being counted. Neither method blocks.
pub trait TextCount: Send {
    fn push(&mut self, choice: usize, text: &[u8]);

    /// Calls `counted` exactly once, now or on another thread. With `has_usage`, the server has given its own
    /// count, so ours is not worth waiting for.
    fn finish(self: Box<Self>, has_usage: bool, counted: OnCounted);
}
