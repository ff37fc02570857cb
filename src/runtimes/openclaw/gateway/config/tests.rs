use std::os::unix::fs::PermissionsExt;

use super::*;

const UNIT: &str = "../.config/systemd/user/openclaw-gateway.service";

/// A home directory with a state directory, and a gateway on it.
struct Installation {
    home: tempfile::TempDir,
    state_dir: PathBuf,
    variables: Variables,
    gateway: RunningGateway,
}

impl Installation {
    /// File names are relative to the state directory. `@STATE` in a text stands for that directory.
    fn with_files(files: &[(&str, &str)]) -> Self {
        Self::named(".openclaw", files)
    }

    fn named(folder: &str, files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let state_dir = home.path().canonicalize().unwrap().join(folder);
        files::create_private_dir(&state_dir.join("state")).unwrap();
        for (name, text) in files {
            let text = text.replace("@STATE", state_dir.to_str().unwrap());
            files::write_private(&state_dir.join(name), text.as_bytes()).unwrap();
        }
        Self {
            home,
            state_dir,
            variables: Variables::default(),
            gateway: RunningGateway::default(),
        }
    }

    /// `section` is the config's `gateway` section.
    fn with_gateway_section(section: &str) -> Self {
        Self::with_files(&[("openclaw.json", &format!("{{gateway: {section}}}"))])
    }

    fn export(mut self, assignment: &str) -> Self {
        let variable = Variables::from_dotenv(assignment);
        self.variables.add_missing(&variable);
        self
    }

    fn site(&self) -> Site {
        Site::find(&self.state_dir, &self.variables).unwrap()
    }

    fn config(&self) -> GatewayConfig {
        let site = self.site();
        GatewayConfig::read(site.config_path.clone(), &site, &self.variables).unwrap()
    }

    /// The secrets that a login would try, or the error.
    fn secrets(&self) -> String {
        let describe = |secret: &Secret| match secret {
            Secret::Token(text) => format!("token {text}"),
            Secret::Password(text) => format!("password {text}"),
            Secret::NotNeeded => "none".into(),
        };
        match self.config().secrets(&self.site(), &self.gateway) {
            Ok(secrets) => secrets.iter().map(describe).collect::<Vec<_>>().join(", "),
            Err(error) => format!("{error:#}"),
        }
    }
}

fn secrets_of(section: &str) -> String {
    Installation::with_gateway_section(section).secrets()
}

#[test]
fn the_token_comes_from_the_config_then_the_variable_then_the_remote_section() {
    let with_variable = |section| {
        let installation = Installation::with_gateway_section(section);
        installation.export("OPENCLAW_GATEWAY_TOKEN=env").secrets()
    };
    assert_eq!(with_variable("{auth: {token: ' file '}}"), "token file");
    assert_eq!(with_variable("{remote: {token: 'remote'}}"), "token env");
    assert_eq!(secrets_of("{remote: {token: 'remote'}}"), "token remote");
    let in_remote_mode = secrets_of("{mode: 'remote', remote: {token: 'remote'}}");
    assert!(in_remote_mode.starts_with("no gateway token was found"));
}

#[test]
fn the_mode_picks_the_kind_of_secret() {
    for (auth, expected) in [
        ("{token: 't', password: 'p'}", "password p"),
        ("{mode: 'token', token: 't', password: 'p'}", "token t"),
        ("{mode: 'none', token: 't'}", "none"),
        (
            "{mode: 'password', token: 't'}",
            "export OPENCLAW_GATEWAY_PASSWORD",
        ),
    ] {
        let found = secrets_of(&format!("{{auth: {auth}}}"));
        assert!(found.ends_with(expected), "{auth}: {found}");
    }
}

#[test]
fn variables_are_substituted() {
    let token = |setting: &str| {
        let section = format!("{{auth: {{token: {setting}}}}}");
        let installation = Installation::with_gateway_section(&section);
        installation.export("A_1=x").secrets()
    };
    assert_eq!(
        token("'<${A_1}|$${A_1}|${a}|$|${'"),
        "token <x|${A_1}|${a}|$|${"
    );
    for reference in [
        "'$A_1'",
        "'secretref-env:A_1'",
        "{source: 'env', id: 'A_1'}",
    ] {
        assert_eq!(token(reference), "token x");
    }
    assert!(token("'${B}'").contains("the variable B is not set"));
}

#[test]
fn our_variables_beat_dotenv_which_beats_the_fallback_file_and_then_the_config() {
    let installation = Installation::with_files(&[
        (
            "openclaw.json",
            "{env: {C: 'c4', vars: {E: 'e4'}}, gateway: {auth: {token: '${A}|${B}|${C}|${D}|${E}'}}}",
        ),
        (
            ".env",
            "\u{feff}A=a2\r\n# B=no\r\nexport B = pa$$ word # mine\r\nD='d#=2'\r\njunk\r\n",
        ),
        ("../.config/openclaw/gateway.env", "B=b3\nE=e3"),
    ]);
    let secrets = installation.export("A=a1").secrets();
    assert_eq!(secrets, "token a1|pa$$ word|c4|d#=2|e3");
}

#[test]
fn a_file_secret_is_a_whole_file_or_a_json_pointer() {
    let token = |provider: &str, id: &str| {
        let providers =
            "{one: {path: '@STATE/one', mode: 'singleValue'}, many: {path: '/inner/many'}}";
        let reference = format!("{{source: 'file', provider: '{provider}', id: '{id}'}}");
        let config = format!(
            "{{secrets: {{providers: {providers}}}, gateway: {{auth: {{token: {reference}}}}}}}"
        );
        let mut installation = Installation::with_files(&[
            ("openclaw.json", &config),
            ("one", "1\r\n"),
            ("many", r#"{"a/b": {"c": "2"}}"#),
        ]);
        // The gateway is in a container, where the state directory is `/inner`.
        installation.gateway.foreign_state_dir = Some("/inner".into());
        installation.secrets()
    };
    assert_eq!(token("one", "value"), "token 1");
    assert_eq!(token("many", "/a~1b/c"), "token 2");
    assert!(token("many", "/x").ends_with("has no text at \"/x\""));
    assert!(token("other", "/x").ends_with("no file provider \"other\""));
}

#[test]
fn a_store_secret_is_the_teams_entry_unless_that_is_deleted() {
    let installation =
        Installation::with_gateway_section("{auth: {token: {source: 'store', id: 'T'}}}");
    let store = rusqlite::Connection::open(installation.site().database).unwrap();
    let rows =
        "CREATE TABLE secret_store_entries (scope_kind, scope_id, name, value, deleted_at_ms);
        INSERT INTO secret_store_entries
        VALUES ('identity', 'me', 'T', 'personal', NULL), ('team', '', 'T', 'shared', NULL)";
    store.execute_batch(rows).unwrap();
    assert_eq!(installation.secrets(), "token shared");
    let delete = "UPDATE secret_store_entries SET deleted_at_ms = 1 WHERE scope_kind = 'team'";
    store.execute_batch(delete).unwrap();
    assert!(installation.secrets().ends_with("has no entry \"T\""));
}

#[test]
fn a_secret_that_needs_a_command_is_taken_from_the_variable() {
    let section = "{auth: {token: {source: 'exec', provider: 'vault', id: 'gateway'}}}";
    assert!(secrets_of(section).contains("export OPENCLAW_GATEWAY_TOKEN"));
    let installation = Installation::with_gateway_section(section);
    let secrets = installation.export("OPENCLAW_GATEWAY_TOKEN=env").secrets();
    assert_eq!(secrets, "token env");
}

#[test]
fn each_place_where_a_service_keeps_a_variable_is_read() {
    let drop_in = format!("{UNIT}.d/secret.conf");
    let plist = "../Library/LaunchAgents/ai.openclaw.gateway.plist";
    let expected = r#"token a'b "c" $d%&"#;
    let in_systemd_file = r#"OPENCLAW_GATEWAY_TOKEN="a'b \"c\" \$d%&""#;
    let inline = r#"Environment=X=1 "OPENCLAW_GATEWAY_TOKEN=a'b \"c\" $d%%&""#;
    let installations: [&[(&str, &str)]; 7] = [
        &[("gateway.systemd.env", in_systemd_file)],
        &[(UNIT, inline)],
        &[
            (UNIT, "Environment=OPENCLAW_GATEWAY_TOKEN=it's-old"),
            (&drop_in, inline),
        ],
        &[
            (
                UNIT,
                "EnvironmentFile=-%h/mine.env\nEnvironment=OPENCLAW_GATEWAY_TOKEN=old",
            ),
            ("../mine.env", in_systemd_file),
        ],
        &[(
            "../.config/systemd/user/renamed.service",
            &format!("Environment=OPENCLAW_SERVICE_MARKER=openclaw\n{inline}"),
        )],
        &[(
            "service-env/ai.openclaw.gateway.env",
            "# A comment's text\nexport OPENCLAW_GATEWAY_TOKEN='a'\\''b \"c\" $d%&'\n",
        )],
        &[(
            plist,
            "<key>EnvironmentVariables</key><dict><key>OPENCLAW_GATEWAY_TOKEN</key>\n \
             <string>a&apos;b &quot;c&quot; $d%&amp;</string></dict>",
        )],
    ];
    for files in installations {
        let secrets = Installation::with_files(files).secrets();
        assert_eq!(secrets, expected, "{files:?}");
    }
}

#[test]
fn only_the_gateway_service_of_this_state_directory_counts() {
    let unit = |name: &str| format!("../.config/systemd/user/openclaw-{name}.service");
    let text = |token: &str, variable: &str| {
        format!(
            "Environment=OPENCLAW_SERVICE_MARKER=openclaw OPENCLAW_GATEWAY_TOKEN={token} {variable}"
        )
    };
    let node = text("node", "OPENCLAW_PROFILE=work OPENCLAW_SERVICE_KIND=node");
    let files = [
        (unit("gateway"), text("default", "")),
        (unit("gateway-a"), text("other", "OPENCLAW_STATE_DIR=/")),
        (
            unit("gateway-b"),
            text("named", "OPENCLAW_STATE_DIR=@STATE"),
        ),
        (unit("gateway-work"), text("work", "OPENCLAW_PROFILE=work")),
        (unit("node"), node),
    ];
    let files = files.each_ref().map(|(name, text)| (&**name, &**text));
    let installation = Installation::named(".openclaw-work", &files);
    assert_eq!(installation.secrets(), "token named, token work");
}

#[test]
fn a_service_comes_before_dotenv_unless_openclaw_copied_the_value() {
    let secrets = |unit: &str| {
        let unit = format!("Environment=OPENCLAW_GATEWAY_TOKEN=service\n{unit}");
        let dotenv = (".env", "OPENCLAW_GATEWAY_TOKEN=dotenv");
        Installation::with_files(&[(UNIT, &unit), dotenv]).secrets()
    };
    assert_eq!(secrets(""), "token service, token dotenv");
    let managed = "Environment=OPENCLAW_SERVICE_MANAGED_ENV_KEYS=A,OPENCLAW_GATEWAY_TOKEN";
    assert_eq!(secrets(managed), "token dotenv");
}

#[test]
fn a_service_file_that_everyone_can_write_is_ignored() {
    let installation = Installation::with_files(&[(UNIT, "Environment=OPENCLAW_GATEWAY_PORT=9")]);
    assert_eq!(installation.config().port(), 9);
    let unit = installation.home.path().join(&UNIT[3..]);
    std::fs::set_permissions(unit, std::fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(installation.config().port(), DEFAULT_PORT);
}

#[test]
fn the_port_comes_from_the_variable_then_the_config_then_the_profile() {
    let file = [("clawdbot.json", "{gateway: {port: 4000}}")];
    for (files, variable, port) in [
        (&file[..], "OPENCLAW_GATEWAY_PORT=[::1]:5000", 5000),
        (&file[..], "OPENCLAW_GATEWAY_PORT=soon", 4000),
        (&[], "OPENCLAW_PROFILE=a", 22_220),
        (&[], "OPENCLAW_PROFILE=default", 18_789),
    ] {
        let installation = Installation::with_files(files).export(variable);
        assert_eq!(installation.config().port(), port, "{variable}");
    }
}

#[test]
fn a_published_port_beats_the_port_in_the_owner_file() {
    let local = RunningGateway {
        port: Some(1000),
        ..RunningGateway::default()
    };
    let in_container = RunningGateway {
        foreign_state_dir: Some("/home/node/.openclaw".into()),
        ..local.clone()
    };
    let ports = |dotenv, exported| {
        let installation = Installation::with_files(&[(".env", dotenv)]).export(exported);
        [&local, &in_container].map(|gateway| installation.config().port_of(gateway))
    };
    assert_eq!(ports("", ""), [1000, 1000]);
    assert_eq!(ports("OPENCLAW_GATEWAY_PORT=2000", ""), [1000, 2000]);
    let podman = "OPENCLAW_PODMAN_GATEWAY_HOST_PORT=3000";
    assert_eq!(ports(podman, ""), [1000, 3000]);
    assert_eq!(ports(podman, "OPENCLAW_GATEWAY_PORT=4000"), [4000, 4000]);
}

#[test]
fn the_default_number_of_slots_depends_on_the_release() {
    use crate::runtimes::openclaw::release::RELEASES;
    let config = Installation::with_files(&[("openclaw.json", "{}")]).config();
    for (first, expected) in [("2026.9.6", 8), ("2026.9.7", 32)] {
        let release = RELEASES.iter().find(|release| release.first == first);
        let context = release.unwrap().context();
        assert_eq!(config.slots(&context), Some(expected));
    }
}

#[test]
fn slots_are_known_only_if_one_limit_holds_for_all_agents() {
    let slots = |text| {
        Installation::with_files(&[("openclaw.json", text)])
            .config()
            .slots(&Default::default())
    };
    assert_eq!(slots("{tools: {swarm: {maxConcurrent: 2}}}"), Some(2));
    assert_eq!(slots("{tools: {swarm: {maxConcurrent: 3.0}}}"), Some(3));
    assert_eq!(slots("{tools: {swarm: true}}"), Some(8));
    assert_eq!(
        slots("{agents: {entries: {a: {tools: {swarm: {maxConcurrent: 2}}}}}}"),
        None
    );
    assert_eq!(
        Installation::with_files(&[])
            .config()
            .slots(&Default::default()),
        None
    );
}

#[test]
fn a_secret_that_the_config_only_refers_to_is_known_too() {
    let config = r#"{
        channels: {telegram: {botToken: "${B}"}, slack: {bot: {source: "file", id: "/k"}}},
        secrets: {providers: {default: {path: "@STATE/kept.json"}}},
    }"#;
    let files = [
        ("openclaw.json", config),
        (".env", "B=from-a-variable"),
        ("kept.json", r#"{"k": "from-a-file"}"#),
    ];
    let installation = Installation::with_files(&files);
    let values = installation
        .config()
        .all_secret_values(&installation.site(), &installation.gateway);
    for secret in ["from-a-variable", "from-a-file"] {
        assert!(values.iter().any(|value| value == secret), "{secret}");
    }
}
