//! Connections: how many, how slow, and how they end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::limits::Limits;

const MAX_HEAD_BYTES: usize = 128 * 1024;

/// Serves until `shutdown`, then lets the requests in flight finish.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    limits: Limits,
    shutdown: CancellationToken,
) {
    let places = Arc::new(Semaphore::new(limits.max_connections.get() as usize));
    let connections = TaskTracker::new();
    let accept = || async {
        let place = places.clone().acquire_owned().await;
        (place, listener.accept().await)
    };
    while let Some((place, accepted)) = shutdown.run_until_cancelled(accept()).await {
        match accepted {
            Ok((stream, _)) => {
                let served =
                    serve_connection(stream, router.clone(), limits, shutdown.child_token());
                connections.spawn(async move {
                    served.await;
                    drop(place);
                });
            }
            Err(error) => {
                // Out of file descriptors, most likely: trying again at once would spin.
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let patience = Duration::from_secs(limits.drain_seconds);
    if tokio::time::timeout(patience, connections.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            connections = connections.len(),
            "stopping with requests still open"
        );
    }
}

async fn serve_connection(
    mut stream: TcpStream,
    router: Router,
    limits: Limits,
    shutdown: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    {
        let mut socket = Box::pin(TimeoutWriter::new(&mut stream));
        (socket.as_mut()).set_timeout_pinned(Some(limits.client_timeout()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.client_timeout())
            // A request runs to its end even if its client hangs up. Dropping it would free its
            // place in the limits while the work that it began still holds the memory.
            .half_close(true)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
        let mut connection = std::pin::pin!(connection);
        match shutdown.run_until_cancelled(connection.as_mut()).await {
            Some(Ok(())) => {}
            Some(Err(_)) => return,
            None => {
                connection.as_mut().graceful_shutdown();
                return drop(connection.await);
            }
        }
    }
    // Closing with a refused body unread would reset the connection, and a client that is still
    // sending would see that in place of the refusal.
    let mut sink = tokio::io::sink();
    let discard = tokio::time::timeout(
        limits.client_timeout(),
        tokio::io::copy(&mut stream, &mut sink),
    );
    shutdown.run_until_cancelled(discard).await;
}
