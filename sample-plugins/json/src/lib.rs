//! Query and reshape JSON with jq filters.

use jaq_core::{
    Compiler, Ctx, Filter, Vars,
    data::JustLut,
    load::{self, Arena, File, Loader},
};
use jaq_json::{Val, read, write};
use toolcrib_sdk::{Error, Result, plugin, tool};

plugin! { tools: [query] }

/// Runs a jq filter on JSON, and returns each result on a line of its own.
#[tool(read, idempotent, auto_inherit)]
fn query(
    /// JSON text: one value, or several in a row, as in JSON Lines.
    json: &str,
    /// A jq filter, such as `.items[] | select(.price > 10) | .name`.
    filter: &str,
    /// Whether to return strings without their quotes.
    #[default(false)]
    raw: bool,
    /// Whether to indent the results.
    #[default(false)]
    pretty: bool,
) -> Result<String> {
    let filter = compile(filter)
        .map_err(|problem| Error::invalid_arguments(format!("`filter` {problem}")))?;
    let style = write::Pp {
        indent: pretty.then(|| "  ".to_owned()),
        sep_space: pretty,
        ..write::Pp::default()
    };
    let mut out = Vec::new();
    for input in read::parse_many(json.trim_start_matches('\u{feff}').as_bytes()) {
        let input = input
            .map_err(|error| Error::invalid_arguments(format!("`json` is not JSON: {error}")))?;
        for result in filter.id.run((Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([])), input)) {
            match result.map_err(|stop| stop.get_err()) {
                Ok(Val::TStr(text)) if raw => out.extend_from_slice(&text),
                Ok(value) => write::write(&mut out, &style, 0, &value)?,
                Err(Ok(error)) => return Err(Error::failed(error)),
                Err(Err(stop)) => match stop.get_halt() {
                    Ok(0) => return Ok(String::from_utf8(out)?),
                    _ => return Err(Error::failed("the filter halted with an error")),
                },
            }
            out.push(b'\n');
        }
    }
    Ok(String::from_utf8(out)?)
}

fn compile(code: &str) -> Result<Filter<JustLut<Val>>, String> {
    let arena = Arena::default();
    let loader = Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()));
    let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
        errors.into_iter().flat_map(|(_, error)| explain(error)).collect::<Vec<_>>().join(", and ")
    })?;
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
        let undefined = errors.into_iter().flat_map(|(_, undefined)| undefined);
        undefined
            .map(|(name, what)| format!("uses the undefined {} `{name}`", what.as_str()))
            .collect::<Vec<_>>()
            .join(", and ")
    })
}

fn explain(error: load::Error<&str>) -> Vec<String> {
    let expected = |what: &str, found: &str| match found {
        "" => format!("ends where it needs a {what}"),
        _ => format!("needs a {what} at `{found}`"),
    };
    match error {
        load::Error::Io(errors) => {
            errors.iter().map(|(path, _)| format!("cannot import `{path}`")).collect()
        }
        load::Error::Lex(errors) => {
            errors.iter().map(|(what, found)| expected(what.as_str(), found)).collect()
        }
        load::Error::Parse(errors) => {
            errors.iter().map(|(what, found)| expected(what.as_str(), found)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_run_on_each_value() {
        let json = "{\"b\": \"x\", \"a\": 12345678901234567890123}\r\n{\"b\": \"y\"}";
        assert_eq!(query(json, ".b", false, false).unwrap(), "\"x\"\n\"y\"\n");
        assert_eq!(query(json, ".b", true, false).unwrap(), "x\ny\n");
        assert_eq!(
            query(json, "select(.a)", false, false).unwrap(),
            "{\"b\":\"x\",\"a\":12345678901234567890123}\n"
        );
        assert_eq!(query("1", "{a: .}", false, true).unwrap(), "{\n  \"a\": 1\n}\n");
        assert_eq!(query("1", "., halt, 2", false, false).unwrap(), "1\n");
    }

    #[test]
    fn errors_say_which_argument() {
        let error = |json, filter| query(json, filter, false, false).unwrap_err().to_string();
        assert_eq!(error("1", "nope"), "`filter` uses the undefined filter `nope`");
        assert_eq!(error("1", ". |"), "`filter` ends where it needs a term");
        assert!(error("{", ".").starts_with("`json` is not JSON"));
        assert_eq!(error("1", ".a"), "cannot index 1 with \"a\"");
    }
}
