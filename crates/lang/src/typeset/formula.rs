//! A syntax tree as MathML, with the brackets that its meaning needs.

use super::markup::{
    COMMA, THIN_SPACE, abridged, bracketed, fenced, infix, is_plain, name, number, pair, tight,
    token, words,
};
use super::{LARGEST, Typesetter};
use crate::parse::{Call, Form, Syntax};

/// How firmly a piece holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Grip {
    Sum,
    Signed,
    Product,
    /// A fraction, a power or a derivative, which only a power or an index must bracket.
    Stack,
    Atom,
}

type Piece = (String, Grip);

impl Typesetter<'_> {
    /// The terms of a sum, each with its sign, so that a line can break between them.
    pub(super) fn terms(&self, syntax: &Syntax) -> Vec<String> {
        match &syntax.form {
            Form::Chain(first, rest) if matches!(rest[0].0, '+' | '-') => {
                let term = |(sign, term): &(char, Syntax)| {
                    infix(if *sign == '+' { "+" } else { "−" }) + &self.held(term, Grip::Product)
                };
                [self.held(first, Grip::Signed)].into_iter().chain(rest.iter().map(term)).collect()
            }
            _ => vec![self.whole(syntax)],
        }
    }

    pub(super) fn whole(&self, syntax: &Syntax) -> String {
        self.piece(syntax).0
    }

    /// In brackets, unless it holds together this firmly.
    fn held(&self, syntax: &Syntax, needed: Grip) -> String {
        let (markup, grip) = self.piece(syntax);
        if grip < needed { bracketed(&markup) } else { markup }
    }

    fn piece(&self, syntax: &Syntax) -> Piece {
        match &syntax.form {
            Form::Number(value) => {
                (number(*value), if is_plain(*value) { Grip::Atom } else { Grip::Product })
            }
            Form::Name(text) => self.variable(text),
            Form::Column(table, column) => (words(&format!("{table}.{column}")), Grip::Atom),
            Form::Negative(inner) => (tight("−") + &self.held(inner, Grip::Product), Grip::Signed),
            Form::Chain(first, rest) => match &rest[0] {
                ('+' | '-', _) => (self.terms(syntax).concat(), Grip::Sum),
                ('^', exponent) => (
                    pair("msup", &self.held(first, Grip::Atom), &self.whole(exponent)),
                    Grip::Stack,
                ),
                _ => self.product(first, rest),
            },
            Form::Call(call) => self.call(call),
            Form::List(items) => (fenced(["[", "]"], &self.array(items)), Grip::Atom),
            Form::Index(array, indices) => {
                (pair("msub", &self.held(array, Grip::Atom), &self.list(indices)), Grip::Atom)
            }
        }
    }

    /// A division takes all that comes before it as its numerator.
    fn product(&self, first: &Syntax, rest: &[(char, Syntax)]) -> Piece {
        if let Form::Negative(inner) = &first.form {
            return (tight("−") + &self.product(inner, rest).0, Grip::Signed);
        }
        let (alone, mut grip) = (rest[0].0 == '/', Grip::Product);
        let mut markup = self.held(first, if alone { Grip::Sum } else { Grip::Product });
        let mut rest = rest.iter().peekable();
        // What is longer is never shown, and each fraction copies all that went before.
        while let Some((operator, operand)) = rest.next().filter(|_| markup.len() <= LARGEST) {
            if *operator == '/' {
                let is_first = rest.peek().is_some_and(|next| next.0 == '/');
                let mut below =
                    self.held(operand, if is_first { Grip::Product } else { Grip::Sum });
                while let Some((_, operand)) = rest.next_if(|next| next.0 == '/') {
                    below += &self.factor('*', operand);
                }
                (markup, grip) = (pair("mfrac", &markup, &below), Grip::Stack);
            } else {
                markup += &self.factor(*operator, operand);
                grip = Grip::Product;
            }
        }
        (markup, grip)
    }

    /// With the sign that sets it apart from the factor before.
    fn factor(&self, operator: char, operand: &Syntax) -> String {
        let markup = self.held(operand, Grip::Product);
        let mut texts = markup.split('<').filter_map(|part| part.split_once('>')?.1.chars().next());
        let sign = match operator {
            '@' => infix("⋅"),
            _ if texts.next().is_some_and(|first| first.is_ascii_digit()) => infix("×"),
            _ => THIN_SPACE.into(),
        };
        sign + &markup
    }

    fn list(&self, items: &[Syntax]) -> String {
        abridged(items, &tight("…"), |item| self.whole(item)).join(COMMA)
    }

    fn array(&self, items: &[Syntax]) -> String {
        let rows = items.iter().map(|item| match &item.form {
            Form::List(row) => Some(row),
            _ => None,
        });
        let Some(rows) = rows.collect::<Option<Vec<_>>>() else { return self.list(items) };
        let cell = |markup: &str| format!("<mtd>{markup}</mtd>");
        let row = |row: &&Vec<Syntax>| {
            abridged(row, &cell(&tight("⋯")), |item| cell(&self.whole(item))).concat()
        };
        let rows = abridged(&rows, &cell(&tight("⋮")), row);
        format!("<mtable><mtr>{}</mtr></mtable>", rows.join("</mtr><mtr>"))
    }

    /// A name, or a derivative such as `u_xx`.
    fn variable(&self, text: &str) -> Piece {
        let file = self.file;
        let is_declared = file.parameters.contains_key(text)
            || file.random.contains_key(text)
            || file.fields.contains_key(text);
        let is_field = |name: &str| self.problem.fields.iter().any(|field| field.name == name);
        match text.rsplit_once('_').filter(|(field, _)| !is_declared && is_field(field)) {
            Some((field, letters)) => (self.derivative(&name(field), letters), Grip::Stack),
            None => (self.symbol(text), Grip::Atom),
        }
    }

    /// Along each of the letters.
    fn derivative(&self, of: &str, letters: &str) -> String {
        let sign = if self.problem.axes.is_empty() { words("d") } else { token("mi", "∂") };
        let raised = |base: String, order: usize| match order {
            1 => base,
            _ => pair("msup", &base, &number(order as f64)),
        };
        let letters = Vec::from_iter(letters.chars());
        let along = |same: &[char]| sign.clone() + &raised(name(&same[0].to_string()), same.len());
        let below = Vec::from_iter(letters.chunk_by(|a, b| a == b).map(along)).join(THIN_SPACE);
        pair("mfrac", &(raised(sign.clone(), letters.len()) + of), &below)
    }

    fn call(&self, call: &Call) -> Piece {
        let (nabla, operand) = (words("∇"), |inner| self.held(inner, Grip::Atom));
        let sized = |sign, sizes: &[Syntax]| pair("msub", &words(sign), &self.list(sizes));
        match (call.name.as_str(), &call.arguments[..]) {
            ("noise", _) => self.noise(call),
            _ if !call.options.is_empty() => self.applied(call),
            ("sqrt", [x]) => (format!("<msqrt>{}</msqrt>", self.whole(x)), Grip::Stack),
            ("abs", [x]) => (fenced(["|", "|"], &self.whole(x)), Grip::Atom),
            ("floor", [x]) => (fenced(["⌊", "⌋"], &self.whole(x)), Grip::Atom),
            ("d", [x, Syntax { form: Form::Name(axis), .. }]) => {
                (self.derivative("", axis) + &bracketed(&self.whole(x)), Grip::Product)
            }
            ("grad", [x]) => (nabla + &operand(x), Grip::Product),
            ("div", [x]) => (nabla + &infix("⋅") + &operand(x), Grip::Product),
            ("lap", [x]) => (pair("msup", &nabla, &number(2.0)) + &operand(x), Grip::Product),
            ("sum", [x]) => (words("∑") + &bracketed(&self.whole(x)), Grip::Product),
            ("transpose", [x]) => (pair("msup", &operand(x), &words("T")), Grip::Stack),
            ("next", [x]) => (pair("msub", &operand(x), &words("next")), Grip::Stack),
            ("eye", sizes) => (sized("𝐈", sizes), Grip::Stack),
            ("zeros", sizes) => (sized("𝟎", sizes), Grip::Stack),
            ("ones", sizes) => (sized("𝟏", sizes), Grip::Stack),
            _ => self.applied(call),
        }
    }

    /// A function of its arguments, or a field at a place.
    fn applied(&self, call: &Call) -> Piece {
        let is_function = !call.arguments.is_empty();
        let (head, grip) =
            if is_function { (words(&call.name), Grip::Atom) } else { self.variable(&call.name) };
        let arguments = call.arguments.iter().map(|argument| self.whole(argument));
        let inside =
            Vec::from_iter(arguments.chain(call.options.iter().map(|own| self.option(own))));
        (head + &bracketed(&inside.join(COMMA)), grip)
    }

    fn option(&self, (key, value): &(String, Syntax)) -> String {
        let key = match key.as_str() {
            "length" => "ℓ",
            "matern" => "nu",
            other => other,
        };
        name(key) + &infix("=") + &self.whole(value)
    }

    /// Its level times ξ. With no level, the ξ has a hat.
    fn noise(&self, call: &Call) -> Piece {
        let (levels, options): (Vec<_>, Vec<_>) =
            call.options.iter().partition(|own| own.0 == "sd");
        let level = call.arguments.first().or(levels.first().map(|own| &own.1));
        let mut sign = match level {
            Some(_) => token("mi", "ξ"),
            None => format!(
                r#"<mover accent="true" class="estimated">{}<mo stretchy="false">ˆ</mo></mover>"#,
                token("mi", "ξ")
            ),
        };
        if !options.is_empty() {
            let options = Vec::from_iter(options.into_iter().map(|own| self.option(own)));
            sign = pair("msub", &sign, &options.join(COMMA));
        }
        match level.filter(|level| !matches!(level.form, Form::Number(1.0))) {
            Some(level) => (self.held(level, Grip::Product) + THIN_SPACE + &sign, Grip::Product),
            None => (sign, Grip::Stack),
        }
    }
}
