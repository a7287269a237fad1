//! Parsers for the values of flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, SystemTime};

use rustls::pki_types::ServerName;
use serde_json::{Map, Value};

use crate::record::{rfc3339, share};
use crate::support::net::any_address;

/// Durations are added to instants, and a bound keeps that from overflowing.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// clap puts the flag and its value before each of these.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("write a number and a unit, such as 250ms, 30s or 5m, up to 365 days")]
    Duration,
    #[error("it must be above zero, such as 30s")]
    ZeroDuration,
    #[error("it must be an hour or less, such as 20ms")]
    TokenTime,
    #[error("write a time such as 2026-01-31T12:00:00Z, or an age such as 90m, 1h or 2d")]
    Time,
    #[error("write HOST:PORT, such as 127.0.0.1:8800 or [::1]:8800, or :PORT for every address, such as :8800")]
    Address,
    #[error("write a host name alone, such as vllm.default.svc")]
    ServerName,
    #[error("write a percentage, such as 99")]
    Percent,
    #[error("write a whole number above zero, such as 8")]
    Count,
    #[error("write numbers from 1 to 10000, such as 1,2,4,8,16")]
    Users,
    #[error("write a number from 0.001 to 100000, such as 0.5 or 20")]
    Rate,
    #[error(r#"{0}; write a JSON object, such as '{{"temperature":0}}'"#)]
    Object(serde_json::Error),
}

pub fn parse_duration(text: &str) -> Result<Duration, ValueError> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        _ => Err(ValueError::Duration),
    }
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, ValueError> {
    let duration = parse_duration(text)?;
    if duration.is_zero() { Err(ValueError::ZeroDuration) } else { Ok(duration) }
}

pub fn parse_token_time(text: &str) -> Result<Duration, ValueError> {
    let duration = parse_duration(text)?;
    if duration > Duration::from_secs(3600) { Err(ValueError::TokenTime) } else { Ok(duration) }
}

pub fn parse_time(text: &str) -> Result<SystemTime, ValueError> {
    match humantime::parse_duration(text) {
        Ok(age) => SystemTime::now().checked_sub(age).ok_or(ValueError::Time),
        Err(_) => rfc3339::parse(text).ok_or(ValueError::Time),
    }
}

/// A name that has both kinds of address gives its IPv4 one.
pub fn parse_address(text: &str) -> Result<SocketAddr, ValueError> {
    if let Some(port) = text.strip_prefix(':') {
        return Ok(SocketAddr::new(any_address(), port.parse().map_err(|_| ValueError::Address)?));
    }
    let addresses = text.to_socket_addrs().map_err(|_| ValueError::Address)?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or(ValueError::Address)
}

pub fn parse_server_name(text: &str) -> Result<ServerName<'static>, ValueError> {
    text.to_owned().try_into().map_err(|_| ValueError::ServerName)
}

/// Returns a share. Whoever writes 0.99 almost surely means 99%, so 1 and below are refused.
pub fn parse_percent(text: &str) -> Result<f64, ValueError> {
    match text.trim_end_matches('%').parse() {
        Ok(percent) if percent > 1.0 && percent <= 100.0 => share(percent, 100.0).ok_or(ValueError::Percent),
        _ => Err(ValueError::Percent),
    }
}

pub fn parse_count(text: &str) -> Result<usize, ValueError> {
    match text.parse() {
        Ok(count @ 1..) => Ok(count),
        _ => Err(ValueError::Count),
    }
}

pub fn parse_users(text: &str) -> Result<u64, ValueError> {
    match text.trim().parse() {
        Ok(users @ 1..=10_000) => Ok(users),
        _ => Err(ValueError::Users),
    }
}

pub fn parse_rate(text: &str) -> Result<f64, ValueError> {
    match text.parse() {
        Ok(rate @ 0.001..=100_000.0) => Ok(rate),
        _ => Err(ValueError::Rate),
    }
}

pub fn parse_object(text: &str) -> Result<Map<String, Value>, ValueError> {
    serde_json::from_str(text).map_err(ValueError::Object)
}
