//! Says in the log when the engine begins to hang, and when that ends.

use std::time::{Duration, Instant};

use crate::diagnose::engine::EngineMonitor;

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) async fn log_hangs(engine: EngineMonitor, hang_after: Duration) {
    let after = humantime::format_duration(hang_after);
    let mut was_hung = false;
    loop {
        tokio::time::sleep((hang_after / 4).min(LONGEST_BETWEEN_LOOKS)).await;
        let is_hung = engine.is_hung(Instant::now());
        match (was_hung, is_hung) {
            (false, true) => tracing::error!(
                "the upstream is hung: streams have waited for {after}, and no request has had output; /upstreamz answers 503"
            ),
            (true, false) => tracing::warn!(
                "the upstream no longer counts as hung: it gave output, or nobody is waiting for it; /upstreamz answers 200"
            ),
            _ => {}
        }
        was_hung = is_hung;
    }
}
