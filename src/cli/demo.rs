//! The flags of `streamgauge demo`: the proxy's own, with other defaults.

use std::process::ExitCode;

use clap::Arg;

use super::error::CommandError;
use super::serve;
use crate::tools::demo::{self, DemoError, DemoServer};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args = suit_the_demo)]
pub(super) struct DemoArgs {
    #[command(flatten)]
    proxy: serve::Args,
}

/// Defaults under which every generation metric has data soon, and a signal stops the demo promptly.
fn suit_the_demo(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "upstream" | "upstream_ca" => flag.hide(true),
        "label" => flag.default_value("team=header:X-Team"),
        "slo" => flag.default_value("ttft=500ms,itl=50ms,e2el=10s"),
        "stall_after" => flag.default_value("3s").help("Silence after which a request counts as stalled"),
        "drain_delay" => flag.default_value("0s"),
        "drain_timeout" => flag.default_value("1s"),
        _ => flag,
    }
}

pub(super) fn run(DemoArgs { mut proxy }: DemoArgs) -> Result<ExitCode, CommandError> {
    if proxy.upstream.is_some() {
        const FIX: &str = "the demo brings its own server; remove --upstream and STREAMGAUGE_UPSTREAM, \
            or leave out `demo` to measure a real one";
        return Err(CommandError::Usage(FIX.into()));
    }
    let server = DemoServer::bind()?;
    proxy.upstream = Some(server.url.clone());
    Ok(demo::run(server, proxy.into_config()?)?)
}

impl From<DemoError> for CommandError {
    fn from(error: DemoError) -> Self {
        match error {
            DemoError::Proxy(error) => error.into(),
            _ => Self::Other(error.to_string()),
        }
    }
}
