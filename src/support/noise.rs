//! Drops what is new in each result or error and means nothing: an id, a time or a duration.

use regex::bytes::{Regex, regex};

const MOST_NAMED_IDS: usize = 8;

/// A count, a percentage or a position is not noise, because a poll whose number moves on is progress.
fn noise() -> &'static Regex {
    regex!(
        r"(?xi-u)
    (?<position> \b (?: (?:to|at|past|through|after)\x20 | (?:last|latest|max|highest|current|next)[\x20_]?(?:[a-z]+[\x20_])? )
        id\x22?\s?[:=\x20]\s?\x22?[0-9]+ (?:[^\w-]|$) )  # a number that says how far the work has come
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b       # a UUID
    | \b(?:[0-9]+[a-f]|[a-f]+[0-9])[0-9a-f]{6}[0-9a-f]*\b # a hexadecimal id or hash
    | \b0x[0-9a-f]{6,}\b                                  # an address
    | \b(?:req|msg|call|toolu)_[0-9a-z]{6,}               # an id of an API
    | (?:(?:\b|_)p?id|(?-i:[a-z]I[dD]))\x22?\s?[:=\x20]\s?\x22?[a-z_-]*[0-9][\w-]* # a value that is called an id
    | /tmp/[\w.-]*[0-9][\w.-]*                            # a temporary file
    | (?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T\x20])?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)? # a time
    | \b[0-9]{9,}(?:\.[0-9]+)?(?:\s*$|[^\x20\w])          # a clock's reading, which has no unit
    | \b1[6-9][0-9]{8}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?\b         # a Unix time
    | (?:duration|elapsed|took|latency|time)\w*\x22?[:=]?\s*[0-9][0-9.]* # a named duration
    | \b(?:[0-9]+[hm]\x20?)?[0-9]+(?:\.[0-9]+)?\x20?(?:ns|us|ms|s|secs?|seconds?)\b # a duration
    "
    )
}

/// Two texts say the same if this leaves the same of both.
pub fn remove(text: &str) -> String {
    // An id that a text names is noise wherever else it stands in that text, as in a path.
    let named_id = regex!(r"(?-u)(?:\b[iI][dD]|[a-z]I[dD]|_id)\x22?[:=>] ?\x22?([\w-]{8,})");
    let found = named_id.captures_iter(text.as_bytes()).take(MOST_NAMED_IDS);
    let ids = found.filter_map(|found| text.get(found.get(1)?.range()));
    // A number that stands only once may be a position.
    let ids = ids.filter(|id| id.parse::<u64>().is_err() || text.matches(id).nth(1).is_some());
    let text = ids.fold(String::from(text), |text, id| text.replace(id, ""));
    String::from_utf8_lossy(&noise().replace_all(text.as_bytes(), b"$position")).into()
}

/// Two errors are alike if this leaves the same of both. A failure whose numbers move is still no progress.
pub fn kind_of_error(error: &str) -> String {
    let error = remove(error);
    // In an error as short as `HTTP 400`, the number is all that names the cause.
    if error.split_whitespace().nth(2).is_none() {
        return error;
    }
    error.replace(char::is_numeric, "")
}
