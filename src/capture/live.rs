//! Watches packets as they pass, on every interface. It sends nothing, and puts no interface in promiscuous mode.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nix::net::if_::InterfaceFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};
use socket2::{Domain, Socket, Type};

use super::ring::{HAND_OVER_AFTER, Ring};
use super::{CaptureError, filter};
use crate::tap::{Link, Stamp, Tap};

const LONGEST_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// So many blocks are read before the caller gets a turn.
const BLOCKS_AT_A_TIME: usize = 8;
const BETWEEN_ADDRESS_CHECKS: Duration = Duration::from_secs(5);
/// The two clocks run at one rate, so they differ by more than this only if the wall clock was set.
const CLOCK_STEP: Duration = Duration::from_millis(1);

pub struct LiveCapture {
    ring: Ring,
    ports: Vec<u16>,
    addresses: Vec<IpAddr>,
    addresses_checked: Instant,
    /// One moment on both clocks. The kernel stamps packets by the wall clock.
    reference: Stamp,
}

impl LiveCapture {
    /// Call it before any other thread is started, since a thread gives up only its own capabilities.
    pub fn open(ports: &[u16]) -> Result<Self, CaptureError> {
        let every_protocol = i32::from((libc::ETH_P_ALL as u16).to_be());
        let socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(every_protocol.into())).map_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied { CaptureError::NotPermitted } else { error.into() }
        })?;
        give_up_capabilities()?;
        let addresses = own_addresses()?;
        socket.attach_filter(&filter::program(ports, &addresses))?;
        let ring = Ring::new(socket)?;
        // Until it had its filter, the socket took every packet, and may have overflowed.
        ring.take_drops()?;
        let reference = Stamp { at: Instant::now(), wall_clock: SystemTime::now() };
        Ok(Self { ring, ports: ports.into(), addresses, addresses_checked: reference.at, reference })
    }

    /// Gives `tap` the packets that have come, after a short wait if there are none.
    pub fn pass_on(&mut self, tap: &mut Tap) -> io::Result<()> {
        match poll(&mut [PollFd::new(&self.ring.socket, PollFlags::IN)], Some(&LONGEST_WAIT)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let now = self.follow_clock();
        if let drops @ 1.. = self.ring.take_drops()? {
            tap.dropped(drops.into(), now);
        }
        let reference = self.reference;
        let mut take =
            |packet: &[u8], time: Duration| tap.packet(Link::Ip, packet, stamp(reference, UNIX_EPOCH + time));
        let has_caught_up = (0..BLOCKS_AT_A_TIME).any(|_| !self.ring.read_block(&mut take));
        if has_caught_up && let Some(handed_over) = now.checked_sub(2 * HAND_OVER_AFTER) {
            tap.tick(handed_over);
        }
        self.follow_addresses(now);
        Ok(())
    }

    fn follow_clock(&mut self) -> Instant {
        let (before, wall_clock, at) = (Instant::now(), SystemTime::now(), Instant::now());
        let expected = stamp(self.reference, wall_clock).at;
        let has_stepped = expected + CLOCK_STEP < before || expected > at + CLOCK_STEP;
        if has_stepped {
            self.reference = Stamp { at, wall_clock };
        }
        at
    }

    /// If this fails, the filter stays as it was until the next time.
    fn follow_addresses(&mut self, now: Instant) {
        if now - self.addresses_checked < BETWEEN_ADDRESS_CHECKS {
            return;
        }
        self.addresses_checked = now;
        if let Ok(addresses) = own_addresses()
            && addresses != self.addresses
            && self.ring.socket.attach_filter(&filter::program(&self.ports, &addresses)).is_ok()
        {
            self.addresses = addresses;
        }
    }
}

fn stamp(reference: Stamp, wall_clock: SystemTime) -> Stamp {
    let at = match wall_clock.duration_since(reference.wall_clock) {
        Ok(later) => reference.at.checked_add(later),
        Err(earlier) => reference.at.checked_sub(earlier.duration()),
    };
    Stamp { at: at.unwrap_or(reference.at), wall_clock }
}

/// Under sudo, the request log may be in the user's own folder, and the admin port may be a low one.
fn give_up_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::DAC_OVERRIDE | CapabilitySet::NET_BIND_SERVICE;
    let mut sets = capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable = CapabilitySet::empty();
    set_capabilities(None, sets)?;
    Ok(set_no_new_privs(true)?)
}

fn own_addresses() -> io::Result<Vec<IpAddr>> {
    // IPVS puts the address of every Service in a cluster on an interface that is down.
    let interfaces = nix::ifaddrs::getifaddrs()?.filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP));
    let addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let ipv4 = address.as_sockaddr_in().map(|address| address.ip().into());
        ipv4.or(address.as_sockaddr_in6().map(|address| address.ip().into()))
    });
    Ok(addresses.collect())
}
