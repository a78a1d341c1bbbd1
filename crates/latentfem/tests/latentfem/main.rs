//! The library and the command line, tested from outside. A module for each topic.

mod commands;
mod support;
