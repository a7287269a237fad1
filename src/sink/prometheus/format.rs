//! Which format a scraper gets.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    OpenMetrics,
    Protobuf,
}

impl Format {
    /// The format that an `Accept` header prefers; of equals, the first.
    pub fn negotiate(accept: &str) -> Self {
        let offers = accept.split(',').filter_map(|offer| {
            let mut parts = offer.split(';').map(str::trim);
            let media_type = parts.next()?.to_ascii_lowercase();
            let parameter = |name: &str| parts.clone().find_map(|part| part.strip_prefix(name));
            let format = match media_type.as_str() {
                "application/vnd.google.protobuf"
                    if parameter("encoding=").is_none_or(|encoding| encoding == "delimited") =>
                {
                    Self::Protobuf
                }
                "application/openmetrics-text" => Self::OpenMetrics,
                "text/plain" | "*/*" => Self::Text,
                _ => return None,
            };
            Some((format, parameter("q=").map_or(Some(1.0), |quality| quality.parse().ok())?))
        });
        offers.fold((Self::Text, 0.0), |best, offer: (Self, f32)| if offer.1 > best.1 { offer } else { best }).0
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
