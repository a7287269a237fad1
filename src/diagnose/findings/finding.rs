//! One finding, in words and in numbers.

use serde::Serialize;

use super::interference::NoisyNeighbour;
use super::model_load::ModelLoad;
use super::rise::Rise;
use super::silence::ReplicaStall;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub evidence: Evidence,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Evidence {
    Stall(ReplicaStall),
    Interference(NoisyNeighbour),
    LongerPrompts(Rise),
    ColderCache(Rise),
    Queueing(Rise),
    /// A rise whose cause the data does not decide.
    TtftRise(Rise),
    ModelLoad(ModelLoad),
}
