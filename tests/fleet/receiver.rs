//! A webhook on loopback. It also acts as an HTTP proxy, and then answers the request itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::Value;

use crate::user::TIMEOUT;

pub struct Receiver {
    /// It has no path.
    pub origin: String,
    pub url: String,
    requests: mpsc::Receiver<(String, String)>,
    accepted: Arc<Mutex<Vec<String>>>,
}

impl Receiver {
    /// Answers with these statuses, and then with 200.
    pub fn new(statuses: &'static [u16]) -> Self {
        let mut statuses = statuses.iter().copied();
        Self::answering(move |_| statuses.next().unwrap_or(200))
    }

    /// `answer` is given each body, and returns the status.
    pub fn answering(mut answer: impl FnMut(&str) -> u16 + Send + 'static) -> Self {
        Self::with_body(move |_, body| (answer(body), String::new()))
    }

    /// `answer` is given each head and body, and returns the status and the body of the answer.
    pub fn with_body(mut answer: impl FnMut(&str, &str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        let receiver = Self {
            url: format!("{origin}/SECRET"),
            origin,
            requests,
            accepted: Arc::default(),
        };
        let accepted = Arc::clone(&receiver.accepted);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some((head, body)) = read_request(&stream) else {
                    continue;
                };
                let (status, answer_body) = answer(&head, &body);
                if status == 200 {
                    accepted.lock().unwrap().push(body.clone());
                }
                let _ = sender.send((head, body));
                write_response(&stream, status, &answer_body);
            }
        });
        receiver
    }

    /// The next request's head, in lower case, and its body.
    pub fn next(&self) -> (String, String) {
        self.requests.recv_timeout(TIMEOUT).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.next().1).unwrap()
    }

    pub fn has_no_more(&self) -> bool {
        self.requests.try_recv().is_err()
    }

    pub fn accepted_requests(&self) -> usize {
        self.accepted.lock().unwrap().len()
    }

    /// The events of all requests that were answered with 200.
    pub fn accepted_events(&self) -> Vec<Value> {
        let mut events = Vec::new();
        for body in self.accepted.lock().unwrap().iter() {
            let message: Value = serde_json::from_str(body).unwrap();
            match message["events"].as_array() {
                Some(group) => events.extend_from_slice(group),
                None => events.push(message),
            }
        }
        events
    }

    pub fn count_accepted(&self, kind: &str) -> usize {
        let events = self.accepted_events();
        events.iter().filter(|event| event["event"] == kind).count()
    }
}

/// It returns `None` if the sender was killed in the middle of the request.
fn read_request(mut stream: &TcpStream) -> Option<(String, String)> {
    let mut reader = BufReader::new(stream);
    let mut head = read_head(&mut reader)?;
    if head.starts_with("connect ") {
        write!(stream, "HTTP/1.1 200 X\r\n\r\n").ok()?;
        head += &read_head(&mut reader)?;
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some((head, String::from_utf8(body).unwrap()))
}

fn read_head(reader: &mut impl BufRead) -> Option<String> {
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    head.ends_with("\r\n\r\n").then(|| head.to_lowercase())
}

fn write_response(mut stream: &TcpStream, status: u16, body: &str) {
    let header = match status {
        302 => "Location: /\r\n",
        429 => "Retry-After: 3600\r\n",
        _ => "",
    };
    let _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\n{header}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
}
