//! Small tools for sharing work between threads and tasks.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};

/// A panic in one request must not spread to the others through a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How much of a core a background thread gets while a forwarding thread wants all of it.
#[derive(Clone, Copy)]
pub enum Share {
    /// Enough to keep up, for work that is cheaper than the traffic that causes it.
    Equal,
    /// About one part in seventy.
    Least,
}

/// Starts a thread that gives way to the forwarding threads when they share a core.
pub fn spawn_background(name: &str, share: Share, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(move || {
        give_way(share);
        work();
    })
}

/// Long background work calls this every 100 µs or so. Otherwise the kernel may leave a forwarding
/// thread waiting until its next tick, milliseconds away.
pub fn let_others_run() {
    thread::yield_now();
}

/// A low priority is not enough: only a batch thread never takes the core from the one that woke it.
#[cfg(target_os = "linux")]
fn give_way(share: Share) {
    use rustix::process::{getpriority_process, setpriority_process};
    use thread_priority::{NormalThreadSchedulePolicy::Batch, ThreadPriority, ThreadSchedulePolicy::Normal};
    let niceness = match share {
        Share::Equal => getpriority_process(None).unwrap_or(0),
        Share::Least => 19,
    };
    // This insists on a priority too. Without privilege, only the highest could still be changed to ours.
    let own = thread_priority::thread_native_id();
    let _ = thread_priority::set_thread_priority_and_policy(own, ThreadPriority::Max, Normal(Batch));
    let _ = setpriority_process(None, niceness);
}

/// Elsewhere a priority belongs to the whole process.
#[cfg(not(target_os = "linux"))]
fn give_way(_: Share) {}

/// A signal that is awaited beside a busy stream, and polled only when it has itself been woken.
/// Otherwise each event would pay for the signal's locks and timers.
pub struct Seldom {
    future: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    alarm: Option<Arc<Alarm>>,
}

struct Alarm {
    rang: AtomicBool,
    task: Waker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.rang.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl Seldom {
    pub fn new(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { future: Some(Box::pin(future)), alarm: None }
    }
}

/// Stays ready once it has been.
impl Future for Seldom {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { future: Some(future), alarm } = &mut *self else { return Poll::Ready(()) };
        let alarm = match alarm {
            Some(alarm) if alarm.task.will_wake(cx.waker()) => {
                if !alarm.rang.load(Ordering::Relaxed) || !alarm.rang.swap(false, Ordering::Acquire) {
                    return Poll::Pending;
                }
                alarm
            }
            _ => alarm.insert(Arc::new(Alarm { rang: false.into(), task: cx.waker().clone() })),
        };
        std::task::ready!(future.as_mut().poll(&mut Context::from_waker(&alarm.clone().into())));
        self.future = None;
        Poll::Ready(())
    }
}
