//! What is exported, where to, and how.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use hyper::{HeaderMap, Uri};
use strum::{Display, EnumString, VariantNames};

use super::sampler::Sampler;
use crate::support::tls::ClientIdentity;
use crate::support::url::BaseUrl;

#[derive(Clone, Debug, Default)]
pub struct OtlpSettings {
    pub spans: Option<SpanSettings>,
    pub metrics: Option<PointSettings>,
    pub resource: BTreeMap<String, String>,
    /// What was ignored, and why. The log has not begun when settings are read.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct SpanSettings {
    pub destination: Destination,
    pub sampler: Sampler,
    pub delay: Duration,
    pub max_queued: usize,
    pub max_batch: usize,
}

#[derive(Clone, Debug)]
pub struct PointSettings {
    pub destination: Destination,
    pub interval: Duration,
    pub temporality: Temporality,
    pub aggregation: Aggregation,
}

/// One signal's way to its collector.
#[derive(Clone, Debug)]
pub struct Destination {
    pub signal: OtlpSignal,
    pub uri: Uri,
    /// `uri` without a query, which may hold a key.
    pub shown: BaseUrl,
    pub protocol: OtlpProtocol,
    pub headers: HeaderMap,
    pub compression: OtlpCompression,
    pub ca_file: Option<PathBuf>,
    pub identity: Option<ClientIdentity>,
    pub attempt_timeout: Duration,
    /// For all attempts together.
    pub export_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum OtlpSignal {
    Traces,
    Metrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
pub enum OtlpProtocol {
    #[strum(serialize = "http/protobuf")]
    Http,
    #[strum(serialize = "grpc")]
    Grpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum OtlpCompression {
    None,
    Gzip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Temporality {
    Cumulative,
    /// `lowmemory` differs only for kinds of instrument that we don't have.
    #[strum(to_string = "delta", serialize = "lowmemory")]
    Delta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
pub enum Aggregation {
    #[strum(serialize = "explicit_bucket_histogram")]
    Explicit,
    #[strum(serialize = "base2_exponential_bucket_histogram")]
    Exponential,
}
