//! Video: a learned encoder and decoder around the state-space model.

use latentfem_report::Section;
use serde::{Deserialize, Serialize};

use crate::Options;
use crate::error::{Fault, Result};
use crate::infer::Inference;
use crate::input::{Film, Framing, Study};
use crate::output::{Fields, Predictions, Request, Timer};

fn refuse<T>() -> Result<T> {
    Err(Fault::Unsuited("video cannot be fitted yet").at_key(&["data"]))
}
pub(crate) struct Design {
    pub cells: usize,
}
impl Design {
    pub fn new(_: &Study, _: &Film) -> Result<Self> {
        refuse()
    }
    pub fn describe(&self) -> String {
        String::new()
    }
}
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trained(Framing);
impl Trained {
    pub fn framing(&self) -> &Framing {
        &self.0
    }
    pub fn encode(&self, _: &mut Study) -> Result<()> {
        refuse()
    }
    pub fn load(&mut self, _: &[u8]) -> Result<()> {
        refuse()
    }
    pub fn weights(&self) -> Result<Vec<u8>> {
        refuse()
    }
    pub fn widen(&self, _: &Request, _: &mut Fields) -> Result<()> {
        refuse()
    }
    pub fn illustrate(
        &self,
        _: &Request,
        _: &Fields,
        _: &Predictions,
    ) -> Result<(Vec<Section>, Option<Vec<u8>>)> {
        refuse()
    }
}
pub(crate) fn fit(_: &mut Study, _: &Options, _: &mut Timer) -> Result<(Inference, Trained)> {
    refuse()
}
