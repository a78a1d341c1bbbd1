//! From the problem file's tables to a [`Problem`].

mod calls;
mod noise;
mod priors;
mod values;

use std::collections::HashMap;

use crate::array::Array;
use crate::schema::{FieldTable, ProblemFile, Text, Texts};
use crate::{
    Axis, Boundary, Component, Error, Expr, Fault, Field, Formula, Kinds, Observation, Place,
    Problem, Quantity, budget, parse,
};

/// Gives the formula that `table.column` stands for.
pub type Columns<'a> = &'a mut dyn FnMut(&str, &str) -> Result<Expr, Fault>;

const LARGEST_FIELD: usize = 1024;
const MOST_FIELDS: usize = 2000;
/// In bytes. Each unknown and each formula keeps a copy of its key.
const LONGEST_NAME: usize = 500;

/// Parses the formulas and resolves their names.
pub fn lower(file: &ProblemFile, columns: Columns) -> Result<Problem, Error> {
    budget::open();
    let mut lowering = Lowering {
        file,
        columns,
        problem: Problem::default(),
        parameters: HashMap::new(),
        open: vec![],
        depth: 0,
        learned: vec![],
        context: Context { place: Place::default(), role: Role::Parameter },
        uses_time_derivatives: false,
    };
    lowering.declare()?;
    lowering.domain()?;
    for name in file.parameters.keys() {
        let value = lowering.parameter(name)?;
        let varies = Kinds::ANY.except(Kinds::UNKNOWN | Kinds::SPACE);
        let holds = |kinds| value.items.iter().any(|item| item.has(kinds));
        if holds(Kinds::UNKNOWN) && !holds(varies.except(Kinds::FIELD)) {
            let Problem { quantities, functions, .. } = &mut lowering.problem;
            let list = if holds(Kinds::FIELD) { functions } else { quantities };
            list.push(Quantity { name: name.clone(), shape: value.shape, values: value.items });
        }
    }
    for (index, table) in file.fields.values().enumerate() {
        lowering.field(index, table)?;
    }
    lowering.random_variables()?;
    for (table, data) in &file.data {
        for (column, text) in &data.observe {
            lowering.observation(table, column, text)?;
        }
    }
    if lowering.problem.discrete && lowering.uses_time_derivatives {
        let remedy = "write every equation in discrete time, or none";
        let fault = Fault::Misplaced { what: "`next` beside a time derivative", remedy };
        return Err(fault.at(&Place::of(&["fields"])));
    }
    Ok(lowering.problem)
}

struct Lowering<'a> {
    file: &'a ProblemFile,
    columns: Columns<'a>,
    problem: Problem,
    parameters: HashMap<String, Array>,
    /// The parameters being worked out, innermost last.
    open: Vec<String>,
    /// How many values are being worked out, one within another.
    depth: usize,
    /// The sources of the current formula's `noise()` terms, whose levels are unknown.
    learned: Vec<usize>,
    context: Context,
    uses_time_derivatives: bool,
}

/// The formula being lowered.
#[derive(Clone)]
struct Context {
    place: Place,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Parameter,
    Equation,
    Initial,
    Boundary,
    Observation,
}

fn check_length(name: &str, place: &Place) -> Result<(), Error> {
    (name.len() <= LONGEST_NAME).ok_or_else(|| Fault::TooLarge("500 bytes in a name").at(place))
}

impl Lowering<'_> {
    fn enter(&mut self, place: Place, role: Role) -> Context {
        std::mem::replace(&mut self.context, Context { place, role })
    }

    /// Checks the names, and numbers the axes and the fields' components.
    fn declare(&mut self) -> Result<(), Error> {
        let file = self.file;
        if let Some(outline) = &file.outline {
            let axis = |(name, &[low, high]): (&str, &[f64; 2])| Axis {
                name: name.into(),
                low,
                high,
                periodic: false,
            };
            self.problem.axes.extend(["x", "y", "z"].into_iter().zip(&outline.bounds).map(axis));
            self.problem.regions.clone_from(&outline.regions);
        }
        let axes =
            file.domain.keys().filter(|key| !["t", "periodic", "mesh"].contains(&key.as_str()));
        for name in axes {
            let place = Place::of(&["domain", name]);
            if name.chars().count() > 1 || name == "n" || !parse::is_name(name) {
                let known = ["x", "y", "z", "t", "periodic", "mesh"];
                return Err(Fault::unknown("key", name, &known).at(&place));
            }
            if file.outline.is_some() {
                let remedy = "the mesh gives the axes x, y and z, so remove it";
                return Err(Fault::Misplaced { what: "an axis", remedy }.at(&place));
            }
            if self.problem.axes.len() == 3 {
                return Err(Fault::TooLarge("three axes").at(&place));
            }
            self.problem.axes.push(Axis {
                name: name.clone(),
                low: 0.0,
                high: 1.0,
                periodic: false,
            });
        }
        let mut taken = HashMap::from([("t", "time"), ("pi", "a constant")]);
        taken.extend(self.problem.axes.iter().map(|axis| (&axis.name[..], "an axis")));
        let names = (file.parameters.keys().map(|name| ("parameters", name, "a parameter")))
            .chain(file.random.keys().map(|name| ("random", name, "a random variable")))
            .chain(file.fields.keys().map(|name| ("fields", name, "a field")));
        for (table, name, what) in names {
            let place = Place::of(&[table, name]);
            check_length(name, &place)?;
            if !parse::is_name(name) {
                return Err(Fault::BadName(name.clone()).at(&place));
            }
            if let Some(other) = taken.insert(name, what) {
                return Err(Fault::Taken(name.clone(), other).at(&place));
            }
        }
        for (name, table) in &file.fields {
            self.add_field(Place::of(&["fields", name]), table.size.map(|size| size.0), false)?;
        }
        Ok(())
    }

    fn add_field(&mut self, place: Place, size: Option<usize>, random: bool) -> Result<(), Error> {
        if size > Some(LARGEST_FIELD) {
            return Err(Fault::TooLarge("1024 components in a field").at(&place));
        }
        if self.problem.fields.len() == MOST_FIELDS {
            return Err(Fault::TooLarge("2,000 fields and random variables").at(&place));
        }
        budget::spend(size.unwrap_or(1) * 8 * budget::OPERATION)
            .map_err(|fault| fault.at(&place))?;
        let (name, first) = (place.key[1].clone(), self.problem.components.len());
        let components = first..first + size.unwrap_or(1);
        self.problem.components.extend((0..components.len()).map(|index| Component {
            name: size.map_or(name.clone(), |_| format!("{name}[{index}]")),
            equation: None,
            initial: [None, None],
            wander: None,
        }));
        self.problem.fields.push(Field {
            name,
            size,
            components,
            random,
            boundaries: vec![],
            place,
        });
        Ok(())
    }

    fn domain(&mut self) -> Result<(), Error> {
        for (key, Texts(items)) in self.file.domain.iter().filter(|(key, _)| *key != "mesh") {
            let place = Place::of(&["domain", key]);
            if key == "periodic" {
                for Text(name) in items {
                    let axis = self.axis(name).map_err(|fault| fault.at(&place))?;
                    self.problem.axes[axis].periodic = true;
                }
                continue;
            }
            let mut ends = vec![];
            for (index, Text(text)) in items.iter().enumerate() {
                self.enter(place.child(index), Role::Parameter);
                ends.push(self.constant(&parse::formula(text, &place.child(index))?)?);
            }
            match (&ends[..], self.axis(key)) {
                (&[low, high], Ok(axis)) if low < high => {
                    (self.problem.axes[axis].low, self.problem.axes[axis].high) = (low, high);
                }
                (&[low, high], Err(_)) if low < high => self.problem.span = Some([low, high]),
                _ => return Err(Fault::MustBe("[low, high], with low below high").at(&place)),
            }
        }
        Ok(())
    }

    fn find_axis(&self, name: &str) -> Option<usize> {
        self.problem.axes.iter().position(|axis| axis.name == name)
    }

    fn axis(&self, name: &str) -> Result<usize, Fault> {
        let names: Vec<&str> = self.problem.axes.iter().map(|axis| &axis.name[..]).collect();
        self.find_axis(name).ok_or_else(|| Fault::unknown("axis of [domain]", name, &names))
    }

    fn field(&mut self, index: usize, table: &FieldTable) -> Result<(), Error> {
        let Field { name, size, components, place, .. } = self.problem.fields[index].clone();
        let shape = Vec::from_iter(size);
        self.enter(place.child("equation"), Role::Equation);
        let residual = self.residual(&table.equation)?;
        let equations = self.finish(residual, Some(&shape), &name)?;
        for (component, equation) in components.clone().zip(equations) {
            self.problem.components[component].equation = Some(equation);
        }
        let starts = [("initial", &table.initial), ("initial_t", &table.initial_t)];
        for (order, (key, text)) in starts.into_iter().enumerate() {
            let Some(Text(text)) = text else { continue };
            self.enter(place.child(key), Role::Initial);
            let value = self.value(&parse::formula(text, &place.child(key))?)?;
            let starts = self.finish(value, Some(&shape), &format!("{name}.{key}"))?;
            for (component, start) in components.clone().zip(starts) {
                self.problem.components[component].initial[order] = Some(start);
            }
        }
        self.problem.fields[index].boundaries = self.boundaries(table, &place)?;
        Ok(())
    }

    fn boundaries(&mut self, table: &FieldTable, field: &Place) -> Result<Vec<Boundary>, Error> {
        let walled = self.problem.axes.iter().filter(|axis| !axis.periodic);
        let mut sides: Vec<String> =
            walled.flat_map(|axis| ["min", "max"].map(|end| axis.name.clone() + end)).collect();
        let named = self.file.outline.iter().flat_map(|outline| &outline.boundaries);
        sides.splice(0..0, Vec::from_iter(named.filter(|name| !sides.contains(name)).cloned()));
        for name in table.boundary.keys() {
            let place = field.child("boundary").child(name);
            if sides.is_empty() && self.file.outline.is_none() {
                let remedy = "the domain is periodic or has no space, so remove it";
                return Err(Fault::Misplaced { what: "a boundary", remedy }.at(&place));
            }
            let known = [&sides[..], &["all".into()]].concat();
            if !known.contains(name) {
                return Err(Fault::unknown("boundary", name, &known).at(&place));
            }
        }
        if self.file.outline.is_some() {
            // A mesh's names may overlap and need not cover it, so `all` stays and comes last.
            sides = table.boundary.keys().cloned().collect();
            sides.sort_by_key(|side| side == "all");
        }
        let mut boundaries = vec![];
        for side in sides {
            let entry = table.boundary.get_key_value(&side).or(table.boundary.get_key_value("all"));
            let Some((key, Texts(texts))) = entry else { continue };
            let (mut conditions, is_free) = (vec![], |text: &Text| text.0.trim() == "free");
            for (index, text) in texts.iter().enumerate().filter(|(_, text)| !is_free(text)) {
                let place = field.child("boundary").child(key);
                self.enter(
                    if texts.len() > 1 { place.child(index) } else { place },
                    Role::Boundary,
                );
                let residual = self.residual(text)?;
                conditions.extend(self.finish(
                    residual,
                    None,
                    &format!("{}.{side}", field.key[1]),
                )?);
            }
            boundaries.push(Boundary {
                name: side,
                free: texts.is_empty() || texts.iter().any(is_free),
                conditions,
            });
        }
        Ok(boundaries)
    }

    fn residual(&mut self, Text(text): &Text) -> Result<Array, Error> {
        let [left, right] = parse::equation(text, &self.context.place)?;
        let residual = self.value(&left)?.zip(self.value(&right)?, |left, right| left - right);
        residual.map_err(|fault| fault.at(&self.context.place.within(0..text.len())))
    }

    fn observation(&mut self, table: &str, column: &str, Text(text): &Text) -> Result<(), Error> {
        let place = Place::of(&["data", table, "observe", column]);
        [table, column].iter().try_for_each(|name| check_length(name, &place))?;
        self.enter(place.clone(), Role::Observation);
        let syntax = parse::formula(text, &place)?;
        let (value, decoded) = match &syntax.form {
            parse::Form::Call(call) if call.name == "decode" => {
                (self.decoded(call, &syntax)?, true)
            }
            _ => (self.value(&syntax)?, false),
        };
        let shape = (!decoded).then_some(&[][..]);
        let values = self.finish(value, shape, &format!("{table}.{column}"))?;
        let values = values.into_iter().map(|formula| formula.expr).collect();
        let (table, column) = (table.into(), column.into());
        self.problem.observations.push(Observation { table, column, decoded, values, place });
        Ok(())
    }

    /// Gives a whole formula its shape and its unknown noise levels, named after `owner`.
    fn finish(
        &mut self,
        mut value: Array,
        shape: Option<&[usize]>,
        owner: &str,
    ) -> Result<Vec<Formula>, Error> {
        let place = self.context.place.clone();
        if let Some(shape) = shape {
            value = value.broadcast(shape).map_err(|fault| fault.at(&place))?;
        }
        let value = budget::spend(value.items.len() * 4 * budget::OPERATION)
            .and_then(|()| self.learn_noise_levels(&value, owner))
            .map_err(|fault| fault.at(&place))?;
        let misplaced = |what, remedy| Err(Fault::Misplaced { what, remedy }.at(&place));
        if self.context.role != Role::Boundary && value.items.iter().any(|x| x.has(Kinds::NORMAL)) {
            return misplaced("the normal", "it belongs in a boundary condition");
        }
        Ok(value.items.into_iter().map(|expr| Formula { expr, place: place.clone() }).collect())
    }
}
