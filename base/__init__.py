"""What every stage needs, and none owns.

`errors` has the exceptions, and `source` the positions that they point to. `lru` is the one bounded
cache in memory, `disk_cache` keeps results between runs, and `saving` writes a user's files safely.
"""
