"""Shows what the compiler made of a kernel: in a terminal, and as a page.

`listings` gives code as text, in the colours of `lexers`. `views` gathers the source's `rows`, the
IR of the `stages`, and the WGSL, with the `costs` of each line, `notes` on them, and the bounds
`checks` that remain. `page` puts that into HTML, where `listing.js` draws code, `facts.js` the text
below it, and `page.js` ties them together.
"""
