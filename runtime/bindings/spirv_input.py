"""What wgpu can take of SPIR-V.

wgpu-native has no way to turn on passthrough, so a module never reaches the driver as it is: naga
reads it, and writes it again in the backend's language.
"""

# naga 29 loses the value that `OpAtomicCompareExchange` gives, and its Vulkan writer then aborts
# the process. For Metal it drops the flag that tells of a failure without cause.
BACKENDS_WITHOUT_CAS = ("vulkan", "metal")

_HEADER_BYTES = 20
_SOURCE_CONTINUED, _FUNCTION = 2, 54


def for_naga(module: bytes) -> bytes:
    """Leaves out `OpSourceContinued`, which naga refuses. It holds the rest of a long file."""
    kept, at = [module[:_HEADER_BYTES]], _HEADER_BYTES
    while at < len(module):
        words, opcode = divmod(int.from_bytes(module[at : at + 4], "little"), 1 << 16)
        if opcode == _FUNCTION or not words:
            break
        if opcode != _SOURCE_CONTINUED:
            kept.append(module[at : at + 4 * words])
        at += 4 * words
    return b"".join([*kept, module[at:]])
