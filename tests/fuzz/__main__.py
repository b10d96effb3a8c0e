"""The long run: `make fuzz ARGS="--programs 20000"`. Programs take turns on the adapters.

Each runs as WGSL and as SPIR-V. With `--floats` they compute only with floats, and every fourth is a
fused pipeline. With `--structs` they have structs, vectors, matrices and fixed arrays. With
`--damaged-ir` their IR is damaged first.
"""

import argparse
import random
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from os import cpu_count

import lanewise as lw
from fuzz import aggregates, damage, oracle, pipelines, programs, witnesses
from support import browser as chromium
from support.devices import ADAPTERS, ROUTES, label

SEEDS_A_JOB = 100


def failure(case, *settings):
    try:
        witnesses.agree(case, *settings)
    except oracle.Unspecified:
        raise
    except Exception as problem:
        return problem
    return None


def reduced(case, problem, *settings):
    """Drops each statement, with its block, whose absence leaves the same kind of failure."""
    lines = case.text.split("\n")
    for at in reversed(range(len(lines))):
        indent = len(lines[at]) - len(lines[at].lstrip())
        end = next(
            (k for k in range(at + 1, len(lines)) if lines[k][indent : indent + 1] != " "), at + 1
        )
        shorter = lines[:at] + lines[end:]
        try:
            found = failure(replace(case, text="\n".join(shorter)), *settings)
        except oracle.Unspecified:
            continue
        if type(found) is type(problem) and hasattr(found, "__notes__") == hasattr(
            problem, "__notes__"
        ):
            lines, problem = shorter, found
    return replace(case, text="\n".join(lines)), problem


def kernel_failure(seed, adapter, browser, options):
    rng = random.Random(seed)
    case = aggregates.generate(rng) if options.structs else programs.generate(rng, options.floats)
    int64 = "native" if adapter.target.int64 and seed % 4 == 0 else "emulate"
    settings = [adapter], browser, int64, ROUTES[adapter]
    if problem := failure(case, *settings):
        case, problem = reduced(case, problem, *settings)
        problem.add_note(repr(case))
    return problem


def pipeline_failure(seed, adapter, browser):
    try:
        pipelines.agree(seed, adapter, browser)
        for route in ROUTES[adapter]:
            pipelines.agree(seed, route)
    except AssertionError as problem:
        return problem
    return None


def job(options, seeds):
    tally = Counter()
    adapters = [lw.device(options.device)] if options.device else ADAPTERS
    with chromium.open_browser() if chromium.CHROMIUM else nullcontext() as browser:
        for seed in seeds:
            adapter = adapters[seed % len(adapters)]
            if options.damaged_ir:
                tally[damage.survive(seed, adapter, browser, options.structs)] += 1
                continue
            is_fused = options.floats and seed // len(adapters) % 4 == 3
            try:
                if is_fused:
                    problem = pipeline_failure(seed, adapter, browser)
                else:
                    problem = kernel_failure(seed, adapter, browser, options)
            except oracle.Unspecified:
                tally["unspecified"] += 1
                continue
            tally["failed" if problem else label(adapter) + ", fused" * is_fused] += 1
            if problem:
                shown = "".join(traceback.format_exception(problem, limit=-2))
                print(f"seed {seed}:\n{shown}", flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=20_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=cpu_count())
    parser.add_argument("--floats", action="store_true")
    parser.add_argument("--structs", action="store_true")
    parser.add_argument("--damaged-ir", action="store_true")
    parser.add_argument("--device", help="use this adapter alone")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.programs)
    step = min(SEEDS_A_JOB, -(-len(seeds) // options.jobs))
    shares = [seeds[k : k + step] for k in range(0, len(seeds), step)]
    total = Counter()
    from fuzz.__main__ import job  # workers cannot import it as `__main__`

    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for tally in pool.map(partial(job, options), shares):
            total += tally
            print(dict(total), flush=True)
    sys.exit(bool(total["failed"]))


if __name__ == "__main__":
    main()
