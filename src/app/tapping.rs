//! Joins a `Tap` to the diagnoses and sinks. Each port is one engine.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::config::{MeasuringConfig, TappedPort};
use super::error::StartError;
use super::measuring::{Measuring, default_instance};
use crate::exchange::Sink;
use crate::proxy::Drain;
use crate::support::net;
use crate::tap::Tap;

/// `ports` is not empty. `sink` gets every record too.
pub async fn start_tap(
    config: &MeasuringConfig,
    ports: Vec<TappedPort>,
    sink: Arc<dyn Sink>,
) -> Result<(Measuring, Tap), StartError> {
    let mut measuring = Measuring::start(config)?;
    measuring.add_sink(sink);
    let mut recorders = BTreeMap::new();
    for (index, TappedPort { port, mut exchange, tokens }) in ports.into_iter().enumerate() {
        let token_counter = measuring.start_counting(&tokens).await?;
        let instance = exchange.instance.get_or_insert_with(|| default_instance(port));
        if index == 0 {
            measuring.add_otlp(config.otlp.clone(), instance, tokens.upstream.url)?;
        }
        recorders.insert(port, measuring.recorder(exchange, token_counter));
    }
    Ok((measuring, Tap::new(recorders)))
}

/// Returns the admin port's address. `port` is where the live page tells a user to send requests.
pub fn open_admin(measuring: &Measuring, address: SocketAddr, port: u16) -> Result<SocketAddr, StartError> {
    let listener = net::bind(address).map_err(|error| StartError::Bind("--admin-listen", error))?;
    let address = listener.local_addr()?;
    // No request depends on a tap, so it has nothing to drain.
    let drain = Drain::new(Duration::ZERO, Duration::ZERO);
    measuring.serve_admin(listener, (Ipv4Addr::LOCALHOST, port).into(), drain, Vec::new())?;
    Ok(address)
}
