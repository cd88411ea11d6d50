//! Feeds the parsers that decide what a request may reach, and compares them with other people's. An input's first byte
//! picks the parser.

#![no_main]

use bytes::Bytes;
use floegate::protocol::{
    Name, Namespace, Object, Operation, Role, Route, UNIT_SEPARATOR, find_operation, split_metadata_reply,
};
use floegate::vending::{Folder, SignRequest, Store};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match (input.split_first(), input.get(1..).and_then(|rest| str::from_utf8(rest).ok())) {
        (Some((b'n', _)), Some(text)) => drop(names(text)),
        (Some((b'p', _)), Some(text)) => drop(path(text)),
        (Some((b's', _)), Some(text)) => drop(signing(text)),
        (Some((b'e', replies)), _) => envelopes(replies),
        _ => {}
    }
});

/// Whatever a URL parser does to the path on its way, a remote reads the names that were authorized.
fn assert_arrives(route: &Route) {
    let mut sent = "http://remote".to_owned();
    route.write_path(&mut sent, "wh", "%1F");
    let url = Url::parse(&sent).expect("a path that the gateway wrote");
    assert_eq!(find_operation(route.operation.method(), url.path()).ok(), Some(route.operation), "{url}");
    assert_eq!(
        Route::parse(route.operation, url.path()).ok().map(|(_, arrived)| arrived).as_ref(),
        Some(route),
        "{url}"
    );
}

/// A namespace, and on the next line a table's name.
fn names(text: &str) -> Option<()> {
    let (levels, name) = text.split_once('\n')?;
    let namespace = Namespace::split(levels, UNIT_SEPARATOR).ok().filter(|namespace| !namespace.is_empty())?;
    assert_eq!(namespace.join_levels(), levels);
    assert_arrives(&Route::new(Operation::LoadTable, namespace, Some(Name::new(name).ok()?)));
    Some(())
}

/// A request line.
fn path(line: &str) -> Option<()> {
    let (method, path) = line.split_once(' ')?;
    let operation = find_operation(&method.parse().ok()?, path).ok()?;
    assert_arrives(&Route::parse(operation, path).ok()?.1);
    Some(())
}

/// Two replies to loads of one table, with a zero between them.
fn envelopes(replies: &[u8]) {
    let mut known = None;
    for reply in replies.splitn(2, |byte| *byte == 0).map(Bytes::copy_from_slice) {
        let theirs = serde_json::from_slice::<Value>(&reply).ok();
        if let Ok(object) = Object::parse(&reply) {
            assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&reply).is_ok(), "it took what is not JSON");
            assert!(theirs.is_none() || serde_json::from_slice::<Value>(&object.to_bytes()).ok() == theirs);
        }
        let (afresh, split) =
            (split_metadata_reply(&reply, None).ok(), split_metadata_reply(&reply, known.as_ref()).ok());
        let [sent_afresh, sent] = [&afresh, &split].map(|split| split.as_ref().map(|split| split.reply.to_bytes()));
        assert_eq!(sent, sent_afresh, "the last load changed what this one gives");
        assert!(sent.is_none() || Object::parse(&reply).is_ok(), "the short way took what the long one refuses");
        if let Some((sent, theirs)) = sent.zip(theirs) {
            assert_only_properties_are_lost(serde_json::from_slice(&sent).expect("it sends JSON"), theirs);
        }
        known = split.map(|split| split.metadata);
    }
}

fn assert_only_properties_are_lost(mut sent: Value, mut received: Value) {
    let [kept, all] = [&mut sent, &mut received].map(|reply| reply["metadata"]["properties"].take());
    assert_eq!(sent, received);
    for (key, value) in kept.as_object().into_iter().flatten() {
        assert!(all[key] == *value && !["s3.endpoint", "py-io-impl", "s3.signer.uri"].contains(&key.as_str()), "{key}");
    }
}

/// An HTTP request to the store, by a holder of the table at `s3://lake/t`.
fn signing(text: &str) -> Option<()> {
    let (head, body) = text.split_once("\n\n").map_or((text, None), |(head, body)| (head, Some(body)));
    let (method, uri) = head.lines().next()?.split_once(' ')?;
    let headers: Vec<_> = head.lines().skip(1).filter_map(|line| line.split_once(": ")).collect();
    let fields: Value = headers.iter().map(|(name, value)| (*name, vec![*value])).collect();
    let request = json!({"region": "r", "method": method, "uri": uri, "headers": fields, "body": body});
    let (request, folders): (SignRequest, _) =
        (serde_json::from_value(request).ok()?, [Folder::parse("s3://lake/t").ok()?]);
    let store = Store::of(&[("s3.endpoint".to_owned(), "http://store".to_owned())].into());
    request.check(&folders, &store, Role::Write).ok()?;
    assert!(request.check(&folders, &store, Role::Read).is_err() || ["GET", "HEAD"].contains(&method));

    // A URL that a browser's parser refuses reaches nothing.
    let url = Url::parse(uri).ok()?;
    assert_eq!(url.host_str(), Some("store"));
    let values_of = |key| url.query_pairs().filter(move |(name, _)| name == key).map(|(_, value)| value.into_owned());
    let mut reached = match (decoded(url.path()).as_str(), method) {
        ("/lake" | "/lake/", "HEAD") => Vec::new(),
        ("/lake" | "/lake/", "GET") if values_of("location").next().is_some() => Vec::new(),
        ("/lake" | "/lake/", "GET") => vec![format!("/lake/{}", values_of("prefix").last().unwrap_or_default())],
        ("/lake" | "/lake/", "POST") => deleted_keys(body.expect("a batch delete has a body")),
        (path, _) => vec![path.to_owned()],
    };
    let sources = fields.as_object()?.iter().filter(|(name, _)| name.eq_ignore_ascii_case("x-amz-copy-source"));
    reached.extend(sources.filter_map(|(_, source)| {
        Some(format!("/{}", decoded(source[0].as_str()?.split('?').next()?).trim_start_matches('/')))
    }));
    for path in reached {
        assert!(path.starts_with("/lake/t/") && !path.split(['/', '\\']).any(|level| level == ".."), "{path}");
    }
    Some(())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Of every element named `Key`, at any depth, with any prefix or attribute.
fn deleted_keys(body: &str) -> Vec<String> {
    let elements = body.split('<').skip(1).filter_map(|element| element.split_once('>'));
    let is_key = |tag: &str| {
        !tag.starts_with('/') && tag.split_whitespace().next().and_then(|name| name.rsplit(':').next()) == Some("Key")
    };
    let keys = elements.filter(|(tag, _)| is_key(tag));
    keys.map(|(_, key)| format!("/lake/{}", quick_xml::escape::unescape(key).unwrap_or_default())).collect()
}
