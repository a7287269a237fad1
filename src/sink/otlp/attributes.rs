//! The small parts that OTLP's messages share.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;

/// An unknown value adds no attribute.
#[derive(Default)]
pub(super) struct Attributes(pub Vec<KeyValue>);

impl Attributes {
    pub fn text(&mut self, key: &str, text: Option<&str>) {
        self.add(key, text.map(|text| Value::StringValue(text.into())));
    }

    pub fn list_of_one(&mut self, key: &str, text: Option<&str>) {
        let values = text.map(|text| vec![AnyValue { value: Some(Value::StringValue(text.into())) }]);
        self.add(key, values.map(|values| Value::ArrayValue(ArrayValue { values })));
    }

    pub fn count(&mut self, key: &str, count: Option<u64>) {
        self.add(key, count.and_then(|count| count.try_into().ok()).map(Value::IntValue));
    }

    pub fn number(&mut self, key: &str, number: Option<f64>) {
        self.add(key, number.map(Value::DoubleValue));
    }

    pub fn boolean(&mut self, key: &str, is_true: bool) {
        self.add(key, Some(Value::BoolValue(is_true)));
    }

    fn add(&mut self, key: &str, value: Option<Value>) {
        if value.is_some() {
            self.0.push(KeyValue { key: key.into(), value: Some(AnyValue { value }), ..Default::default() });
        }
    }
}

pub(super) fn resource(texts: &BTreeMap<String, String>) -> Resource {
    let mut attributes = Attributes::default();
    for (key, text) in texts {
        attributes.text(key, Some(text));
    }
    Resource { attributes: attributes.0, ..Default::default() }
}

pub(super) fn scope() -> InstrumentationScope {
    InstrumentationScope { name: "streamgauge".into(), version: env!("CARGO_PKG_VERSION").into(), ..Default::default() }
}

pub(super) fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
