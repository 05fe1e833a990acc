//! The input describes an archive, because mutated bytes would seldom get past its checksums.
//!
//! The first byte is `t` for tar, `g` for tar.gz or `z` for zip. Each further line is `KIND PATH
//! DATA`, where the kind is a tar type flag: `0` for a file, `2` for a link, `5` for a folder. The
//! line `! OFFSET BYTES` overwrites a part of the finished archive.

#![no_main]

use std::{
    fs,
    io::{Cursor, Write},
    path::{Component, Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use libfuzzer_sys::fuzz_target;
use toolcrib::{
    fuzzing::{unpack_download, unpack_tar},
    install::Format,
};
use walkdir::WalkDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

const BLOCK: usize = 512;

struct Line<'a> {
    kind: u8,
    path: &'a [u8],
    data: &'a [u8],
}

fuzz_target!(|input: &[u8]| {
    let Some((&format @ (b't' | b'g' | b'z'), lines)) = input.split_first() else { return };
    let lines = lines.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut words = line.splitn(3, |&byte| byte == b' ');
        let (kind, path) = (*words.next()?.first()?, words.next()?);
        Some(Line { kind, path, data: words.next().unwrap_or_default() })
    });
    let (patches, entries): (Vec<_>, Vec<_>) = lines.partition(|line| line.kind == b'!');
    let archive = match format {
        b't' => Some(tar(&entries, &patches)),
        b'g' => Some(patch(gzip(&tar(&entries, &[])), &patches)),
        _ => zip(&entries).map(|archive| patch(archive, &patches)),
    };
    let Some(archive) = archive else { return };

    let root = tempfile::tempdir().unwrap();
    let (staged, file) = (root.path().join("staged"), root.path().join("download"));
    let (folder, scratch) = (staged.join("plugin"), root.path().join("scratch"));
    fs::create_dir(&scratch).unwrap();
    fs::write(&file, &archive).unwrap();
    let unpacked = match format {
        b't' => unpack_tar(&archive, &folder),
        b'g' => unpack_download(&file, Format::TarGz, &folder, &scratch),
        _ => unpack_download(&file, Format::Zip, &folder, &scratch),
    };

    assert!(fs::read(&file).unwrap() == archive, "a file outside the folder was changed");
    for entry in WalkDir::new(root.path()).min_depth(1) {
        // A path may be too long to open from the root.
        let Ok(entry) = entry else { continue };
        let (path, kind) = (entry.path(), entry.file_type());
        assert!(
            path.starts_with(&folder) || [&staged, &file, &scratch].iter().any(|own| *own == path),
            "{path:?} is outside the folder"
        );
        assert!(kind.is_file() || kind.is_dir() || kind.is_symlink());
        #[cfg(unix)]
        if let (true, Ok(metadata)) = (kind.is_file(), path.symlink_metadata()) {
            assert_eq!(std::os::unix::fs::MetadataExt::mode(&metadata) & 0o7022, 0, "{path:?}");
        }
        if unpacked.is_ok() && kind.is_symlink() {
            assert!(!leads_out(&folder, path), "the link {path:?} leads out");
        }
    }
});

/// Follows `link` a step at a time, until it ends, dangles, loops or leaves `folder`.
fn leads_out(folder: &Path, link: &Path) -> bool {
    let (mut at, mut rest) = (folder.to_owned(), link.strip_prefix(folder).unwrap().to_owned());
    let mut links_left = 32;
    loop {
        let mut steps = rest.components();
        let mut target = PathBuf::new();
        match steps.next() {
            None => return false,
            Some(_) if !at.is_dir() || links_left == 0 => return false,
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) if at != folder => _ = at.pop(),
            Some(Component::Normal(name)) => match fs::read_link(at.join(name)) {
                Ok(next) => (target, links_left) = (next, links_left - 1),
                Err(_) => at.push(name),
            },
            Some(_) => return true,
        }
        rest = target.join(steps);
    }
}

/// Fills in the headers by hand, because `tar::Builder` refuses the paths that matter here.
fn tar(entries: &[Line], patches: &[Line]) -> Vec<u8> {
    let (mut archive, mut starts) = (Vec::new(), Vec::new());
    for Line { kind, path, data } in entries {
        let (link, content) =
            if b"12".contains(kind) { (*data, &[][..]) } else { (&[][..], *data) };
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o7777);
        header.set_size(content.len() as u64);
        let fields = header.as_old_mut();
        fields.linkflag = [*kind];
        overwrite(&mut fields.name, path);
        overwrite(&mut fields.linkname, link);
        starts.push(archive.len());
        archive.extend_from_slice(header.as_bytes());
        archive.extend_from_slice(content);
        archive.resize(archive.len().next_multiple_of(BLOCK), 0);
    }
    archive.resize(archive.len() + 2 * BLOCK, 0);
    let mut archive = patch(archive, patches);
    for start in starts {
        let mut header = tar::Header::from_byte_slice(&archive[start..][..BLOCK]).clone();
        header.set_cksum();
        archive[start..][..BLOCK].copy_from_slice(header.as_bytes());
    }
    archive
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(entries: &[Line]) -> Option<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let deflated = SimpleFileOptions::default().unix_permissions(0o777);
    let stored = deflated.compression_method(CompressionMethod::Stored);
    for Line { kind, path, data } in entries {
        let path = String::from_utf8_lossy(path);
        match kind {
            b'2' => archive.add_symlink(path, String::from_utf8_lossy(data), stored).ok()?,
            b'5' => archive.add_directory(path, stored).ok()?,
            _ => {
                archive.start_file(path, if *kind == b'0' { stored } else { deflated }).ok()?;
                archive.write_all(data).ok()?;
            }
        }
    }
    Some(archive.finish().ok()?.into_inner())
}

fn patch(mut archive: Vec<u8>, patches: &[Line]) -> Vec<u8> {
    for Line { path: offset, data, .. } in patches {
        if let Ok(offset) = String::from_utf8_lossy(offset).parse::<usize>() {
            let start = offset % archive.len();
            overwrite(&mut archive[start..], data);
        }
    }
    archive
}

fn overwrite(place: &mut [u8], bytes: &[u8]) {
    let length = place.len().min(bytes.len());
    place[..length].copy_from_slice(&bytes[..length]);
}
