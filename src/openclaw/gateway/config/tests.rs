
use proptest::prelude::*;

use super::*;

/// A state directory with these files; `DIR` in them stands for it.
fn with_config<T>(files: &[(&str, &str)], variables: &[(&str, &str)], ask: fn(&Config) -> T) -> T {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(
            dir.path().join(name),
            text.replace("DIR", dir.path().to_str().unwrap()),
        )
        .unwrap();
    }
    let variables = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    ask(&Config::read(locate(dir.path(), &variables), dir.path(), variables).unwrap())
}

fn describe(config: &Config) -> String {
    match config.secret() {
        Ok(Secret::Token(text)) => format!("token {text}"),
        Ok(Secret::Password(text)) => format!("password {text}"),
        Ok(Secret::NotNeeded) => "none".into(),
        Err(error) => format!("{error:#}"),
    }
}

fn secret(gateway: &str, variables: &[(&str, &str)]) -> String {
    with_config(
        &[("openclaw.json", &format!("{{gateway: {gateway}}}"))],
        variables,
        describe,
    )
}

#[test]
fn the_token_comes_from_the_config_then_the_environment_then_the_remote_section() {
    let set = [("OPENCLAW_GATEWAY_TOKEN", "env")];
    assert_eq!(
        secret("{auth: {token: ' file '}, remote: {token: 'remote'}}", &set),
        "token file"
    );
    assert_eq!(secret("{remote: {token: 'remote'}}", &set), "token env");
    assert_eq!(secret("{remote: {token: 'remote'}}", &[]), "token remote");
    assert!(
        secret("{mode: 'remote', remote: {token: 'remote'}}", &[])
            .starts_with("no gateway token was found")
    );
}

#[test]
fn the_mode_picks_the_kind_of_secret() {
    assert_eq!(
        secret("{auth: {token: 't', password: 'p'}}", &[]),
        "password p"
    );
    assert_eq!(
        secret("{auth: {mode: 'token', token: 't', password: 'p'}}", &[]),
        "token t"
    );
    assert_eq!(secret("{auth: {mode: 'none', token: 't'}}", &[]), "none");
    assert!(
        secret("{auth: {mode: 'password', token: 't'}}", &[])
            .contains("export OPENCLAW_GATEWAY_PASSWORD")
    );
}

#[test]
fn variables_are_substituted() {
    let token = |text: &str| secret(&format!("{{auth: {{token: {text}}}}}"), &[("A_1", "x")]);
    assert_eq!(
        token("'<${A_1}|$${A_1}|${a}|$|${'"),
        "token <x|${A_1}|${a}|$|${"
    );
    assert_eq!(token("'$A_1'"), "token x");
    assert_eq!(
        token("{source: 'env', provider: 'default', id: 'A_1'}"),
        "token x"
    );
    assert!(token("'${B}'").ends_with("the variable B is not set here or in .env"));
}

#[test]
fn the_environment_beats_the_env_file_which_beats_the_config() {
    let config = (
        "openclaw.json",
        "{env: {C: 'c3', vars: {B: 'b3'}}, gateway: {auth: {token: '${A}|${B}|${C}|${D}'}}}",
    );
    let file = (
        ".env",
        "\u{feff}A=a2\r\n# B=no\r\nexport B = pa$$ word # mine\r\nD='d#=2'\r\njunk\r\n",
    );
    assert_eq!(
        with_config(&[config, file], &[("A", "a1")], describe),
        "token a1|pa$$ word|c3|d#=2"
    );
}

#[test]
fn a_file_secret_is_a_whole_file_or_a_json_pointer() {
    let token = |provider: &str, id: &str| {
        let providers = "{one: {path: 'DIR/one', mode: 'singleValue'}, many: {path: 'DIR/many'}}";
        let reference = format!("{{source: 'file', provider: '{provider}', id: '{id}'}}");
        let config = format!(
            "{{secrets: {{providers: {providers}}}, gateway: {{auth: {{token: {reference}}}}}}}"
        );
        with_config(
            &[
                ("openclaw.json", &config),
                ("one", "1\r\n"),
                ("many", r#"{"a/b": {"c": "2"}}"#),
            ],
            &[],
            describe,
        )
    };
    assert_eq!(token("one", "value"), "token 1");
    assert_eq!(token("many", "/a~1b/c"), "token 2");
    assert!(token("many", "/x").ends_with("has no text at \"/x\""));
    assert!(token("other", "/x").ends_with("no file provider \"other\""));
}

#[test]
fn a_secret_that_needs_a_program_is_taken_from_the_environment() {
    let gateway = "{auth: {token: {source: 'exec', provider: 'vault', id: 'gateway'}}}";
    assert!(secret(gateway, &[]).contains("export OPENCLAW_GATEWAY_TOKEN"));
    assert_eq!(
        secret(gateway, &[("OPENCLAW_GATEWAY_TOKEN", "env")]),
        "token env"
    );
}

#[test]
fn the_port_comes_from_the_environment_then_the_config_then_the_profile() {
    let file = [("clawdbot.json", "{gateway: {port: 4000}}")];
    assert_eq!(
        with_config(
            &file,
            &[("OPENCLAW_GATEWAY_PORT", "[::1]:5000")],
            Config::port
        ),
        5000
    );
    assert_eq!(
        with_config(&file, &[("OPENCLAW_GATEWAY_PORT", "soon")], Config::port),
        4000
    );
    assert_eq!(
        with_config(&[], &[("OPENCLAW_PROFILE", "a")], Config::port),
        22_220
    );
    assert_eq!(
        with_config(&[], &[("OPENCLAW_PROFILE", "default")], Config::port),
        18_789
    );
}

#[test]
fn slots_are_known_only_where_one_limit_holds_for_all() {
    let slots = |text| with_config(&[("openclaw.json", text)], &[], Config::slots);
    assert_eq!(slots("{tools: {swarm: {maxConcurrent: 2}}}"), Some(2));
    assert_eq!(slots("{tools: {swarm: {maxConcurrent: 3.0}}}"), Some(3));
    assert_eq!(slots("{tools: {swarm: true}}"), Some(8));
    assert_eq!(
        slots("{agents: {entries: {a: {tools: {swarm: {maxConcurrent: 2}}}}}}"),
        None
    );
    assert_eq!(with_config(&[], &[], Config::slots), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_quoted_value_survives_any_lines_before_it(junk in "(\\PC|\n){0,80}", value in "[!-&(-~]{0,20}") {
        prop_assert_eq!(&parse_env(&format!("{junk}\nKEY='{value}'"))["KEY"], &value);
    }

    #[test]
    fn text_without_a_variable_is_left_alone(text in "[${}a-cé]{0,20}") {
        let config = Config { path: PathBuf::new(), tree: Value::Null, variables: Variables::new() };
        prop_assert_eq!(config.substitute(&text).unwrap(), text);
    }
}
