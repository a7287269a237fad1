//! Makes a rare event cheap to wait for beside a busy stream.
//!
//! `select!` polls all of its futures whenever any one wakes the task. For a timer or a cancellation token that
//! takes locks, and a stream's task wakes for every event. This polls its future only when that one has woken.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

pub(super) struct WhenWoken<F> {
    future: Pin<Box<F>>,
    flag: Option<Arc<WakeFlag>>,
}

/// A waker that notes that it was called, and then wakes the task.
struct WakeFlag {
    is_set: AtomicBool,
    task: Waker,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<F: Future> WhenWoken<F> {
    pub fn new(future: F) -> Self {
        Self { future: Box::pin(future), flag: None }
    }
}

impl<F: Future> Future for WhenWoken<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, flag } = &mut *self;
        let flag = match flag {
            Some(flag) if flag.task.will_wake(cx.waker()) => {
                // Reading first spares the usual case a write.
                if !flag.is_set.load(Ordering::Relaxed) || !flag.is_set.swap(false, Ordering::Acquire) {
                    return Poll::Pending;
                }
                flag
            }
            _ => flag.insert(Arc::new(WakeFlag { is_set: false.into(), task: cx.waker().clone() })),
        };
        future.as_mut().poll(&mut Context::from_waker(&flag.clone().into()))
    }
}
