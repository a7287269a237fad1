//! Which format a scraper gets.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScrapeFormat {
    Text,
    OpenMetrics,
    Protobuf,
}

impl ScrapeFormat {
    /// The format that an `Accept` header prefers; of equals, the first.
    pub fn negotiate(accept: &str) -> Self {
        let mut best = Self::Text;
        let mut best_quality = 0.0;
        for (format, quality) in accept.split(',').filter_map(Self::parse_offer) {
            if quality > best_quality {
                best = format;
                best_quality = quality;
            }
        }
        best
    }

    /// One entry of an `Accept` header, with its quality. `None` if it is not a format of ours.
    fn parse_offer(offer: &str) -> Option<(Self, f32)> {
        let mut parts = offer.split(';').map(str::trim);
        let media_type = parts.next()?.to_ascii_lowercase();
        let parameter = |name: &str| parts.clone().find_map(|part| part.strip_prefix(name));
        let is_delimited = parameter("encoding=").is_none_or(|encoding| encoding == "delimited");
        let format = match media_type.as_str() {
            "application/vnd.google.protobuf" if is_delimited => Self::Protobuf,
            "application/openmetrics-text" => Self::OpenMetrics,
            "text/plain" | "*/*" => Self::Text,
            _ => return None,
        };
        Some((format, parameter("q=").unwrap_or("1").parse().ok()?))
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
            }
        }
    }
}
