//! List, read, search and change files in the granted folders.
//!
//! Plain reads and writes are enough: the host saves each file whole, makes calls take turns, and
//! keeps closed files out of every listing.

mod paths;

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
};

use paths::{locate, walk};
use regex::bytes::RegexBuilder;
use toolcrib_sdk::{Error, Need, Result, plugin, tool};

plugin! {
    tools: [list, read, search, edit, write, delete],
    needs: [
        Need::read("to list, read and search files"),
        Need::write("to edit, write and delete files").optional(),
    ],
}

const BLOCK: usize = 64 << 10;
const MAX_QUOTED_LINE: usize = 300;

/// Lists a folder, without what `.gitignore` names. Folders end in `/`, and files show their size in bytes.
#[tool(read, idempotent, auto_inherit)]
fn list(
    /// The folder.
    #[default(".")]
    path: &str,
    /// How many levels to go down.
    #[default(1)]
    depth: usize,
    /// Lists only what matches, such as `*.rs` or `src/**/mod.rs`.
    glob: Option<String>,
    /// The most entries to list.
    #[default(1000)]
    limit: usize,
) -> Result<String> {
    let mut lines = String::new();
    for (count, entry) in walk(&locate(path)?, Some(depth), glob.as_deref())?.enumerate() {
        if count == limit {
            return Ok(lines + "… and more. Raise `limit`, or narrow the list.");
        }
        let entry = entry?;
        match entry.metadata()? {
            folder if folder.is_dir() => writeln!(lines, "{}/", shown(entry.path()))?,
            file => writeln!(lines, "{}  {}", shown(entry.path()), file.len())?,
        }
    }
    Ok(lines)
}

/// Reads a text file, or some of its lines.
#[tool(read, idempotent, auto_inherit)]
fn read(
    /// The file.
    path: &str,
    /// The first line to read, from 1.
    #[default(1)]
    #[schemars(range(min = 1))]
    line: usize,
    /// The most lines to read.
    #[default(2000)]
    limit: usize,
) -> Result<String> {
    let mut file = BufReader::with_capacity(BLOCK, File::open(locate(path)?).map_err(about(path))?);
    let mut text = String::new();
    for skipped in 1..line {
        if file.skip_until(b'\n').map_err(about(path))? == 0 {
            return Err(Error::invalid_arguments(format!("{path} has only {} lines", skipped - 1)));
        }
    }
    for _ in 0..limit {
        if file.read_line(&mut text).map_err(about(path))? == 0 {
            break;
        }
    }
    if !file.fill_buf()?.is_empty() {
        write!(text, "… and more, from line {}.", line + limit)?;
    }
    Ok(text)
}

/// Finds the lines that match a regular expression, as `path:line:text`. It skips binary files and what `.gitignore` names.
#[tool(read, idempotent, auto_inherit)]
fn search(
    /// A regular expression, without look-around or back-references.
    pattern: &str,
    /// The folder or file to search.
    #[default(".")]
    path: &str,
    /// Searches only the files that match, such as `*.rs`.
    glob: Option<String>,
    /// Whether `a` also matches `A`.
    #[default(false)]
    ignore_case: bool,
    /// The most lines to return.
    #[default(200)]
    limit: usize,
) -> Result<String> {
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(ignore_case)
        .build()
        .map_err(Error::invalid_arguments)?;
    let (mut found, mut count) = (String::new(), 0);
    for entry in walk(&locate(path)?, None, glob.as_deref())? {
        let entry = entry?;
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            continue;
        }
        let name = shown(entry.path());
        let mut file =
            BufReader::with_capacity(BLOCK, File::open(entry.path()).map_err(about(&name))?);
        if file.fill_buf()?.contains(&0) {
            continue;
        }
        for (index, line) in file.split(b'\n').enumerate() {
            let line = line?;
            let line = line.strip_suffix(b"\r").unwrap_or(&line);
            if !regex.is_match(line) {
                continue;
            }
            if count == limit {
                return Ok(found + "… and more. Raise `limit`, or narrow the search.");
            }
            count += 1;
            let cut = if line.len() > MAX_QUOTED_LINE { "…" } else { "" };
            writeln!(
                found,
                "{name}:{}:{}{cut}",
                index + 1,
                String::from_utf8_lossy(&line[..line.len().min(MAX_QUOTED_LINE)])
            )?;
        }
    }
    Ok(if found.is_empty() { "No line matches.".to_owned() } else { found })
}

/// Replaces exact text in a file. The text has to occur once, unless `all` is set.
#[tool(update)]
fn edit(
    /// The file.
    path: &str,
    /// The text to replace.
    #[schemars(length(min = 1))]
    old: &str,
    /// What to put in its place.
    new: &str,
    /// Whether to replace it wherever it occurs.
    #[default(false)]
    all: bool,
) -> Result<String> {
    let file = locate(path)?;
    let (text, count) = replace(&fs::read_to_string(&file).map_err(about(path))?, old, new, all)?;
    fs::write(&file, &text).map_err(about(path))?;
    Ok(format!("Replaced {count} in {path}."))
}

/// Writes a whole text file, and makes its folders. It replaces any file that is there.
#[tool(update, idempotent)]
fn write(
    /// The file.
    path: &str,
    /// All that it is to hold.
    text: &str,
) -> Result<String> {
    let file = locate(path)?;
    let written = match (fs::write(&file, text), file.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| fs::write(&file, text))
        }
        (written, _) => written,
    };
    written.map_err(about(path))?;
    Ok(format!("Wrote {} bytes to {path}.", text.len()))
}

/// Deletes a file, or an empty folder.
#[tool(destructive)]
fn delete(
    /// The file or folder.
    path: &str,
) -> Result<String> {
    let target = locate(path)?;
    let is_folder = fs::symlink_metadata(&target).map_err(about(path))?.is_dir();
    if is_folder { fs::remove_dir(target) } else { fs::remove_file(target) }
        .map_err(about(path))?;
    Ok(format!("Deleted {path}."))
}

fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<(String, usize)> {
    // Models write `\n` whatever the file has.
    let as_in_file = |part: &str| {
        if text.contains("\r\n") && !text.contains(old) {
            part.replace('\n', "\r\n")
        } else {
            part.to_owned()
        }
    };
    let (old, new) = (as_in_file(old), as_in_file(new));
    match text.matches(&old).count() {
        0 => Err(Error::invalid_arguments(
            "`old` is not in the file. Read it again, and copy the text exactly",
        )),
        count if count > 1 && !all => Err(Error::invalid_arguments(format!(
            "`old` occurs {count} times. Give more of the text, or set `all`"
        ))),
        count => Ok((text.replace(&old, &new), count)),
    }
}

fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

fn about(path: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::failed(format!("{path}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_has_to_be_sure_of_its_place() {
        assert_eq!(
            replace("a\r\nb\r\n", "a\nb", "c\nd", false).unwrap(),
            ("c\r\nd\r\n".to_owned(), 1)
        );
        assert_eq!(replace("a a", "a", "b", true).unwrap(), ("b b".to_owned(), 2));
        assert!(
            replace("a a", "a", "b", false).unwrap_err().to_string().contains("occurs 2 times")
        );
        assert!(
            replace("a", "b", "c", true).unwrap_err().to_string().contains("is not in the file")
        );
    }
}
