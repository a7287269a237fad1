//! Says in the log when the engine or a part of it stops, and when that ends.

use std::mem::discriminant;
use std::time::{Duration, Instant};

use crate::diagnose::hang::{HangMonitor, Health};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) async fn log_hangs(monitor: HangMonitor, hang_after: Duration) {
    let after = humantime::format_duration(hang_after);
    let mut before = Health::Well;
    loop {
        tokio::time::sleep((hang_after / 4).min(LONGEST_BETWEEN_LOOKS)).await;
        let health = monitor.health(Instant::now());
        if discriminant(&health) == discriminant(&before) {
            continue;
        }
        if before.is_hung() {
            tracing::warn!(
                "the upstream no longer counts as hung: it made progress, or nobody is waiting for it; /upstreamz answers 200"
            );
        }
        match &health {
            Health::Hung(port) => tracing::error!(
                "the upstream{} is hung: requests have waited for {after}, and none has made progress; /upstreamz answers 503",
                port.map(|port| format!(" on port {port}")).unwrap_or_default()
            ),
            Health::Stuck(model) => tracing::warn!(
                "part of the upstream seems stuck: requests for {model:?} make no progress while others are served; \
                 check that model, and each rank or replica that serves it"
            ),
            Health::Well if !before.is_hung() => tracing::info!("no part of the upstream seems stuck any more"),
            Health::Well => {}
        }
        before = health;
    }
}
