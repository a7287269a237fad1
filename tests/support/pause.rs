use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

/// Keeps a child process stopped, as CPU throttling does, until it is dropped.
pub struct Pause(Pid);

impl Pause {
    /// Returns once every thread has stopped.
    pub fn new(pid: Pid) -> Self {
        kill_process(pid, Signal::STOP).unwrap();
        let pause = Self(pid);
        eventually("every thread to stop", || {
            let threads = fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero())).unwrap().flatten();
            let mut states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
            states.all(|state| state.contains(") T "))
        });
        pause
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}
