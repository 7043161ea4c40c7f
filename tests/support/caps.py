"""Running the product under a cap on memory and CPU time, to show that a refusal is quick."""
import resource

from support.tools import backtrace


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (768 << 20, 768 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def capped_backtrace(*arguments):
    """For `plain_build` tests: a sanitizer's shadow memory does not fit."""
    return backtrace(*arguments, preexec_fn=cap)
