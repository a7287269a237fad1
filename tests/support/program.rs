//! Runs the binary, either to its end or beside the test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{PATIENCE, eventually};

pub const BINARY: &str = env!("CARGO_BIN_EXE_streamgauge");

/// The binary with an empty environment, so that no variable of whoever runs the tests can change a result.
pub fn program() -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear();
    command
}

pub trait Run {
    fn run_with_input(&mut self, stdin: &[u8]) -> Finished;

    fn run(&mut self) -> Finished {
        self.run_with_input(b"")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, stdin: &[u8]) -> Finished {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A refused flag ends the command before it reads.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let code = output.status.code().unwrap_or_else(|| panic!("{}: {stderr}", output.status));
        Finished { code, stdout, stderr }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Stdout, of a command that must have exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        self.expect_code(0).stdout
    }

    /// Stderr, of a command that must have exited with `code` and printed no result.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.stdout, "");
        self.expect_code(code).stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A command that runs beside the test. It is killed when dropped, and shows its stderr if the test failed.
pub struct Process {
    child: Child,
    stdout: Receiver<String>,
    stderr: Arc<Mutex<String>>,
    stderr_reader: JoinHandle<()>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

        let (sender, stdout) = mpsc::channel();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        thread::spawn(move || lines.try_for_each(|line| sender.send(line.unwrap())));

        let stderr = Arc::new(Mutex::new(String::new()));
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), stderr.clone());
        let stderr_reader =
            thread::spawn(move || lines.for_each(|line| *log.lock().unwrap() += &(line.unwrap() + "\n")));

        Self { child, stdout, stderr, stderr_reader }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    #[track_caller]
    pub fn next_line(&self) -> String {
        self.stdout.recv_timeout(PATIENCE).expect("a line on stdout")
    }

    /// All of stderr so far.
    pub fn log(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// All of stderr, once it has `text`.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        eventually(text, || self.stderr.lock().unwrap().contains(text));
        self.log()
    }

    /// Stops reading stderr until the result is dropped.
    pub fn neglect_stderr(&self) -> impl Drop {
        self.stderr.lock().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("an exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Waits for the exit. The result's stdout has the lines that were not yet taken.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let code = self.exit_code().expect("an exit that no signal forced");
        eventually("the end of stderr", || self.stderr_reader.is_finished());
        Finished { code, stdout: self.stdout.iter().map(|line| line + "\n").collect(), stderr: self.log() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
