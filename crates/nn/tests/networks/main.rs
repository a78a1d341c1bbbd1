mod cases;
#[cfg(feature = "gpu")]
mod gpu;
mod gradients;
mod jets;
mod reference;
mod state;
