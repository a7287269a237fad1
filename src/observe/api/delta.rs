//! A minimal teaching protocol: `{"delta":"text"}` events, then `[DONE]`.

use super::spec::{DoneSignal, FieldTable, PathFacts, SampleRequest, Spec};
use crate::observe::field::{Field::*, OutputKind::Answer};

const FIELDS: FieldTable = &[("role", Marker), ("delta", Text(Answer))];

pub(super) static SPEC: Spec = Spec {
    streamed: &[FIELDS],
    whole: &[FIELDS],
    read_path: |_| PathFacts { model: None, stream: Some(true) },
    takes_get: true,
    done_signal: DoneSignal::Marker,
    sample: |_| SampleRequest { path: "/stream".into(), query: None, body: None },
    model_lists: &[],
    ..Spec::USUAL
};
