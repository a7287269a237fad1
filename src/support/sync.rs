//! Small tools for sharing work between threads and tasks.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

/// A panic in one request must not spread to the others through a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
