//! How late a core wakes a thread that has nothing else to do. No proxy on that core can be more punctual.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_setaffinity};

use crate::Result;

const NAP: Duration = Duration::from_millis(1);

/// A thread that sleeps again and again on one core, until it is finished or dropped.
pub struct Sleeper {
    stop: StopOnDrop,
    thread: JoinHandle<rustix::io::Result<Vec<f64>>>,
}

struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Sleeper {
    pub fn start(cpu: usize) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            let mut cpus = CpuSet::new();
            cpus.set(cpu);
            sched_setaffinity(None, &cpus)?;
            let mut overshoots = Vec::new();
            while !stopped.load(Ordering::Relaxed) {
                let began = Instant::now();
                thread::sleep(NAP);
                overshoots.push(began.elapsed().saturating_sub(NAP).as_secs_f64() * 1e3);
            }
            Ok(overshoots)
        });
        Self { stop: StopOnDrop(stop), thread }
    }

    /// By how many milliseconds each sleep ran over.
    pub fn finish(self) -> Result<Vec<f64>> {
        drop(self.stop);
        Ok(self.thread.join().map_err(|_| "the sleeping thread panicked")??)
    }
}
