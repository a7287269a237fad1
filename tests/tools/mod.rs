//! The commands other than the proxy, and what has been promised to users.

mod baseline;
mod compare;
mod demo;
mod front;
mod gate_rates;
mod manual;
mod probe;
mod released;
mod report;
mod report_cache;
mod report_screen;
mod sim;
mod tap;
mod traffic;
