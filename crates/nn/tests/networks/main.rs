mod cases;
mod gradients;
mod reference;
mod state;
