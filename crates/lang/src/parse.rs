//! Formulas to syntax trees that remember their place in the text.
//!
//! ```text
//! sum     = product {("+" | "-") product}
//! product = signed {("*" | "/" | "@") signed}
//! signed  = ("-" | "+") signed | indexed [("^" | "**") signed]
//! indexed = atom {"[" sum {"," sum} "]"}
//! atom    = number | name ["." name] | name "(" arguments ")" | "(" sum ")" | "[" sums "]"
//! ```

use std::ops::Range;

use crate::{Error, Fault, Place};

const DEEPEST: usize = 64;

#[derive(Debug)]
pub(crate) struct Syntax {
    pub span: Range<usize>,
    pub form: Form,
}

#[derive(Debug)]
pub(crate) enum Form {
    Number(f64),
    Name(String),
    Column(String, String),
    Negative(Box<Syntax>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Syntax>, Vec<(char, Syntax)>),
    Call(Call),
    List(Vec<Syntax>),
    Index(Box<Syntax>, Vec<Syntax>),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub name: String,
    pub arguments: Vec<Syntax>,
    pub options: Vec<(String, Syntax)>,
}

pub(crate) fn formula(text: &str, place: &Place) -> Result<Syntax, Error> {
    let mut parser = Parser { text, at: 0, depth: 0, place };
    let formula = parser.sum()?;
    parser.finish()?;
    Ok(formula)
}

/// The two sides of an equation.
pub(crate) fn equation(text: &str, place: &Place) -> Result<[Syntax; 2], Error> {
    let mut parser = Parser { text, at: 0, depth: 0, place };
    let left = parser.sum()?;
    parser.expect("=", "an operator, or `=` and the other side of the equation")?;
    let right = parser.sum()?;
    parser.finish()?;
    Ok([left, right])
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

fn name_length(text: &str) -> usize {
    if !text.starts_with(char::is_alphabetic) {
        return 0;
    }
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    place: &'a Place,
}

type Parsed = Result<Syntax, Error>;

impl<'a> Parser<'a> {
    /// What is left, after skipping white space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn fail(&mut self, fault: Fault) -> Error {
        let next = self.rest().chars().next().map_or(0, char::len_utf8);
        fault.at(&self.place.within(self.at..self.at + next))
    }

    fn expect(&mut self, token: &str, wanted: &'static str) -> Result<(), Error> {
        self.eat(token).ok_or_else(|| self.fail(Fault::Expected(wanted)))
    }

    fn finish(&mut self) -> Result<(), Error> {
        let wanted = "an operator or the end (write 2*x for 2x, and 0.5 for 0,5)";
        self.rest().is_empty().ok_or_else(|| self.fail(Fault::Expected(wanted)))
    }

    fn since(&self, start: usize, form: Form) -> Syntax {
        Syntax { span: start..self.text[..self.at].trim_end().len().max(start), form }
    }

    fn chain(&mut self, operators: &[(&str, char)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let (first, mut rest) = (operand(self)?, vec![]);
        while let Some(&(_, operator)) = operators.iter().find(|(token, _)| self.eat(token)) {
            rest.push((operator, operand(self)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(self.since(first.span.start, Form::Chain(Box::new(first), rest)))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&[("+", '+'), ("-", '-'), ("−", '-'), ("–", '-')], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain(&[("*", '*'), ("×", '*'), ("·", '*'), ("/", '/'), ("@", '@')], Self::signed)
    }

    fn signed(&mut self) -> Parsed {
        if self.depth == DEEPEST {
            return Err(self.fail(Fault::TooLarge("64 levels of nesting")));
        }
        self.depth += 1;
        self.rest();
        let start = self.at;
        let parsed = if ["-", "−", "–"].iter().any(|sign| self.eat(sign)) {
            let inner = self.signed()?;
            self.since(start, Form::Negative(Box::new(inner)))
        } else if self.eat("+") {
            self.signed()?
        } else {
            let base = self.indexed()?;
            if self.eat("^") || self.eat("**") {
                let exponent = self.signed()?;
                self.since(start, Form::Chain(Box::new(base), vec![('^', exponent)]))
            } else {
                base
            }
        };
        self.depth -= 1;
        Ok(parsed)
    }

    fn indexed(&mut self) -> Parsed {
        let (atom, mut indices) = (self.atom()?, vec![]);
        while self.eat("[") {
            indices.extend(self.list()?);
        }
        if indices.is_empty() {
            return Ok(atom);
        }
        Ok(self.since(atom.span.start, Form::Index(Box::new(atom), indices)))
    }

    fn list(&mut self) -> Result<Vec<Syntax>, Error> {
        let mut items = vec![self.sum()?];
        while self.eat(",") && !self.rest().starts_with(']') {
            items.push(self.sum()?);
        }
        self.expect("]", "`,` or `]`")?;
        Ok(items)
    }

    fn name(&mut self) -> Option<String> {
        let rest = self.rest();
        let name = &rest[..name_length(rest)];
        self.at += name.len();
        (!name.is_empty()).then(|| name.into())
    }

    /// Any name, in quotes of either kind.
    fn quoted(&mut self) -> Option<String> {
        let rest = self.rest();
        let quote = rest.chars().next().filter(|first| ['\'', '"'].contains(first))?;
        let (name, _) = rest[1..].split_once(quote)?;
        self.at += name.len() + 2;
        Some(name.into())
    }

    fn atom(&mut self) -> Parsed {
        let rest = self.rest();
        let start = self.at;
        let form = if rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            Form::Number(self.number()?)
        } else if self.eat("(") {
            let inner = self.sum()?;
            self.expect(")", "an operator or `)`")?;
            inner.form
        } else if self.eat("[") {
            Form::List(self.list()?)
        } else {
            let wanted = Fault::Expected("a number, a name or `(`");
            let name = self.name().ok_or_else(|| self.fail(wanted))?;
            if self.eat("(") {
                Form::Call(self.call(name)?)
            } else if self.eat(".") {
                let wanted = Fault::Expected("a column's name (`rename` gives it a plain one)");
                let column = self.name().or_else(|| self.quoted());
                Form::Column(name, column.ok_or_else(|| self.fail(wanted))?)
            } else {
                Form::Name(name)
            }
        };
        Ok(self.since(start, form))
    }

    fn number(&mut self) -> Result<f64, Error> {
        let rest = self.rest();
        let digits = |from: usize| {
            let stop = rest[from..].find(|c: char| !c.is_ascii_digit() && c != '.');
            stop.map_or(rest.len(), |length| from + length)
        };
        let mut end = digits(0);
        if rest[end..].starts_with(['e', 'E']) {
            end = digits(end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-'])));
        }
        let wanted = Fault::Expected("a number such as 0.5 or 1e-3");
        let value = rest[..end].parse().map_err(|_| self.fail(wanted))?;
        self.at += end;
        Ok(value)
    }

    fn call(&mut self, name: String) -> Result<Call, Error> {
        let mut call = Call { name, arguments: vec![], options: vec![] };
        while !self.eat(")") {
            let start = self.at;
            match self.name() {
                Some(option) if self.eat("=") => call.options.push((option, self.sum()?)),
                _ => {
                    self.at = start;
                    call.arguments.push(self.sum()?);
                }
            }
            if !self.rest().starts_with(')') {
                self.expect(",", "an operator, `,` or `)`")?;
            }
        }
        Ok(call)
    }
}
