//! Connections to an engine on this machine, for clients that may be elsewhere.
//!
//! Servers such as uvicorn believe `X-Forwarded-For` if it comes from 127.0.0.1, and we change no header. So we
//! connect from another loopback address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Once;

use tokio::net::{TcpSocket, TcpStream};

use crate::proxy::settings::ProxySettings;
use crate::support::net::{can_bind, localhost};

/// Istio connects from this address too, so its rules leave it alone.
const SOURCE: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 6));

/// The upstream's addresses, if `connect` is to be used for them.
pub(super) fn targets(settings: &ProxySettings) -> Option<Vec<SocketAddr>> {
    let url = &settings.upstream.url;
    if !takes_remote_clients(settings) || !url.is_loopback() || !can_bind(SOURCE) {
        return None;
    }
    let addresses = url.host().parse().map_or_else(|_| localhost().to_vec(), |address| vec![address]);
    Some(addresses.into_iter().map(|address| SocketAddr::new(address.to_canonical(), url.port())).collect())
}

pub(super) async fn connect(targets: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for &target in targets {
        result = socket_for(target)?.connect(target).await;
        if result.is_ok() {
            break;
        }
    }
    result
}

fn socket_for(target: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if target.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_nodelay(true)?;
    if target.is_ipv4() {
        // A port that `bind` picks can't be reused for a minute after its close, so ports would run out under
        // load. This leaves the choice to `connect`. A sandbox may lack the option.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::IpBindAddressNoPort, &true);
        socket.bind(SocketAddr::new(SOURCE, 0))?;
    }
    Ok(socket)
}

/// IPv6 has only one loopback address, and so by default has macOS.
pub(super) fn warn_if_trusted(settings: &ProxySettings, source: IpAddr) {
    static WARNING: Once = Once::new();
    let source = source.to_canonical();
    if takes_remote_clients(settings) && (source == Ipv4Addr::LOCALHOST || source == Ipv6Addr::LOCALHOST) {
        WARNING.call_once(|| {
            tracing::warn!(
                "the upstream sees every client as {source}, and may believe their X-Forwarded-For; for a server \
                 on uvicorn, such as vLLM, set FORWARDED_ALLOW_IPS to an empty value"
            );
        });
    }
}

/// A client that reaches a loopback listener could have reached the engine from 127.0.0.1 too.
fn takes_remote_clients(settings: &ProxySettings) -> bool {
    !settings.listen.ip().to_canonical().is_loopback()
}
