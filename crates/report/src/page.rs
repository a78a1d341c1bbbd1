//! Hands each block's view to the template, which writes all the markup and escapes all the text.

use minijinja::{Environment, Value, context, escape_formatter};

use crate::detail::Detail;
use crate::number::with_powers;
use crate::{Answer, Block, Clock, Equations, Error, Level, MathMl, Notice, Page, Section};
use crate::{chart, map, player};

/// No page has this many bytes.
const LARGEST_PAGE: usize = 9_000_000;
/// The characters of one text, at full detail.
const LONGEST_TEXT: usize = 1 << 15;

impl Page {
    /// The whole page as one HTML document, in less detail if it would reach 9 MB.
    pub fn render(&self) -> Result<String, Error> {
        let mut detail = Detail::default();
        // This ends, because after 16 halvings no text and no list is left.
        loop {
            let html = self.render_in(detail)?;
            if html.len() < LARGEST_PAGE {
                return Ok(html);
            }
            detail = detail.halved();
        }
    }

    fn render_in(&self, detail: Detail) -> Result<String, Error> {
        let sections =
            detail.first(&self.sections).iter().map(|section| section.view(detail, self.clock));
        let page = context! {
            style => markup(include_str!("page.css")),
            script => markup(include_str!("player.js")),
            title => self.title.as_str(),
            lead => self.lead.as_str(),
            answers => detail.first(&self.answers).iter().map(Answer::view).collect::<Value>(),
            verdict => self.verdict.view(),
            notices => notices(&self.notices, detail),
            sections => sections.collect::<Result<Value, _>>()?,
            is_reduced => detail != Detail::default(),
        };
        let mut environment = Environment::new();
        environment.set_formatter(move |out, state, value| {
            let cut = value.as_str().filter(|_| !value.is_safe()).and_then(|text| {
                let (end, _) = text.char_indices().nth(detail.most(LONGEST_TEXT))?;
                Some(Value::from(format!("{}…", &text[..end])))
            });
            escape_formatter(out, state, cut.as_ref().unwrap_or(value))
        });
        // The name's extension turns escaping on.
        environment.add_template("figures.html", include_str!("figures.html"))?;
        Ok(environment.render_named_str("page.html", include_str!("page.html"), page)?)
    }
}

/// Passes through the template as it is.
pub(crate) fn markup(text: impl Into<String>) -> Value {
    Value::from_safe_string(text.into())
}

fn notices(notices: &[Notice], detail: Detail) -> Value {
    detail.first(notices).iter().map(Notice::view).collect()
}

impl Answer {
    fn view(&self) -> Value {
        let [value, note] = [&self.value, &self.note].map(|text| with_powers(text));
        context! { name => markup(&self.name.0), value, note }
    }
}

impl Notice {
    fn view(&self) -> Value {
        let (level, sign) = match self.level {
            Level::Good => ("good", "✓"),
            Level::Unknown => ("unknown", "?"),
            Level::Caution => ("caution", "!"),
            Level::Bad => ("bad", "✕"),
        };
        context! { level, sign, heading => self.heading.as_str(), text => self.text.as_str() }
    }
}

impl Section {
    fn view(&self, detail: Detail, clock: Option<Clock>) -> Result<Value, Error> {
        let blocks = detail.first(&self.blocks).iter().map(|block| block.view(detail, clock));
        Ok(context! {
            heading => self.heading.as_str(),
            text => self.text.as_str(),
            blocks => blocks.collect::<Result<Value, _>>()?,
        })
    }
}

impl Equations {
    fn view(&self, detail: Detail) -> Value {
        let list = |items: &[MathMl]| -> Value {
            detail.first(items).iter().map(|item| markup(&item.0)).collect()
        };
        let groups = detail.first(&self.groups).iter();
        let groups =
            groups.map(|(label, items)| context! { label => label.as_str(), items => list(items) });
        context! { kind => "equations", main => list(&self.main), groups => groups.collect::<Value>() }
    }
}

impl Block {
    fn view(&self, detail: Detail, clock: Option<Clock>) -> Result<Value, Error> {
        match self {
            Block::Text(text) => Ok(context! { kind => "text", text => text.as_str() }),
            Block::Code(code) => Ok(context! { kind => "code", text => code.as_str() }),
            Block::Table(table) => Ok(table.view(detail)),
            Block::Notices(all) => Ok(context! { kind => "notices", all => notices(all, detail) }),
            Block::Equations(equations) => Ok(equations.view(detail)),
            Block::Chart(own) => Ok(chart::view(&[own], detail, clock)),
            Block::Map(own) => map::view(&[own], &[], detail, clock),
            Block::Strip(strip) => strip.view(detail),
            Block::Player(takes) => player::view(takes, detail, clock),
        }
    }
}
