//! The library and the command line, tested from outside. A module for each topic.

mod commands;
mod coverage;
mod dense;
#[cfg(feature = "gpu")]
mod devices;
mod elements;
mod faults;
mod filters;
mod forecasts;
mod inputs;
mod linearisation;
mod long;
mod meshes;
mod names;
mod neural;
mod parameters;
mod refusals;
mod report;
mod saved;
mod simulation;
mod smoothing;
mod support;
mod tables;
mod threads;
mod updates;
mod video;
