//! Formulas back to text, to show what was understood.

use crate::expr::Op;
use crate::parse::is_name;
use crate::{Derivative, Expr, Function, Kernel, Problem, Symbol};

/// Nobody reads a formula of more operations than this.
const LARGEST_SHOWN: u32 = 10_000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Product,
    Power,
    Atom,
}

impl Problem {
    /// The formula in the language's own syntax, with abbreviations written out.
    pub fn show(&self, expr: &Expr) -> String {
        self.bound(expr, Binding::Sum)
    }

    /// The equation whose left side minus right side is this.
    pub fn show_equation(&self, residual: &Expr) -> String {
        let sides = match residual {
            Expr::Node(node) if matches!(node.op, Op::Add) => Some(&node.args),
            _ => None,
        };
        match sides.filter(|[_, rest]| self.show(rest).starts_with('-')) {
            Some([left, rest]) => format!("{} = {}", self.show(left), self.show(&-rest.clone())),
            None => format!("{} = 0", self.show(residual)),
        }
    }

    fn bound(&self, expr: &Expr, needed: Binding) -> String {
        let (text, binding) = self.text(expr);
        let negative = text.starts_with('-') && needed > Binding::Product;
        if binding < needed || negative { format!("({text})") } else { text }
    }

    fn text(&self, expr: &Expr) -> (String, Binding) {
        use Binding::{Atom, Power, Product, Sum};
        let node = match expr {
            Expr::Number(value) => return (number(*value), Atom),
            Expr::Node(node) => node,
        };
        let [a, b] = &node.args;
        match &node.op {
            _ if node.size > LARGEST_SHOWN => (format!("({} operations)", node.size), Atom),
            Op::Symbol(symbol) => (self.symbol(*symbol), Atom),
            Op::Add => {
                let (left, right) = (self.show(a), self.show(b));
                match right.strip_prefix('-') {
                    Some(rest) => (format!("{left} - {rest}"), Sum),
                    None => (format!("{left} + {right}"), Sum),
                }
            }
            Op::Mul if a.number() == Some(-1.0) => {
                let inner = self.bound(b, Product);
                (inner.strip_prefix('-').map_or(format!("-{inner}"), Into::into), Product)
            }
            Op::Mul if let Some(Symbol::Noise { source, .. }) = b.symbol() => {
                (self.noise(source, &self.show(a)), Atom)
            }
            Op::Mul
                if let (Some(Symbol::Field(slope)), Some(Symbol::Normal(_)), 1) =
                    (a.symbol(), b.symbol(), self.axes.len())
                    && (slope.time, slope.space[0]) == (0, 1) =>
            {
                (format!("{}_n", self.components[slope.component].name), Atom)
            }
            Op::Mul => (format!("{}*{}", self.bound(a, Product), self.bound(b, Product)), Product),
            Op::Div => (format!("{}/{}", self.bound(a, Product), self.bound(b, Power)), Product),
            Op::Pow => (format!("{}^{}", self.bound(a, Atom), self.bound(b, Atom)), Power),
            Op::Max => (format!("max({}, {})", self.show(a), self.show(b)), Atom),
            Op::Call(function) => {
                let name = Function::ALL.iter().find(|entry| entry.1 == *function);
                (format!("{}({})", name.expect("every function is listed").0, self.show(a)), Atom)
            }
            Op::Lookup(series) if a.number().is_some() => (series.name.clone(), Atom),
            Op::Lookup(series) => (format!("{}({})", series.name, self.show(a)), Atom),
            Op::Slope(series) => (format!("{}'({})", series.name, self.show(a)), Atom),
        }
    }

    fn symbol(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Axis(axis) => self.axes[axis].name.clone(),
            Symbol::Time => "t".into(),
            Symbol::Run => "run".into(),
            Symbol::Normal(axis) => format!("n_{}", self.axes[axis].name),
            Symbol::Region(index) if is_name(&self.regions[index]) => {
                format!("region.{}", self.regions[index])
            }
            Symbol::Region(index) => format!("region.'{}'", self.regions[index]),
            Symbol::Span { .. } | Symbol::Spacing(_) => {
                unreachable!("only the elements write these")
            }
            Symbol::Unknown(index) => self.unknowns[index].name.clone(),
            Symbol::Field(derivative) => self.derivative(derivative),
            Symbol::Flux(index) => {
                let flux = &self.fluxes[index];
                format!("d({}, {})", self.show(&flux.inside), self.axes[flux.axis].name)
            }
            Symbol::Noise { source, .. } => self.noise(source, "1"),
        }
    }

    fn noise(&self, source: usize, sd: &str) -> String {
        let own = |symbol: Symbol| matches!(symbol, Symbol::Noise { source: s, .. } if s == source);
        let mut starts = self.starts();
        let options = match &self.noises[source] {
            Kernel::SquaredExponential { length } => format!(", length={}", self.show(length)),
            Kernel::Matern { length, order } => {
                format!(", length={}, matern={order}.5", self.show(length))
            }
            Kernel::Pointwise
                if !self.axes.is_empty()
                    && starts.any(|start| start.expr.symbols().into_iter().any(own)) =>
            {
                ", length=0".into()
            }
            _ => String::new(),
        };
        format!("noise({sd}{options})")
    }

    fn derivative(&self, derivative: Derivative) -> String {
        let mut text = self.components[derivative.component].name.clone();
        let time = if self.discrete { 0 } else { derivative.time };
        let mut suffix = "t".repeat(time.into());
        for (axis, order) in self.axes.iter().zip(derivative.space) {
            suffix += &axis.name.repeat(order.into());
        }
        if !suffix.is_empty() {
            text.insert_str(text.find('[').unwrap_or(text.len()), &format!("_{suffix}"));
        }
        if let Some(site) = derivative.site {
            let coordinates = self.axes.iter().zip(&self.sites[site]);
            let named = coordinates.map(|(axis, at)| format!("{}={}", axis.name, self.show(at)));
            text += &format!("({})", named.collect::<Vec<_>>().join(", "));
        }
        (time..derivative.time).fold(text, |inner, _| format!("next({inner})"))
    }
}

fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.6e}").parse().unwrap_or(value);
    format!("{rounded:?}").trim_end_matches(".0").into()
}
