"""libunspool in its caller's process, beside libunwind and glibc."""
from bench.measure import Report
from support.tools import BUILD, ROOT, compile_program, run

LIBRARY = BUILD.resolve() / "lib"
FLAGS = ["-O2", f"-I{ROOT}/include", f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lunspool", "-lunwind"]


def figures(source, *arguments):
    output = run(compile_program(source, flags=FLAGS), *arguments).stdout
    return {name: [float(number) for number in numbers] for name, *numbers in map(str.split, output.splitlines())}


report = Report()
found = figures("bench/in_process.c")
cost = {name: nanoseconds for name, (_, nanoseconds) in found.items()}
report.table("Warm walks of the calling thread", "Walk", "Frames", "CPU ns a frame", "Against the first", "Target")
for name, title, target, holds in [
        ("unspool", "`unspool_self_backtrace`", None, None),
        ("libunwind", "libunwind's `unw_backtrace`", "0.8 or more", cost["unspool"] <= 1.25 * cost["libunwind"]),
        ("glibc", "glibc's `backtrace`", "10 or more", 10 * cost["unspool"] <= cost["glibc"]),
        ("copy", "`unspool_backtrace` of a copied stack", "3 or less", cost["copy"] <= 3 * cost["unspool"]),
        ("cursor", "`unspool_walk_step`", None, None)]:
    report.row(title, int(found[name][0]), cost[name], cost[name] / cost["unspool"],
               report.target(target, holds) if target else "")
print(f"\n`unspool_self_create` took {cost['create'] / 1e6:.1f} ms, and a refresh {cost['refresh'] / 1e6:.2f} ms.")

report.table("Generated procedures", "Registered with", "Procedures", "Bytes each", "Register and cancel all, µs",
             "Find one, µs")
for count in 10_000, 1_000_000:
    for name, (size, registration, lookup) in figures("bench/million.c", count).items():
        report.row(name, f"{count:,}", int(size), registration / 1000, lookup / 1000)
report.finish()
