//! Carries an upgraded connection, such as a WebSocket, both ways without looking at it.

use std::sync::Arc;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy_bidirectional};

use super::BoxError;
use super::upstream::Wire;
use crate::proxy::drain::{Drain, Guard, Stage};

/// The guard is the tunnel's own, because hyper's connection ends at the hand-over.
pub(super) async fn run(client: OnUpgrade, (mut upstream, first): (Wire, Bytes), drain: Arc<Drain>, _open: Guard) {
    let copy = async {
        let mut client = TokioIo::new(client.await?);
        client.write_all(&first).await?;
        Ok::<_, BoxError>(copy_bidirectional(&mut client, &mut upstream).await?)
    };
    tokio::select! {
        _ = copy => {}
        () = drain.reached(Stage::Expired) => {}
    }
}
