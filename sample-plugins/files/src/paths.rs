//! Where a path that a model gives leads, and what is under it.

use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use ignore::{DirEntry, WalkBuilder};
use toolcrib_sdk::{Error, Result, folders};

pub fn locate(path: &str) -> Result<PathBuf> {
    locate_in(&folders(), Path::new(path))
}

fn locate_in(folders: &[PathBuf], path: &Path) -> Result<PathBuf> {
    let plain: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let has_current = folders.iter().any(|folder| folder == Path::new("."));
    let is_granted = folders.iter().any(|folder| plain.starts_with(folder));
    // A grant inside another, such as one that opens `.env`, does not change where paths start.
    let outermost =
        folders.iter().find(|outer| folders.iter().all(|inner| inner.starts_with(outer)));
    match outermost {
        // With `.` granted, the C library would look for `/etc/hosts` in `./etc`. One step up is
        // refused by the host, which then says what is granted.
        _ if path.is_absolute() && has_current && !is_granted => {
            Ok(Path::new("..").join(path.strip_prefix("/")?))
        }
        Some(file) if file.ends_with(&plain) && !file.is_dir() && path.is_relative() => {
            Ok(file.clone())
        }
        Some(folder) if path.is_relative() => Ok(folder.join(plain)),
        _ if plain.as_os_str().is_empty() && !has_current => {
            let names: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
            Err(Error::invalid_arguments(format!(
                "name one of the granted folders: {}",
                names.join(", ")
            )))
        }
        _ => Ok(path.to_owned()),
    }
}

/// What is under `root`, in order, without what git would ignore. A `glob` with no slash matches names.
pub fn walk(
    root: &Path,
    depth: Option<usize>,
    glob: Option<&str>,
) -> Result<impl Iterator<Item = Result<DirEntry>> + use<>> {
    let glob =
        glob.map(|glob| if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") });
    let glob = glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build()).transpose();
    let glob = glob.map_err(Error::invalid_arguments)?.map(|glob| glob.compile_matcher());

    let mut walk = WalkBuilder::new(root);
    // What lies above the folder is out of reach, and a repository's own files are of no use.
    walk.parents(false).git_global(false).git_exclude(false).require_git(false).hidden(false);
    walk.filter_entry(|entry| entry.file_name() != ".git")
        .max_depth(depth)
        .sort_by_file_name(Ord::cmp);
    let root = root.to_owned();
    let is_wanted = move |entry: &DirEntry| match entry.path().strip_prefix(&root) {
        Ok(below) if entry.depth() > 0 => glob.as_ref().is_none_or(|glob| glob.is_match(below)),
        _ => !entry.path().is_dir(),
    };
    Ok(walk
        .build()
        .filter(move |entry| entry.as_ref().map_or(true, &is_wanted))
        .map(|entry| Ok(entry?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lead_where_a_model_means() {
        let locate = |folders: &[&str], path| {
            locate_in(&folders.iter().map(PathBuf::from).collect::<Vec<_>>(), Path::new(path))
        };
        assert_eq!(locate(&["/project"], "./src/a").unwrap(), Path::new("/project/src/a"));
        assert_eq!(locate(&["/p", "/p/.env"], ".env").unwrap(), Path::new("/p/.env"));
        assert_eq!(locate(&[".", "/project"], "/project/a").unwrap(), Path::new("/project/a"));
        assert_eq!(locate(&[".", "/project"], "/etc/hosts").unwrap(), Path::new("../etc/hosts"));
        assert_eq!(locate(&["/project/docs", "docs"], "docs/a").unwrap(), Path::new("docs/a"));
        assert_eq!(
            locate(&["/a", "/b"], ".").unwrap_err().to_string(),
            "name one of the granted folders: /a, /b"
        );
    }
}
