//! Writes the commands that we print for the operator, so that any POSIX shell reads them back.

use std::path::Path;

use super::text;

/// The words as one command line. It holds nothing that a terminal would act on.
pub fn join<Word: AsRef<str>>(words: impl IntoIterator<Item = Word>) -> String {
    let quoted: Vec<String> = words.into_iter().map(|word| quote(word.as_ref())).collect();
    quoted.join(" ")
}

/// Like [`join`], after a change to this folder, and with a variable that names a path.
pub fn in_folder<Word: AsRef<str>>(
    folder: Option<&str>,
    variable: Option<(&str, &Path)>,
    words: impl IntoIterator<Item = Word>,
) -> String {
    let change = folder.map(|folder| format!("cd {} && ", quote(folder)));
    let set = variable.map(|(name, path)| format!("{name}={} ", quote(&path.to_string_lossy())));
    change.into_iter().chain(set).chain([join(words)]).collect()
}

/// One word. A shell cannot pass on a NUL, and drops line feeds at the end of the word.
pub fn quote(word: &str) -> String {
    if !word.contains(text::is_unsafe)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted.into_owned();
    }
    // `$'…'` would be shorter, but dash does not know it.
    let mut escaped = String::new();
    for byte in word.bytes() {
        if byte.is_ascii_alphanumeric() {
            escaped.push(char::from(byte));
        } else {
            escaped += &format!("\\{byte:03o}");
        }
    }
    format!("\"$(printf '{escaped}')\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_the_same_words() {
        let words = [
            "plain",
            "",
            "run 1;true",
            "$(echo no) `echo no` 'a' \"b\" \\ ! * ~",
            "-\x1b[2J%s\\n7",
            "two\nlines\t\u{9b}\u{202e}é",
        ];
        let command = join(["printf", "%s\\0"].iter().chain(&words));
        assert!(!command.contains(text::is_unsafe), "{command:?}");

        let mut shell = std::process::Command::new("/bin/sh");
        let printed = shell.args(["-c", &command]).output().unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap();
        assert_eq!(Vec::from_iter(printed.split_terminator('\0')), words);
    }
}
