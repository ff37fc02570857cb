//! Chooses a URL's proxy from the environment, by the same rules as curl.

use anyhow::{Context, Result, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

const DEFAULT_HTTP_PROXY_PORT: u16 = 1080;

/// `variable` gives the value of an environment variable.
pub fn choose(url: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|&name| {
            let value = variable(name)?;
            (!value.is_empty()).then_some((name, value))
        })
    };
    // HTTP_PROXY is never used, because a web server sets that variable from a request's header.
    let names: &[&str] = match url.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    };
    let Some((name, proxy)) = first_set(names) else {
        return Ok(None);
    };
    let (_, exceptions) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    let matcher = Matcher::builder()
        .all(&proxy)
        .no(exceptions.replace(' ', ","))
        .build_strict();
    if matcher.is_ok_and(|matcher| matcher.intercept(url).is_none()) {
        return Ok(None);
    }
    parse(name, &proxy).map(Some)
}

/// An error never quotes the value, which may hold a password.
fn parse(name: &str, value: &str) -> Result<Proxy> {
    let invalid = || format!("{name} is not the URL of a proxy");
    let proxy = Proxy::new(value).ok().with_context(invalid)?;
    ensure!(
        matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https),
        "{name} names a SOCKS proxy, which unstrand cannot use; add the host to no_proxy, or send alerts with --exec and curl"
    );
    match proxy.uri().authority() {
        Some(authority)
            if authority.port().is_none() && proxy.protocol() == ProxyProtocol::Http =>
        {
            let with_port = Proxy::new(&format!("http://{authority}:{DEFAULT_HTTP_PROXY_PORT}"));
            with_port.ok().with_context(invalid)
        }
        _ => Ok(proxy),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, environment: &[(&str, &str)]) -> Result<Option<String>> {
        let variable = |name: &str| {
            let (_, value) = environment.iter().find(|(set, _)| *set == name)?;
            Some(value.to_string())
        };
        let proxy = choose(&url.parse().unwrap(), variable)?;
        Ok(proxy.map(|proxy| format!("{}:{}", proxy.host(), proxy.port())))
    }

    #[test]
    fn the_scheme_of_the_url_selects_the_variable() {
        let environment = [
            ("HTTP_PROXY", "http://ignored:1"),
            ("HTTPS_PROXY", "http://secure:2"),
            ("https_proxy", ""),
        ];
        let proxy = |url| chosen(url, &environment).unwrap();
        assert_eq!(proxy("https://a.test/").as_deref(), Some("secure:2"));
        assert_eq!(proxy("http://a.test/"), None);

        let environment = [("ALL_PROXY", "other"), ("http_proxy", "plain:3")];
        let proxy = |url| chosen(url, &environment).unwrap();
        assert_eq!(proxy("http://a.test/").as_deref(), Some("plain:3"));
        assert_eq!(proxy("https://a.test/").as_deref(), Some("other:1080"));
    }

    #[test]
    fn an_exception_covers_its_subdomains_and_its_address_range() {
        let is_excepted = |host, exceptions| {
            let environment = [("http_proxy", "proxy:1"), ("no_proxy", exceptions)];
            let proxy = chosen(&format!("http://{host}/"), &environment);
            proxy.unwrap().is_none()
        };
        let exceptions = "other.test, Example.test,.dot.test 10.0.0.0/8,::1";
        for (host, expected) in [
            ("example.test", true),
            ("hooks.example.test.", true),
            ("badexample.test", false),
            ("dot.test", true),
            ("10.2.3.4", true),
            ("11.2.3.4", false),
            ("[::1]", true),
        ] {
            assert_eq!(is_excepted(host, exceptions), expected, "{host}");
        }
        assert!(is_excepted("a.test", "*"));
    }

    #[test]
    fn a_socks_proxy_is_refused_unless_the_host_is_excepted() {
        let socks = ("ALL_PROXY", "socks5://me:SECRET@proxy:1");
        let refusal = format!("{:#}", chosen("http://a.test/", &[socks]).unwrap_err());
        assert!(
            refusal.contains("ALL_PROXY names a SOCKS proxy"),
            "{refusal}"
        );
        assert!(!refusal.contains("SECRET"));
        let excepted = chosen("http://a.test/", &[socks, ("NO_PROXY", "a.test")]);
        assert_eq!(excepted.unwrap(), None);
    }
}
