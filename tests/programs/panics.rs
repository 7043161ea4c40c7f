fn main() {
    match std::env::args().count() {
        1 => panic!("a constant"),
        count => panic!("order {} is late", count),
    }
}
