//! A timer that the kernel keeps, and that a task can wait for as for a socket.
//!
//! One of tokio's timers becomes the timeout of each wait for sockets. If that is only milliseconds away, the kernel
//! often has to reprogram the CPU's timer for the wait, and in a virtual machine that makes every event dearer, by
//! about 6% when it was measured.

pub(super) use platform::Alarm;

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::time::Duration;

    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
    use tokio::net::unix::pipe::Receiver;

    /// A timerfd. It is read as a pipe is, and gives the count of its rings.
    pub struct Alarm(Receiver);

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            Receiver::from_owned_fd_unchecked(timer).map(Self)
        }

        /// This replaces any earlier setting.
        pub fn set(&self, delay: Duration) -> io::Result<()> {
            let once =
                Itimerspec { it_interval: Default::default(), it_value: delay.try_into().map_err(io::Error::other)? };
            timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
            Ok(())
        }

        pub async fn rung(&self) -> io::Result<()> {
            loop {
                self.0.readable().await?;
                match self.0.try_read(&mut [0; 8]) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    read => return read.map(drop),
                }
            }
        }
    }
}

/// Only the added delay needs it, and only Linux has what else that takes.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::time::Duration;

    pub enum Alarm {}

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn set(&self, _: Duration) -> io::Result<()> {
            match *self {}
        }

        pub async fn rung(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
