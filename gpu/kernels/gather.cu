// Feeds a strategy each element's terms in their fixed order, from a copy that is grouped by element.
// Element e has already had start[e] + done loops.

extern "C" __global__
void add_terms(Strategy strategy, const i64* offsets, const value_t* terms, const i64* start, i64 done, i64 loops
#ifdef TRACE
               , Log log
#endif
) {
    const i64 element = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / Strategy::LANES;
    if (element >= strategy.size) return;
    const i64 first = offsets[element], count = offsets[element + 1] - first;
#ifdef TRACE
    if (element == log.element) {
        for (i64 step = 0; step < loops * count; ++step) {
            log.record(element, terms[first + step % count], strategy.state[element]);
            strategy.add_loops(element, terms + first + step % count, 1, 0, 1);
        }
    }
    return;
#endif
    if (count) strategy.add_loops(element, terms + first, count, start[element] + done, loops);
}
