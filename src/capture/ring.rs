//! The memory that the kernel copies our packets to (`PACKET_RX_RING` with `TPACKET_V3`, in packet(7)).
//!
//! A plain packet socket needs no `unsafe`. But without `CAP_NET_ADMIN` its buffer stops at `net.core.rmem_max`, which is
//! 208 KiB on most hosts, and one large prompt overflows that. A ring has no such limit, and needs no call for each packet.

#![expect(unsafe_code, reason = "no maintained crate binds the packet ring")]

use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use libc::{tpacket_block_desc, tpacket_hdr_v1, tpacket_req3, tpacket_stats_v3, tpacket3_hdr};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use socket2::Socket;

/// A packet must fit in one block, and Linux makes none larger than 512 KiB.
const BLOCK_BYTES: usize = 512 << 10;
const BLOCKS: usize = 32;
/// The kernel hands a block over when it is full, or has had packets for this long. So we may pause for over a second.
pub(super) const HAND_OVER_AFTER: Duration = Duration::from_millis(40);

pub(super) struct Ring {
    pub socket: Socket,
    memory: NonNull<u8>,
    next_block: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread.
unsafe impl Send for Ring {}

impl Ring {
    /// The packets that the socket had until now are thrown away.
    pub fn new(socket: Socket) -> io::Result<Self> {
        let request = tpacket_req3 {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: BLOCKS as u32,
            tp_frame_size: BLOCK_BYTES as u32,
            tp_frame_nr: BLOCKS as u32,
            tp_retire_blk_tov: HAND_OVER_AFTER.as_millis() as u32,
            tp_sizeof_priv: 0,
            tp_feature_req_word: 0,
        };
        set_option(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V3 as libc::c_int))?;
        set_option(&socket, libc::PACKET_RX_RING, &request)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no other memory is replaced.
        let memory = unsafe { mmap(ptr::null_mut(), BLOCKS * BLOCK_BYTES, access, MapFlags::SHARED, &socket, 0)? };
        let memory = NonNull::new(memory.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { socket, memory, next_block: 0 })
    }

    /// Gives `take` each packet of the next block, with its time since the epoch. Returns false if that block is not ready.
    pub fn read_block(&mut self, take: &mut impl FnMut(&[u8], Duration)) -> bool {
        let header_at = std::mem::offset_of!(tpacket_block_desc, hdr);
        // SAFETY: the block lies within the mapping. Its status is an aligned word that the kernel also treats as atomic.
        let (start, status) = unsafe {
            let start = self.memory.as_ptr().add(self.next_block * BLOCK_BYTES);
            (
                start,
                AtomicU32::from_ptr(start.add(header_at + std::mem::offset_of!(tpacket_hdr_v1, block_status)).cast()),
            )
        };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        // SAFETY: the kernel does not touch the block again until we give it back below.
        let block = unsafe { std::slice::from_raw_parts(start, BLOCK_BYTES) };
        unpack_block(block, header_at, take);
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next_block = (self.next_block + 1) % BLOCKS;
        true
    }

    /// How many packets found no room since the last call.
    pub fn take_drops(&self) -> io::Result<u32> {
        let mut counts = tpacket_stats_v3 { tp_packets: 0, tp_drops: 0, tp_freeze_q_cnt: 0 };
        let (socket, mut size) = (self.socket.as_raw_fd(), size_of_val(&counts) as libc::socklen_t);
        // SAFETY: the kernel writes at most `size` bytes, and any bytes are valid counts.
        let result = unsafe {
            libc::getsockopt(socket, libc::SOL_PACKET, libc::PACKET_STATISTICS, (&raw mut counts).cast(), &mut size)
        };
        if result == 0 { Ok(counts.tp_drops) } else { Err(io::Error::last_os_error()) }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no slice of it outlives `read_block`.
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), BLOCKS * BLOCK_BYTES) };
    }
}

fn unpack_block(block: &[u8], header_at: usize, take: &mut impl FnMut(&[u8], Duration)) -> Option<()> {
    use std::mem::offset_of;
    let word = |at: usize| Some(u32::from_ne_bytes(*block.get(at..)?.first_chunk()?));
    let mut at = word(header_at + offset_of!(tpacket_hdr_v1, offset_to_first_pkt))? as usize;
    for _ in 0..word(header_at + offset_of!(tpacket_hdr_v1, num_pkts))? {
        let time = Duration::new(
            word(at + offset_of!(tpacket3_hdr, tp_sec))?.into(),
            word(at + offset_of!(tpacket3_hdr, tp_nsec))?,
        );
        let start =
            at + usize::from(u16::from_ne_bytes(*block.get(at + offset_of!(tpacket3_hdr, tp_net)..)?.first_chunk()?));
        take(block.get(start..start + word(at + offset_of!(tpacket3_hdr, tp_snaplen))? as usize)?, time);
        at += word(at + offset_of!(tpacket3_hdr, tp_next_offset))? as usize;
    }
    Some(())
}

fn set_option<T>(socket: &Socket, name: libc::c_int, value: &T) -> io::Result<()> {
    let size = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel only reads `size` bytes of `value`.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, name, ptr::from_ref(value).cast(), size) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
