// A second thread waits about 0.2 s for a Mutex, and prints how long it took.
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

static SHARED: Mutex<u32> = Mutex::new(0);

fn main() {
    let held = SHARED.lock().unwrap();
    let waiter = thread::spawn(|| {
        let start = Instant::now();
        *SHARED.lock().unwrap() += 1;
        start.elapsed()
    });
    thread::sleep(Duration::from_millis(200));
    drop(held);
    println!("{}", waiter.join().unwrap().as_secs_f64());
}
