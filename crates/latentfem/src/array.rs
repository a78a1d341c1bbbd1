//! The arrays that the library takes and gives.

/// Row-major values with their shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    /// Whether it has as many values as its shape says.
    pub(crate) fn is_whole(&self) -> bool {
        self.shape.iter().try_fold(1, |count: usize, &side| count.checked_mul(side))
            == Some(self.values.len())
    }
}

impl From<f64> for Array {
    fn from(value: f64) -> Self {
        Self { shape: vec![], values: vec![value] }
    }
}

impl From<Vec<f64>> for Array {
    fn from(values: Vec<f64>) -> Self {
        Self { shape: vec![values.len()], values }
    }
}

impl<const ROWS: usize, const COLUMNS: usize> From<[[f64; COLUMNS]; ROWS]> for Array {
    fn from(rows: [[f64; COLUMNS]; ROWS]) -> Self {
        Self { shape: vec![ROWS, COLUMNS], values: rows.concat() }
    }
}
