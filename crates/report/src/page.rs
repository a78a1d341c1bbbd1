//! Hands each block's view to the template, which writes all the markup and escapes all the text.

use minijinja::{Environment, Value, context};

use crate::{Block, Error, Level, Notice, Page, Section};

impl Page {
    /// The whole page as one HTML document.
    pub fn render(&self) -> Result<String, Error> {
        let page = context! {
            style => Value::from_safe_string(include_str!("page.css").into()),
            title => self.title.as_str(),
            lead => self.lead.as_str(),
            notices => self.notices.iter().map(Notice::view).collect::<Value>(),
            sections => self.sections.iter().map(Section::view).collect::<Result<Value, _>>()?,
        };
        // The name's extension turns escaping on.
        Ok(Environment::new().render_named_str("page.html", include_str!("page.html"), page)?)
    }
}

impl Notice {
    fn view(&self) -> Value {
        let (level, word) = match self.level {
            Level::Good => ("good", "Good"),
            Level::Caution => ("caution", "Caution"),
            Level::Bad => ("bad", "Problem"),
        };
        context! { level, word, text => self.text.as_str() }
    }
}

impl Section {
    fn view(&self) -> Result<Value, Error> {
        Ok(context! {
            heading => self.heading.as_str(),
            text => self.text.as_str(),
            blocks => self.blocks.iter().map(Block::view).collect::<Result<Value, _>>()?,
        })
    }
}

impl Block {
    fn view(&self) -> Result<Value, Error> {
        match self {
            Block::Table(table) => Ok(table.view()),
            Block::Code(code) => Ok(context! { kind => "code", text => code.as_str() }),
            Block::Chart(chart) => Ok(chart.view()),
            Block::Map(map) => map.view(),
            Block::Movie(movie) => movie.view(),
            Block::Strip(strip) => strip.view(),
            Block::Animation(animation) => animation.view(),
        }
    }
}
