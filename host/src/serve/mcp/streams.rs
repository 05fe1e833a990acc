//! Standard input and output, as async streams.

use rmcp::transport::io::stdio_pipes;
use tokio::io::{AsyncRead, AsyncWrite};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Where possible, avoids the blocking thread that Tokio's standard streams use.
pub fn streams() -> (Input, Output) {
    #[cfg(unix)]
    if let Some((input, output)) = socket(std::io::stdin()).zip(socket(std::io::stdout())) {
        let register = |socket: std::os::unix::net::UnixStream| {
            socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket))
        };
        if let (Ok(input), Ok(output)) = (register(input), register(output)) {
            return (Box::new(input), Box::new(output));
        }
    }
    let (input, output) = stdio_pipes();
    (Box::new(input), Box::new(output))
}

/// Node.js connects a child's standard streams with Unix sockets instead of pipes.
#[cfg(unix)]
fn socket(stream: impl std::os::fd::AsFd) -> Option<std::os::unix::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().is_ok().then_some(socket)
}
