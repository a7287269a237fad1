//! Locks between threads, and background threads that must not delay the forwarding threads.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// A panic in one request must not spread to the others through a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How much of a core a background thread gets while a forwarding thread wants all of it.
#[derive(Clone, Copy)]
pub enum Priority {
    /// Enough to keep up, for work that is cheaper than the traffic that causes it.
    Normal,
    /// About one part in seventy.
    Lowest,
}

/// Starts a thread that gives way to the forwarding threads when they share a core.
pub fn spawn_background(
    name: &str,
    priority: Priority,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(move || {
        lower_priority(priority);
        work();
    })
}

/// A low priority is not enough: only a batch thread never takes the core from the one that woke it.
#[cfg(target_os = "linux")]
fn lower_priority(priority: Priority) {
    use rustix::process::{getpriority_process, setpriority_process};
    use thread_priority::{NormalThreadSchedulePolicy::Batch, ThreadPriority, ThreadSchedulePolicy::Normal};
    let niceness = match priority {
        Priority::Normal => getpriority_process(None).unwrap_or(0),
        Priority::Lowest => 19,
    };
    // This call also sets a niceness. Without privilege a niceness can only rise, so we ask for the lowest here and set
    // our own after it.
    let own = thread_priority::thread_native_id();
    let _ = thread_priority::set_thread_priority_and_policy(own, ThreadPriority::Max, Normal(Batch));
    let _ = setpriority_process(None, niceness);
}

/// Elsewhere a priority belongs to the whole process.
#[cfg(not(target_os = "linux"))]
fn lower_priority(_: Priority) {}
