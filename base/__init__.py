"""The basics that every stage of the compiler uses.

`errors` has the exceptions, and `source` the positions that they point to. `lru` is a bounded
cache in memory, `disk_cache` keeps results between runs, and `saving` writes a user's files safely.
For both source and IR, `reading` gives the text, `parsing` supports lark, and `limits` bounds them.
"""
