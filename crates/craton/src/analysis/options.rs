//! The named arguments of a call.

use craton_types::{OptionValue, TableCall};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;

/// A call's options. One that is NULL counts as absent.
pub(super) struct Options<'a> {
    pub function: &'a str,
    call: &'a TableCall,
    /// The options that the function has asked for, and so the ones that it has.
    known: Vec<&'static str>,
}

impl<'a> Options<'a> {
    pub fn new(call: &'a TableCall) -> Result<Self> {
        let function = &call.function;
        for (index, (name, _)) in call.options.iter().enumerate() {
            if call.options[..index].iter().any(|(earlier, _)| earlier == name) {
                return plan_err!(
                    "the option {name} of {function} is given twice\nhelp: give it once"
                );
            }
        }
        Ok(Self { function, call, known: Vec::new() })
    }

    pub fn value(&mut self, name: &'static str) -> Option<&'a OptionValue> {
        self.known.push(name);
        self.call.option(name).map(|option| option.value)
    }

    pub fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let Some(value) = self.value(name) else { return Ok(default) };
        value.as_bool().ok_or_else(|| self.invalid(name, "true or false", value))
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<&'a str>> {
        match self.value(name) {
            None => Ok(None),
            Some(OptionValue::Text(text)) => Ok(Some(text)),
            Some(other) => Err(self.invalid(name, "text", other)),
        }
    }

    /// An option that is the name of one of `choices`.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        if let Some((_, choice)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text))
        {
            return Ok(Some(*choice));
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        Err(self.invalid(name, &format!("one of {}", words.join(", ")), &text.into()))
    }

    /// An option that is one name or a list of names.
    pub fn names(&mut self, name: &'static str) -> Result<Vec<String>> {
        let Some(value) = self.value(name) else { return Ok(Vec::new()) };
        let wanted = "a column's name or a list of them";
        value.as_exact_texts().ok_or_else(|| self.invalid(name, wanted, value))
    }

    /// An option that is a whole number from 1.
    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        match value.as_integer() {
            Some(count) if count > 0 => Ok(Some(count)),
            _ => Err(self.invalid(name, "a whole number from 1", value)),
        }
    }

    pub fn invalid(&self, name: &str, wanted: &str, found: &OptionValue) -> DataFusionError {
        let function = self.function;
        plan_datafusion_err!(
            "the option {name} of {function} cannot be {found}\nhelp: it is {wanted}"
        )
    }

    /// Refuses any option that has not been asked for.
    pub fn refuse_others(&self) -> Result<()> {
        self.call.check_option_names(&self.known)
    }
}
