// Panics through frames that have things to drop, catches that, and sends it on again.
use std::panic::{catch_unwind, resume_unwind, set_hook};

struct Noisy(Vec<usize>);

impl Drop for Noisy {
    #[inline(never)]
    fn drop(&mut self) {
        println!("{:?}", self.0);
    }
}

#[inline(never)]
fn descend(depth: usize) -> usize {
    let noisy = Noisy((0..depth).collect());
    if depth == 0 {
        return noisy.0[std::env::args().count()];
    }
    descend(depth - 1) + noisy.0.len()
}

fn main() {
    set_hook(Box::new(|panic| println!("{}", panic)));
    let outcome = catch_unwind(|| catch_unwind(|| descend(2)).unwrap_or_else(|payload| resume_unwind(payload)));
    assert!(outcome.is_err());
}
