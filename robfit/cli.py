"""The `robfit` command. Heavy libraries load only once the arguments are known to need them."""

import argparse
import sys
from collections.abc import Sequence

from robfit.errors import RobfitError


def build_parser() -> argparse.ArgumentParser:
    """The parser of the command line."""
    parser = argparse.ArgumentParser(prog="robfit")
    compare = parser.add_subparsers(required=True).add_parser("compare")
    compare.add_argument("data")
    compare.add_argument("formula")
    compare.add_argument("--family", action="append")
    compare.add_argument("--seed", type=int)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    from robfit import compare, datasets

    try:
        data = datasets.load(options.data) if options.data in datasets.names() else options.data
        print(compare(options.formula, data, families=options.family, seed=options.seed))
    except RobfitError as error:
        print(f"robfit: {error}", file=sys.stderr)
        return 2
    return 0
