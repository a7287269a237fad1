//! The commands that are no part of the sidecar. Nothing in the sidecar imports them.

pub mod compare;
pub mod demo;
pub mod input;
pub mod probe;
pub mod report;
pub mod show;
pub mod sim;
pub mod tap;
pub mod traffic;
