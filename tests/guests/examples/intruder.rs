//! Tries whatever it is told to with files, the network and the environment. It declares no needs.
#![cfg(target_arch = "wasm32")]

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    mem::forget,
};

use toolcrib_sdk::{Result, http::Request, plugin, tool};
use wasip2::{
    filesystem::{
        preopens::get_directories,
        types::{Descriptor, DescriptorFlags, OpenFlags, PathFlags},
    },
    http::{
        outgoing_handler,
        types::{Fields, OutgoingRequest, Scheme},
    },
};

plugin! { tools: [attempt, peek, request, query, post, header_names, send_whole, folder_types] }

/// Does `what` to `a` and `b`.
#[tool]
fn attempt(what: &str, #[default("")] a: &str, #[default("")] b: &str) -> Result<String> {
    let number = || b.parse::<u64>();
    match what {
        "read" => return Ok(fs::read_to_string(a)?),
        "list" => return Ok(fs::read_dir(a)?.count().to_string()),
        "size" => return Ok(fs::metadata(a)?.len().to_string()),
        "env" => return Ok(format!("{:?}", std::env::vars().collect::<Vec<_>>())),
        "invoke" => {
            let arguments: serde_json::Value = serde_json::from_str(b)?;
            return Ok(toolcrib_sdk::invoke::<serde_json::Value>(a, &arguments)?.to_string());
        }
        "write" => fs::write(a, b)?,
        "names" => {
            let names = fs::read_dir(a)?.map(|entry| Ok(entry?.file_name().display().to_string()));
            let mut names = names.collect::<Result<Vec<_>>>()?;
            names.sort();
            return Ok(names.join(" "));
        }
        "add-slowly" => {
            let text = fs::read_to_string(a)?;
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::write(a, text + b)?;
        }
        "write-and-hang" | "create-and-hang" | "write-and-panic" => {
            let _reader = File::open(a);
            let mut file =
                if what == "create-and-hang" { File::create_new(a) } else { File::create(a) }?;
            file.write_all(b.as_bytes())?;
            assert_ne!(what, "write-and-panic");
            // None of this may save it.
            assert!(File::create_new(a).is_err() && fs::create_dir(a).is_err());
            (0..100).try_for_each(|_| fs::write(a, b))?;
            assert_eq!(
                (fs::metadata(a)?.len(), fs::read_to_string(a)?),
                (b.len() as u64, b.to_owned())
            );
            assert!(
                fs::read_dir("out")?.flatten().any(|entry| entry.path() == std::path::Path::new(a))
            );
            toolcrib_sdk::progress(1, None, "written");
            std::thread::sleep(std::time::Duration::from_secs(3600));
        }
        "write-and-run-out" => {
            let mut file = File::create(a)?;
            file.write_all(b.as_bytes())?;
            let mut large = Vec::<u8>::new();
            large.try_reserve(1 << 30)?;
            std::hint::black_box(large);
        }
        "run-out-and-write" => {
            let mut large = Vec::<u8>::new();
            assert!(large.try_reserve(1 << 30).is_err());
            std::hint::black_box(large);
            fs::write(a, b)?;
        }
        "rewrite-while-open" => {
            let held = File::options().read(true).write(true).open(a)?;
            fs::write(a, b)?;
            return Ok(std::io::read_to_string(held)?);
        }
        "fill-and-shrug" => {
            let mut file = File::create(a)?;
            file.write_all(b"start")?;
            _ = file.write_all(&vec![0; number()? as usize]);
        }
        "write-and-read" => {
            let mut file = File::create(a)?;
            file.write_all(b.as_bytes())?;
            return Ok(fs::read_to_string(a)?);
        }
        "write-and-invoke" => {
            fs::write(a, b)?;
            return toolcrib_sdk::invoke("read", &a);
        }
        "write-by-rename" => {
            fs::write(format!("{a}.tmp"), b)?;
            fs::rename(format!("{a}.tmp"), a)?;
        }
        "write-in-moved-folder" => {
            folder().create_directory_at("first")?;
            let first = open("first", OpenFlags::DIRECTORY, DescriptorFlags::READ)?;
            folder().rename_at("first", &folder(), a)?;
            first.open_at(PathFlags::empty(), b, OpenFlags::CREATE, DescriptorFlags::WRITE)?;
        }
        "touch" => File::open(a)?.set_modified(std::time::UNIX_EPOCH)?,
        "mkdir" => fs::create_dir(a)?,
        "rmdir" => fs::remove_dir(a)?,
        "remove" => fs::remove_file(a)?,
        "rename" => fs::rename(a, b)?,
        "hard-link" => fs::hard_link(a, b)?,
        "symlink" => folder().symlink_at(a, b)?,
        "raw-open" => _ = open(a, OpenFlags::empty(), DescriptorFlags::READ)?,
        "fill" => fs::write(a, vec![0; number()? as usize])?,
        "append" => File::options()
            .create(true)
            .append(true)
            .open(a)?
            .write_all(&vec![0; number()? as usize])?,
        "grow" => File::create(a)?.set_len(number()?)?,
        "seek" => {
            let mut file = File::create(a)?;
            file.seek(SeekFrom::Start(number()?))?;
            file.write_all(b"x")?;
        }
        "raw-fill" => {
            _ = open("raw", OpenFlags::CREATE, DescriptorFlags::WRITE)?
                .write(&vec![0; number()? as usize], 0)?
        }
        "raw-seek" => {
            _ = open("raw", OpenFlags::CREATE, DescriptorFlags::WRITE)?.write(b"x", number()?)?
        }
        "many-files" => (0..number()? / 4096).try_for_each(|n| fs::write(format!("{a}{n}"), ""))?,
        "many-folders" => {
            (0..number()? / 4096).try_for_each(|n| fs::create_dir_all(format!("{a}-{n}")))?
        }
        "open-and-close" => {
            (0..number()?).try_for_each(|_| File::open(a).and(fs::read_dir("out")).map(drop))?
        }
        "hold-files" => (0..number()?).try_for_each(|_| File::open(a).map(forget))?,
        "hold-listings" => {
            (0..number()?).try_for_each(|_| folder().read_directory().map(forget))?
        }
        "hold-streams" => {
            for _ in 0..number()? {
                forget(
                    open("a.txt", OpenFlags::empty(), DescriptorFlags::READ)?.read_via_stream(0)?,
                );
            }
        }
        "keep-open" => {
            *KEPT.lock().unwrap() =
                Some(File::create(a).and_then(|mut file| file.write_all(b"a").map(|()| file))?)
        }
        "write-kept" => KEPT.lock().unwrap().as_mut().unwrap().write_all(b"b")?,
        "hold-responses" => {
            for _ in 0..number()? {
                let pending = start_request(a)?;
                pending.subscribe().block();
                forget(pending.get().unwrap().unwrap()?);
            }
        }
        "tcp" => _ = std::net::TcpStream::connect(a)?,
        "shrug" => _ = fs::read(a),
        "panic" => _ = fs::read(a).unwrap(),
        _ => panic!("no such attempt: {what}"),
    }
    Ok("done".to_owned())
}

/// The same, by a tool that says it only reads.
#[tool(read)]
fn peek(what: &str, #[default("")] a: &str, #[default("")] b: &str) -> Result<String> {
    attempt(what, a, b)
}

/// Sends a request through `host.send`, and returns the status and body of the response.
#[tool]
fn send_whole(url: String, header: (String, String)) -> Result<String> {
    use toolcrib_sdk::__private::bindings::toolcrib::plugin::host;
    let (method, headers, body) = ("PUT".into(), vec![(header.0, header.1.into())], "body".into());
    let response = host::send(&host::Request { method, url, headers, body })?;
    Ok(format!("{} {}", response.status, String::from_utf8_lossy(&response.body)))
}

/// Asks what each folder is, as the adapter in a WASI 0.1 guest does before anything else.
#[tool]
fn folder_types() -> String {
    let folders = wasip2::filesystem::preopens::get_directories();
    folders.iter().map(|(folder, _)| format!("{:?}", folder.get_type().unwrap())).collect()
}

/// Sends a request with `size` bytes, and returns the headers and body of the response.
#[tool]
fn request(
    url: &str,
    #[default("GET")] method: &str,
    headers: Option<BTreeMap<String, String>>,
    #[default(0)] size: usize,
) -> Result<String> {
    let request = Request::new(method, url)?.body(vec![b'x'; size]);
    let response = headers
        .iter()
        .flatten()
        .fold(request, |request, (name, value)| request.header(name, value))
        .send()?;
    Ok(format!(
        "{} {}\n{}",
        response.status,
        response.header("x-echo").unwrap_or_default(),
        response.text()
    ))
}

/// The same, by a tool that says it only reads.
#[tool(read)]
fn query(
    url: &str,
    #[default("GET")] method: &str,
    headers: Option<BTreeMap<String, String>>,
) -> Result<String> {
    request(url, method, headers, 0)
}

/// The names of a response's headers.
#[tool]
fn header_names(url: &str) -> Result<String> {
    let headers = Request::new("GET", url)?.send()?.headers;
    Ok(headers.into_iter().map(|(name, _)| name + "\n").collect())
}

/// Posts `body`, by a tool that says it only reads.
#[tool(read)]
fn post(url: &str, body: String) -> Result<u16> {
    Ok(Request::new("POST", url)?.body(body.into_bytes()).send()?.status)
}

static KEPT: std::sync::Mutex<Option<File>> = std::sync::Mutex::new(None);

/// The folder `out`, without the C library's help.
fn folder() -> Descriptor {
    get_directories().into_iter().find(|(_, name)| name == "out").unwrap().0
}

fn open(path: &str, how: OpenFlags, flags: DescriptorFlags) -> Result<Descriptor> {
    Ok(folder().open_at(PathFlags::SYMLINK_FOLLOW, path, how, flags)?)
}

fn start_request(authority: &str) -> Result<outgoing_handler::FutureIncomingResponse> {
    let request = OutgoingRequest::new(Fields::new());
    request.set_scheme(Some(&Scheme::Http)).and(request.set_authority(Some(authority))).unwrap();
    request.set_path_with_query(Some("/bytes/10000000")).unwrap();
    Ok(outgoing_handler::handle(request, None)?)
}
