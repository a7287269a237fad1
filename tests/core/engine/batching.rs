//! Seeded traffic on a model of a batching engine, which knows what each prefill truly cost.

use std::collections::VecDeque;

use super::play::{Act, Plan, records};

const REQUESTS: usize = 300;
const SLOTS: usize = 12;
const BYTES_PER_MS: u64 = 40;

struct Request {
    index: usize,
    sent: u64,
    unread: u64,
    tokens_left: u64,
    has_begun: bool,
}

/// Returns the plans, and what each request's prefill cost the others in milliseconds.
fn serve(seed: u64, chunk: u64, mean_gap: u64) -> (Vec<Plan>, Vec<f64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut plans, mut queue, mut sent) = (Vec::new(), VecDeque::new(), 0);
    for index in 0..REQUESTS {
        sent += random.u64(..2 * mean_gap);
        let unread = if index > 5 && random.u8(..8) == 0 { random.u64(8000..80_000) } else { random.u64(100..400) };
        plans.push(Plan::stream(sent, unread as usize));
        queue.push_back(Request { index, sent, unread, tokens_left: random.u64(30..300), has_begun: false });
    }

    let (mut now, mut batch, mut caused) = (0, Vec::<Request>::new(), vec![0.0; REQUESTS]);
    while !queue.is_empty() || !batch.is_empty() {
        while batch.len() < SLOTS && queue.front().is_some_and(|next| next.sent <= now) {
            batch.extend(queue.pop_front());
        }
        let streams = batch.iter().filter(|request| request.has_begun).count() as u64;
        let mut room = chunk;
        for request in &mut batch {
            let read = request.unread.min(room);
            request.unread -= read;
            room -= read;
            caused[request.index] += (read / BYTES_PER_MS * streams) as f64;
            now += read / BYTES_PER_MS;
        }
        now += 15 + streams + random.u64(..5);
        for request in batch.iter_mut().filter(|request| request.unread == 0) {
            request.has_begun = true;
            request.tokens_left -= 1;
            let at = now + random.u64(..3);
            let plan = std::mem::replace(&mut plans[request.index], Plan::stream(0, 0)).at(at, Act::Output);
            plans[request.index] = if request.tokens_left == 0 { plan.done() } else { plan };
        }
        batch.retain(|request| request.tokens_left > 0);
    }
    (plans, caused)
}

#[test]
fn most_lost_time_is_put_on_the_right_request_and_little_on_a_wrong_one() {
    // At the shorter gap, requests come faster than they are served.
    for (seed, chunk, mean_gap) in [(1, u64::MAX, 700), (2, u64::MAX, 300), (3, 8192, 700), (4, 8192, 300)] {
        let (plans, truth) = serve(seed, chunk, mean_gap);
        let records = records(&plans);
        let blamed: Vec<f64> = records.iter().map(|record| record.interrupted_others_ms.unwrap()).collect();
        let right: f64 = blamed.iter().zip(&truth).map(|(blamed, truth)| blamed.min(*truth)).sum();
        let (all_blamed, all_lost) = (blamed.iter().sum::<f64>(), truth.iter().sum::<f64>());
        let (found, wrong) = (right / all_lost, 1.0 - right / all_blamed);
        println!("seed {seed}: found {found}, wrong {wrong}");
        assert!(found >= 0.9 && wrong <= 0.05, "seed {seed}: found {found}, wrong {wrong}");

        let suffered: f64 = records.iter().map(|record| record.interrupted_ms.unwrap()).sum();
        assert!((suffered - all_blamed).abs() < 1.0, "{suffered} suffered, but {all_blamed} caused");
    }
}
