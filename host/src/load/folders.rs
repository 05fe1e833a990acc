//! Turns a plugin's `allow.read`, `allow.write` and `deny` into granted folders, and the paths that
//! stay closed (blocked) inside them.

use std::{
    ffi::OsStr,
    fs, io,
    path::{self, Component, Path, PathBuf},
};

use super::errors::GrantError;
use crate::{
    config::PluginConfig,
    grant::{
        self, Closed, ClosedPaths, Deny, DenyPattern, Folder, Grants, Intent, Reserved, Withheld,
    },
    project::{Anchor, Anchored, Project, ResolvedPath},
};

/// How many top-level entries of a granted folder are searched for symlinks with closed names.
const MAX_SEARCHED: usize = 10_000;

/// Adds the table's folders to `grants`, and calls `refuse` for each invalid entry.
pub fn grant_folders(
    project: &Project,
    reserved: &[Reserved],
    table: &PluginConfig,
    grants: &mut Grants,
    mut refuse: impl FnMut(&[&str], GrantError),
) {
    let (read, write) = (&table.allow.read, &table.allow.write);
    if read.is_empty() && write.is_empty() {
        return;
    }
    let real = |text: &String| {
        Some(ResolvedPath::of(&project.anchor(text.as_ref()).ok()?.path()).ok()?.end)
    };
    let granted: Vec<_> = write.iter().chain(read).filter_map(real).collect();
    let home = project
        .dirs()
        .and_then(|dirs| ResolvedPath::of(&dirs.home))
        .ok()
        .map(|resolved| resolved.end);
    let mut closed = ClosedPaths::new(home.as_deref());
    for pattern in &table.deny {
        match anchor_deny(project, pattern, &granted) {
            Ok(pattern) => closed.deny.push(pattern),
            Err(cause) => refuse(&["deny"], GrantError::BadDeny(cause)),
        }
    }
    let is_reached = |item: &&Reserved| granted.iter().any(|folder| item.is_reached_by(folder));
    closed.reserved = reserved.iter().filter(is_reached).cloned().collect();

    let resolver = FolderResolver { project, closed: &closed, granted: &granted, home };
    for (key, texts, intent) in [("write", write, Intent::Write), ("read", read, Intent::Read)] {
        for text in texts {
            match resolver.folder(text, intent) {
                Ok(folder) => grants.folders.push(folder),
                Err(GrantError::Withheld(why)) => grants.withheld.push(why),
                Err(error) => refuse(&["allow", key], error),
            }
        }
    }
    grants.closed = closed;
}

/// Resolves the start of a `deny` pattern. `./secrets` and `/secrets` may be meant as ordinary
/// paths or, as in `.gitignore`, as relative to a granted folder, so both are denied.
pub fn anchor_deny(
    project: &Project,
    pattern: &DenyPattern,
    granted: &[PathBuf],
) -> io::Result<Deny> {
    let Some(start) = pattern.start() else { return Ok(pattern.from([Path::new("")])) };
    let mut starts = vec![project.anchor(start.as_ref())?.path()];
    if let Some(rest) = start.strip_prefix("./").or(start.strip_prefix('/')) {
        starts.extend(granted.iter().map(|folder| folder.join(rest)));
    }
    let real = starts.iter().map(|start| ResolvedPath::of(start).map(|resolved| resolved.end));
    let real = real.collect::<io::Result<Vec<_>>>()?;
    Ok(pattern.from(real.iter().map(PathBuf::as_path)))
}

struct FolderResolver<'a> {
    project: &'a Project,
    closed: &'a ClosedPaths,
    /// The plugin's granted paths, with symlinks resolved.
    granted: &'a [PathBuf],
    home: Option<PathBuf>,
}

impl FolderResolver<'_> {
    fn folder(&self, text: &str, intent: Intent) -> Result<Folder, GrantError> {
        let unusable = |cause| GrantError::BadFolder(text.to_owned(), cause);
        if text.is_empty() {
            return Err(unusable(io::Error::other("it is empty")));
        }
        let anchored = self.project.anchor(Path::new(text)).map_err(unusable)?;
        let path = ResolvedPath::of(&anchored.path()).map_err(unusable)?.end;
        let spelled = anchored.spelled().map_err(unusable)?;
        let base = ResolvedPath::of(&anchored.base).map_err(unusable)?.end;

        let is_workspace = anchored.anchor == Anchor::Workspace;
        if is_workspace && self.home.as_ref().is_some_and(|home| home.starts_with(&base)) {
            return Err(Withheld::HomeWorkspace(text.to_owned()).into());
        }
        let is_closed_in_the_project = |top: PathBuf| {
            base.starts_with(&top)
                && self.closed.closed_below(&top, &base, Intent::Read) == Some(Closed::Denied)
        };
        if is_workspace
            && (self.closed.is_off_limits(&base)
                || self.project.folder().is_ok_and(is_closed_in_the_project))
        {
            return Err(Withheld::ClosedWorkspace(text.to_owned()).into());
        }
        let leaves_the_workspace = is_workspace && !path.starts_with(&base);
        if path != spelled
            && (leaves_the_workspace || self.redirects_to_closed_path(&spelled, &path, intent))
        {
            return Err(Withheld::Redirected(text.to_owned(), path).into());
        }
        let writable = intent != Intent::Read;
        if let Some(item) =
            self.closed.reserved.iter().find(|item| item.forbids_grant(&path, intent))
        {
            let (folder, what) = (text.to_owned(), item.what);
            return Err(GrantError::Protected { folder, to_write: writable, what, path });
        }

        let entries = self.open(text, &path, writable).map_err(unusable)?;
        Ok(Folder {
            aliases: aliases(&anchored).map_err(unusable)?,
            closed_links: entries
                .map(|entries| self.closed_links(&path, entries))
                .unwrap_or_default(),
            written: text.to_owned(),
            path,
            spelled,
            writable,
        })
    }

    /// Whether symlinks redirect a grant to a closed path. As an exception, a closed file may link
    /// to one in the same folder or of the same name, as `.env` often does to `.env.local` or
    /// `../.env`.
    fn redirects_to_closed_path(&self, spelled: &Path, path: &Path, intent: Intent) -> bool {
        let shared = spelled.ancestors().find(|above| path.starts_with(above)).unwrap_or(spelled);
        let is_closed = |path| self.closed.closed_below(shared, path, intent).is_some();
        let is_alike = spelled.parent() == path.parent() || spelled.file_name() == path.file_name();
        is_closed(path) && !(is_alike && is_closed(spelled) && !path.is_dir())
    }

    /// Lists a granted folder, creating it first if it is writable. Returns `None` for a file,
    /// including one that does not exist yet.
    fn open(&self, text: &str, path: &Path, writable: bool) -> io::Result<Option<fs::ReadDir>> {
        let is_closed_in = |folder: &PathBuf| {
            path.starts_with(folder)
                && self.closed.closed_below(folder, path, Intent::Write).is_some()
        };
        // A missing path with a closed name may be meant as a file, so never create it as a folder.
        let is_closed = self.granted.iter().any(is_closed_in)
            || path.file_name().is_some_and(|name| grant::is_secret(name.as_ref()));
        let is_file_extension =
            |extension: &OsStr| extension.to_string_lossy().starts_with(char::is_alphabetic);
        let looks_like_a_file =
            path.extension().is_some_and(is_file_extension) && !text.ends_with('/');
        if path.is_file() {
            return Ok(None);
        } else if !path.exists() && (is_closed || (writable && looks_like_a_file)) {
            path.parent().filter(|_| writable).map_or(Ok(()), fs::create_dir_all)?;
            return Ok(None);
        }
        if writable {
            fs::create_dir_all(path)?;
        }
        fs::read_dir(path).map(Some)
    }

    fn closed_links(&self, folder: &Path, entries: fs::ReadDir) -> Vec<(PathBuf, PathBuf)> {
        let entries = entries.take(MAX_SEARCHED).flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let mut links: Vec<_> = links
            .map(|entry| entry.path())
            .filter(|link| self.closed.closed_below(folder, link, Intent::Write).is_some())
            .filter_map(|link| ResolvedPath::of(&link).ok().map(|resolved| (link, resolved.end)))
            .filter(|(_, target)| !folder.starts_with(target))
            .collect();
        links.sort();
        links
    }
}

fn aliases(anchored: &Anchored) -> io::Result<Vec<String>> {
    let absolute = path::absolute(Path::new(".").join(anchored.path()))?;
    let relative = (anchored.anchor == Anchor::Config).then_some(anchored.rest);
    Ok([absolute.as_path()].into_iter().chain(relative).map(guest_path).collect())
}

/// A path as a guest would spell it: with forward slashes, and no `.` unless that is all of it.
fn guest_path(path: &Path) -> String {
    let path: PathBuf =
        path.components().filter(|component| *component != Component::CurDir).collect();
    match path.to_string_lossy().replace(path::MAIN_SEPARATOR, "/") {
        spelled if spelled.is_empty() => ".".to_owned(),
        spelled => spelled,
    }
}
