"""IR-to-IR passes that bring a kernel down to what WGSL can spell.

`passes` lists them in order, and gives each its `settings`. A pass is the function `run` in the
file that has its name: `optimise` has those that only make code faster, `lanes` those that deal the
work out to lanes, and `legalise` those that remove what WGSL lacks. What WGSL lacks is written in
Lanewise, in `prelude`, which `prelude_loader` reads. `budget` measures code; `words` packs values.
`library` runs the passes on functions that stand alone, once `obstacles` has found that they can.
"""
