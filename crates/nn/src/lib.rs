//! Small neural networks on portable SIMD kernels.
