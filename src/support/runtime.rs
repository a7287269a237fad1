//! The async runtime of a command.

use std::io;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, thiserror::Error)]
#[error("can't start the async runtime: {0}")]
pub struct RuntimeError(io::Error);

/// Runs `work` to its end on the calling thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, RuntimeError> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(RuntimeError)?;
    let result = runtime.block_on(work);
    // A name lookup that hangs can't be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    Ok(result)
}

/// Catches SIGTERM and SIGINT from now on. The future ends at the first of them.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
