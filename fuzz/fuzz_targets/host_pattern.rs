//! The input is up to four words, each tried both as a pattern and as the rest of an HTTP(S) URL.

#![no_main]

use libfuzzer_sys::fuzz_target;
use toolcrib::config::HostPattern;
use url::Url;

fuzz_target!(|text: &str| {
    let (mut patterns, mut urls) = (Vec::<HostPattern>::new(), Vec::new());
    for word in text.split([' ', '\n']).take(4) {
        patterns.extend(word.parse());
        urls.extend(["http", "https"].iter().flat_map(|s| Url::parse(&format!("{s}://{word}"))));
    }
    for url in &urls {
        if let Some(own) = HostPattern::of(url) {
            assert!(own.is_exact() && own.matches(url), "{own} and {url}");
            patterns.push(own);
        }
    }
    for pattern in &patterns {
        // Refusals print a pattern for the user to copy into the config.
        assert_eq!(pattern.to_string().parse().as_ref(), Ok(pattern));
        assert!(pattern.covers(pattern));
        for url in urls.iter().filter(|url| pattern.matches(url)) {
            assert!(matches_as_text(&pattern.to_string(), url), "{pattern} matches {url}");
            // `covers` takes a missing port for 443, so it says nothing about plain HTTP.
            for wider in patterns.iter().filter(|wider| wider.covers(pattern)) {
                assert!(
                    url.scheme() == "http" || wider.matches(url),
                    "{wider} covers {pattern}, but not {url}"
                );
            }
        }
    }
});

/// A second implementation of matching, which compares canonical text.
fn matches_as_text(pattern: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap().trim_end_matches('.');
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap());
    let fits = |server: &str| match pattern.strip_prefix('*') {
        Some(ending) => server.ends_with(ending),
        None => server == pattern,
    };
    fits(&with_port) || (url.port().is_none() && fits(host))
}
