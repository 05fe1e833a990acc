//! Decides whether a guest may access a path.

use std::path::{Component, Path, PathBuf};

use super::{
    Closed, Deny, Folder, Grants, Intent, Refusal, Reserved,
    folded::{Folded, fold_path},
    quoted,
};

/// The paths that are closed inside a plugin's folders, in addition to the built-in closed names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClosedPaths {
    pub deny: Vec<Deny>,
    pub reserved: Vec<Reserved>,
    home: Option<Folded>,
}

impl ClosedPaths {
    pub fn new(home: Option<&Path>) -> Self {
        Self { home: home.map(fold_path), ..Self::default() }
    }

    /// Why `path` is closed under a grant of `folder`, if it is. Only the components below `folder`
    /// are checked.
    pub fn closed_below(&self, folder: &Path, path: &Path, intent: Intent) -> Option<Closed> {
        self.first_closed(folder, &fold_path(path), intent)
    }

    /// Like `closed_below`, for a path that is already folded.
    fn first_closed(&self, folder: &Path, names: &[String], intent: Intent) -> Option<Closed> {
        let open = folder.components().filter(|part| matches!(part, Component::Normal(_)));
        (open.count()..names.len()).find_map(|last| self.why_closed(&names[..=last], intent))
    }

    /// Whether `folder`, which no grant names explicitly, is at or under a secret name or a path in
    /// `deny`.
    pub fn is_off_limits(&self, folder: &Path) -> bool {
        let names = fold_path(folder);
        let mut paths = self.deny.iter().filter(|deny| deny.pattern().start().is_some());
        is_secret(folder)
            || paths.any(|deny| (0..names.len()).any(|last| deny.matches(&names[..=last])))
    }

    /// Why the last component of the folded path `names` is closed, if it is.
    fn why_closed(&self, names: &[String], intent: Intent) -> Option<Closed> {
        let in_home = self.home.as_ref().and_then(|home| names.strip_prefix(&home[..]));
        match Closed::by_name(names) {
            _ if self.deny.iter().any(|pattern| pattern.matches(names)) => Some(Closed::Denied),
            Some(Closed::Secret) => Some(Closed::Secret),
            _ if matches!(in_home, Some([name]) if Closed::in_home(name)) => Some(Closed::Home),
            acted_on => acted_on.filter(|_| intent != Intent::Read),
        }
    }
}

/// Whether any component of a relative path has a name that is known to hold credentials.
pub fn is_secret(path: &Path) -> bool {
    ClosedPaths::default().closed_below(Path::new(""), path, Intent::Read).is_some()
}

impl Grants {
    /// Checks access to `path`, which must be absolute with no symlink before its last component.
    pub(crate) fn permit_path(&self, path: &Path, intent: Intent) -> Result<(), Refusal> {
        let holds_a_grant = |folder: &Folder| folder.path != path && folder.path.starts_with(path);
        if intent == Intent::Read && self.folders.iter().any(holds_a_grant) {
            return Ok(());
        }
        if self.folders_granting(path, intent).next().is_none() {
            return Err(Refusal::of_path(self, intent != Intent::Read));
        }
        let names = fold_path(path);
        match self.closed.reserved.iter().find(|reserved| reserved.forbids(&names, intent)) {
            Some(reserved) => Err(Refusal::Reserved(reserved.what)),
            None => self.permit_unless_closed(path, &names, intent),
        }
    }

    /// Checks access to `path` as the guest wrote it, before any symlink in it is followed.
    pub(crate) fn permit_spelling(&self, path: &Path, intent: Intent) -> Result<(), Refusal> {
        let contains_path =
            |folder: &Folder| folder.allows(intent) && path.starts_with(&folder.spelled);
        if self.folders.iter().any(|folder| folder.spelled != folder.path && contains_path(folder))
        {
            return Ok(());
        }
        self.permit_unless_closed(path, &fold_path(path), intent)
    }

    /// Refuses `path` only if it is closed under every granted folder that contains it.
    fn permit_unless_closed(
        &self,
        path: &Path,
        names: &[String],
        intent: Intent,
    ) -> Result<(), Refusal> {
        let mut closed = None;
        for folder in self.folders_granting(path, intent) {
            let through_a_link = folder
                .paths_through_closed_links(path)
                .find_map(|path| self.closed.closed_below(&folder.path, &path, intent));
            match through_a_link.or_else(|| self.closed.first_closed(&folder.path, names, intent)) {
                Some(why) => closed = closed.or(Some((folder, why))),
                None => return Ok(()),
            }
        }
        closed.map_or(Ok(()), |(folder, why)| {
            let to_write = intent != Intent::Read;
            Err(Refusal::Closed {
                why,
                to_write,
                line: self.config_line_to_open(folder, path, to_write),
            })
        })
    }

    fn folders_granting(&self, path: &Path, intent: Intent) -> impl Iterator<Item = &Folder> {
        let holds = move |folder: &&Folder| folder.allows(intent) && path.starts_with(&folder.path);
        self.folders.iter().filter(holds)
    }

    /// The config line that would open `path`. It repeats the current grants, so it can replace the
    /// existing line.
    fn config_line_to_open(&self, folder: &Folder, path: &Path, to_write: bool) -> String {
        let below = path.strip_prefix(&folder.path).unwrap_or(path).to_string_lossy();
        let added = format!("{}/{below}", folder.written.trim_end_matches('/'));
        let listed = self.folders.iter().filter(|folder| folder.writable == to_write);
        let items: Vec<_> =
            listed.map(|folder| &folder.written).chain([&added]).map(quoted).collect();
        format!("allow.{} = [{}]", if to_write { "write" } else { "read" }, items.join(", "))
    }
}

impl Folder {
    fn allows(&self, intent: Intent) -> bool {
        self.writable || intent == Intent::Read
    }

    /// The other paths that reach `path` through this folder's symlinks with closed names.
    fn paths_through_closed_links(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let through =
            |(link, target): &(PathBuf, PathBuf)| Some(link.join(path.strip_prefix(target).ok()?));
        self.closed_links.iter().filter_map(through)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grants(read: &[&str], write: &[&str]) -> Grants {
        let folder = |writable| {
            move |path: &&str| Folder {
                path: path.into(),
                spelled: path.into(),
                written: (*path).to_owned(),
                writable,
                ..Folder::default()
            }
        };
        Grants {
            folders: read.iter().map(folder(false)).chain(write.iter().map(folder(true))).collect(),
            closed: ClosedPaths::new(Some(Path::new("/home/me"))),
            ..Grants::default()
        }
    }

    fn rights(grants: &Grants, path: &str) -> &'static str {
        match [Intent::Read, Intent::Write].map(|to| grants.permit_path(path.as_ref(), to).is_ok())
        {
            [true, true] => "rw",
            [true, false] => "r",
            [false, true] => "w",
            [false, false] => "",
        }
    }

    #[test]
    fn names_are_closed_at_any_depth_and_in_any_case() {
        let grants = grants(&[], &["/p"]);
        for (expected, paths) in [
            ("", ".env .ENV.local a/.env.production .env/x .git/config .git/modules/m/config"),
            (
                "",
                ".git-credentials .netrc .npmrc .pypirc .ssh/known_hosts .aws .gnupg/a .kube/config",
            ),
            ("", ".docker/config.json a/b.PEM tls.key .mcp.json .cursor/mcp.json .vscode/mcp.json"),
            ("", ".codex/config.toml .claude.json claude_desktop_config.json"),
            (
                "r",
                ".git .git/HEAD a/.GIT/hooks/x .envrc .bashrc .zshrc .profile .claude/settings.json",
            ),
            ("r", ".cursor/rules .codex .vscode/tasks.json a/toolcrib.toml Toolcrib.lock"),
            (
                "rw",
                ".env.example .env.local.SAMPLE .env.template env a.env.rs .gitignore .github/x",
            ),
            ("rw", "config config.toml monkey key pem.rs .dockerignore settings.json"),
        ] {
            for path in paths.split(' ') {
                assert_eq!(rights(&grants, &format!("/p/{path}")), expected, "{path}");
            }
        }
    }

    #[test]
    fn a_grant_opens_only_the_closed_path_that_it_names() {
        for (read, write, path, expected) in [
            (&["/p/.env"][..], &["/p"][..], "/p/.env", "r"),
            (&["/p/.env"], &["/p"], "/p/a/.env", ""),
            (&[], &["/p", "/p/.git"], "/p/.git/index", "rw"),
            (&[], &["/p", "/p/.git"], "/p/.git/config", ""),
            (&[], &["/p/.claude/worktrees/w"], "/p/.claude/worktrees/w/a", "rw"),
            (&["/p/notes.md"], &[], "/p/other.md", ""),
            (&[], &["/home"], "/home/me/.config/a", ""),
            (&[], &["/home/me"], "/home/me/Library/a", ""),
            (&[], &["/home/me"], "/home/me/p/.config/a", "rw"),
            (&["/home/me/.config/vim"], &["/home/me"], "/home/me/.config/vim/a", "r"),
        ] {
            assert_eq!(rights(&grants(read, write), path), expected, "{path} {read:?} {write:?}");
        }
    }
}
