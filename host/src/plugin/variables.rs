//! Finds the `${NAME}` variables in a string.

/// A segment of a string in a declaration: literal text or a variable reference.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// `${name}` or `${name:-default}`.
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
}

/// The names of the variables that `text` refers to.
pub fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Variable { name, .. } => Some(name),
        Piece::Text(_) => None,
    })
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, (inside, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        pieces.extend([
            Piece::Text(before),
            Piece::Variable { name: name.strip_prefix("env:").unwrap_or(name), default },
        ]);
        text = after;
    }
    pieces.push(Piece::Text(text));
    pieces
}
