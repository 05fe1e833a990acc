//! A file that a guest is writing from its start. The guest writes a draft, which takes the file's
//! place in one step, so the file always holds its old text or its new.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use cap_std::fs::OpenOptions;

use super::resolve::Place;
use crate::grant::DRAFT_PREFIX;

/// A draft that is dropped before it is published leaves nothing behind.
pub struct Draft {
    target: Place,
    file: File,
    /// Its name on disk, while it has one.
    name: Option<PathBuf>,
    replaces: bool,
}

impl Draft {
    /// An empty draft for `target`, with the permissions of the file that it is to replace.
    pub fn beside(target: Place, old: Option<&File>) -> io::Result<Self> {
        let (file, name) = match unnamed::create(&target) {
            Some(file) => (file, None),
            None => {
                let mut options = OpenOptions::new();
                options.read(true).write(true).create_new(true);
                let (file, name) =
                    with_spare_name(&target, |name| target.root.dir.open_with(name, &options))?;
                (file.into_std(), Some(name))
            }
        };
        let draft = Self { target, file, name, replaces: old.is_some() };
        old.map_or(Ok(()), |old| copy_permissions(old, &draft.file))?;
        Ok(draft)
    }

    /// A file that had to be created under its own name, because the guest asked for a new one only.
    pub fn in_place(target: Place, file: File) -> Self {
        Self { name: Some(target.relative.clone()), target, file, replaces: false }
    }

    pub fn path(&self) -> PathBuf {
        self.target.absolute()
    }

    pub fn handle(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Gives a new file its name, so that a listing has it. It is still removed if it is not finished.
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
            unnamed => unnamed.insert(with_spare_name(target, link)?.1),
        };
        target.root.dir.rename(&*name, &target.root.dir, target.path())?;
        name.clone_from(&target.relative);
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let (Some(name), dir) = (&self.name, &self.target.root.dir) else { return };
        // Someone else may have saved a file under that name meanwhile.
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

/// Windows has no stable way to tell.
#[cfg(not(unix))]
pub fn is_same(_: &File, _: &File) -> bool {
    false
}

/// Gives `new` the mode of `old`, and as much of its owner, group and attributes as this user may.
pub fn copy_permissions(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        _ = fchown(new, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(new, None, Some(metadata.gid())));
        #[cfg(target_os = "linux")]
        copy_attributes(old, new);
        // As after any write, the set-user-id and set-group-id bits go.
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

/// Access control lists and SELinux labels are among these.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &File, new: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    const LINUX_MAX_BYTES: usize = 64 << 10;
    // A new file inherits its folder's list, which may give more than the old file's did.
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

/// Has `create` make a file beside `target`, under a name that nothing has.
fn with_spare_name<T>(
    target: &Place,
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

/// Linux has files with no name, which vanish even if the process is killed.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path, sync::LazyLock};

    use cap_std::fs::Dir;
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};

    use super::Place;

    const OWN_FILES: &str = "/proc/self/fd";

    pub fn create(target: &Place) -> Option<File> {
        static CAN_BE_LINKED: LazyLock<bool> = LazyLock::new(|| Path::new(OWN_FILES).is_dir());
        let folder = folder_of(target).ok().filter(|_| *CAN_BE_LINKED)?;
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        openat(folder, ".", flags, Mode::from_raw_mode(0o666)).ok().map(File::from)
    }

    pub fn link(file: &File, target: &Place, name: &Path) -> io::Result<()> {
        let (own, name) = (format!("{OWN_FILES}/{}", file.as_raw_fd()), name.file_name());
        let folder = folder_of(target)?;
        Ok(linkat(CWD, own, folder, name.unwrap_or_default(), AtFlags::SYMLINK_FOLLOW)?)
    }

    fn folder_of(target: &Place) -> io::Result<Dir> {
        target.root.dir.open_dir(target.relative.with_file_name("."))
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::{fs::File, io, path::Path};

    use super::Place;

    pub fn create(_: &Place) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Place, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
