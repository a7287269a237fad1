//! Holds the records against the plans, and the metrics against the records.

use std::collections::BTreeMap;

use serde_json::Value;

use super::plan::Plan;
use super::route::Route;
use crate::support::Gauge;

pub struct Books {
    route: Route,
    is_recorded: Vec<bool>,
    pub outcomes: BTreeMap<&'static str, u64>,
    tokens: u64,
    first_outputs: u64,
    /// The replies that a slow client held back.
    pub held_back: u64,
}

impl Books {
    pub fn new(route: Route) -> Self {
        let is_recorded = vec![false; route.requests as usize];
        Self { route, is_recorded, outcomes: BTreeMap::new(), tokens: 0, first_outputs: 0, held_back: 0 }
    }

    pub fn enter(&mut self, record: &Value) {
        let Plan { number, outcome, fault, .. } = Plan::from_trace_id(self.route, record["trace_id"].as_str().unwrap());
        assert_eq!(record["outcome"], outcome, "{fault:?}: {record}");
        assert!(!std::mem::replace(&mut self.is_recorded[number as usize - 1], true), "recorded twice: {record}");
        *self.outcomes.entry(outcome).or_insert(0) += 1;
        self.tokens += record["output_tokens"].as_u64().unwrap_or(0);
        self.first_outputs += u64::from(record["ttft_ms"].is_number());
        self.held_back += u64::from(record["client_wait_ms"] != 0.0);
    }

    pub fn check_metrics(&self, gauge: &Gauge) {
        let (outcomes, requests) = (&self.outcomes, self.route.requests);
        assert_eq!(outcomes.len(), if requests < 1000 { 9 } else { 10 }, "too few requests for every outcome");
        for (outcome, &count) in outcomes {
            gauge.expect("requests_total", &[&format!("outcome=\"{outcome}\"")], count);
        }
        gauge.expect("output_tokens_total", &[], self.tokens);
        gauge.expect("ttft_seconds_count", &[], self.first_outputs);
        gauge.expect("e2el_seconds_count", &[], outcomes["completed"]);
        let (good, unknown) = (outcomes["completed"], outcomes["empty"] + outcomes["unmeasured"]);
        gauge.expect("slo_requests_total", &["good"], good);
        gauge.expect("slo_requests_total", &["result=\"unknown"], unknown);
        gauge.expect("slo_requests_total", &["failed"], requests - good - unknown - outcomes["cancelled"]);
        gauge.expect("token_counts_total", &[], requests);
        gauge.expect("requests_in_flight", &[], 0);
        gauge.expect("dropped_total", &[], 0);
    }
}
