//! The least MCP client that can talk to `toolcrib serve`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use super::Process;

pub struct Client {
    pub server: Process,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    last_id: u64,
    /// The notifications that came before replies.
    pub heard: Vec<Value>,
}

impl Client {
    pub fn without_handshake(command: &mut Command) -> Self {
        Self::of(Process::start(command.stdin(Stdio::piped()).stdout(Stdio::piped())))
    }

    pub fn of(mut server: Process) -> Self {
        let (input, output) = (server.stdin.take(), BufReader::new(server.stdout.take().unwrap()));
        Self { server, input, output, last_id: 0, heard: Vec::new() }
    }

    /// Starts `command`, and shakes hands with it.
    pub fn start(command: &mut Command) -> Self {
        let mut client = Self::without_handshake(command);
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["result"]["serverInfo"]["name"], "toolcrib");
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write_line(&mut self, line: &str) {
        self.input.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(
            self.output.read_line(&mut line).unwrap() > 0,
            "the server has ended, or was killed at the deadline"
        );
        line
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write_line(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    /// The whole reply to a request. It must be the next reply to come.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let reply = self.reply();
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    /// The next reply. Notices that come before it are kept.
    pub fn reply(&mut self) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.read_line()).unwrap();
            if message.get("method").is_none() {
                return message;
            }
            self.heard.push(message);
        }
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    pub fn end_input(&mut self) {
        self.input = None;
    }

    /// Closes the server's input, and returns its exit status.
    pub fn close(mut self) -> Option<i32> {
        self.end_input();
        self.server.wait().unwrap().code()
    }
}
