//! Problems that are well written but that these elements cannot solve, bad meshes, and failed steps.

use latentfem_lang::{Place, Point};

#[derive(Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Error {
    pub place: Place,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("this is not linear in the fields; leave method.filter unset")]
    NotLinear,
    #[error(
        "noise must be added as a term, whose level may depend on the fields' values but not on \
         their derivatives; write it as in u_t = u_xx + u*noise(0.1)"
    )]
    NoiseForm,
    #[error(
        "linear and quadratic elements carry up to second derivatives in space, written as \
         a*u_xx or div(flux), and first derivatives in boundaries and readings. On one axis, leave \
         method.element unset for up to fourth; otherwise write a system, as in w = lap(u)"
    )]
    SpaceOrder,
    #[error("smooth elements are for one axis; use \"quadratic\"")]
    SmoothAxes,
    #[error("the order in time is too high here; give the derivative a field of its own")]
    TimeOrder,
    #[error(
        "the equation of `{0}` must hold a time derivative if `{0}` has one anywhere, and \
             none otherwise"
    )]
    Mismatched(String),
    #[error("this does not involve `{0}`; write a condition on that field")]
    Unrelated(String),
    #[error(
        "`{field}` needs a condition at {missing}, such as boundary.{key} = \"{field} = 0\" or \
         \"{field}_n = 0\"; the boundaries are {known}"
    )]
    MissingBoundary { field: String, missing: String, key: String, known: String },
    #[error(
        "with its derivative of order {order}, `{field}` needs {count} conditions at {side}, such \
         as boundary.{side} = [\"{field} = 0\", \"{field}_x = 0\"], or else \"free\" among them"
    )]
    FewConditions { field: String, side: String, order: u8, count: usize },
    #[error(
        "this constraint does not hold `{0}`, which these elements then cannot determine; relax it, \
         as in div(u) = a*lap({0}) with a near (cell size)^2/(12*viscosity), and make `{0}` \"free\" \
         on the boundary"
    )]
    Constraint(String),
    #[error("this lies inside the mesh, where a condition can give a value but not a flux")]
    InnerFlux,
    #[error("the mesh's nodes at {0}min and {0}max do not match, so it cannot be periodic there")]
    Seam(String),
    #[error(
        "the flow enters at {side}, so give the value there: boundary.{side} = \"{field} = ...\""
    )]
    MissingInflow { field: String, side: String },
    #[error(
        "there is one condition too many here: each component takes one on each boundary, or two \
         with a third or fourth derivative, and a third takes two at one end alone"
    )]
    ExtraBoundary,
    #[error(
        "`{key}` is missing; add it, as in {key} = \"0\", or for an unknown start \
         \"noise(1)\", in space \"noise(1, length=0.1)\""
    )]
    MissingStart { key: &'static str },
    #[error("the equation's order in time leaves no room for this; remove it")]
    ExtraStart,
    #[error("a start can use another field only if that field's own start is a plain formula")]
    CircularStart,
    #[error(
        "this is not finite somewhere in the domain; look for a division by zero or the root of \
         a negative"
    )]
    NotFinite,
    #[error(
        "the highest derivative in space has the sign under which ripples grow without limit; \
         write u_t = k*u_xx or u_t = -k*u_xxxx, with k above zero"
    )]
    IllPosed,
    #[error("one noise cannot drive both a differential and an algebraic equation; use two")]
    SharedNoise,
    #[error("say where the sensor is, as in u({0}=0.1), or give the table a column `{0}`")]
    NoPlace(String),
    #[error("the sensor at {axis} = {at} lies outside the domain [{low}, {high}]")]
    Outside { axis: String, at: f64, low: f64, high: f64 },
    #[error("the sensor at {} lies outside the mesh", show(.0))]
    OutsideMesh(Point),
}

#[derive(Debug, thiserror::Error)]
pub enum MeshFault {
    #[error("this is not a Gmsh mesh; save it from Gmsh as .msh, version 4.1 or 2.2")]
    NotGmsh,
    #[error("this is version {0} of Gmsh's format; save it as version 4.1 or 2.2")]
    Version(String),
    #[error("its section ${0} is damaged or cut short; save the mesh again")]
    Damaged(String),
    #[error("it is past the limit of {0}")]
    TooLarge(&'static str),
    #[error("the mesh is partitioned; save it whole")]
    Partitioned,
    #[error(
        "it holds elements of Gmsh's type {0}; use triangles, quadrilaterals, tetrahedra or \
         hexahedra, of order three at most"
    )]
    Element(i32),
    #[error("an element uses node {0}, which is not listed; save the mesh again")]
    NoNode(usize),
    #[error(
        "it holds no surface or volume elements; mesh it in 2D or 3D, and if it has physical \
         groups, put the surfaces or volumes in one too"
    )]
    NoCells,
    #[error("this surface does not lie in a plane of constant z; flatten it, or mesh a volume")]
    NotFlat,
    #[error(
        "two nodes lie at {}, so the cells there are not joined; merge them with Gmsh's Coherence",
        show(.0)
    )]
    Coincident(Point),
    #[error("the cell at {} is flat or folded; mesh it again", show(.0))]
    Degenerate(Point),
    #[error("cells overlap at {}; mesh it again", show(.0))]
    Overlap(Point),
}

fn show(point: &Point) -> String {
    let shown = &point[..if point[2] == 0.0 { 2 } else { 3 }];
    format!("({})", Vec::from_iter(shown.iter().map(|&x| (x as f32).to_string())).join(", "))
}

/// A step that could not be taken, however it was cut.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the solve failed{}: {cause}; {}", .time.map_or_default(|t| format!(" at t = {}", t as f32)), .cause.remedy(*.has_mesh))]
pub struct Failure {
    /// None in a steady problem.
    pub time: Option<f64>,
    pub cause: Cause,
    pub has_mesh: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("the solution blows up, having reached {0:.1e}")]
    BlowUp(f64),
    #[error("a term is not a finite number")]
    NotFinite,
    #[error("these equations do not determine the field")]
    Singular,
    #[error("Newton's method does not converge, even on much shorter steps")]
    Stalled,
    #[error("Newton's method finds no solution of the equations that have no time derivative")]
    NoRoot,
}

impl Cause {
    fn remedy(self, has_mesh: bool) -> &'static str {
        match self {
            Self::BlowUp(_) if has_mesh => {
                "check the signs and sizes of the terms, or end domain.t earlier. If it should stay \
                 bounded, raise method.cells and lower method.dt"
            }
            Self::BlowUp(_) => {
                "check the signs and sizes of the terms, or end domain.t earlier. If it should stay \
                 bounded, lower method.dt"
            }
            Self::NotFinite => {
                "look for a division by zero, or the root or logarithm of a field that falls to \
                 zero, and guard it as in sqrt(max(u, 1e-9))"
            }
            Self::Singular if has_mesh => "a steady problem needs its value fixed somewhere",
            Self::Singular => {
                "look for an equation that repeats another, or a coefficient of a time derivative \
                 that falls to zero"
            }
            Self::Stalled if has_mesh => {
                "the solution may be losing its smoothness, so add some diffusion, raise \
                 method.cells or lower method.dt"
            }
            Self::Stalled => {
                "a rate may be growing without limit or jumping to and fro, so look for a divisor \
                 that nears zero, replace a sign or step by a steep tanh, or lower method.dt"
            }
            Self::NoRoot => {
                "there may be none, or else give the field an `initial` near it, as a first guess"
            }
        }
    }
}

impl Fault {
    pub(crate) fn at(self, place: &Place) -> Box<Error> {
        Box::new(Error { place: place.clone(), fault: self })
    }
}

pub(crate) type Result<T, E = Box<Error>> = std::result::Result<T, E>;
