//! The functions of the language.

use std::sync::Arc;

use super::{Lowering, Role};
use crate::array::Array;
use crate::parse::{Call, Form, Syntax};
use crate::{Error, Expr, Fault, Function, Kinds, Series, Symbol, budget};

/// The functions besides [`Function::ALL`], with how each is called.
const USAGES: [(&str, &str); 23] = [
    ("ln", "ln(x)"),
    ("log10", "log10(x)"),
    ("sech", "sech(x)"),
    ("sign", "sign(x)"),
    ("min", "min(a, b)"),
    ("max", "max(a, b)"),
    ("mod", "mod(a, b)"),
    ("interp", "interp(x, [x0, x1, ...], [y0, y1, ...]), with known places in ascending order"),
    ("d", "d(formula, x)"),
    ("grad", "grad(u)"),
    ("div", "div(vector), with a component for each axis"),
    ("lap", "lap(u)"),
    ("next", "next(field)"),
    ("eye", "eye(size)"),
    ("zeros", "zeros(size) or zeros(rows, columns)"),
    ("ones", "ones(size) or ones(rows, columns)"),
    ("diag", "diag(vector)"),
    ("transpose", "transpose(matrix)"),
    ("chol", "chol(covariance)"),
    ("sum", "sum(vector)"),
    ("noise", "noise(sd)"),
    ("decode", "the whole model of a video: observe.frames = \"decode(u)\""),
    ("learn", "the whole of an entry in [parameters]"),
];

impl Lowering<'_> {
    pub(super) fn call(&mut self, call: &Call, syntax: &Syntax) -> Result<Array, Error> {
        let name = call.name.as_str();
        if !call.options.is_empty()
            && name != "noise"
            && let Ok(field) = self.name(name)
        {
            return self.at_site(&field, call, syntax);
        }
        let result = match (name, &call.arguments[..]) {
            ("noise", _) => return self.noise(call, syntax),
            _ if !call.options.is_empty() => Err(self.usage(name)),
            ("d", [inner, Syntax { form: Form::Name(axis), .. }]) => {
                let inner = self.value(inner)?;
                let along =
                    if axis == "t" { Ok(Symbol::Time) } else { self.axis(axis).map(Symbol::Axis) };
                along.and_then(|along| self.derive(&inner, along))
            }
            ("eye" | "zeros" | "ones", sizes) => {
                let sizes =
                    sizes.iter().map(|size| self.whole(size)).collect::<Result<Vec<_>, _>>()?;
                filled(name, &sizes).unwrap_or_else(|| Err(self.usage(name)))
            }
            (_, arguments) => {
                let values = arguments.iter().map(|argument| self.value(argument));
                let values = values.collect::<Result<Vec<_>, _>>()?;
                self.apply(name, &values)
            }
        };
        result.map_err(|fault| self.fail(syntax, fault))
    }

    fn usage(&self, name: &str) -> Fault {
        if let Some((_, usage)) = USAGES.iter().find(|entry| entry.0 == name) {
            Fault::Usage(usage)
        } else if Function::ALL.iter().any(|entry| entry.0 == name) {
            Fault::Usage("a function of one argument")
        } else if ["normal", "uniform", "loguniform", "gamma"].contains(&name) {
            Fault::Usage("the whole of an entry in [parameters] or [random], and use its name here")
        } else if self.field_value(name).is_some() {
            Fault::Usage("the field's name alone, or with its place named: u(x=0.1)")
        } else {
            let names = Function::ALL.map(|entry| entry.0).into_iter();
            let known: Vec<&str> = names.chain(USAGES.map(|entry| entry.0)).collect();
            Fault::unknown("function", name, &known)
        }
    }

    fn apply(&mut self, name: &str, values: &[Array]) -> Result<Array, Fault> {
        use Function::{Cosh, Floor, Log, Step};
        let function = Function::ALL.iter().find(|entry| entry.0 == name);
        match (name, values) {
            (_, [x]) if let Some(&(_, function)) = function => x.map(|x| x.clone().call(function)),
            ("ln", [x]) => x.map(|x| x.clone().call(Log)),
            ("log10", [x]) => x.map(|x| x.clone().call(Log) / std::f64::consts::LN_10),
            ("sech", [x]) => x.map(|x| Expr::ONE / x.clone().call(Cosh)),
            ("sign", [x]) => x.map(|x| x.clone().call(Step) - (-x.clone()).call(Step)),
            ("min", [a, b]) => a.clone().zip(b.clone(), Expr::min),
            ("max", [a, b]) => a.clone().zip(b.clone(), Expr::max),
            ("mod", [a, b]) => a.clone().zip(b.clone(), |a, b| &a - (&a / &b).call(Floor) * b),
            ("interp", [x, xs, ys]) => interpolate(x, xs, ys).ok_or_else(|| self.usage(name))?,
            ("lap", [u]) => self.sum_over_axes(|lowering, axis| {
                let slope = lowering.derive(u, Symbol::Axis(axis))?;
                lowering.derive(&slope, Symbol::Axis(axis))
            }),
            ("grad", [u]) if !self.problem.axes.is_empty() => {
                let axes = 0..self.problem.axes.len();
                let slopes = axes.map(|axis| self.derive(u, Symbol::Axis(axis)));
                Array::stack(slopes.collect::<Result<_, _>>()?)
            }
            ("div", [v]) if v.shape.first() == Some(&self.problem.axes.len()) => self
                .sum_over_axes(|lowering, axis| {
                    lowering.derive(&v.index(axis).expect("one for each axis"), Symbol::Axis(axis))
                }),
            ("next", [field]) => self.next(field).ok_or_else(|| self.usage(name)),
            ("diag", [v]) if v.shape.len() == 1 => Array::matrix([v.items.len(); 2], |i, j| {
                if i == j { v.items[i].clone() } else { Expr::ZERO }
            }),
            ("transpose", [matrix]) => matrix.transpose(),
            ("chol", [matrix]) => matrix.cholesky(),
            ("sum", [v]) => Ok(v.items.iter().cloned().sum::<Expr>().into()),
            _ => Err(self.usage(name)),
        }
    }

    fn next(&mut self, field: &Array) -> Option<Array> {
        self.problem.discrete = true;
        let ahead = field.items.iter().map(|item| match item.symbol()? {
            Symbol::Field(mut derivative) => {
                derivative.time = derivative.time.checked_add(1)?;
                Some(Symbol::Field(derivative).into())
            }
            _ => None,
        });
        Some(Array { shape: field.shape.clone(), items: ahead.collect::<Option<_>>()? })
    }

    /// A field at a stated place, such as `T(x=0.1)`.
    fn at_site(&mut self, field: &Array, call: &Call, syntax: &Syntax) -> Result<Array, Error> {
        if self.context.role != Role::Observation {
            let (what, remedy) = ("a field at a fixed place", "it belongs in `observe`");
            return Err(self.fail(syntax, Fault::Misplaced { what, remedy }));
        }
        if !call.arguments.is_empty() || !field.items[0].has(Kinds::FIELD) {
            return Err(self.fail(syntax, Fault::Usage("a field with its place named: u(x=0.1)")));
        }
        let axes = 0..self.problem.axes.len();
        let mut site: Vec<Expr> = axes.map(|axis| Symbol::Axis(axis).into()).collect();
        for (name, coordinate) in &call.options {
            let axis = self.axis(name).map_err(|fault| self.fail(syntax, fault))?;
            site[axis] = self.scalar(coordinate)?;
            if site[axis].has(Kinds::FIELD | Kinds::NOISE) {
                return Err(self.fail(coordinate, Fault::MustBe("free of fields and noise")));
            }
        }
        self.problem.sites.push(site);
        let site = Some(self.problem.sites.len() - 1);
        let placed = field.map(|item| {
            item.substitute(Kinds::FIELD, &mut |symbol| match symbol {
                Symbol::Field(derivative) => {
                    Some(Symbol::Field(crate::Derivative { site, ..derivative }).into())
                }
                _ => None,
            })
        });
        placed.map_err(|fault| self.fail(syntax, fault))
    }
}

fn filled(name: &str, sizes: &[usize]) -> Option<Result<Array, Fault>> {
    let fill = |_, _| f64::from(name == "ones").into();
    Some(match (name, sizes) {
        _ if sizes.contains(&0) => return None,
        ("eye", &[size]) => Array::matrix([size; 2], |i, j| f64::from(i == j).into()),
        ("eye", _) => return None,
        (_, &[size]) => Array::matrix([1, size], fill).map(|row| Array::vector(row.items)),
        (_, &[rows, columns]) => Array::matrix([rows, columns], fill),
        _ => return None,
    })
}

fn interpolate(x: &Array, xs: &Array, ys: &Array) -> Option<Result<Array, Fault>> {
    let numbers = |array: &Array| array.items.iter().map(Expr::number).collect::<Option<Vec<_>>>();
    let places = numbers(xs).filter(|places| places.is_sorted_by(|a, b| a < b))?;
    if xs.shape.len() != 1 || xs.shape != ys.shape {
        return None;
    }
    let through = |knots: Vec<(f64, f64)>| Series::new("interp".into(), vec![knots]).map(Arc::new);
    if let Some(values) = numbers(ys) {
        let series = through(places.into_iter().zip(values).collect())?;
        return Some(x.map(|x| Expr::lookup(series.clone(), x.clone())));
    }
    // Unknown values each multiply their own hat function.
    let hat = |i: usize| {
        let near = i.saturating_sub(1)..places.len().min(i + 2);
        through(near.map(|j| (places[j], f64::from(i == j))).collect())
    };
    let hats = (0..places.len()).map(hat).collect::<Option<Vec<_>>>()?;
    Some(x.map(|x| {
        budget::note(hats.len() * budget::ENTRY);
        hats.iter().zip(&ys.items).map(|(hat, y)| y * Expr::lookup(hat.clone(), x.clone())).sum()
    }))
}
