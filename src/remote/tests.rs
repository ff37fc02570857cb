//! Protocol 1 against frames that were recorded between two ends of release 0.1.0.
//!
//! We must read every recorded frame. When we write it again, it must still have every recorded
//! field with the same value, because that is what the old end reads.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::delta::{DeltaDecoder, DeltaEncoder};
use super::protocol::{ClientFrame, Hello, HostFrame, OpenFrame, Question};
use crate::formats::{DetailV1, EntryV1, Format, PlanV1};

/// The kind and the JSON of each frame in a recording.
fn recorded(file: &str) -> Vec<(String, Value)> {
    let text = std::fs::read_to_string(format!("tests/fleet/{file}")).unwrap();
    let frame = |line: &str| {
        let (kind, json) = line.split_once(' ').unwrap();
        (kind.to_owned(), serde_json::from_str(json).unwrap())
    };
    text.lines().map(frame).collect()
}

fn read<Frame: DeserializeOwned>(json: &Value) -> Frame {
    serde_json::from_value(json.clone()).unwrap_or_else(|error| panic!("{error} in {json}"))
}

/// An old end reads a missing field as null.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => {
            for (name, value) in old {
                assert_keeps(value, &new[name], &format!("{path}.{name}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (old, new) in old.iter().zip(new) {
                assert_keeps(old, new, path);
            }
        }
        _ => assert_eq!(old, new, "at {path}"),
    }
}

fn assert_written_again(old: &Value, frame: impl Serialize) {
    assert_keeps(old, &serde_json::to_value(frame).unwrap(), "");
}

fn assert_survives_the_model<Model, F>(old: &Value)
where
    F: Format<Model> + Serialize + DeserializeOwned,
{
    assert_written_again(old, F::encode(&read::<F>(old).decode()));
}

fn check_answer(question: &Question, answer: &Value) {
    match question {
        Question::Detail { .. } => assert_survives_the_model::<_, DetailV1>(answer),
        Question::Plan(_) => assert_survives_the_model::<_, PlanV1>(answer),
        Question::Journal => assert_survives_the_model::<_, Vec<EntryV1>>(answer),
        _ => assert_survives_the_model::<_, Option<EntryV1>>(answer),
    }
}

#[test]
fn the_first_recording_is_read() {
    for (kind, json) in recorded("protocol-1.txt") {
        match kind.as_str() {
            "hello" => assert_eq!(read::<Hello>(&json).protocol, 1),
            "open" => assert_written_again(&json, read::<OpenFrame>(&json)),
            "asked" => assert_written_again(&json, read::<ClientFrame>(&json)),
            _ => drop(read::<HostFrame>(&json)),
        }
    }
}

#[test]
fn whole_sessions_are_read_and_would_be_written_the_same() {
    let mut decoder = DeltaDecoder::default();
    let mut encoder = DeltaEncoder::default();
    let mut question = Question::Journal;
    let mut snapshots = 0;
    let mut answers = 0;
    for (kind, json) in recorded("protocol-1-sessions.txt") {
        match kind.as_str() {
            "hello" => {
                assert_written_again(&json, read::<Hello>(&json));
                decoder = DeltaDecoder::default();
                encoder = DeltaEncoder::default();
            }
            "open" => assert_written_again(&json, read::<OpenFrame>(&json)),
            "asked" => {
                let frame: ClientFrame = read(&json);
                assert_written_again(&json, &frame);
                question = frame.question;
            }
            _ => match read(&json) {
                HostFrame::Change(delta) => {
                    let snapshot = decoder.apply(delta).unwrap().unwrap();
                    let part = encoder.advance(snapshot).unwrap().remove(0);
                    assert_written_again(&json, HostFrame::Change(part));
                    snapshots += 1;
                }
                HostFrame::Answer(_, Ok(answer)) => {
                    check_answer(&question, &answer);
                    answers += 1;
                }
                frame => assert_written_again(&json, frame),
            },
        }
    }
    assert!(snapshots > 10 && answers > 10, "{snapshots}, {answers}");
}
