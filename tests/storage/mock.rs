//! An HTTP server on loopback that answers as a test scripts it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `PUT /tables/file HTTP/1.1`.
    pub line: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone)]
pub enum Reply {
    Status(u16, String),
    /// Closes the connection after reading the request.
    Lost,
}

pub fn status(code: u16) -> Reply {
    Reply::Status(code, String::new())
}

pub struct Mock {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// Gives the replies in order, and then the last one for ever.
    pub fn replying(replies: &[Reply]) -> Self {
        let replies = replies.to_vec();
        Self::answering(move |number, _| replies[number.min(replies.len() - 1)].clone())
    }

    /// `answer` is given the number of earlier requests.
    pub fn answering(answer: impl Fn(usize, &Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read_request(&stream) else { continue };
                let mut requests = requests.lock().unwrap();
                let reply = answer(requests.len(), &request);
                requests.push(request);
                drop(requests);
                if let Reply::Status(code, body) = reply {
                    _ = stream.write_all(response(code, &body).as_bytes());
                }
            }
        });
        mock
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn response(code: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {code} Scripted\r\nconnection: close\r\netag: \"tag\"\r\nx-goog-generation: 42\r\n\
         last-modified: Tue, 05 Mar 2024 06:07:08 GMT\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    io::copy(&mut reader.take(length), &mut io::sink())?;
    Ok(Request { line, headers })
}
