//! Reads the standard `OTEL_*` variables.
//!
//! A pod may have set them for another program, so a bad one is ignored with a warning, and never stops the proxy.
//! Some hold credentials, so no warning repeats a value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use strum::VariantNames;

use super::protocol::export_path;
use super::sampler::{Sampler, SamplerName};
use super::settings::{
    Aggregation, Destination, OtlpCompression, OtlpProtocol, OtlpSettings, OtlpSignal, PointSettings, SpanSettings,
    Temporality,
};
use crate::support::tls::ClientIdentity;
use crate::support::url::{BaseUrl, UrlError};

const GENERAL_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
/// The largest number that the specification has every SDK take.
const MAX_NUMBER: u32 = i32::MAX as u32;

impl OtlpSettings {
    /// `flag` is `--otlp-endpoint`, which wins over every variable for an endpoint.
    pub fn read(flag: Option<&BaseUrl>, environment: impl Iterator<Item = (String, String)>) -> Self {
        let set = environment.filter(|(name, value)| name.starts_with("OTEL_") && !value.trim().is_empty());
        let mut variables = Variables { values: set.collect(), used: BTreeSet::new(), warnings: Vec::new() };
        if variables.get("OTEL_SDK_DISABLED", boolean) == Some(true) {
            let warning = flag.map(|_| "--otlp-endpoint is ignored, as OTEL_SDK_DISABLED is true".into());
            return Self { warnings: warning.into_iter().collect(), ..Self::default() };
        }
        let endpoints = [
            GENERAL_ENDPOINT.into(),
            own_name(OtlpSignal::Traces, "ENDPOINT"),
            own_name(OtlpSignal::Metrics, "ENDPOINT"),
        ];
        let has_endpoint = flag.is_some() || endpoints.iter().any(|name| variables.values.contains_key(name));
        let mut settings = Self::default();
        if has_endpoint {
            settings.spans = variables.spans(flag);
            settings.metrics = variables.metrics(flag);
            settings.resource = variables.resource();
        }
        let unused: Vec<_> = variables.values.keys().filter(|name| !variables.used.contains(*name)).collect();
        if !unused.is_empty() {
            let why = if has_endpoint { "they don't apply" } else { "OTLP has no endpoint to send to" };
            variables.warnings.push(format!("these variables are ignored, as {why}: {unused:?}"));
        }
        Self { warnings: variables.warnings, ..settings }
    }
}

#[derive(Debug, thiserror::Error)]
enum VariableError {
    #[error("it must be one of {}", .0.join(", "))]
    Choice(&'static [&'static str]),
    #[error("it must be a whole number from {0} to {MAX_NUMBER}")]
    Number(u32),
    #[error("it must be a number from 0 to 1")]
    Ratio,
    #[error("it must be like name=value,name=value, with each value percent-encoded")]
    Pairs,
    #[error("it names no exporter that streamgauge has; give otlp or none")]
    Exporter,
    #[error(transparent)]
    Url(#[from] UrlError),
}

struct Variables {
    values: BTreeMap<String, String>,
    used: BTreeSet<String>,
    warnings: Vec<String>,
}

impl Variables {
    fn spans(&mut self, flag: Option<&BaseUrl>) -> Option<SpanSettings> {
        let destination = self.destination(OtlpSignal::Traces, flag, "OTEL_BSP_EXPORT_TIMEOUT")?;
        let sampler = self.get("OTEL_TRACES_SAMPLER", choice).unwrap_or(SamplerName::ParentbasedAlwaysOn);
        let max_queued = self.get("OTEL_BSP_MAX_QUEUE_SIZE", count).unwrap_or(2048);
        Some(SpanSettings {
            destination,
            sampler: Sampler::new(sampler, || self.get("OTEL_TRACES_SAMPLER_ARG", ratio).unwrap_or(1.0)),
            delay: self.get("OTEL_BSP_SCHEDULE_DELAY", interval).unwrap_or(Duration::from_secs(5)),
            max_queued,
            max_batch: self.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", count).unwrap_or(512).min(max_queued),
        })
    }

    fn metrics(&mut self, flag: Option<&BaseUrl>) -> Option<PointSettings> {
        const TEMPORALITY: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
        const AGGREGATION: &str = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
        Some(PointSettings {
            destination: self.destination(OtlpSignal::Metrics, flag, "OTEL_METRIC_EXPORT_TIMEOUT")?,
            interval: self.get("OTEL_METRIC_EXPORT_INTERVAL", interval).unwrap_or(Duration::from_secs(60)),
            temporality: self.get(TEMPORALITY, choice).unwrap_or(Temporality::Cumulative),
            aggregation: self.get(AGGREGATION, choice).unwrap_or(Aggregation::Explicit),
        })
    }

    fn resource(&mut self) -> BTreeMap<String, String> {
        let defaults = [("service.name", "streamgauge"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = BTreeMap::from(defaults.map(|(name, value)| (name.into(), value.into())));
        resource.extend(self.get("OTEL_RESOURCE_ATTRIBUTES", pairs).unwrap_or_default());
        resource.extend(self.get("OTEL_SERVICE_NAME", str::parse).map(|name| ("service.name".into(), name)));
        resource
    }

    /// `None` if the signal is off.
    fn destination(&mut self, signal: OtlpSignal, flag: Option<&BaseUrl>, timeout_name: &str) -> Option<Destination> {
        if self.get(&format!("OTEL_{signal}_EXPORTER").to_uppercase(), is_otlp) == Some(false) {
            return None;
        }
        let protocol = self.for_signal(signal, "PROTOCOL", choice).unwrap_or(OtlpProtocol::Http);
        let (shown, uri) = match flag {
            Some(url) => under(url, signal, protocol).ok()?,
            None => self.endpoint(signal, protocol)?,
        };
        let mut destination = Destination {
            signal,
            uri,
            shown,
            protocol,
            headers: self.for_signal(signal, "HEADERS", headers).unwrap_or_default(),
            compression: self.for_signal(signal, "COMPRESSION", choice).unwrap_or(OtlpCompression::None),
            ca_file: None,
            identity: None,
            attempt_timeout: self.for_signal(signal, "TIMEOUT", timeout).unwrap_or(Duration::from_secs(10)),
            export_timeout: self.get(timeout_name, timeout).unwrap_or(Duration::from_secs(30)),
        };
        if destination.shown.is_https() {
            destination.ca_file = self.for_signal(signal, "CERTIFICATE", PathBuf::from_str);
            destination.identity = self.identity(signal);
        }
        Some(destination)
    }

    fn endpoint(&mut self, signal: OtlpSignal, protocol: OtlpProtocol) -> Option<(BaseUrl, Uri)> {
        if protocol == OtlpProtocol::Grpc {
            // A gRPC target may be a bare host and port.
            let is_insecure = self.for_signal(signal, "INSECURE", boolean) == Some(true);
            let scheme = if is_insecure { "http" } else { "https" };
            return self.for_signal(signal, "ENDPOINT", |text| {
                let url = if text.contains("://") { text.into() } else { format!("{scheme}://{text}") };
                under(&url.parse()?, signal, protocol)
            });
        }
        let own = self.get(&own_name(signal, "ENDPOINT"), as_it_is);
        own.or_else(|| self.get(GENERAL_ENDPOINT, |text| under(&text.parse()?, signal, protocol)))
    }

    fn identity(&mut self, signal: OtlpSignal) -> Option<ClientIdentity> {
        let certificate = self.for_signal(signal, "CLIENT_CERTIFICATE", PathBuf::from_str)?;
        // One file may hold both.
        let key = self.for_signal(signal, "CLIENT_KEY", PathBuf::from_str).unwrap_or_else(|| certificate.clone());
        Some(ClientIdentity { certificate, key })
    }

    /// The signal's own variable, or else the one for all signals.
    fn for_signal<T, E: Display>(
        &mut self,
        signal: OtlpSignal,
        suffix: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let own = self.get(&own_name(signal, suffix), &parse);
        own.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{suffix}"), parse))
    }

    fn get<T, E: Display>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Option<T> {
        let parsed = parse(self.values.get(name)?.trim());
        let is_first_use = self.used.insert(name.into());
        if is_first_use && let Err(error) = &parsed {
            self.warnings.push(format!("{name} is ignored: {error}"));
        }
        parsed.ok()
    }
}

fn own_name(signal: OtlpSignal, suffix: &str) -> String {
    format!("OTEL_EXPORTER_OTLP_{signal}_{suffix}").to_uppercase()
}

/// The signal's address at a collector.
fn under(url: &BaseUrl, signal: OtlpSignal, protocol: OtlpProtocol) -> Result<(BaseUrl, Uri), VariableError> {
    // A gRPC method's path is fixed.
    let prefix = if protocol == OtlpProtocol::Grpc { "" } else { &url.prefix };
    as_it_is(&format!("{}://{}{prefix}{}", url.scheme, url.authority, export_path(signal, protocol)))
}

fn as_it_is(url: &str) -> Result<(BaseUrl, Uri), VariableError> {
    let without_query = url.split_once('?').map_or(url, |(before, _)| before);
    Ok((without_query.parse()?, url.parse().map_err(|_| UrlError::Syntax)?))
}

fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, VariableError> {
    text.to_lowercase().parse().map_err(|_| VariableError::Choice(T::VARIANTS))
}

fn boolean(text: &str) -> Result<bool, VariableError> {
    text.to_lowercase().parse().map_err(|_| VariableError::Choice(&["true", "false"]))
}

fn is_otlp(exporters: &str) -> Result<bool, VariableError> {
    let has = |wanted| exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case(wanted));
    // Who asks for `prometheus` has it in the scrape.
    if has("otlp") || has("none") || has("prometheus") { Ok(has("otlp")) } else { Err(VariableError::Exporter) }
}

fn number(text: &str, least: u32) -> Result<u32, VariableError> {
    text.parse().ok().filter(|number| (least..=MAX_NUMBER).contains(number)).ok_or(VariableError::Number(least))
}

fn count(text: &str) -> Result<usize, VariableError> {
    Ok(number(text, 1)? as usize)
}

fn interval(text: &str) -> Result<Duration, VariableError> {
    Ok(Duration::from_millis(number(text, 1)?.into()))
}

/// 0 means no limit.
fn timeout(text: &str) -> Result<Duration, VariableError> {
    let ms = number(text, 0)?;
    Ok(Duration::from_millis(if ms == 0 { MAX_NUMBER } else { ms }.into()))
}

fn ratio(text: &str) -> Result<f64, VariableError> {
    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or(VariableError::Ratio)
}

fn pairs(text: &str) -> Result<Vec<(String, String)>, VariableError> {
    let decode = |part: &str| percent_decode_str(part.trim()).decode_utf8().ok().map(String::from);
    let pair = |entry: &str| {
        let (name, value) = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        Some((decode(name)?, decode(value)?))
    };
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    entries.map(|entry| pair(entry).ok_or(VariableError::Pairs)).collect()
}

fn headers(text: &str) -> Result<HeaderMap, VariableError> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs(text)? {
        let name = HeaderName::try_from(name).map_err(|_| VariableError::Pairs)?;
        let mut value = HeaderValue::try_from(value).map_err(|_| VariableError::Pairs)?;
        value.set_sensitive(true);
        headers.try_append(name, value).map_err(|_| VariableError::Pairs)?;
    }
    Ok(headers)
}
