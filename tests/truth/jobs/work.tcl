# Keeps Tcl's compiler, lists, regular expressions and numbers busy: work.tcl ROUNDS
proc tree {depth} {expr {$depth ? [list [tree [expr {$depth - 1}]] [tree [expr {$depth - 1}]]] : {}}}

for {set round 1} {$round <= [lindex $argv 0]} {incr round} {
    set counts {}
    for {set i 1} {$i < 300} {incr i} {dict incr counts [format w%x_%.2f [expr {$i * $round % 997}] [expr {sqrt($i)}]]}
    regsub -all {([a-z])(\d+)} [lsort -dictionary [dict keys $counts]] {\2\1} text
    binary encode base64 [zlib deflate [encoding convertto utf-8 [string map {w é} $text[tree 7]]]]
    catch {eval "expr {[expr {3 ** 900}] / ($round - $round)}"}
    clock format $round -gmt 1
}
