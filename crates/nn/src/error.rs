//! What can go wrong in building or restoring a network.

use crate::Shape;

/// A network that cannot be built, or saved state that does not fit it. Layers count from 1.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the network's input is {0}; it must hold between 1 and {max} values", max = crate::layer::MAX_VALUES)]
    Input(Shape),
    #[error("layer {layer} has a size, kernel or stride of zero; make each at least 1")]
    Empty { layer: usize },
    #[error("layer {layer} is too large for its {input} input; use smaller frames or layers")]
    TooLarge { layer: usize, input: Shape },
    #[error(
        "layer {layer}'s kernel does not fit in its {input} input; pad it or use larger frames"
    )]
    Kernel { layer: usize, input: Shape },
    #[error("layer {layer} cannot enlarge its {input} input that far; raise its stride")]
    Size { layer: usize, input: Shape },
    #[error("layer {layer} cannot reshape {input} to {output}; they must hold as many values")]
    Reshape { layer: usize, input: Shape, output: Shape },
    #[error("the weights are not a safetensors file of this network ({0}); train it again")]
    File(#[from] safetensors::SafeTensorError),
    #[error(
        "the saved tensor `{name}` is {dtype} {found:?} but the network needs F32 {expected:?}; \
         use the settings it was trained with"
    )]
    Tensor { name: String, dtype: safetensors::Dtype, found: Vec<usize>, expected: Vec<usize> },
}
