//! The names that the process knows.

use std::sync::{LazyLock, PoisonError, RwLock};

use crate::{AlgorithmError, Definition, algorithms, words};

static REGISTRY: LazyLock<RwLock<Vec<Definition>>> =
    LazyLock::new(|| RwLock::new(algorithms::built_in()));

/// Every known algorithm: the built-in ones, then those that were registered.
pub fn definitions() -> Vec<Definition> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Makes an algorithm's name work wherever this process takes one.
///
/// # Errors
/// If the name is taken, a name or key cannot be written in a list, a key appears twice, or a
/// default is not valid.
pub fn register(definition: Definition) -> Result<(), AlgorithmError> {
    validate(&definition)?;
    let name = definition.name();
    let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    if registry.iter().any(|known| known.name() == name) {
        return Err(AlgorithmError(format!(
            "an algorithm named `{name}` exists; choose another name"
        )));
    }
    registry.push(definition);
    Ok(())
}

pub(crate) fn find(name: &str) -> Result<Definition, AlgorithmError> {
    let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    let names: Vec<_> = registry.iter().map(Definition::name).collect();
    words::position(name, &names).map(|index| registry[index].clone()).ok_or_else(|| {
        let variant = registry.iter().find_map(|known| known.variant(name));
        let suggestion = variant.as_deref().or_else(|| words::nearest(name, &names));
        let choices = words::suggest(suggestion, &names);
        AlgorithmError(format!("unknown algorithm `{name}`; {choices}"))
    })
}

pub(crate) fn validate(definition: &Definition) -> Result<(), AlgorithmError> {
    let name = definition.name();
    check_word(name)?;
    let parameters = definition.all_parameters();
    for (index, parameter) in parameters.iter().enumerate() {
        let key = parameter.key();
        check_word(key)?;
        definition.parse(parameter, &parameter.default_value().to_string())?;
        if parameters[..index].iter().any(|earlier| earlier.key() == key) {
            return Err(AlgorithmError(format!(
                "{name} already has a parameter `{key}`; choose another key"
            )));
        }
    }
    definition.configure(&[]).map(drop)
}

fn check_word(word: &str) -> Result<(), AlgorithmError> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if word.is_empty() || !word.bytes().all(is_plain) {
        return Err(AlgorithmError(format!(
            "`{word}` is no name or key; use letters, digits, `-` and `_`"
        )));
    }
    Ok(())
}
