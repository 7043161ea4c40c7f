"""What `unspool profile` costs its target, and how its memory goes with time."""
import re
import statistics
import subprocess
import time

from bench.measure import ROUNDS, Report, cost_of
from support.tools import UNSPOOL, compile_program, run


def disturbance(*profiler):
    """The share of its time that the program finds taken from it, in percent, and the profiler's last line."""
    result = run(*profiler, compile_program("bench/stalls.c"))
    return float(re.search(r"stalled ([\d.]+)", result.stdout + result.stderr)[1]), result.stderr.splitlines()[-1:]


def ms_to_start(program, count):
    command = UNSPOOL, "profile", "--no-perf", "--no-source", "-o", "/dev/null", "--", program, "crowd"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True) as process:
        for batch in 0, count:
            start = time.perf_counter()
            print(batch, file=process.stdin, flush=True)
            process.stdout.readline()
        elapsed = time.perf_counter() - start
        process.communicate()
    return 1000 * elapsed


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

    restless = compile_program("programs/restless.c", flags=("-O2", "-D_GNU_SOURCE", "-pthread"))
    report.table("Starting threads under a ptrace profile", "500, ms", "5,000, ms", "Ratio", "Target")
    few, many = (statistics.median(ms_to_start(restless, count) for _ in range(ROUNDS)) for count in (500, 5000))
    report.row(few, many, many / few, report.target("about 10x (15x)", many <= 15 * few))
    report.finish()


if __name__ == "__main__":
    main()
