//! Speech.

use super::spec::{PathRule, Spec};

pub(super) static SPEC: Spec = Spec { paths: &[PathRule::ends_with("/audio/speech")], ..Spec::USUAL };
