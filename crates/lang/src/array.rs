//! Scalars, vectors and matrices of formulas.

use crate::{Expr, Fault, Function, Kinds, Symbol, budget};

const MOST_ITEMS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub shape: Vec<usize>,
    /// Row-major.
    pub items: Vec<Expr>,
}

impl<T: Into<Expr>> From<T> for Array {
    fn from(scalar: T) -> Self {
        Self { shape: vec![], items: vec![scalar.into()] }
    }
}

/// Works out the entries one by one, for as long as they keep within the limits.
fn entries(items: impl Iterator<Item = Expr>) -> Result<Vec<Expr>, Fault> {
    items.map(admit).collect()
}

fn admit(item: Expr) -> Result<Expr, Fault> {
    budget::spend(budget::ENTRY).and(item.check_limits()).map(|()| item)
}

impl Array {
    pub fn vector(items: Vec<Expr>) -> Self {
        Self { shape: vec![items.len()], items }
    }

    pub fn matrix(
        [rows, columns]: [usize; 2],
        item: impl Fn(usize, usize) -> Expr,
    ) -> Result<Self, Fault> {
        if rows.saturating_mul(columns) > MOST_ITEMS {
            return Err(Fault::TooLarge("a million entries in an array"));
        }
        let items = entries((0..rows * columns).map(|k| item(k / columns, k % columns)))?;
        Ok(Self { shape: vec![rows, columns], items })
    }

    pub fn stack(rows: Vec<Self>) -> Result<Self, Fault> {
        let inner = rows[0].shape.clone();
        if let Some(odd) = rows.iter().find(|row| row.shape != inner) {
            return Err(Fault::Shapes(inner, odd.shape.clone()));
        }
        match inner[..] {
            [] => Ok(Self::vector(rows.into_iter().flat_map(|row| row.items).collect())),
            [columns] => Self::matrix([rows.len(), columns], |i, j| rows[i].items[j].clone()),
            _ => Err(Fault::MustBe("a number, a vector or a matrix")),
        }
    }

    pub fn scalar(&self) -> Option<&Expr> {
        (self.items.len() == 1).then(|| &self.items[0])
    }

    pub fn map(&self, change: impl FnMut(&Expr) -> Expr) -> Result<Self, Fault> {
        Ok(Self { shape: self.shape.clone(), items: entries(self.items.iter().map(change))? })
    }

    /// Repeats a scalar to fill a shape. Each copy of a noise is independent of the others.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self, Fault> {
        if self.shape == shape {
            return Ok(self);
        }
        let scalar = self.scalar().ok_or(Fault::Shapes(self.shape.clone(), shape.to_vec()))?;
        let copy = |index| {
            scalar.substitute(Kinds::NOISE, &mut |symbol| match symbol {
                Symbol::Noise { source, element: None } if !shape.is_empty() => {
                    Some(Symbol::Noise { source, element: Some(index) }.into())
                }
                _ => None,
            })
        };
        Ok(Self { shape: shape.to_vec(), items: entries((0..shape.iter().product()).map(copy))? })
    }

    pub fn zip(self, other: Self, join: impl Fn(Expr, Expr) -> Expr) -> Result<Self, Fault> {
        let extent = |array: &Self| (array.items.len(), array.shape.len());
        let shape = if extent(&other) > extent(&self) { &other.shape } else { &self.shape }.clone();
        let pairs = self.broadcast(&shape)?.items.into_iter().zip(other.broadcast(&shape)?.items);
        Ok(Self { shape, items: entries(pairs.map(|(a, b)| join(a, b)))? })
    }

    pub fn multiply(self, mut other: Self) -> Result<Self, Fault> {
        let mismatch = Fault::Shapes(self.shape.clone(), other.shape.clone());
        let Some((&inner, outer)) = self.shape.split_last() else { return Err(mismatch) };
        if other.shape.is_empty() && other.items[0].has(Kinds::NOISE) {
            other = other.broadcast(&[inner])?;
        }
        if other.shape.first() != Some(&inner) {
            return Err(mismatch);
        }
        let (rows, columns) = (self.items.len() / inner, other.items.len() / inner);
        budget::spend(self.items.len().saturating_mul(columns))?;
        let term = |i, j, k| &self.items[i * inner + k] * &other.items[k * columns + j];
        let product =
            Self::matrix([rows, columns], |i, j| (0..inner).map(|k| term(i, j, k)).sum())?;
        Ok(Self { shape: [outer, &other.shape[1..]].concat(), items: product.items })
    }

    pub fn index(&self, index: usize) -> Option<Self> {
        let (_, shape) = self.shape.split_first()?;
        let items = self.items.chunks(shape.iter().product()).nth(index)?.to_vec();
        Some(Self { shape: shape.to_vec(), items })
    }

    pub fn transpose(&self) -> Result<Self, Fault> {
        let [rows, columns] = self.shape[..] else { return Err(Fault::MustBe("a matrix")) };
        Self::matrix([columns, rows], |i, j| self.items[j * columns + i].clone())
    }

    /// The lower factor of a covariance matrix.
    pub fn cholesky(&self) -> Result<Self, Fault> {
        let size = match self.shape[..] {
            [rows, columns] if rows == columns => rows,
            _ => return Err(Fault::MustBe("a square matrix")),
        };
        budget::spend(size.pow(3) / 6)?;
        let mut factor = vec![Expr::ZERO; size * size];
        for i in 0..size {
            for j in 0..=i {
                let known: Expr =
                    (0..j).map(|k| &factor[i * size + k] * &factor[j * size + k]).sum();
                let rest = &self.items[i * size + j] - known;
                let entry = match &factor[j * size + j] {
                    _ if i == j => rest.call(Function::Sqrt),
                    pivot if pivot.is_zero() => Expr::ZERO,
                    pivot => rest / pivot,
                };
                factor[i * size + j] = admit(entry)?;
            }
        }
        Ok(Self { shape: self.shape.clone(), items: factor })
    }
}
