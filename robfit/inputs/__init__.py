"""From files, frames and formulas to arrays: the one place where data enters."""
