"""Linear algebra, tiles, threads and seeds: tools that know no statistics."""
