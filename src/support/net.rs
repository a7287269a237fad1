//! Listening sockets, and this machine's addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::support::logging::Throttle;

/// The kernel lowers this to its own limit. The usual 128 drops connections in a burst.
const BACKLOG: i32 = 65_535;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        // Whether `::` takes IPv4 too would otherwise depend on the system's settings.
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{0} is already in use; stop what listens there, or choose another port")]
    InUse(SocketAddr),
    #[error("can't listen on {0}: {1}; choose an address of this machine, and a port above 1023")]
    Other(SocketAddr, io::Error),
}

/// Listens at an address that the user chose. The error names the fix.
pub fn bind(address: SocketAddr) -> Result<TcpListener, BindError> {
    listen(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => BindError::InUse(address),
        _ => BindError::Other(address, error),
    })
}

/// The address that takes connections of every kind that this kernel has.
pub fn any_address() -> IpAddr {
    if can_bind(Ipv6Addr::UNSPECIFIED.into()) { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() }
}

/// What `localhost` means (RFC 6761). A hosts file may list only one of the two, and the server listen on the other.
pub fn localhost() -> &'static [IpAddr] {
    static BOTH: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
    static HAS_IPV6: LazyLock<bool> = LazyLock::new(|| can_bind(Ipv6Addr::LOCALHOST.into()));
    if *HAS_IPV6 { &BOTH } else { &BOTH[..1] }
}

pub fn can_bind(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

/// In Kubernetes, this is the pod's name.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Waits out errors, such as running out of file descriptors, without spinning.
pub async fn accept(listener: &tokio::net::TcpListener) -> tokio::net::TcpStream {
    static FAILED: Throttle = Throttle::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                FAILED.warn(format_args!("can't accept connections for now: {error}"));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

/// Makes room for many streams, each of which takes two descriptors. Call it before any thread starts.
pub fn make_room_for_descriptors() {
    const TABLE: u64 = 1 << 16;
    // The usual soft limit is 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    // Each time Linux doubles the table of a process that has threads, it stops the caller for about
    // 10 ms, and every stream with it. Opening one high descriptor now grows the table for good.
    let highest = getrlimit(Resource::Nofile).current.map_or(TABLE, |limit| limit.min(TABLE)) - 1;
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), highest as i32);
}
