"""Measures the unwinder against the calls that really ran. Run it as `make truth TRUTH='ARGUMENTS'`."""
import argparse
import sys
from fnmatch import fnmatch

from truth.corpus import PROGRAMS
from truth.harness import VARIANTS, Recording

RUNGS = {"cfi": 1, "emulation": 2, "frame-pointer": 4}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["*"], help="names, name prefixes or patterns (default: all)")
    parser.add_argument("--list", action="store_true", help="print the corpus")
    parser.add_argument("--record", action="store_true", help="only make the recordings")
    parser.add_argument("--variant", "-v", action="append", choices=VARIANTS)
    parser.add_argument("--one-in", type=int, default=1, metavar="N", help="replay a seeded sample of the stops")
    parser.add_argument("--misses", "-m", type=int, default=0, metavar="N", help="list the N largest groups of misses")
    parser.add_argument("--unrooted", action="store_true", help="list exact traces that miss the root as well")
    parser.add_argument("--stop", type=int, help="explain one stop")
    parser.add_argument("--methods", type=lambda text: sum(RUNGS[name] for name in text.split(",")), default=0)
    return parser.parse_args()


def measure(recording, variant, options):
    score = recording.replay(variant, options.one_in, options.methods)
    holds = score.holds_floors()
    remark = "" if holds else "  BELOW"
    print(f"{recording.program.name:22} {variant:9} {score}{remark}",
          *score.misses(options.misses, options.unrooted), sep="\n", flush=True)
    return holds


def main():
    options = parse_arguments()
    chosen = [program for program in PROGRAMS
              if any(fnmatch(program.name, word) or program.name.startswith(word + "-") for word in options.programs)]
    if not chosen:
        sys.exit("no such program; see --list")
    results = []
    for program in chosen:
        if options.list:
            print(f"{program.name:22} {program.compiler} {program.flags}: {program.workloads}")
        elif options.record:
            print(program.name, (Recording(program).directory / "done").read_text(), end="", flush=True)
        elif options.stop is not None:
            print(Recording(program).explain((options.variant or VARIANTS)[-1], options.stop, options.methods))
        else:
            results += [measure(Recording(program), variant, options) for variant in options.variant or VARIANTS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
