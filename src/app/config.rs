//! The proxy's and the tap's settings as plain data. Each part defines its own, beside the code that uses them.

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
    pub measuring: MeasuringConfig,
    pub exchange: ExchangeSettings,
    pub tokens: tokens::Settings,
    pub proxy: ProxySettings,
}

/// One engine that a tap watches.
#[derive(Clone, Debug)]
pub struct TappedPort {
    pub port: u16,
    pub exchange: ExchangeSettings,
    pub tokens: tokens::Settings,
}

/// What holds for the whole process.
#[derive(Clone, Debug)]
pub struct MeasuringConfig {
    pub admin_listen: SocketAddr,
    pub log_level: Level,
    pub request_log: Option<PathBuf>,
    pub stall_after: Duration,
    pub hang_after: Duration,
    pub metrics: MetricsSettings,
    pub otlp: OtlpSettings,
}
