//! The problem language of latentfem: text to a checked problem.
