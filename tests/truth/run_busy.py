"""Compares emulation with the tables of busy real programs. Run it as `make truth-busy TRUTH='ARGUMENTS'`."""
import argparse
import sys
from fnmatch import fnmatch

from truth.busy import BUSY, OVERALL_FLOOR, PROGRAM_FLOOR, RUNGS, BusyRecording, holds_floors
from truth.harness import Score


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["*"], help="names, name prefixes or patterns (default: all)")
    parser.add_argument("--stops", type=int, default=500, metavar="N", help="end a timed run after N stops")
    parser.add_argument("--misses", "-m", type=int, default=0, metavar="N", help="list the N largest groups of misses")
    parser.add_argument("--stop", type=int, help="explain one stop")
    return parser.parse_args()


def report(name, told, untold, floor):
    holds = bool(told.stops) and holds_floors(told, untold, floor)
    print(f"{name:22} {len(told.stops):6} stops  exact {told.share('exact'):6.2f}  short {told.verdicts['short']:3}  "
          f"false {told.verdicts['false']:3}  sp {told.verdicts['sp']:3}  (and {len(untold.stops)} that tables do "
          f"not explain){'' if holds else '  BELOW'}", flush=True)
    return holds


def main():
    options = parse_arguments()
    chosen = [(program, kind == "timed") for program in BUSY for kind in ("timed", "trapped")
              if any(fnmatch(f"{program.name}-{kind}", pattern) for word in options.programs
                     for pattern in (word, word + "-*"))]
    if not chosen:
        sys.exit("no such program; there are " + ", ".join(program.name for program in BUSY))
    results, all_told, all_untold = [], [], []
    for program, timed in chosen:
        recording = BusyRecording(program, options.stops if timed else 0)
        if options.stop is not None:
            print(recording.explain("stripped", options.stop, RUNGS))
            continue
        told, untold = recording.measure()
        results.append(report(recording.name, told, untold, PROGRAM_FLOOR))
        for line in told.misses(options.misses) + untold.misses(options.misses):
            print(line, flush=True)
        all_told += told.stops
        all_untold += untold.stops
    if len(results) > 1:
        results.append(report("all", Score(all_told), Score(all_untold), OVERALL_FLOOR))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
