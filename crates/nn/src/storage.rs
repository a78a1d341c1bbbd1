//! Weights as safetensors, named `prefix.layer.weight` and `prefix.layer.bias`.

use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::jet::{Dense, Mlp};
use crate::{Error, Network, Tensor};

/// One safetensors file holding each network under its prefix.
pub fn save(networks: &[(&str, &Network)]) -> Result<Vec<u8>, Error> {
    let mut tensors = Vec::new();
    for (prefix, network) in networks {
        for Tensor { name, shape, range } in network.tensors() {
            let bytes: Vec<u8> =
                network.weights()[range].iter().flat_map(|x| x.to_le_bytes()).collect();
            tensors.push((format!("{prefix}.{name}"), shape, bytes));
        }
    }
    serialise(&tensors, Dtype::F32)
}

/// The same for perceptrons in double precision, whose prefixes count from zero.
pub fn save_perceptrons<'a>(
    networks: impl Iterator<Item = (&'a Mlp, &'a [f64])>,
) -> Result<Vec<u8>, Error> {
    let mut tensors = Vec::new();
    for (prefix, (mlp, weights)) in networks.enumerate() {
        for (index, Dense { inputs, outputs, matrix, biases }) in mlp.layers().enumerate() {
            for (name, shape, range) in
                [("weight", vec![outputs, inputs], matrix), ("bias", vec![outputs], biases)]
            {
                let bytes = weights[range].iter().flat_map(|x| x.to_le_bytes()).collect();
                tensors.push((format!("{prefix}.{index}.{name}"), shape, bytes));
            }
        }
    }
    serialise(&tensors, Dtype::F64)
}

fn serialise(tensors: &[(String, Vec<usize>, Vec<u8>)], dtype: Dtype) -> Result<Vec<u8>, Error> {
    let views = tensors
        .iter()
        .map(|(name, shape, bytes)| Ok((name, TensorView::new(dtype, shape.clone(), bytes)?)));
    Ok(safetensors::serialize(views.collect::<Result<Vec<_>, Error>>()?, None)?)
}

impl Network {
    /// Takes the weights that [`save`] wrote under `prefix`. After an error nothing has changed.
    pub fn load(&mut self, bytes: &[u8], prefix: &str) -> Result<(), Error> {
        let file = SafeTensors::deserialize(bytes)?;
        let mut weights = Vec::with_capacity(self.weights().len());
        for Tensor { name, shape: expected, .. } in self.tensors() {
            let name = format!("{prefix}.{name}");
            let saved = file.tensor(&name)?;
            let (dtype, found) = (saved.dtype(), saved.shape().to_vec());
            if dtype != Dtype::F32 || found != expected {
                return Err(Error::Tensor { name, dtype, found, expected });
            }
            weights.extend(saved.data().as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)));
        }
        self.weights_mut().copy_from_slice(&weights);
        Ok(())
    }
}
