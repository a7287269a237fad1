//! The sidecar's settings as plain data. Each part defines its own, beside the code that uses them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tracing::Level;

use crate::exchange::ExchangeSettings;
use crate::metrics::MetricsSettings;
use crate::proxy::ProxySettings;
use crate::sink::otlp::OtlpSettings;
use crate::tokens;

#[derive(Clone, Debug)]
pub struct Config {
    pub admin_listen: SocketAddr,
    pub log_level: Level,
    pub request_log: Option<PathBuf>,
    pub stall_after: Duration,
    pub hang_after: Duration,
    pub proxy: ProxySettings,
    pub exchange: ExchangeSettings,
    pub metrics: MetricsSettings,
    pub otlp: OtlpSettings,
    pub tokens: tokens::Settings,
}
