//! Resolves the paths in a config, including their symlinks.

use std::{
    fs, io,
    path::{self, Component, Path, PathBuf},
};

use crate::files::apply_parents;

const MAX_LINKS: usize = 40;
const WORKSPACE: &str = "${workspace}";

/// A path with all symlinks resolved. The final path need not exist.
#[derive(Debug)]
pub struct ResolvedPath {
    pub end: PathBuf,
    /// Each symlink followed, and each folder exited by `..`. Anyone who can replace one of these
    /// controls `end`.
    pub redirects: Vec<PathBuf>,
}

impl ResolvedPath {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut resolved = Self { end: PathBuf::new(), redirects: Vec::new() };
        resolved.follow(&path::absolute(Path::new(".").join(path))?, &mut 0)?;
        Ok(resolved)
    }

    fn follow(&mut self, path: &Path, links: &mut usize) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.redirects.push(self.end.clone());
                    self.end.pop();
                }
                Component::Prefix(_) | Component::RootDir => self.end.push(component),
                Component::Normal(name) => match fs::read_link(self.end.join(name)) {
                    Ok(_) if *links == MAX_LINKS => {
                        return Err(io::Error::other("its links form a loop"));
                    }
                    Ok(target) => {
                        *links += 1;
                        self.redirects.push(self.end.join(name));
                        self.follow(&target, links)?;
                    }
                    Err(_) => self.end.push(name),
                },
            }
        }
        // On a case-insensitive file system, only the OS knows the canonical spelling.
        if let Ok(spelled) = dunce::canonicalize(&self.end) {
            self.end = spelled;
        }
        Ok(())
    }
}

/// Makes `path` absolute and resolves `.` and `..` lexically, without following symlinks.
pub fn without_dots(path: &Path) -> io::Result<PathBuf> {
    Ok(apply_parents(&path::absolute(Path::new(".").join(path))?))
}

/// A config path, split into its base folder and the rest.
pub struct Anchored<'a> {
    pub base: PathBuf,
    pub rest: &'a Path,
    pub anchor: Anchor,
}

/// The kind of base folder that a config path is relative to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    Config,
    Workspace,
    Home,
    Root,
}

impl<'a> Anchored<'a> {
    pub(super) fn new(
        path: &'a Path,
        config_folder: impl FnOnce() -> PathBuf,
        workspace: &Path,
        home: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Self> {
        let (base, rest, anchor) = if let Ok(rest) = path.strip_prefix(WORKSPACE) {
            (workspace.to_owned(), rest, Anchor::Workspace)
        } else if let Ok(rest) = path.strip_prefix("~") {
            (home()?, rest, Anchor::Home)
        } else {
            (config_folder(), path, if path.is_relative() { Anchor::Config } else { Anchor::Root })
        };
        if rest.as_os_str().as_encoded_bytes().windows(2).any(|pair| pair == b"${") {
            return Err(io::Error::other(
                "the only variable in a path is ${workspace}, at its start",
            ));
        }
        Ok(Self { base, rest, anchor })
    }

    pub fn path(&self) -> PathBuf {
        self.base.join(self.rest)
    }

    /// The absolute path, with symlinks resolved in `base` but not in `rest`.
    pub fn spelled(&self) -> io::Result<PathBuf> {
        without_dots(&ResolvedPath::of(&self.base)?.end.join(self.rest))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_trail_ends_where_the_system_says() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b/a")).unwrap();
        for (link, target) in [
            ("l", "a/b"),
            ("a/l", ".."),
            ("a/b/l", "../l/l"),
            ("b", root.join("a").to_str().unwrap()),
        ] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let (mut random, mut real) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..3000 {
            let path = (0..random.usize(1..6)).fold(root.clone(), |path, _| {
                path.join(["a", "b", "l", "..", "."][random.usize(..5)])
            });
            let resolved = ResolvedPath::of(&path).unwrap();
            if let Ok(expected) = path.canonicalize() {
                assert_eq!(resolved.end, expected, "{path:?}");
                assert!(!resolved.redirects.is_empty() || resolved.end == path, "{path:?}");
                real += 1;
            }
        }
        assert!(real > 1000);
    }
}
