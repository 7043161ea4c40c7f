<?php
// Keeps PHP's interpreter, patterns, hashes and collector busy: work.php ROUNDS
class Node { function __construct(public $left, public $right) {} }
function tree($depth) { return $depth ? new Node(tree($depth - 1), tree($depth - 1)) : null; }

for ($round = 1; $round <= $argv[1]; $round++) {
    $words = array_map(fn($i) => sprintf("w%x_%.2f", $i * $round % 997, sqrt($i)), range(1, 600));
    usort($words, fn($a, $b) => strnatcmp(strrev($a), strrev($b)));
    $text = preg_replace_callback('/([a-z])(\d+)/', fn($m) => $m[2] . $m[1], implode(" ", $words));
    json_decode(json_encode(unserialize(serialize([tree(8), array_count_values(str_split($text, 2))]))));
    foreach (["md5", "sha256", "sha3-256", "crc32b", "xxh64"] as $method)
        hash($method, gzuncompress(gzcompress(base64_encode($text))));
    try { eval("return intdiv($round, strlen(date('Y', strtotime('+1 week'))) - 4);"); } catch (Error) {}
}
