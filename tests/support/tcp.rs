//! What the kernel holds for a connection, so that a test can wait for bytes to arrive without reading them.

use std::fs;

pub struct Queues {
    pub unacknowledged: u64,
    pub unread: u64,
}

/// The queues of the one open socket whose peer is `127.0.0.1:port`.
///
/// The table is read while it changes, so a row may be missed.
pub fn queues_toward(port: u16) -> Option<Queues> {
    const ESTABLISHED: &str = "01";
    let peer = format!("0100007F:{port:04X}");
    fs::read_to_string("/proc/net/tcp").unwrap().lines().find_map(|line| {
        let [_, _, remote, state, queues, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let (sending, receiving) = queues.split_once(':')?;
        let number = |hex| u64::from_str_radix(hex, 16).unwrap();
        (remote == peer && state == ESTABLISHED)
            .then(|| Queues { unacknowledged: number(sending), unread: number(receiving) })
    })
}
