use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use streamgauge::tools::sim::{self, SimSettings};

/// Starts the simulated server. It has a thread of its own, so that no other test's work changes its pace.
pub fn start_sim(slots: usize, token_time: Duration) -> SocketAddr {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = {
        let _inside = runtime.enter();
        sim::bind(([127, 0, 0, 1], 0).into()).unwrap()
    };
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        runtime.block_on(sim::serve(listener, SimSettings { slots, token_time, ..Default::default() }))
    });
    address
}
