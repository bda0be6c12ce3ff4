//! The author's own rules. The built-in ones are in `rules`.

use super::{Class, Failure};

/// An author's own classification, tried before the built-in table.
///
/// A rule matches when every condition given to it is met. Letter case is ignored.
///
/// ```
/// use kube_rearm::{Class, Failure, Rule};
///
/// let rules = [Rule::new(Class::Dependency).code("BadRequest").message_contains("workspace")];
/// let failure = Failure::invalid("No such Workspace").with_code("BadRequest");
/// assert_eq!(failure.with_rules(&rules).class(), Class::Dependency);
/// ```
#[derive(Clone, Debug)]
pub struct Rule {
    class: Class,
    status: Option<u16>,
    code: Option<String>,
    phrases: Vec<String>,
}

impl Rule {
    /// A rule that gives `class` to what it matches.
    pub fn new(class: Class) -> Self {
        Self { class, status: None, code: None, phrases: Vec::new() }
    }

    /// Only replies with this HTTP status.
    #[must_use]
    pub fn http_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Only failures with this code.
    #[must_use]
    pub fn code(mut self, code: impl Into<String>) -> Self {
        self.code = Some(code.into());
        self
    }

    /// Only failures whose message contains this phrase.
    #[must_use]
    pub fn message_contains(mut self, phrase: impl AsRef<str>) -> Self {
        self.phrases.push(phrase.as_ref().to_lowercase());
        self
    }

    fn matches(&self, failure: &Failure) -> bool {
        let message = failure.message().to_lowercase();
        let has_code = |code: &String| failure.code().is_some_and(|c| c.eq_ignore_ascii_case(code));
        self.status.is_none_or(|status| failure.http_status() == Some(status))
            && self.code.as_ref().is_none_or(has_code)
            && self.phrases.iter().all(|phrase| message.contains(phrase))
    }
}

impl Failure {
    /// Takes the class of the first rule that matches, if any does.
    #[must_use]
    pub fn with_rules<'a>(self, rules: impl IntoIterator<Item = &'a Rule>) -> Self {
        match rules.into_iter().find(|rule| rule.matches(&self)) {
            Some(rule) => self.with_class(rule.class),
            None => self,
        }
    }
}
