//! Starts the simulated server: alone, or inside another command.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

use super::server::{bind, serve};
use super::settings::SimSettings;
use crate::support::runtime::{RuntimeError, block_on, stop_signal};

#[derive(Debug, thiserror::Error)]
pub enum SimError {
    #[error("can't listen on {0} ({1}); choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("can't start the simulated server: {0}")]
    Start(#[from] io::Error),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl SimError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Listen(..))
    }
}

/// Serves until a signal.
pub fn run(listen: SocketAddr, settings: SimSettings) -> Result<(), SimError> {
    block_on(async {
        let stop = stop_signal()?;
        let listener = bind(listen).map_err(|error| SimError::Listen(listen, error))?;
        let role = match settings.scenario {
            Some(scenario) => format!("scenario {scenario}"),
            None => format!("{} slots", settings.slots),
        };
        let _ = writeln!(io::stderr(), "simulated server ({role}) listening on http://{}", listener.local_addr()?);
        tokio::select! {
            () = serve(listener, settings) => {}
            () = stop => {}
        }
        Ok(())
    })?
}

/// Serves on a free loopback port for as long as the current runtime lives, and returns the server's URL.
pub fn spawn(settings: SimSettings) -> io::Result<String> {
    let listener = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(serve(listener, settings));
    Ok(url)
}
