//! A webhook on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::Value;

use crate::user::PATIENCE;

pub struct Receiver {
    pub url: String,
    requests: mpsc::Receiver<(String, String)>,
}

impl Receiver {
    /// Answers with these statuses, and then with 200.
    pub fn new(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/SECRET", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        let statuses = statuses.iter().chain(std::iter::repeat(&200));
        std::thread::spawn(move || {
            for (stream, status) in listener.incoming().flatten().zip(statuses) {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut head).unwrap_or(0) > 2 {}
                let head = head.to_lowercase();
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = String::new();
                let _ = reader
                    .take(length.map_or(0, |text| text.parse().unwrap()))
                    .read_to_string(&mut body);
                let _ = sender.send((head, body));
                let extra = match status {
                    302 => "Location: /\r\n",
                    429 => "Retry-After: 3600\r\n",
                    _ => "",
                };
                let _ = write!(
                    &stream,
                    "HTTP/1.1 {status} X\r\n{extra}Content-Length: 0\r\n\r\n"
                );
            }
        });
        Self { url, requests }
    }

    /// The head, in lower case, and the body.
    pub fn next(&self) -> (String, String) {
        self.requests.recv_timeout(PATIENCE).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.next().1).unwrap()
    }

    pub fn has_no_more(&self) -> bool {
        self.requests.try_recv().is_err()
    }
}
