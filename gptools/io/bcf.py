"""BCF, which htslib turns into VCF as it is read, so that one set of rules holds for both."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

from gptools._util.errors import InputError


def as_vcf(path: Path) -> Iterator[bytes]:
    """The header, and then a few records at a time."""
    try:
        import cyvcf2
    except ImportError:
        raise InputError(f"{path}: cyvcf2 has no build for Windows. Convert it with `bcftools view -Oz`.") from None
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # Faults are raised too.
    reader = cyvcf2.VCF(str(path.absolute()), lazy=True)
    try:
        yield reader.raw_header.encode()
        for records in batched(reader, max(1, 50_000 // max(1, len(reader.samples))), strict=False):
            yield "".join(map(str, records)).encode()
    finally:
        reader.close()
