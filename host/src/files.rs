//! Writing Toolcrib's own files safely.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    path::Path,
};

/// Writes a file whole, so that nobody ever reads half of it. One that exists keeps its permissions.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut file = tempfile::Builder::new()
        .make_in(Path::new(".").join(folder), |path| File::create_new(path))?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Makes a folder that only this user can enter, or checks that no other can write to the one there.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let metadata = fs::metadata(folder)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("other users can write to it"));
        }
        Ok(())
    }
    #[cfg(not(unix))]
    DirBuilder::new().recursive(true).create(folder)
}
