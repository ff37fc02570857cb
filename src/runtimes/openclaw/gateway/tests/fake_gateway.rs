//! A gateway on loopback that does what a test tells it to.

use std::net::{TcpListener, TcpStream};

use tungstenite::{Message, WebSocket};

use super::*;

pub struct FakeConnection {
    pub socket: WebSocket<TcpStream>,
}

impl FakeConnection {
    pub fn send(&mut self, frame: Value) {
        let _ = self.socket.send(Message::text(frame.to_string()));
    }

    /// The next request, or null once the client has gone.
    pub fn request(&mut self) -> Value {
        let frame = self.socket.read().ok().filter(Message::is_text);
        frame.map_or(Value::Null, |frame| {
            serde_json::from_slice(&frame.into_data()).unwrap()
        })
    }

    pub fn reply(&mut self, request: &Value, payload: Value) {
        self.send(json!({"type": "res", "id": request["id"], "ok": true, "payload": payload}));
    }

    pub fn refuse(&mut self, request: &Value, error: Value) {
        self.send(json!({"type": "res", "id": request["id"], "ok": false, "error": error}));
    }

    /// Answers the next request, which must be of this method, and gives its parameters.
    pub fn answer(&mut self, method: &str, payload: Value) -> Value {
        let request = self.request();
        assert_eq!(request["method"], method);
        self.reply(&request, payload);
        request["params"].clone()
    }

    pub fn send_challenge(&mut self) {
        self.send(json!({"type": "event", "event": "connect.challenge", "payload": {"nonce": "n0nce", "ts": 7}}));
    }

    pub fn accept_login(&mut self, hello: Value) -> Value {
        self.send_challenge();
        self.answer("connect", hello)
    }

    /// Waits for the client to leave, which must have nothing more to ask.
    pub fn expect_no_more_requests(&mut self) {
        assert_eq!(self.request(), Value::Null);
    }
}

pub struct FakeGateway(pub TcpListener);

impl FakeGateway {
    pub fn accept(&self) -> FakeConnection {
        FakeConnection {
            socket: tungstenite::accept(self.0.accept().unwrap().0).unwrap(),
        }
    }

    pub fn accept_login(&self) -> FakeConnection {
        let mut connection = self.accept();
        connection.accept_login(json!({}));
        connection
    }
}

/// Runs `client` against a gateway that follows `script`. A failed assertion in either fails the test.
pub fn with_gateway<T>(
    script: impl FnOnce(&FakeGateway) + Send,
    client: impl FnOnce(&mut GatewayLink) -> T,
) -> T {
    let mut site = TestSite::new();
    let gateway = FakeGateway(TcpListener::bind("127.0.0.1:0").unwrap());
    site.write_owner(json!({"port": gateway.0.local_addr().unwrap().port()}));
    site.write(
        "openclaw.json",
        &json!({"gateway": {"port": 1, "auth": {"token": TOKEN}}}),
    );
    std::thread::scope(|scope| {
        scope.spawn(move || script(&gateway));
        client(&mut site.link)
    })
}
