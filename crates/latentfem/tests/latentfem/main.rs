//! The library and the command line, tested from outside. A module for each topic.

mod commands;
mod dense;
mod elements;
mod long;
mod refusals;
mod smoothing;
mod support;
mod tables;
mod updates;
mod video;
