"""Time a simulation study: three families, both ways, on 100 rows with t₃ errors. Starting the workers is included."""

import argparse
import time

import joblib

import robfit as rf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats = parser.parse_args().repeats

    start = time.perf_counter()
    models = {family: rf.Model("y ~ x", family=family) for family in ("normal", "student_t", "laplace")}
    generate = rf.generators.heavy_tails(n=100)
    print(rf.study(models, generate, generate.truth(), repeats=repeats, seed=1))
    print(f"\n{repeats:,} repeats on {joblib.cpu_count()} cores: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
