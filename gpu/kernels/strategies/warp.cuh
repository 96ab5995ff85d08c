// warp: lane 0 reserves slots for all of its warp's survivors, which fill them in lane order.
// Guarantee: every survivor gets one slot; the order of the warps is open.

extern "C" __global__ void claim(Compaction job) {
    const bool survives = job.survives();
    const unsigned survivors = __ballot_sync(ALL_LANES, survives);
    int first = 0;
    if (threadIdx.x % 32 == 0 && survivors) first = job.take(job.count, __popc(survivors));
    first = __shfl_sync(ALL_LANES, first, 0);
    if (survives) job.place(plus(first, lanes_before(survivors)));
}
