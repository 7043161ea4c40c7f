// Keeps Rust's collections, formatting and sorting busy: work ROUNDS
use std::collections::{BTreeMap, BinaryHeap};

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut total = 0;
    for round in 0..rounds {
        let mut map = BTreeMap::new();
        for i in 0..400u64 {
            map.entry(format!("{:08.3}é{:x}", i as f64 / 7.0, i * round % 61)).or_insert_with(Vec::new).push(i);
        }
        let mut words: Vec<String> = format!("{:#?}", map).split_whitespace().map(str::to_uppercase).collect();
        words.sort_by(|a, b| a.chars().rev().cmp(b.chars().rev()));
        words.dedup();
        let heap: BinaryHeap<u64> = words.iter().filter_map(|word| word.trim_end_matches(',').parse().ok()).collect();
        total += heap.into_sorted_vec().len() + map.keys().filter(|key| key[..8].parse::<f64>().is_ok()).count();
    }
    println!("{}", total);
}
