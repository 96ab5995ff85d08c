// Feeds a strategy each element's terms in their fixed order, from a copy that is grouped by element.
// Element e has already had start[e] + done loops.

extern "C" __global__
void add_terms(Strategy strategy, const i64* offsets, const value_t* terms, const i64* start, i64 done, i64 loops) {
    const i64 element = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / Strategy::LANES;
    if (element >= strategy.size) return;
    const i64 first = offsets[element], count = offsets[element + 1] - first;
    if (count) strategy.add_loops(element, terms + first, count, start[element] + done, loops);
}
