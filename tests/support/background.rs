//! The tests block, so what needs a runtime runs on a thread of its own.

use std::sync::LazyLock;
use std::thread;

use tokio::runtime::{Builder, Handle};

use super::PATIENCE;

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

pub fn in_background(work: impl Future<Output: Send> + Send + 'static) {
    RUNTIME.spawn(work);
}

#[track_caller]
pub fn wait_for<T>(what: &str, work: impl Future<Output = T>) -> T {
    match RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }) {
        Ok(result) => result,
        Err(_) => panic!("never happened: {what}"),
    }
}
