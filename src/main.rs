//! The command line.

use std::error::Error;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use threadkeep::config::Config;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The conversation memory of LLM applications. With no command, it serves.
#[derive(Parser)]
#[command(
    version,
    after_help = "THREADKEEP_* variables override the file: store.url is THREADKEEP_STORE__URL."
)]
struct Arguments {
    /// A TOML file of settings, over the defaults
    #[arg(long, short, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Check the settings, without connecting to anything
    Check,
    /// Ask the running service whether it is ready; for container health checks
    Health,
    /// Print the OpenAPI document as YAML
    Openapi,
}

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main]
async fn main() -> ExitCode {
    match execute(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("threadkeep: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(arguments: Arguments) -> Outcome {
    threadkeep::install_tls();
    let settings = || -> Result<Config, Box<dyn Error>> {
        let (config, unknown) = Config::load(arguments.config.as_deref())?;
        threadkeep::logging::start(&config.log)?;
        for variable in unknown {
            tracing::warn!(variable, "this variable is not a setting, and is ignored");
        }
        Ok(config)
    };
    match arguments.command {
        None => serve(settings()?).await?,
        Some(Command::Check) => {
            let config = settings()?;
            threadkeep::store::check(&config.store)?;
            threadkeep::archive::check(&config.archive, &config.store.url)?;
            println!("the settings are valid");
        }
        Some(Command::Health) => probe(settings()?.listen).await?,
        Some(Command::Openapi) => print!("{}", threadkeep::api::document().to_yaml()?),
    }
    Ok(())
}

async fn serve(config: Config) -> Outcome {
    // The usual soft limit, 1,024, is below limits.max_connections and leaves none for the store.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let address = config.listen;
    let listener = listen(address).map_err(|error| {
        format!("cannot listen on {address}: {error}; THREADKEEP_LISTEN sets another address")
    })?;
    let shutdown = CancellationToken::new();
    let (signal, stop) = (stop_signal()?, shutdown.clone());
    tokio::spawn(async move {
        signal.await;
        stop.cancel();
    });
    Ok(threadkeep::run(config, listener, shutdown).await?)
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    // The default backlog, 128, drops connections from a burst of clients.
    socket.listen(4096)
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // By default a file size limit kills the process. Once handled, it fails the write instead.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    // So does a hang-up, which log rotation and closed terminals send. There is nothing to reload.
    drop(signal(SignalKind::hangup())?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

async fn probe(mut address: SocketAddr) -> Outcome {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    // Plain HTTP needs no CA certificates, and a minimal image may have none.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.timeout(Duration::from_secs(3)).build()?;
    let answer = client
        .get(format!("http://{address}/readyz"))
        .send()
        .await?;
    answer.error_for_status()?;
    Ok(())
}
