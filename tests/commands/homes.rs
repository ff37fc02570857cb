//! Compares the binary's answers on a home in `tests/homes` with its `truth.json`.

use serde_json::{Value, json};

use crate::stores;
use crate::user::{Done, User};

/// A user whose home is one that a real program wrote.
pub struct SavedHome {
    pub user: User,
    pub truth: Value,
    name: String,
}

impl SavedHome {
    pub fn restore(program: &str, name: &str) -> Self {
        let user = User::without_openclaw();
        let truth = stores::restore_home(program, name, user.home.path());
        let name = format!("{program}/{name}");
        Self { user, truth, name }
    }

    /// Runs a command as at the moment when the home was saved.
    pub fn run(&self, args: &[&str]) -> Done {
        let at = self.truth["capturedAtMs"].to_string();
        self.user.run(&[args, &["--at", &at]].concat())
    }

    /// The total that the watchdog's metrics give, which is the monitor's too.
    pub fn watched_input_tokens(&self) -> u64 {
        let path = self.user.home.path().join("metrics.prom");
        self.user
            .run(&["watch", "--once", "--metrics", path.to_str().unwrap()]);
        let metrics = std::fs::read_to_string(path).unwrap();
        let is_input =
            |line: &&str| line.starts_with("unstrand_tokens") && line.contains(r#""input""#);
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64;
        metrics.lines().filter(is_input).map(value).sum()
    }

    /// The program's id of the run that the scenario calls `label`.
    pub fn id(&self, label: &str) -> &str {
        let runs = self.truth["runs"].as_array().unwrap();
        let run = runs.iter().find(|run| run["label"] == label).unwrap();
        run["id"].as_str().unwrap()
    }

    /// The code of each finding, with the scenario's label of its run, sorted by label.
    pub fn findings(&self) -> Vec<(String, String)> {
        let audit = self.run(&["audit", "--json"]).json();
        let runs = self.truth["runs"].as_array().unwrap();
        let mut found = Vec::new();
        for finding in audit["findings"].as_array().unwrap() {
            let run = runs.iter().find(|run| run["id"] == finding["id"]);
            let label = run.map_or("top", |run| run["label"].as_str().unwrap());
            found.push((label.into(), finding["code"].as_str().unwrap().into()));
        }
        found.sort();
        found
    }

    /// Checks that the runs are those of the truth, with every value that is not debatable.
    pub fn assert_true_values(&self) {
        let list = self.run(&["list", "--json", "--usage"]).exits(0).json();
        let listed = list["runs"].as_array().unwrap();
        let true_runs = self.truth["runs"].as_array().unwrap();
        assert_eq!(listed.len(), true_runs.len(), "{}: {list:#}", self.name);
        for truth in true_runs {
            let place = format!("{}, {}", self.name, truth["label"]);
            let run = listed.iter().find(|run| run["id"] == truth["id"]);
            let run = run.unwrap_or_else(|| panic!("{place} is not listed"));
            for (field, found, expected) in self.comparisons(run, truth) {
                let debatable = truth["debatable"].as_array();
                if !debatable.is_some_and(|fields| fields.contains(&json!(field))) {
                    assert_eq!(found, expected, "{place}: {field}: {run:#}");
                }
            }
            if let Some(result) = truth["resultContains"].as_str() {
                let id = truth["id"].as_str().unwrap();
                self.run(&["show", id, "--result"]).exits(0).says(result);
            }
        }
    }

    /// Each field of the truth, with our value and the true one.
    fn comparisons(&self, run: &Value, truth: &Value) -> Vec<(&'static str, Value, Value)> {
        let execution = match run["execution"]["outcome"].as_str() {
            Some("ok") => json!("succeeded"),
            Some("error") => json!("failed"),
            Some(outcome) => json!(outcome),
            None => run["execution"]["state"].clone(),
        };
        let parent = truth["parent"].as_str().map(|label| self.id(label));
        let verdict = if truth["stranded"] == true {
            "stranded"
        } else {
            "ok"
        };
        let mut comparisons = vec![
            ("parent", run["parent"].clone(), json!(parent)),
            ("execution", execution, truth["execution"].clone()),
            ("stranded", run["verdict"].clone(), json!(verdict)),
        ];
        if truth["execution"] == "succeeded" || truth["execution"] == "failed" {
            let field = "parentHasResult";
            comparisons.push((field, run["inbox"][field].clone(), truth[field].clone()));
        }
        if truth["openTool"].is_string() {
            let tool = run["activity"]["tool"].clone();
            comparisons.push(("openTool", tool, truth["openTool"].clone()));
        }
        let calls = run["activity"]["toolCalls"].clone();
        comparisons.push(("toolCalls", calls, truth["toolCalls"].clone()));
        for field in [
            "inputTokens",
            "outputTokens",
            "cacheReadTokens",
            "cacheWriteTokens",
        ] {
            let count = |counts: &Value| json!(counts[field].as_u64().unwrap_or(0));
            comparisons.push((field, count(&run["usage"]), count(truth)));
        }
        comparisons
    }
}
