"""What the words beside a number say about it."""

import re
from collections.abc import Callable
from functools import lru_cache


def _any_of(words: str, around: str = "{}") -> Callable[[str], object]:
    return lru_cache(256)(re.compile(around.format(f"(?:{'|'.join(words.split())})"), re.IGNORECASE).fullmatch)


# The number after one of these says which element follows.
is_index = _any_of(
    "i j k id idx index ind ix iy iz tid gid bid pid wid tx ty tz bx by bz at pos position offset el elem element "
    "no blk thr node entry item cell row col column "
    "thread block lane warp cta tile program operand rank batch sample head layer "
    "channel token bin step epoch iter iteration",
    r"(?:(?:global|local|my)_?)?{}(?:_?(?:id|idx|index))?(?:\.[xyz])?",
)
is_thread = _any_of("thread tid lane t tx ty tz", r"{}(?:_?(?:id|idx))?(?:\.[xyz])?")
is_column = _any_of("col column", r"{}(?:_?(?:id|idx|index))?")
is_run = _any_of("run trial rep repeat repetition launch attempt")
is_perhaps_run = _any_of("iter iteration test try pass call round loop")
is_filler = _any_of("is was are equals of for in on from the by but be")
is_unit = _any_of(
    r"[mnuµ]?s [mnuµ]?secs? (?:milli|micro)?seconds? cycles [kmgt]i?b(?:/s)? [gt]flop/?s? bytes elements sms %"
)
# Timings and launch sizes differ between runs and machines, and are not results.
is_measurement = _any_of(
    "time elapsed duration latency bandwidth throughput [gt]flops speedup", r"(?:\w+_)?{}(?:_\w+)?"
)
is_size = _any_of("shape size strides? dims? grid blocks? threads griddim blockdim")
is_setting = _any_of(
    r"[mnk] \w*size len(?:gth)? stride pitch ld[abc] (?:block|grid)_?(?:dim|size)(?:\.[xyz])? "
    r"rows cols width height dim (?:n|num)_?(?:blocks|threads|elem(?:ent)?s) alpha beta eps epsilon seed pid stream"
)
is_result = _any_of("got actual computed gpu device", r"(?:\w+_)?{}(?:_\w+)?")
is_derived = _any_of("diff difference err error delta ulps? tol tolerance match ok", r"(?:\w+_|abs|rel)?{}")
is_summary = _any_of("n count seed scale eps epsilon alpha beta sum total checksum mean norm min max loss")
is_host = _any_of("cpu host", r"(?:\w+_)?{}(?:_\w+)?")
is_device = _any_of("gpu device cuda", r"(?:\w+_)?{}(?:_\w+)?")

_EXPECTED = re.compile(
    r"(?<![a-z])(?:expect(?:ed|ing)?|ref|reference|want(?:ed)?|should|gold(?:en)?|truth|desired)(?![a-z])",
    re.IGNORECASE,
)


@lru_cache(256)
def expected_of(name: str) -> str | None:
    """For a name of expected values, the rest of it: "C" for `C_ref`, and "" for `expected`."""
    return _EXPECTED.sub("", name).strip(" _.") if _EXPECTED.search(name) else None
