//! The test server and client on the official Rust SDK: `peer client`, or `peer server [PORT]`.

// The SDK marks logging and sampling as deprecated, and both are tested here.
#![allow(deprecated)]

mod client;
mod server;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    match args.next().as_deref() {
        Some("client") => client::run().await,
        _ => server::run(args.next()).await,
    }
}
