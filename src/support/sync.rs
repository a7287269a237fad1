//! Locking between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one request must not spread to the others through a poisoned lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
