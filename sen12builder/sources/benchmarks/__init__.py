"""The published datasets that can be imported from a local copy."""

from sen12builder.errors import InputError
from sen12builder.sources.benchmarks.allclear import AllClear
from sen12builder.sources.benchmarks.benchmark import Benchmark
from sen12builder.sources.benchmarks.sen12ms_cr import Sen12MsCr
from sen12builder.sources.benchmarks.sen12ms_cr_ts import Sen12MsCrTs
from sen12builder.support.settings import as_choice
from sen12builder.support.wording import unknown

BENCHMARKS = {benchmark.name: benchmark for benchmark in (Sen12MsCrTs(), Sen12MsCr(), AllClear())}


def named_benchmark(name: str) -> Benchmark:
    """In any case, and with - or _."""
    key = as_choice(name)
    if key not in BENCHMARKS:
        raise InputError(unknown("benchmark", name, BENCHMARKS))
    return BENCHMARKS[key]
