"""What `unspool profile` costs its target, and how its memory goes with time."""
import re
import statistics

from bench.measure import ROUNDS, Report, cost_of
from support.tools import UNSPOOL, compile_program, run


def disturbance(*profiler):
    """The share of its time that the program finds taken from it, in percent, and the profiler's last line."""
    result = run(*profiler, compile_program("bench/stalls.c"))
    return float(re.search(r"stalled ([\d.]+)", result.stdout + result.stderr)[1]), result.stderr.splitlines()[-1:]


def main():
    report = Report()
    report.table("Cost to a busy target", "Sampler", "Slowdown, %", "Target")
    for options in (["--rate", 1000], ["--no-perf", "--rate", 100]):
        command = [UNSPOOL, "profile", "-o", "/dev/null", *options, "--"]
        rounds = [(disturbance(*command), disturbance()) for _ in range(ROUNDS)]
        slowdown = statistics.median(sampled[0] - alone[0] for sampled, alone in rounds)
        sampler = re.search(r"at (\d+ Hz by \w+)", rounds[0][0][1][0])[1]
        report.row(sampler, slowdown, report.target("under 3", slowdown < 3))

    busy = compile_program("programs/busy.c")
    report.table("Peak memory of the profiler at 1,000 Hz", "1 s, MiB", "8 s, MiB", "Target")
    short, long = (cost_of([UNSPOOL, "profile", "--rate", 1000, "--no-source", "--", busy, "share", seconds]).peak_mib
                   for seconds in (1, 8))
    report.row(short, long, report.target("within 10%", long < short * 1.1))
    report.finish()


if __name__ == "__main__":
    main()
