"""Numbers the places that report to the host."""

from dataclasses import replace

from lanewise.ir.nodes import Inst, Kernel, Site, constant
from lanewise.ir.rewriter import Rewriter
from lanewise.ir.types import U32


class SiteRewriter(Rewriter):
    """A rewriter that can add to its kernel's table of sites."""

    def kernel(self, kernel: Kernel) -> Kernel:
        self._sites = {site: number for number, site in enumerate(kernel.sites)}
        return replace(super().kernel(kernel), sites=tuple(self._sites))

    def site_number(self, site: Site) -> Inst:
        return constant(U32, self._sites.setdefault(site, len(self._sites)))
