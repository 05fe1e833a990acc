//! Atomic saves. A guest that creates or truncates a file writes to a temporary file, the draft.
//! Publishing renames the draft over the target, so the target always has either its old or its new
//! content.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use cap_std::fs::OpenOptions;

use super::resolve::RootedPath;
use crate::grant::DRAFT_PREFIX;

/// A file being written. Dropping a draft before it is published deletes it.
pub struct Draft {
    target: RootedPath,
    file: File,
    /// The draft's current path relative to the root. `None` for an unnamed file, and after publishing.
    name: Option<PathBuf>,
    replaces: bool,
}

impl Draft {
    /// Creates an empty draft in the folder of `target`, with the permissions of `old`, the file it
    /// will replace.
    pub fn beside(target: RootedPath, old: Option<&File>) -> io::Result<Self> {
        let (file, name) = match unnamed::create(&target) {
            Some(file) => (file, None),
            None => {
                let mut options = OpenOptions::new();
                options.read(true).write(true).create_new(true);
                let (file, name) =
                    with_temp_name(&target, |name| target.root.dir.open_with(name, &options))?;
                (file.into_std(), Some(name))
            }
        };
        let draft = Self { target, file, name, replaces: old.is_some() };
        old.map_or(Ok(()), |old| copy_permissions(old, &draft.file))?;
        Ok(draft)
    }

    /// Wraps a file that was created directly at `target`, because the guest asked for exclusive
    /// creation.
    pub fn in_place(target: RootedPath, file: File) -> Self {
        Self { name: Some(target.relative.clone()), target, file, replaces: false }
    }

    pub fn path(&self) -> PathBuf {
        self.target.absolute()
    }

    pub fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Moves a new file's draft to its final name, so that directory listings include it. The file
    /// is still deleted if it is never published.
    pub fn reveal(&mut self) -> io::Result<()> {
        if self.replaces { Ok(()) } else { self.move_into_place() }
    }

    pub fn publish(mut self) -> io::Result<()> {
        self.move_into_place().map(|()| self.name = None)
    }

    fn move_into_place(&mut self) -> io::Result<()> {
        let (target, link) =
            (&self.target, |name: &Path| unnamed::link(&self.file, &self.target, name));
        let name = match &mut self.name {
            Some(name) => name,
            unnamed => unnamed.insert(with_temp_name(target, link)?.1),
        };
        target.root.dir.rename(&*name, &target.root.dir, target.path())?;
        name.clone_from(&target.relative);
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let (Some(name), dir) = (&self.name, &self.target.root.dir) else { return };
        // Another writer may have replaced the file at the target path. Do not delete their file.
        let is_ours = |found: cap_std::fs::File| is_same(&found.into_std(), &self.file);
        if !cfg!(unix) || *name != self.target.relative || dir.open(name).is_ok_and(is_ours) {
            _ = dir.remove_file(name);
        }
    }
}

#[cfg(unix)]
pub fn is_same(one: &File, other: &File) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |file: &File| file.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(one) == identity(other)
}

/// Stable Rust cannot compare file identities on Windows.
#[cfg(not(unix))]
pub fn is_same(_: &File, _: &File) -> bool {
    false
}

/// Copies the mode of `old` to `new`, and also its owner, group and extended attributes where
/// permitted.
pub fn copy_permissions(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        _ = fchown(new, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(new, None, Some(metadata.gid())));
        #[cfg(target_os = "linux")]
        copy_attributes(old, new);
        // Clear the setuid and setgid bits, as any write would.
        let mode = metadata.mode() & 0o777;
        // File systems such as FAT refuse every `chmod`.
        if new.metadata()?.mode() & 0o777 == mode {
            return Ok(());
        }
        new.set_permissions(PermissionsExt::from_mode(mode))
    }
    #[cfg(not(unix))]
    new.set_permissions(metadata.permissions())
}

/// Copies extended attributes, which include access control lists and SELinux labels.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &File, new: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    const LINUX_MAX_BYTES: usize = 64 << 10;
    // A new file inherits its folder's default ACL, which may allow more than the old file's ACL did.
    _ = fremovexattr(new, "system.posix_acl_access");
    let mut names = vec![0; LINUX_MAX_BYTES];
    let length = flistxattr(old, &mut names[..]).unwrap_or(0);
    let names = names[..length].split(|&byte| byte == 0);
    for name in names.filter(|name| !name.is_empty() && *name != b"security.capability") {
        let mut value = vec![0; LINUX_MAX_BYTES];
        _ = fgetxattr(old, name, &mut value[..])
            .and_then(|length| fsetxattr(new, name, &value[..length], XattrFlags::empty()));
    }
}

/// Calls `create` with temporary names in the folder of `target` until one is unused.
fn with_temp_name<T>(
    target: &RootedPath,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(T, PathBuf)> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    loop {
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let name = target.relative.with_file_name(format!("{DRAFT_PREFIX}{process}-{count}"));
        match create(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|created| (created, name)),
        }
    }
}

/// Unnamed files (`O_TMPFILE`), which Linux deletes even if the process is killed.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path, sync::LazyLock};

    use cap_std::fs::Dir;
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};

    use super::RootedPath;

    const OWN_FILES: &str = "/proc/self/fd";

    pub fn create(target: &RootedPath) -> Option<File> {
        static CAN_BE_LINKED: LazyLock<bool> = LazyLock::new(|| Path::new(OWN_FILES).is_dir());
        let folder = folder_of(target).ok().filter(|_| *CAN_BE_LINKED)?;
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        openat(folder, ".", flags, Mode::from_raw_mode(0o666)).ok().map(File::from)
    }

    pub fn link(file: &File, target: &RootedPath, name: &Path) -> io::Result<()> {
        let (own, name) = (format!("{OWN_FILES}/{}", file.as_raw_fd()), name.file_name());
        let folder = folder_of(target)?;
        Ok(linkat(CWD, own, folder, name.unwrap_or_default(), AtFlags::SYMLINK_FOLLOW)?)
    }

    fn folder_of(target: &RootedPath) -> io::Result<Dir> {
        target.root.dir.open_dir(target.relative.with_file_name("."))
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::{fs::File, io, path::Path};

    use super::RootedPath;

    pub fn create(_: &RootedPath) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &RootedPath, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
