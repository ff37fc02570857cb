use std::path::PathBuf;

use serde_json::{Value, json};

use super::activity::{ActivityReader, LifeSigns, PendingApproval};
use super::lines::LineFile;
use super::prices::Prices;
use super::usage::Account;
use super::*;
use crate::model::activity::{Activity, CallResult, Doing, Incomplete, LogCursor, Pattern, Usage};
use crate::support::clock::{Millis, SECOND};
use crate::testing::{NOW, announce};

/// A file in Claude Code's format, whose lines are one second apart.
struct Script {
    _dir: tempfile::TempDir,
    path: PathBuf,
    lines: Vec<String>,
}

impl Script {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut script = Self {
            path: dir.path().join("run.jsonl"),
            _dir: dir,
            lines: Vec::new(),
        };
        script.prompt();
        script
    }

    fn now(&self) -> Millis {
        NOW + self.lines.len() as Millis * SECOND
    }

    fn add(&mut self, message: Value) -> &mut Self {
        let at = jiff::Timestamp::from_millisecond(self.now()).unwrap();
        let line = json!({"timestamp": at.to_string(), "message": message});
        self.lines.push(format!("{line}\n"));
        self
    }

    fn prompt(&mut self) -> &mut Self {
        self.add(json!({"role": "user", "content": "Work."}))
    }

    fn call(&mut self, command: &str) -> &mut Self {
        let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": command}});
        self.add(json!({"role": "assistant", "content": [call]}))
    }

    fn answered(&mut self, command: &str, content: Value, is_error: bool) -> &mut Self {
        let result = json!({"type": "tool_result", "content": content, "is_error": is_error});
        self.call(command)
            .add(json!({"role": "user", "content": [result]}))
    }

    fn reply(&mut self, id: &str, model: &str, output: u64) -> &mut Self {
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 60_000,
            "cache_creation_input_tokens": 40_000, "output_tokens": output});
        self.add(json!({"role": "assistant", "id": id, "model": model, "usage": usage}))
    }

    /// Writes the file in place, so that it keeps its inode.
    fn events(&self) -> Events<'static> {
        std::fs::write(&self.path, self.lines.concat()).unwrap();
        let file = LineFile::open(&self.path).unwrap().unwrap();
        file.into_events(claude::decode)
    }

    fn activity_with(&self, signs: &LifeSigns) -> Activity {
        let mut reader = ActivityReader::default();
        reader.update(&*self.events()).unwrap();
        reader.activity(Some(NOW), signs).unwrap()
    }

    fn activity(&self) -> Activity {
        self.activity_with(&LifeSigns::default())
    }

    fn repetition(&self) -> Option<(Pattern, u32)> {
        let activity = self.activity();
        let repetition = activity.repetition_at(self.now())?;
        Some((repetition.pattern, repetition.count))
    }

    fn usage(&self, prices: &str) -> Usage {
        let prices: Prices = toml::from_str(prices).unwrap();
        let mut account = Account::default();
        account.update(&announce("a"), &*self.events()).unwrap();
        account.sum(Some(&prices)).usage
    }
}

/// Twelve calls. `step` gives each one's command and result, and whether it fails.
fn twelve(step: impl Fn(u64) -> (String, String, bool)) -> Script {
    let mut script = Script::new();
    for (command, result, is_error) in (0..12).map(step) {
        script.answered(&command, result.into(), is_error);
    }
    script
}

#[test]
fn a_result_that_differs_only_in_an_id_a_time_or_a_duration_is_not_new() {
    let noise: [fn(u64) -> String; 12] = [
        |n| format!("web-0 Pending 2m{}s", 2 * n),
        |n| format!("no change in {}s", 40 + n * 7 % 5),
        |n| format!("23:59:{:02} waiting", (55 + n) % 60),
        |_| "not ready".into(),
        |n| format!("{:09}\n", 123_456_789 + n * 7919),
        |n| format!("1 failed in 0.{}s", 31 + n),
        |n| format!("2027-01-01T05:11:{:02}.427Z refused", 10 + n),
        |n| format!("job 7e00ccab-fd7c-43f6-8a7f-ca67251362{:02} lost", 10 + n),
        |n| format!(r#"{{"requestId":"r-{n}","state":"pending"}}"#),
        |n| format!("request_id={n} pid {n} refused"),
        |n| format!("Wall time: {n}.5 seconds"),
        |n| {
            format!(
                "trace {:x} at {}",
                0xab12_cd34_0000 + n * 977,
                NOW as u64 + n
            )
        },
    ];
    for result in noise {
        let script = twelve(|n| ("poll".into(), result(n), false));
        assert_eq!(
            script.repetition(),
            Some((Pattern::SameCall, 12)),
            "{}",
            result(0)
        );
    }
}

#[test]
fn a_result_that_came_long_before_is_not_new() {
    let repeats = |step: &dyn Fn(u32) -> (String, String)| {
        let mut script = Script::new();
        for (command, result) in (0..153).map(step) {
            // With long results, the first read covers only a few calls.
            script.answered(&command, (result + &" word".repeat(3000)).into(), false);
        }
        script.repetition().map_or(0, |(_, count)| count)
    };
    let poll = |result: String| ("poll".to_owned(), result);
    let sometimes_blocked = |n| poll(if n % 21 == 20 { "blocked" } else { "pending" }.into());
    assert!(repeats(&sometimes_blocked) >= 10);
    assert!(repeats(&|n| poll(format!("{} of 40 done", n / 7))) < 10);
}

#[test]
fn a_long_round_of_the_same_calls_is_a_loop_unless_the_work_changes_something() {
    let repetition = |has_edits: bool| {
        let mut script = Script::new();
        for round in 0..5 {
            for file in 0..20 {
                script.answered(&format!("cat f{file}"), "text".into(), false);
            }
            if has_edits {
                script.answered(&format!("edit line{round}"), "".into(), false);
            }
        }
        script.repetition().map(|(pattern, _)| pattern)
    };
    assert_eq!(repetition(false), Some(Pattern::Cycle(20)));
    assert_eq!(repetition(true), None);
}

#[test]
fn a_poll_whose_result_moves_on_is_progress() {
    let moving: [fn(u64) -> String; 12] = [
        |n| format!("lag\n 00:{:02}:17.48{n}\n(1 row)", 14 - n),
        |n| format!("10:00:{n:02} {}s", 840 - 60 * n),
        |n| format!("{}m 5s left", 40 - n),
        |n| format!("replayed up to 2027-01-01 {:02}:14:07+00", 8 + n),
        |n| format!("10:00:{n:02} migrated up to id {}", 1_048_576 + n),
        |n| format!(r#"{{"last_id": {}}}"#, 104_857_600 + n),
        |n| format!("last processed id: {n}."),
        |n| format!("{n} of 40 done in 3s"),
        |n| format!("{}%", 8 * n),
        |n| format!("{} bytes copied", 123_456_789 * (n + 1)),
        |n| format!("{n}"),
        |n| format!("valid {n}, invalid 0"),
    ];
    for result in moving {
        let script = twelve(|n| ("poll".into(), result(n), false));
        assert_eq!(script.repetition(), None, "{}", result(0));
    }
}

#[test]
fn a_short_cycle_is_a_loop_and_an_edit_before_each_test_is_not() {
    for length in 2..=4 {
        let script = twelve(|n| (format!("cat {}", n % length), "same".into(), false));
        assert_eq!(
            script.repetition(),
            Some((Pattern::Cycle(length as u32), 12))
        );
    }
    let script = twelve(|n| match n % 2 {
        0 => ("test".into(), format!("case {n} fails"), true),
        _ => (format!("edit {n}"), "saved".into(), false),
    });
    assert_eq!(script.repetition(), None);
}

#[test]
fn a_reworded_call_is_a_loop_only_if_it_fails_with_the_same_words() {
    let reworded =
        |result: &str, is_error| twelve(|n| (format!("try {n}"), result.into(), is_error));
    let mut denied = reworded("Exit code 1\nPermission denied", true);
    assert_eq!(denied.repetition(), Some((Pattern::SameFailure, 12)));
    let error = denied.activity().repetition.unwrap().error;
    assert_eq!(error.as_deref(), Some("Exit code 1 Permission denied"));
    assert_eq!(reworded("", false).repetition(), None);
    assert_eq!(reworded("Exit code 1", true).repetition(), None);

    let activity = denied.call("make all").activity();
    assert!(activity.repetition_at(denied.now()).is_some());
    assert_eq!(activity.repetition_at(denied.now() + 10 * SECOND), None);
}

#[test]
fn a_different_call_or_a_new_turn_ends_a_loop_at_once() {
    let looping = || twelve(|_| ("poll".into(), "not ready".into(), false));
    assert!(looping().call("poll").repetition().is_some());
    let new_task = json!({"role": "user", "content": "Do something else."});
    assert_eq!(looping().add(new_task).repetition(), None);
    let mut building = looping();
    assert_eq!(building.call("make  all\n").repetition(), None);
    let doing = building.activity().doing.unwrap();
    assert_eq!(doing.detail(), Some("make all"));
}

#[test]
fn different_images_are_different_results() {
    for (images, expected) in [([1, 2, 3], None), ([1, 1, 1], Some((Pattern::SameCall, 3)))] {
        let mut script = Script::new();
        for data in images {
            script.answered(
                "look",
                json!([{"type": "image", "source": {"data": data}}]),
                false,
            );
        }
        assert_eq!(script.repetition(), expected);
    }
}

#[test]
fn an_approval_that_names_no_command_is_for_the_open_call() {
    let signs = LifeSigns {
        approvals: vec![PendingApproval::default()],
        ..LifeSigns::default()
    };
    let mut script = Script::new();
    assert_eq!(script.activity_with(&signs).doing, Some(Doing::Model));
    let doing = script.call("rm x").activity_with(&signs).doing.unwrap();
    assert_eq!((doing.word(), doing.detail()), ("approval", Some("rm x")));
}

#[test]
fn each_reply_counts_once_with_all_four_counts() {
    let mut script = Script::new();
    script
        .reply("a", "m", 1)
        .reply("a", "m", 25)
        .reply("a", "m", 7)
        .reply("b", "m", 5);
    let usage = script.usage("");
    let counts = [
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
    ];
    assert_eq!(counts, [6, 120_000, 80_000, 30].map(Some));
    assert_eq!((usage.tokens(), usage.cost_usd), (Some(200_036), None));
    assert_eq!(script.activity().context_tokens, Some(100_003));
}

#[test]
fn a_cost_is_reported_or_else_priced_by_the_config_or_else_by_the_list() {
    let micro_dollars =
        |usage: Usage| ((usage.cost_usd.unwrap() * 1e6).round(), usage.cost_source());
    let mut script = Script::new();
    script.reply("a", "claude-sonnet-4-5-20250929", 10);
    assert_eq!(
        micro_dollars(script.usage("")),
        (168_159.0, Some("estimated"))
    );
    let own = "[claude-sonnet-4-5-20250929]\ninput = 1\noutput = 100\ncache_read = 0.5";
    assert_eq!(
        micro_dollars(script.usage(own)),
        (71_003.0, Some("estimated"))
    );

    script
        .lines
        .push(r#"{"type":"cost-state","totalCostUSD":2}"#.to_owned() + "\n");
    assert_eq!(micro_dollars(script.usage(own)), (2e6, Some("reported")));
    script.reply("b", "claude-sonnet-4-5-20250929", 10);
    assert_eq!(
        micro_dollars(script.usage(own)),
        (2_071_003.0, Some("estimated"))
    );
    assert_eq!(script.reply("c", "unheard-of", 1).usage(own).cost_usd, None);
    let window = Prices::default().list.context_window("claude-sonnet-4-5");
    assert_eq!(window, Some(200_000));
}

/// Each call updates the same account from a script, and returns the account's output tokens.
fn output_counter() -> impl FnMut(&Script) -> u64 {
    let mut account = Account::default();
    move |script| {
        account.update(&announce("a"), &*script.events()).unwrap();
        account.sum(None).usage.output_tokens.unwrap()
    }
}

#[test]
fn a_file_that_is_rewritten_in_place_is_summed_again() {
    let mut script = Script::new();
    let mut output = output_counter();
    assert_eq!(output(script.reply("a", "m", 11)), 11);
    assert_eq!(output(script.reply("b", "m", 11)), 22);
    script.lines[1] = script.lines[1].replace(":11", ":99");
    assert_eq!(output(&script), 110);
    script.lines.truncate(1);
    assert_eq!(output(script.reply("a", "m", 1)), 1);
}

#[test]
fn the_calls_of_a_transcript_that_was_replaced_outlast_a_new_reading_of_the_next_one() {
    let (mut first, mut second) = (Script::new(), Script::new());
    let mut output = output_counter();
    assert_eq!(output(first.reply("a", "m", 100)), 100);
    assert_eq!(output(second.reply("b", "m", 11)), 111);
    second.lines[0] = second.lines[0].replace("Work", "Rest");
    assert_eq!(output(&second), 111);
}

#[test]
fn a_reply_in_fast_mode_and_the_call_of_its_advisor_have_their_own_prices() {
    let advice = json!({"type": "advisor_message", "model": "wise", "output_tokens": 1_000_000});
    let own = json!({"type": "message", "output_tokens": 1_000_000});
    let usage = json!({"output_tokens": 1_000_000, "speed": "fast", "iterations": [own, advice]});
    let reply = json!({"role": "assistant", "id": "a", "model": "m", "usage": usage});
    let prices = "m = {input = 0, output = 1}
        m-fast = {input = 0, output = 6}
        wise = {input = 0, output = 20}";
    let usage = Script::new().add(reply.clone()).add(reply).usage(prices);
    assert_eq!(
        (usage.output_tokens, usage.cost_usd),
        (Some(2_000_000), Some(26.0))
    );
}

#[test]
fn a_log_goes_on_from_one_part_of_a_transcript_to_the_next() {
    let mut first = Script::new();
    let mut second = Script::new();
    first
        .answered("ls /none", "Exit code 2\nNo such file".into(), true)
        .call("cut off");
    let events = join(vec![first.events(), second.call("slow").events()]).unwrap();
    let page = log::read_page(&*events, &LogCursor::default(), true).unwrap();
    assert_eq!(page.calls[0].exit_code(), Some(2));
    assert_eq!(page.calls[1].result, CallResult::Interrupted);
    assert_eq!(page.calls[2].result, CallResult::Open);

    let events = join(vec![first.events(), second.call("next").events()]).unwrap();
    let page = log::read_page(&*events, &page.next, true).unwrap();
    assert!(page.calls.iter().map(|call| call.number).eq(2..4));
}

#[test]
fn a_last_turn_without_a_whole_answer_is_told_from_one_that_has_it() {
    let incomplete = |last: Value, result_bytes| {
        let mut script = Script::new();
        script.answered("ls", json!("a"), false).add(last);
        last_turn::of_run(&*script.events(), result_bytes)
            .unwrap()
            .incomplete
    };
    let reply = |text, stop| json!({"role": "assistant", "content": text, "stop_reason": stop});
    assert_eq!(incomplete(reply("Nine.", "end_turn"), 5), None);
    assert_eq!(incomplete(reply("NO_REPLY", "end_turn"), 0), None);
    assert_eq!(
        incomplete(reply(" ", "end_turn"), 0),
        Some(Incomplete::NoAnswer)
    );
    assert_eq!(
        incomplete(reply("", "end_turn"), 5),
        Some(Incomplete::MadeUp)
    );
    assert_eq!(
        incomplete(reply("The first", "max_tokens"), 5),
        Some(Incomplete::TokenLimit)
    );
}

fn says(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn says_and_calls(text: &str, tool: &str) -> [Value; 2] {
    let call = json!({"type": "tool_use", "name": tool, "input": {}});
    [
        json!({"role": "assistant", "content": [{"type": "text", "text": text}, call]}),
        json!({"role": "user", "content": [{"type": "tool_result", "content": "ok"}]}),
    ]
}

#[test]
fn a_result_is_an_answer_only_if_the_model_ended_its_work_with_it() {
    const REPORT: &str = "There are nine callers, all in the parser.";
    let incomplete = |messages: &[&[Value]], result: &str| {
        let mut script = Script::new();
        for message in messages.concat() {
            script.add(message);
        }
        let turn = last_turn::of_run(&*script.events(), result.len());
        turn.unwrap().incomplete
    };
    let (report, filler) = ([says(REPORT)], [says("Done.")]);
    let (work, note) = (
        says_and_calls(REPORT, "Write"),
        says_and_calls(REPORT, "TodoWrite"),
    );
    let replaced = Some(Incomplete::Replaced);
    assert_eq!(incomplete(&[&work], REPORT), Some(Incomplete::InWork));
    assert_eq!(incomplete(&[&note], REPORT), None);
    assert_eq!(incomplete(&[&work, &filler], "Done."), None);
    assert_eq!(incomplete(&[&note, &filler], "Done."), replaced);
    let prompt = [json!({"role": "user", "content": "Who calls this?"})];
    let reads = vec![says_and_calls("", "Grep"); 20].concat();
    let write = says_and_calls("", "Write");
    assert_eq!(
        incomplete(&[&prompt, &reads, &filler], "Done."),
        Some(Incomplete::OnlyDone)
    );
    assert_eq!(
        incomplete(&[&prompt, &write, &reads, &filler], "Done."),
        None
    );
    assert_eq!(incomplete(&[&prompt, &reads, &report], REPORT), None);
    let task = "Check the checkout flow against the criteria, and report each defect.";
    let long_prompt = [json!({"role": "user", "content": task})];
    for (words, expected) in [
        (
            format!("Be careful. {}", &task[..50]),
            Some(Incomplete::PromptAsAnswer),
        ),
        (task.into(), Some(Incomplete::PromptAsAnswer)),
        (format!("{task} There is none."), None),
        (task[20..].into(), None),
    ] {
        assert_eq!(
            incomplete(&[&long_prompt, &[says(&words)]], &words),
            expected,
            "{words}"
        );
    }
    let mut launch = says_and_calls("", "Bash");
    launch[1]["content"][0]["content"] = json!("Command running in background with ID: b1.");
    let (waits, serves) = (
        "I get the output once it ends.",
        "The server is on port 80.",
    );
    assert_eq!(
        incomplete(&[&launch, &[says(waits)]], waits),
        Some(Incomplete::LeftCommand)
    );
    assert_eq!(incomplete(&[&launch, &write, &[says(waits)]], waits), None);
    assert_eq!(incomplete(&[&launch, &[says(serves)]], serves), None);
    let listens = "It runs on port 80, waiting for requests.";
    assert_eq!(incomplete(&[&launch, &[says(listens)]], listens), None);
    let mut read = says_and_calls("", "Read");
    let line = "Now let me check the numbers.";
    assert!(incomplete(&[&read, &[says(line)]], line).is_some());
    read[1]["content"][0]["content"] = json!(format!("Thanks.\n{line}"));
    assert_eq!(incomplete(&[&read, &[says(line)]], line), None);
    let long_work = says_and_calls(&REPORT.repeat(20), "Bash");
    assert_eq!(incomplete(&[&long_work, &filler], "Done."), replaced);
    assert_eq!(incomplete(&[&long_work, &write, &filler], "Done."), None);
    assert_eq!(incomplete(&[&report, &filler], "Done."), replaced);
    assert_eq!(
        incomplete(&[&report, &vec![says("Done."); 40]], "Done."),
        replaced
    );
    assert_eq!(incomplete(&[&report, &work, &report], REPORT), None);
    let remark = "I cannot run any tests here, so this change is not verified.";
    assert_eq!(
        incomplete(&[&report, &[says(remark), says(remark)]], remark),
        replaced
    );
    assert_eq!(incomplete(&[&report, &work, &[says(remark)]], remark), None);
    assert_eq!(incomplete(&[&report, &filler], REPORT), None);
    assert_eq!(incomplete(&[&report], ""), Some(Incomplete::NotKept));
    let question = [json!({"role": "user", "content": "Is that all?"})];
    assert_eq!(incomplete(&[&report, &question, &filler], "Done."), None);
}

#[test]
fn the_refused_spawns_of_a_session_are_counted_without_their_task() {
    let mut script = Script::new();
    let mut spawn = says_and_calls("", "Agent");
    let refusal = "Validation failed:\n- bad mode\n\nReceived arguments: a private task";
    spawn[1]["content"][0] = json!({"type": "tool_result", "content": refusal, "is_error": true});
    for message in vec![spawn; 3].concat() {
        script.add(message);
    }
    let turn = last_turn::of_session(&*script.events()).unwrap();
    let refused = turn.refused_spawns.unwrap();
    assert_eq!(
        (refused.count, &*refused.error),
        (3, "Validation failed: - bad mode")
    );
}

#[test]
fn a_text_that_was_asked_for_is_told_from_a_promise_to_write_it() {
    const PROMISE: &str = "I'll look into it and get back to you tomorrow.";
    for (prompt, words, is_flawed) in [
        (
            "Translate, and add nothing: Je vais regarder.",
            PROMISE,
            false,
        ),
        ("How do you say 'Ich sehe morgen nach'?", PROMISE, false),
        ("Draft a short reply to the customer.", PROMISE, false),
        ("Make this more polite: ok.", "Understood.", false),
        ("How would you do it?", "I'll start with the parser.", false),
        ("How would you do it?", "Let me look at the code.", true),
        ("Give me a plan.", "I'll start by reading the code.", true),
        ("Find out why the build fails.", PROMISE, true),
        ("Translate docs/guide.md into French.", PROMISE, true),
        ("Translate: Je vais regarder.", "I'll translate that.", true),
        (
            "Rewrite this module: a.rs",
            "Let me look at a.rs first.",
            true,
        ),
        ("Translate: Bonjour.", "<tool_call>{}</tool_call>", true),
    ] {
        let mut script = Script::new();
        script.add(json!({"role": "user", "content": prompt}));
        let turn = last_turn::of_run(&*script.add(says(words)).events(), words.len());
        assert_eq!(turn.unwrap().incomplete.is_some(), is_flawed, "{prompt}");
    }
}

#[test]
fn a_run_in_which_no_call_worked_is_told_from_one_whose_commands_failed() {
    let incomplete = |error: &str| {
        let mut script = twelve(|n| (format!("try {n}"), error.into(), true));
        let turn = last_turn::of_run(&*script.add(says("No luck.")).events(), 8);
        turn.unwrap().incomplete
    };
    let denied = Incomplete::NoCallWorked("Not allowed".into());
    assert_eq!(incomplete("Not allowed"), Some(denied));
    assert_eq!(incomplete("Exit code 1\n2 tests failed"), None);
}

#[test]
fn a_long_cycle_is_a_loop_from_its_third_round() {
    let rounds = |calls| {
        let mut script = Script::new();
        for n in 0..calls {
            script.answered(&format!("cat {}", n % 9), json!("same"), false);
        }
        script.repetition()
    };
    assert_eq!(rounds(18), None);
    assert_eq!(rounds(40), Some((Pattern::Cycle(9), 40)));
}

#[test]
fn turns_that_repeat_each_other_are_a_loop_unless_each_prompt_is_news() {
    let turns = |prompt: fn(usize) -> String| {
        let mut script = Script::new();
        for n in 0..40 {
            script.add(says("Noted."));
            script.add(json!({"role": "user", "content": prompt(n)}));
        }
        script.repetition()
    };
    let same = turns(|n| format!("Idle at 10:00:{n:02}"));
    assert_eq!(same, Some((Pattern::SameReply, 39)));
    assert_eq!(turns(|n| format!("Part {n} is done")), None);
}

#[test]
fn a_notice_after_each_call_hides_no_loop_if_only_its_id_is_new() {
    let mut script = Script::new();
    for id in ["bqwertyui", "b89wo8alc", "bsu6dm6yr", "bzxcvbnma"] {
        let notice = format!("<task-id>{id}</task-id> has ended, see tasks/{id}");
        script.answered("make", json!("It runs."), false);
        script.add(json!({"role": "user", "content": notice}));
    }
    assert_eq!(script.repetition(), Some((Pattern::SameCall, 3)));
}

#[test]
fn refused_spawns_are_counted_until_one_succeeds() {
    let refused = |outcomes: &[bool]| {
        let mut script = Script::new();
        for &is_error in outcomes {
            let call = json!({"type": "tool_use", "name": "Agent", "input": {}});
            let result =
                json!({"type": "tool_result", "content": "No such agent", "is_error": is_error});
            script.add(json!({"role": "assistant", "content": [call]}));
            script.add(json!({"role": "user", "content": [result]}));
        }
        let turn = last_turn::of_session(&*script.events()).unwrap();
        turn.refused_spawns
            .map(|refused| (refused.count, refused.error))
    };
    assert_eq!(
        refused(&[true, false, true, true]),
        Some((2, "No such agent".into()))
    );
    assert_eq!(refused(&[true, true, true, false]), None);
}

#[test]
fn an_answer_that_went_on_after_the_token_limit_is_whole_only_if_the_result_has_both_parts() {
    let mut script = Script::new();
    script.add(json!({"role": "assistant", "content": "One, ", "stop_reason": "max_tokens"}));
    script.add(json!({"role": "assistant", "content": "two.", "stop_reason": "end_turn"}));
    let incomplete = |result: &str| {
        last_turn::of_run(&*script.events(), result.len())
            .unwrap()
            .incomplete
    };
    assert_eq!(incomplete("two."), Some(Incomplete::TokenLimit));
    assert_eq!(incomplete("One, two."), None);
}

#[test]
fn an_id_that_a_result_names_is_no_news_in_the_rest_of_that_result() {
    let mut script = Script::new();
    for id in ["bqwertyui", "b89wo8alc", "bsu6dm6yr"] {
        let result = format!("It runs in the background (ID: {id}). See tasks/{id}.output");
        script.answered("make", json!(result), false);
    }
    let mut reader = ActivityReader::default();
    reader.update(&*script.events()).unwrap();
    let activity = reader.activity(None, &LifeSigns::default()).unwrap();
    assert_eq!(activity.repetition.unwrap().count, 3);
}

#[test]
fn a_failure_that_only_echoes_a_number_of_its_call_is_no_news() {
    let repeats = |error: fn(usize) -> String| {
        let mut script = Script::new();
        for cell in 10..14 {
            script.answered(&format!("wait {cell}"), json!(error(cell)), true);
        }
        let mut reader = ActivityReader::default();
        reader.update(&*script.events()).unwrap();
        let activity = reader.activity(None, &LifeSigns::default()).unwrap();
        activity.repetition.map(|repetition| repetition.count)
    };
    assert_eq!(repeats(|cell| format!("cell {cell} not found")), Some(4));
    assert_eq!(repeats(|cell| format!("{} tests failed", 14 - cell)), None);
}
