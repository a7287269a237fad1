//! The kernel's receive timestamps. They show when bytes arrived, even if we were not running. See `receipt`.

pub use platform::{enable, receive};

#[cfg(target_os = "linux")]
mod platform {
    use std::io::{self, IoSliceMut};
    use std::net::TcpStream;
    use std::os::fd::{AsFd, AsRawFd};
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};

    /// Room for one timestamp, aligned as the kernel's control messages are.
    #[repr(align(8))]
    struct Control([u8; 64]);

    /// Where this fails, reads simply come with no time.
    pub fn enable(socket: &impl AsFd) {
        let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &true);
    }

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<SystemTime>)> {
        let (mut slices, mut control) = ([IoSliceMut::new(buffer)], Control([0; _]));
        let message = recvmsg::<()>(stream.as_raw_fd(), &mut slices, Some(&mut control.0), MsgFlags::empty())?;
        let received_at = match message.cmsgs().ok().and_then(|mut messages| messages.next()) {
            Some(ControlMessageOwned::ScmTimestampns(time)) => UNIX_EPOCH.checked_add(Duration::from(time)),
            _ => None,
        };
        Ok((message.bytes, received_at))
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io::{self, Read};
    use std::net::TcpStream;
    use std::os::fd::AsFd;
    use std::time::SystemTime;

    pub fn enable(_: &impl AsFd) {}

    pub fn receive(mut stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<SystemTime>)> {
        Ok((stream.read(buffer)?, None))
    }
}
