// Waits under a trait method of a generic type, and an inlined call.
mod shop {
    use std::io::Read;

    pub trait Serve {
        fn serve(&self) -> usize;
    }

    pub struct Till<T>(pub T);

    #[inline(never)]
    fn await_input() -> usize {
        println!("ready");
        std::io::stdin().read(&mut [0]).unwrap() + 1 /* line of await_input */
    }

    #[inline(always)]
    fn ring() -> usize {
        await_input() * 3 /* line of ring */
    }

    impl<T> Serve for Till<T> {
        #[inline(never)]
        fn serve(&self) -> usize {
            ring() + 5 /* line of serve */
        }
    }
}

fn main() {
    use shop::Serve;
    std::process::exit(shop::Till(1u8).serve() as i32); /* line of main */
}
