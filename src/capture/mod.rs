//! Brings packets to a `Tap`: from a capture file, or on Linux as they pass.

mod file;
#[cfg(target_os = "linux")]
mod filter;
#[cfg(target_os = "linux")]
mod live;
#[cfg(target_os = "linux")]
mod ring;

use std::io;

pub use file::{FileError, read_file};
#[cfg(target_os = "linux")]
pub use live::LiveCapture;

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error(
        "watching packets needs CAP_NET_RAW; run it with sudo, or grant that once with `sudo setcap cap_net_raw+ep \
         $(command -v streamgauge)`, or in a container run as root and add the capability NET_RAW"
    )]
    NotPermitted,
    #[error("live capture needs Linux; save a capture with tcpdump, and give it with --read")]
    NotLinux,
    #[error("can't watch packets: {0}")]
    System(#[from] io::Error),
}

#[cfg(not(target_os = "linux"))]
pub enum LiveCapture {}

#[cfg(not(target_os = "linux"))]
impl LiveCapture {
    pub fn open(_: &[u16]) -> Result<Self, CaptureError> {
        Err(CaptureError::NotLinux)
    }

    pub fn pass_on(&mut self, _: &mut crate::tap::Tap) -> io::Result<()> {
        match *self {}
    }
}
