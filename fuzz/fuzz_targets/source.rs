//! The input is what a user passes to `toolcrib add`.

#![no_main]

use libfuzzer_sys::fuzz_target;
use toolcrib::install::{Repository, Source};
use url::{Host, Url};

const PASSWORD: &str = "hunter2";

fuzz_target!(|text: &str| {
    let parsed = text.parse::<Source>();
    let shown = parsed.as_ref().map_or_else(ToString::to_string, ToString::to_string);
    if text.matches(PASSWORD).count() == 1
        && text.contains(&format!(":{PASSWORD}@"))
        && Url::parse(text).is_ok_and(|url| url.password() == Some(PASSWORD))
    {
        assert!(!shown.contains(PASSWORD), "the password is in {shown:?}");
    }

    let Ok(source) = parsed else { return };
    assert_eq!(shown.parse::<Source>().ok().as_ref(), Some(&source), "{text:?} is {shown:?}");
    assert!(!source.name().contains('/'));
    match &source {
        Source::Git(repository) | Source::Entry(_, repository) => check_repository(repository),
        Source::Download(url, _) => {
            assert!(matches!(url.scheme(), "http" | "https"), "a download from {url}");
            check_url(url);
        }
        _ => {}
    }
});

fn check_repository(repository: &Repository) {
    let shown = repository.to_string();
    let (place, fragment) = shown.split_once('#').unwrap_or((&shown, ""));
    let (reference, folder) = fragment.split_once(':').unwrap_or((fragment, ""));
    assert!(!place.starts_with('-') && !reference.starts_with('-'), "an option for git: {shown}");
    assert!(!folder.starts_with('/') && folder.split(['/', '\\']).all(|part| part != ".."));
    // An scp-style address is no URL.
    if let Ok(url) = Url::parse(place) {
        assert!(["https", "ssh", "file", "http", "git"].contains(&url.scheme()), "{url}");
        check_url(&url);
    }
}

fn check_url(url: &Url) {
    assert!(url.password().is_none() && (url.scheme() == "ssh" || url.username().is_empty()));
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    assert!(is_loopback || !matches!(url.scheme(), "http" | "git"), "{url} is not encrypted");
}
