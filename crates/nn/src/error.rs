//! What can go wrong in building, restoring or running a network.

use crate::Shape;

/// A network that cannot be built, saved state that does not fit it, or a GPU that cannot run it.
/// Layers count from 1.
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
    #[error(
        "this build has no GPU back end; use --device cpu, or the Python package, or build with \
         `cargo build --release --features gpu`"
    )]
    GpuLeftOut,
    #[error(
        "no GPU was found; install its Vulkan, Metal or DirectX 12 driver, unset any \
         WGPU_BACKEND or WGPU_ADAPTER_NAME, or use --device cpu"
    )]
    NoGpu,
    #[error(
        "LATENTFEM_GPU_BUFFER_MB is `{0}`; give a number of megabytes, such as 128, or unset it"
    )]
    GpuLimit(String),
    #[error("{0}; a checkpoint of training is kept, and carries on with either device")]
    Gpu(#[from] GpuFailure),
}

/// Why a GPU stopped working.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GpuFailure {
    #[error(
        "the GPU ran out of memory; free some, set LATENTFEM_GPU_BUFFER_MB to less than 512, or \
         use --device cpu"
    )]
    Memory,
    #[error(
        "the GPU ran out of memory, for one array needs {:.2} MB and may have {:.2} MB; use \
         smaller frames or networks, or --device cpu",
        *.needed as f64 / 1e6, *.largest as f64 / 1e6
    )]
    Buffer { needed: u64, largest: u64 },
    #[error("the GPU stopped working ({0}); run the command again, or use --device cpu")]
    Lost(String),
}
