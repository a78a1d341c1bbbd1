mod cases;
mod gradients;
mod jets;
mod reference;
mod state;
