//! Named facts, which are built once and then printed by the command line and by the monitor.
//!
//! They hold agents' text. Each printer makes that text safe for a terminal.

use crate::model::Verdict;
use crate::support::text;

/// The width of the names in [`Facts::to_text`].
const NAME_WIDTH: usize = 13;

/// How much attention a text needs. Each tone has a style on the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Quiet,
    Good,
    Active,
    Waiting,
    Warning,
    Bad,
}

impl Tone {
    pub fn of(self, text: impl Into<String>) -> Phrase {
        Phrase {
            text: text.into(),
            tone: self,
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Ok => Self::Plain,
            Verdict::Suspect => Self::Warning,
            Verdict::Stranded => Self::Bad,
        }
    }
}

/// A text in one tone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phrase {
    pub text: String,
    pub tone: Tone,
}

impl<Text: Into<String>> From<Text> for Phrase {
    fn from(text: Text) -> Self {
        Tone::Plain.of(text)
    }
}

/// Joins the texts that are not empty.
pub fn join(phrases: &[Phrase], gap: &str) -> String {
    let texts: Vec<&str> = phrases
        .iter()
        .map(|phrase| phrase.text.as_str())
        .filter(|text| !text.is_empty())
        .collect();
    texts.join(gap)
}

pub enum FactValue {
    /// A text that is wrapped.
    Text(Phrase),
    /// Phrases on one line, which is cut at the edge of the screen.
    Line(Vec<Phrase>),
    /// An agent's text, which is set off so that it cannot be mistaken for our own.
    Quote(Phrase),
}

pub struct Fact {
    /// A fact without a name starts at the margin.
    pub name: String,
    /// The fact above has the same name, so the name is not printed again.
    pub continues: bool,
    pub value: FactValue,
}

/// The facts about one thing. The most important come first, because a small screen shows only a few.
#[derive(Default)]
pub struct Facts {
    pub title: Vec<Phrase>,
    pub list: Vec<Fact>,
}

impl Facts {
    pub fn titled(title: impl IntoIterator<Item = Phrase>) -> Self {
        Self {
            title: title.into_iter().collect(),
            list: Vec::new(),
        }
    }

    pub fn text(&mut self, name: &str, text: impl Into<Phrase>) {
        self.add(name, FactValue::Text(text.into()));
    }

    /// Adds a fact for each of the texts. With an `Option`, it adds the fact only if that is known.
    pub fn each(&mut self, name: &str, texts: impl IntoIterator<Item = impl Into<Phrase>>) {
        for text in texts {
            self.text(name, text);
        }
    }

    pub fn line(&mut self, name: &str, phrases: impl IntoIterator<Item = Phrase>) {
        self.add(name, FactValue::Line(phrases.into_iter().collect()));
    }

    /// Adds a quote to the last fact.
    pub fn quote(&mut self, text: impl Into<Phrase>) {
        let name = self.list.last().map(|last| last.name.clone());
        self.add(&name.unwrap_or_default(), FactValue::Quote(text.into()));
    }

    /// Adds a whole list as one fact, under its title. Its own names become part of the lines.
    pub fn nest(&mut self, inner: Self) {
        let name = &join(&inner.title, " ");
        for fact in inner.list {
            let inner_name = Tone::Quiet.of(if fact.continues { "" } else { &fact.name });
            match fact.value {
                FactValue::Text(text) | FactValue::Quote(text) => {
                    self.line(name, [inner_name, text])
                }
                FactValue::Line(phrases) => {
                    self.line(name, [inner_name].into_iter().chain(phrases))
                }
            }
        }
    }

    fn add(&mut self, name: &str, value: FactValue) {
        self.list.push(Fact {
            name: name.into(),
            continues: self.list.last().is_some_and(|last| last.name == name),
            value,
        });
    }

    /// The title and the facts for the command line. The lines are safe for a terminal.
    pub fn to_text(&self) -> String {
        let mut lines = Vec::new();
        let mut margin = "";
        if !self.title.is_empty() {
            lines.push(join(&self.title, "  "));
            margin = "  ";
        }
        for fact in &self.list {
            let name = if fact.continues { "" } else { &fact.name };
            let width = if fact.name.is_empty() { 0 } else { NAME_WIDTH };
            let lead = format!("{margin}{name:width$}");
            match &fact.value {
                FactValue::Text(phrase) => lines.push(lead + &phrase.text),
                FactValue::Line(phrases) => lines.push(lead + &join(phrases, "  ")),
                FactValue::Quote(quote) => {
                    lines.extend(quote.text.lines().map(|line| format!("{margin}  | {line}")));
                }
            }
        }
        lines
            .iter()
            .map(|line| format!("{}\n", text::line(line)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_printed_once_and_agents_text_cannot_pass_for_a_fact() {
        let mut facts = Facts::titled(["kill".into(), "lead".into()]);
        facts.each("Risk", ["one", "two\nRoute        none"]);
        facts.quote("a\x1b[2J\nb");
        let lines = [
            "kill  lead",
            "  Risk         one",
            "               two Route        none",
            "    | a\u{fffd}[2J",
            "    | b",
        ];
        assert_eq!(Vec::from_iter(facts.to_text().lines()), lines);
    }
}
