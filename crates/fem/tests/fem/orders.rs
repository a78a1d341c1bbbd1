//! Manufactured solutions. A law is written for `U`, and says that it is the same for the field u
//! as for the exact w.

use latentfem_fem::{Mesh, Shape};
use latentfem_lang::{Point, Symbol};

use crate::meshes::{disc, unit};
use crate::{dynamics, scatter, solve, system, value};

#[derive(Clone, Default)]
struct Case {
    domain: &'static str,
    mesh: Option<Mesh>,
    exact: &'static str,
    size: usize,
    law: &'static str,
    /// (name, conditions).
    sides: Vec<(&'static str, Vec<&'static str>)>,
    steps: u32,
}

const END: f64 = 0.2;
const LINE: &str = "x = [0, 1]";
const BOXES: [&str; 3] = [LINE, "x = [0, 1], y = [0, 1]", "x = [0, 1], y = [0, 1], z = [0, 1]"];
const SMOOTH: [&str; 3] =
    ["sin(3*x + 1)", "sin(2*x + 1)*exp(y) + x*y", "sin(2*x + 1)*exp(y)*cos(z)"];

impl Case {
    fn text(&self, element: &str) -> String {
        let law = |law: &str| match law {
            "free" => "'free'".into(),
            _ => format!("'{} = {}'", law.replace('U', "u"), law.replace('U', "w")),
        };
        let mut text = format!(
            "domain = {{ {} }}\nmethod.element = '{element}'\nparameters.w = '{}'\n[fields.u]\nequation = {}\n",
            self.domain,
            self.exact,
            law(self.law)
        );
        let order = self.law.matches("U, t)").count().min(1) + self.law.matches("t), t)").count();
        text.extend(["initial = 'w'\n", "initial_t = 'd(w, t)'\n"].into_iter().take(order));
        text.extend((self.size > 0).then(|| format!("size = {}\n", self.size)));
        for (name, laws) in &self.sides {
            text += &format!(
                "boundary.{name} = [{}]\n",
                Vec::from_iter(laws.iter().map(|own| law(own))).join(", ")
            );
        }
        text
    }

    fn error(&self, element: &str, cells: usize, steps: u32) -> f64 {
        let text = self.text(element);
        let dynamics = dynamics(&text, self.mesh.clone(), cells);
        let end = if steps > 0 { END } else { 0.0 };
        let state = solve(&dynamics, end, steps.max(1))
            .unwrap_or_else(|failure| panic!("{failure} in {text}"));
        let plain = Self { law: "d(U, t)", sides: vec![], ..self.clone() }.text("linear");
        let exact = system(&plain, self.mesh.clone()).unwrap().problem.components.clone();
        let mut squares = 0.0;
        for (component, exact) in exact.iter().enumerate() {
            let exact = exact.initial[0].as_ref().unwrap().expr.at(Symbol::Time, end);
            let miss = |point: Point| {
                value(&dynamics, &state, component, point) - exact.at_point(point).number().unwrap()
            };
            let is_inside = |point: &Point| !dynamics.space().probe(0, *point).is_empty();
            squares +=
                scatter(1500).filter(is_inside).map(|point| miss(point).powi(2)).sum::<f64>();
        }
        (squares / 1500.0).sqrt()
    }

    #[track_caller]
    fn assert_order(&self, element: &str, cells: usize, expected: f64) {
        let [coarse, fine] = [cells, 2 * cells].map(|cells| self.error(element, cells, self.steps));
        let order = (coarse / fine).log2();
        println!("{order:.2} {fine:.1e} {element} {} {:?}", self.law, self.sides);
        assert!(
            (order - expected).abs() < 0.2 && fine < 0.02,
            "{order}, {fine}: {}",
            self.text(element)
        );
    }
}

/// Each kind of domain, with its number of axes and the cells that show the order.
fn domains() -> Vec<(Case, usize, [usize; 2])> {
    let boxes = (0..3).map(|axis| {
        (Case { domain: BOXES[axis], ..Case::default() }, axis + 1, [[16, 8], [8, 4], [6, 3]][axis])
    });
    let file = |shape: Shape| {
        let cells = if shape.dimension() == 2 { [6, 3] } else { [4, 2] };
        (Case { mesh: Some(unit(shape).mesh()), ..Case::default() }, shape.dimension(), cells)
    };
    boxes
        .chain(
            [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Hexahedron]
                .map(file),
        )
        .collect()
}

fn on_every_domain(law: &'static str, sides: &[(&'static str, &'static str)]) {
    for (domain, axes, [linear, quadratic]) in domains() {
        let sides = sides.iter().map(|&(name, law)| (name, vec![law])).collect();
        let case = Case { exact: SMOOTH[axes - 1], law, sides, ..domain };
        case.assert_order("linear", linear, 2.0);
        case.assert_order("quadratic", quadratic, 3.0);
        if axes == 1 {
            case.assert_order("smooth", 16, 4.0);
        }
    }
}

#[test]
fn dirichlet() {
    on_every_domain("-(1 + x)*lap(U)", &[("all", "U")]);
}

#[test]
fn neumann() {
    on_every_domain("U - div((2 + x)*grad(U))", &[("all", "grad(U)@n")]);
}

#[test]
fn robin() {
    on_every_domain("d(U, x) - div(2*grad(U))", &[("all", "2*grad(U)@n + 3*U")]);
}

#[test]
fn non_linear_with_radiation() {
    on_every_domain(
        "U^3 - div((4 + U^2)*grad(U))",
        &[("xmin", "U"), ("all", "(4 + U^2)*grad(U)@n + U^3")],
    );
}

#[test]
fn periodic() {
    let periodic = [
        "x = [0, 1], periodic = ['x']",
        "x = [0, 1], y = [0, 1], periodic = ['x']",
        "x = [0, 1], y = [0, 1], z = [0, 1], periodic = ['x', 'z']",
    ];
    let exact =
        ["sin(2*pi*x + 1)", "sin(2*pi*x + 1)*exp(y)/2", "sin(2*pi*x + 1)*exp(y)*cos(2*pi*z)/4"];
    for (domain, axes, [linear, quadratic]) in domains() {
        let names = if axes < 3 { "periodic = ['x']" } else { "periodic = ['x', 'z']" };
        let case = Case {
            domain: if domain.mesh.is_some() { names } else { periodic[axes - 1] },
            exact: exact[axes - 1],
            law: "U - lap(U)",
            sides: Vec::from_iter((axes > 1).then(|| ("all", vec!["U"]))),
            ..domain
        };
        case.assert_order("linear", linear + 2, 2.0);
        case.assert_order("quadratic", quadratic + usize::from(case.mesh.is_none()), 3.0);
    }
}

#[test]
fn coefficients_by_region_keep_the_order() {
    for (domain, _, [linear, quadratic]) in domains().into_iter().filter(|own| own.0.mesh.is_some())
    {
        let exact = "sin(3*x - 1.5)*exp(y)/(1 + 4*step(x - 0.5))";
        let case = Case {
            exact,
            law: "-div((region.near + 5*region.far)*grad(U))",
            sides: vec![("all", vec!["U"])],
            ..domain
        };
        case.assert_order("linear", linear, 2.0);
        case.assert_order("quadratic", quadratic, 3.0);
    }
}

#[test]
fn elasticity_with_clamps_rollers_and_tractions() {
    let stress = [
        "(grad(U) + transpose(grad(U)) + 2*div(U)*eye(2))",
        "(grad(U) + transpose(grad(U)) + 2*div(U)*eye(3))",
    ];
    let exact = ["[sin(2*x + y), x*exp(y)]", "[sin(2*x + y), x*exp(y), cos(x + 2*z)]"];
    for (domain, axes, [linear, quadratic]) in domains().into_iter().filter(|own| own.1 > 1) {
        let [law, traction] =
            ["-div(S)", "S@n"].map(|law| &*law.replace('S', stress[axes - 2]).leak());
        let shear = |own: usize| &*format!("({traction})[{own}]").leak();
        let roller = (0..axes).map(|own| if own == 1 { "U[1]" } else { shear(own) }).collect();
        let sides = vec![
            ("xmin", vec!["U"]),
            ("ymin", roller),
            ("xmax", vec!["U"]),
            ("all", vec![traction]),
        ];
        let case = Case { exact: exact[axes - 2], size: axes, law, sides, ..domain };
        case.assert_order("linear", linear, 2.0);
        if axes == 2 || case.mesh.is_none() {
            case.assert_order("quadratic", quadratic, 3.0);
        }
    }
}

#[test]
fn curved_sides_and_slip_along_them() {
    let case = Case {
        mesh: Some(disc(8)),
        exact: SMOOTH[1],
        law: "U - lap(U)",
        sides: vec![("all", vec!["grad(U)@n"])],
        ..Case::default()
    };
    case.assert_order("linear", 8, 2.0);
    case.assert_order("quadratic", 4, 3.0);
    // A swirl whose speed is level at the rim feels no drag there.
    let exact = "[-y, x]*(3 - x^2 - y^2)";
    let case =
        Case { mesh: Some(disc(32)), exact, size: 2, sides: vec![("all", vec!["U@n"])], ..case };
    case.assert_order("linear", 4, 2.0);
}

#[test]
fn beams_with_every_kind_of_end() {
    let (moment, shear) = ("(2 + x)*d(d(U, x), x)", "d((2 + x)*d(d(U, x), x), x)");
    let law = "d(d((2 + x)*d(d(U, x), x), x), x)";
    for end in [
        ["U", "d(U, x)"],
        ["U", moment],
        [moment, shear],
        ["d(U, x)", shear],
        ["d(d(U, x), x)", "d(d(d(U, x), x), x)"],
    ] {
        let sides = vec![("xmin", vec!["U", "d(U, x)"]), ("xmax", end.into())];
        Case { domain: LINE, exact: SMOOTH[0], law, sides, ..Case::default() }
            .assert_order("smooth", 8, 4.0);
    }
    let sides = vec![("xmin", vec!["U", "d(U, x)"]), ("xmax", vec!["free"])];
    let (law, exact) = ("d(d(U, t), t) + lap(lap(U))", "(1 + t)*(x + (1 - x)^4*exp(x))");
    Case { domain: LINE, exact, law, sides, steps: 50, ..Case::default() }
        .assert_order("smooth", 8, 4.0);
}

#[test]
fn korteweg_de_vries_and_kuramoto_sivashinsky() {
    let ring = Case {
        domain: "x = [0, 1], periodic = ['x']",
        exact: "(1 + t/9)*sin(2*pi*x + 1)",
        steps: 200,
        ..Case::default()
    };
    let kdv = "d(U, t) + U*d(U, x) + 0.01*d(lap(U), x)";
    // An odd derivative costs Hermite cubics an order (Dupont, 1973). The error swings in time, so
    // it is followed over several halvings.
    let assert_third = |case: Case| {
        let [coarse, fine] = [8, 256].map(|cells| case.error("smooth", cells, case.steps));
        let order = (coarse / fine).log2() / 5.0;
        assert!((order - 3.0).abs() < 0.2 && fine < 1e-7, "{order}, {fine}: {:?}", case.sides);
    };
    assert_third(Case { law: kdv, ..ring.clone() });
    Case { law: "d(U, t) + U*d(U, x) + 0.1*lap(U) + 0.01*lap(lap(U))", ..ring.clone() }
        .assert_order("smooth", 16, 4.0);
    for end in [["U", "d(U, x)"], ["d(U, x)", "lap(U)"]] {
        let sides = vec![("xmin", vec!["U"]), ("xmax", end.into())];
        assert_third(Case { domain: LINE, law: kdv, sides, ..ring.clone() });
    }
}

#[test]
fn stabilised_advection_keeps_the_order() {
    for (domain, _, [linear, quadratic]) in domains().into_iter().filter(|own| own.1 == 2) {
        let sides = vec![("xmin", vec!["U"]), ("ymin", vec!["U"])];
        let (law, exact) = ("d(U, t) + [2 + y, 1]@grad(U)", "(1 + t)*sin(2*x + 1)*exp(y)");
        let case = Case { exact, law, sides, steps: 20, ..domain };
        case.assert_order("linear", linear, 2.0);
        case.assert_order("quadratic", 2 * quadratic, 3.0);
    }
}

#[test]
fn shallow_water_between_walls() {
    let law = "d(U, t) + [div(U[0]*[U[1], U[2]]), [U[1], U[2]]@grad(U[1]) + d(U[0], x), [U[1], U[2]]@grad(U[2]) + d(U[0], y)]";
    let exact = "[2 + (1 + t)*cos(2*x + y)/4, sin(pi*x)*exp(y - t)/4, sin(pi*y)*cos(x + t)/4]";
    let sides = vec![("all", vec!["[U[1], U[2]]@n"])];
    for mesh in [None, Some(unit(Shape::Triangle).mesh())] {
        let (domain, cells) = if mesh.is_some() { ("", 4) } else { (BOXES[1], 8) };
        Case { domain, mesh, exact, size: 3, law, sides: sides.clone(), steps: 20 }
            .assert_order("linear", cells, 2.0);
    }
}

#[test]
fn newton_steps_are_of_order_two_in_time() {
    for (law, sides) in [
        ("d(U, t) + U*d(U, x) - 0.1*lap(U)", vec![("all", vec!["U"])]),
        (
            "d(d(U, t), t) + sin(U) - lap(U)",
            vec![("xmin", vec!["U"]), ("xmax", vec!["d(U, t) + d(U, x)"])],
        ),
    ] {
        let case = Case { domain: LINE, exact: "sin(2*x - 9*t)", law, sides, ..Case::default() };
        let order = (case.error("quadratic", 64, 10) / case.error("quadratic", 64, 20)).log2();
        assert!((order - 2.0).abs() < 0.1, "{order}: {law}");
    }
}
