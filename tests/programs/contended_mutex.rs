// A second thread waits for a Mutex. Prints the least and the most seconds that the wait can have lasted.
use std::fs;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

static SHARED: Mutex<u32> = Mutex::new(0);

fn is_any_thread_asleep() -> bool {
    let status_of = |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).unwrap();
    fs::read_dir("/proc/self/task").unwrap().any(|task| status_of(task.unwrap()).contains(") S "))
}

fn main() {
    let held = SHARED.lock().unwrap();
    let waiter = thread::spawn(|| {
        let start = Instant::now();
        *SHARED.lock().unwrap() += 1;
        start.elapsed()
    });
    while !is_any_thread_asleep() {
        thread::sleep(Duration::from_millis(1));
    }
    let seen = Instant::now();
    thread::sleep(Duration::from_millis(200));
    let least = seen.elapsed();
    drop(held);
    println!("[{}, {}]", least.as_secs_f64(), waiter.join().unwrap().as_secs_f64());
}
